#pragma once

#include "../runtime/machine.h"
#include "../schedule/schedule.h"
#include "../transforms/target.h"
#include "explanation.h"

// Automatic schedules. Each appends ordinary steps to a schedule, so its trace can be read, edited
// and replayed, and its tile sizes are the decisions of `sample_*` steps. None fails on a valid
// function: what is not recognized, is already scheduled or is refused stays as it is. The
// functions that it calls are scheduled too. Each returns what it chose, and what it gave up.
//
// `hints` are the sizes that calls are expected to have. They guide the choices, and the result is
// still right for every size.

namespace loopwright {

/// Throws Error(invalid_argument) unless each of the machine's numbers is positive.
Explanation auto_schedule(Schedule& schedule, const CpuMachine& machine, const Sizes& hints = {});

/// Lowering maps the nests that this leaves unbound. Throws Error(invalid_argument) unless each of
/// the machine's numbers is positive.
Explanation auto_schedule(Schedule& schedule, const GpuMachine& machine, const Sizes& hints = {});

/// Appends the automatic schedule for the target's machine. The interpreter's is the CPU.
///
/// If that is no GPU, and has the capacity of a scope of the user's own, the schedule computes in
/// that scope and fits it. It then throws Error(limit), with the least capacity that would do, if
/// none fits, and Error(unsupported) on a statement that cannot be moved there.
Explanation auto_schedule(Schedule& schedule, const Target& target, const Sizes& hints = {});

/// The same, from a function: `compile(auto_schedule(f, target).function(), target)`.
[[nodiscard]] Schedule auto_schedule(Function function, const Target& target,
                                     const Sizes& hints = {});

}  // namespace loopwright
