#pragma once

#include "arith/access/dependence.h"

// The order in which the threads of a block run, given barriers wherever they help: all finish one
// statement before any starts the next.

namespace loopwright {

/// Calls `visit` on each ordered pair of accesses to one buffer, at least one a write and not both
/// atomic updates of one kind, until it finds a conflict.
std::optional<Conflict> search_pairs(
    std::span<const Access> accesses,
    Callback<std::optional<Conflict>(const Access&, const Access&)> visit);

/// Whether `first` runs before `second` in lockstep, given that their loops before position `from`
/// are at the same iteration. Of their `common` loops, the bound ones order nothing. `on_tie` is
/// the answer where the others are all at the same iteration too.
Expr lockstep_before(const Access& first, const Access& second, size_t from, size_t common,
                     bool on_tie);

/// Looks for two accesses that lockstep would reorder, if their first loop ran as threads.
std::optional<Conflict> find_reordering(Analyzer& analyzer, std::span<const Access> accesses,
                                        Callback<bool(const Access&, const Access&)> ignore);

}  // namespace loopwright
