#pragma once

#include "auto/analysis/pattern.h"
#include "auto/auto_schedule.h"

namespace loopwright::automatic {

/// Schedules a contraction of types that the machine has an instruction for, and its epilogue, as
/// one kernel on the tensor cores. Returns false, with nothing changed, for any other block. Where
/// the reduction is split over thread blocks, the sum of the parts and what follows it are left
/// unscheduled.
bool schedule_on_tensor_cores(Schedule& schedule, const Pattern& pattern, const GpuMachine& machine,
                              const Sizes& hints);

}  // namespace loopwright::automatic
