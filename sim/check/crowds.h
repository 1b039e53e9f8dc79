#pragma once

// Accesses that do not conflict with each other, such as reads, must all be remembered until a
// write comes. Under block barriers and full warp syncs two of them stand for the rest. With any
// finer synchronization a writer may follow all but one, so those beyond two join a Crowd.

#include <cstddef>

#include "sim/check/timeline.h"
#include "sim/execute/memory.h"

namespace loopwright::sim {

/// Adds `present`. Now and then, drops what a later access by the same thread stands for.
void join_crowd(const Timeline& timeline, Crowd& crowd, Stamp present);

void remember_each(const Timeline& timeline, const BlockOrder& order, bool shared, ShadowPage& page,
                   size_t cell, Peers peers, Stamp present);

/// Adds `present` to the `peers` of a cell.
template <bool kShared>
[[gnu::always_inline]] inline void remember(const Timeline& timeline, const BlockOrder& order,
                                            ShadowPage& page, size_t cell, Peers peers,
                                            Stamp present) {
  if (timeline.reach == Reach::barriers) {
    timeline.remember<kShared>(order, page.witnesses(cell, peers), present);
  } else {
    remember_each(timeline, order, kShared, page, cell, peers, present);
  }
}

}  // namespace loopwright::sim
