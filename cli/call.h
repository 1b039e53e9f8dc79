#pragma once

#include <optional>
#include <vector>

#include "codegen/reference.h"
#include "program.h"

// What the subcommands that compile and call a program share.

namespace loopwright::cli {

/// The files of --link.
Externs externs_of(const std::vector<std::string>& links);

/// --target, or else the default one, which is then named on stderr.
Target call_target(const ProgramOptions& options);

/// A value for each parameter, from --in, --scalar and --size. A tensor with no data is random, or
/// zeros if the function may leave some of it unwritten. Once there is an --in, one that is read
/// must have one. `function` is the unscheduled program.
std::vector<ParamValue> arguments_of(const Function& function, const ProgramOptions& program,
                                     const CallOptions& call);

/// What --check compares with.
Reference reference_of(const Function& function, ParamValues arguments,
                       const ProgramOptions& program, const CallOptions& call);

/// Whether an --in names a file, and not "random" or "zeros".
bool is_data_file(const std::string& input);

/// A compiled program and its arguments.
struct PreparedCall {
  Kernel kernel;
  std::vector<ParamValue> arguments;
  std::optional<Reference> reference;  ///< With --check.
};
PreparedCall prepare_call(const ProgramOptions& program, const CallOptions& call, bool check);

}  // namespace loopwright::cli
