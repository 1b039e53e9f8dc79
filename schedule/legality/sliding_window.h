#pragma once

#include <optional>

#include "arith/access/footprint.h"
#include "schedule/legality/lookup.h"

// A block in a loop whose iterations use overlapping tiles of what it writes, and the proof that
// one iteration may keep the values of the last.

namespace loopwright {

struct SlidingWindow {
  Path loop;
  size_t dimension = 0;
  int64_t width = 0;  ///< No iteration touches two indices that are this far apart.
  Expr first_new;     ///< The previous iteration wrote nothing from here on.

  /// Whether the previous iteration did not write at `index`.
  Expr is_new(const Expr& index) const;
};

/// The window over `buffer` that the loop at the end of `loop` slides forwards, if there is one.
std::optional<SlidingWindow> sliding_window(const Function& function, const Views& views,
                                            const Path& loop, const Buffer& buffer);

/// The index at which each run of `block` writes the window's dimension, in the loops around it.
Expr window_index(const Views& views, const Stmt& block, const Buffer& buffer,
                  const SlidingWindow& window);

/// Refuses unless each iteration reads only what it writes, the previous one wrote all of that
/// which is not new, and it wrote the same values.
void check_overlap_may_stay(const Function& function, const Views& views, const Path& block,
                            const Buffer& buffer, const SlidingWindow& window);

}  // namespace loopwright
