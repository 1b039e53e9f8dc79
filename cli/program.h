#pragma once

#include <span>

#include "auto/explanation.h"
#include "options.h"
#include "schedule/schedule.h"
#include "transforms/pass.h"

// What the subcommands that take a PROGRAM share.

namespace loopwright::cli {

/// The values of --size.
Sizes sizes_of(const ProgramOptions& options);

/// --target, or else `fallback`, with each --capacity.
Target target_of(const ProgramOptions& options, const Target& fallback = Target::cpu());

/// Those of --intrinsics.
TensorIntrinsics load_intrinsics(const ProgramOptions& options);

/// Applies --schedule, if there is one; `target` is for `auto`. Throws if the file is empty, or if
/// the result has no use for a --capacity.
Explanation apply_schedule(Schedule& schedule, const ProgramOptions& options, const Target& target);

/// Reads and checks PROGRAM.
Schedule load_unscheduled(const ProgramOptions& options);
/// Then applies --schedule. Its function() is the
/// scheduled program and its reference() the unscheduled one. Sizes stay symbolic.
Schedule load_program(const ProgramOptions& options, const Target& target);

/// A trace as a file for --schedule.
std::string schedule_file(const Trace& trace, bool json);

/// Prints the remarks on stderr.
void report(std::span<const Remark> remarks);

}  // namespace loopwright::cli
