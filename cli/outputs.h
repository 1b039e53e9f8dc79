#pragma once

#include <string>
#include <vector>

#include "ir/function.h"
#include "options.h"

namespace loopwright::cli {

/// A file on the command line, and what names it, as "--link".
struct NamedFile {
  std::string role;
  std::string path;
  bool has_headers = false;  ///< It is C or CUDA, so the files that it includes are read too.
};
using NamedFiles = std::vector<NamedFile>;

/// The program, the schedule, the intrinsics and the linked sources.
NamedFiles sources_of(const ProgramOptions& program, const std::vector<std::string>& links = {});

/// The files that the constants of a function and of its callees are in.
NamedFiles constant_files(const Function& function);

/// Throws if an output would replace one of `sources`, a header of one, or another output.
void check_outputs(const NamedFiles& outputs, const NamedFiles& sources);

}  // namespace loopwright::cli
