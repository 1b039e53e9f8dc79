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

/// A value for each parameter, from --in, --scalar and --size, and otherwise random.
std::vector<ParamValue> arguments_of(const Function& function, const ProgramOptions& program,
                                     const CallOptions& call);

/// A compiled program and its arguments.
struct PreparedCall {
  Kernel kernel;
  std::vector<ParamValue> arguments;
  std::optional<Reference> reference;  ///< With --check.
};
PreparedCall prepare_call(const ProgramOptions& program, const CallOptions& call, bool check);

}  // namespace loopwright::cli
