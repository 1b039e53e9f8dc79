#pragma once

#include "loopwright/schedule/auto_schedule.h"
#include "loopwright/transforms/target.h"

namespace loopwright {

/// Appends the automatic schedule for `target`; schedule/auto_schedule.h has the contract. The
/// interpreter gets that of the CPU.
void auto_schedule(Schedule& schedule, const Target& target, const Sizes& hints = {});

/// The same, from a function: `compile(auto_schedule(f, target).function(), target)`.
[[nodiscard]] Schedule auto_schedule(Function function, const Target& target,
                                     const Sizes& hints = {});

}  // namespace loopwright
