#pragma once

#include <cstdint>

#include "../schedule/schedule.h"
#include "../transforms/target.h"

// Automatic schedules. Each appends ordinary steps to a schedule, so its trace can be read, edited
// and replayed, and its tile sizes are the decisions of `sample_*` steps. None fails on a valid
// function: what is not recognized, is already scheduled or is refused stays as it is. The
// functions that it calls are scheduled too.
//
// `hints` are the sizes that calls are expected to have. They guide the choices, and the result is
// still right for every size.

namespace loopwright {

/// What an automatic schedule needs to know about a CPU.
struct CpuMachine {
  /// This machine, with the cores that the process may use.
  static CpuMachine host();

  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t l1_bytes = 32 << 10;  ///< The data caches of one core.
  int64_t l2_bytes = 1 << 20;
  int threads = 1;  ///< How many the work is cut up for. Any number may then run it.
};

/// Throws Error(invalid_argument) unless each of the machine's numbers is positive.
void auto_schedule(Schedule& schedule, const CpuMachine& machine, const Sizes& hints = {});

/// What an automatic schedule needs to know about a GPU. The defaults are those of an A100.
struct GpuMachine {
  int compute_capability = 80;       ///< As 80 for sm_80.
  int64_t shared_bytes = 163 << 10;  ///< The most that one block may have.
  int multiprocessors = 108;         ///< Tiles shrink, and sums are split, until all have work.
};

/// Lowering maps the nests that this leaves unbound. Throws Error(invalid_argument) unless each of
/// the machine's numbers is positive.
void auto_schedule(Schedule& schedule, const GpuMachine& machine, const Sizes& hints = {});

/// Appends the automatic schedule for `target`. The interpreter gets that of the CPU.
void auto_schedule(Schedule& schedule, const Target& target, const Sizes& hints = {});

/// The same, from a function: `compile(auto_schedule(f, target).function(), target)`.
[[nodiscard]] Schedule auto_schedule(Function function, const Target& target,
                                     const Sizes& hints = {});

}  // namespace loopwright
