#pragma once

#include <span>
#include <vector>

#include "arith/analyzer.h"
#include "schedule/legality/dataflow.h"

// What is known at a place in a function. Every path starts at the function's root.

namespace loopwright {

/// Knows what holds where the last statement of `path` starts.
Analyzer analyzer_before(const Function& function, std::span<const Stmt> path);
/// Knows what holds in the body of the loop at the end of `path`.
Analyzer analyzer_inside(const Function& function, std::span<const Stmt> path);

/// The conjuncts of `conditions` that the facts and the earlier ones leave open, simplified. A
/// comparison with a min or a max counts as two where it can.
std::vector<Expr> undecided(Analyzer& analyzer, std::span<const Expr> conditions);

/// Whether the loop at the end of `path` is not proved to run at least once.
bool may_be_empty(const Function& function, std::span<const Stmt> path);

/// Whether the block at the end of `path` has an init, and a reduction loop that may be empty.
bool has_empty_reduction(const Function& function, std::span<const Stmt> path);

/// The paths to the blocks with an init that are in the scope of, and inside, the end of `path`.
std::vector<Path> reductions_inside(const Path& path);

/// Refuses to put code that an init needs inside the loops of `path` from `first` on, if that init
/// runs when one of them is empty: the code would then not run. `needed` is what the code writes.
void check_inits_are_served(const Function& function, std::span<const Stmt> path, size_t first,
                            const Aliases& needed);

}  // namespace loopwright
