#pragma once

#include <vector>

#include "auto/analysis/pattern.h"
#include "ir/traverse.h"

// Taking steps that may be refused, and leaving choices for a tuner.

namespace loopwright::automatic {

/// The error of a step that is not taken. One that shows a bug in the library is thrown on.
std::optional<Error> refusal_of(Callback<void()> step);
/// Takes one step; false if it was refused.
bool try_step(Callback<void()> step);
/// As much of the function as a question about the loop or block needs. To ask for all of it after
/// each step would take quadratic time.
std::shared_ptr<const Function> around(const Schedule& schedule, const StmtRef& stmt);
/// Takes all of some steps, or none if one is refused. Handles from before stay valid.
bool try_steps(Schedule& schedule, Callback<void()> steps);

/// A sample_categorical step that decides on `best`, which joins the candidates if it is not one.
Sample choose(Schedule& schedule, int64_t best, std::vector<int64_t> candidates);

/// The loop of each of the pattern's axes, while the nest is still as it was classified.
std::vector<LoopRef> loops_of(Schedule& schedule, const Pattern& pattern);

/// transform_block_layout, with `layout` in terms of the block's iterators.
void remap_iterators(Schedule& schedule, const BlockRef& block, std::vector<Expr> layout);

}  // namespace loopwright::automatic
