#pragma once

#include "auto/scratchpad/stage_graph.h"

namespace loopwright::automatic::scratchpad {

/// A copy takes a box, which for an index from data or for taps far apart holds much that is not
/// read. Gives each such load a stage of its own, unless the box suits `capacity`, and adds
/// those to `special`.
void separate_gathers(const Planner& planner, const Scope& scope, int64_t capacity,
                      SpecialStages& special);

/// Loads that follow different axes, as in `X[i, k] * X[k, j]`, have no small box in common. Leaves
/// the box to one kind of them, and makes gathers of the others. Returns whether there were any.
bool separate_crossings(const Planner& planner, const Scope& scope, SpecialStages& special);

}  // namespace loopwright::automatic::scratchpad
