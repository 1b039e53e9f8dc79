#pragma once

#include "auto/analysis/planner.h"

namespace loopwright::automatic {

/// Calls `schedule_one` with the schedule at work on its function, and then on each that this
/// calls, callers first, with the sizes that the first call of it would give. A callee is left out
/// if its caller's loops already spread its calls over lanes or a GPU's threads, or may be made to.
Explanation plan_each_function(Schedule& schedule, const Sizes& hints, bool on_gpu,
                               Callback<void(const Planner&)> schedule_one);

}  // namespace loopwright::automatic
