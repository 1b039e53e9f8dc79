#include "outputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "ir/module.h"
#include "runtime/cpu/source_headers.h"
#include "runtime/error.h"
#include "runtime/os/file.h"

namespace loopwright::cli {
namespace {

std::string output_path(const NamedFile& file) {
  return file.path == "-" ? "/dev/stdout" : file.path;
}

[[noreturn]] void refuse_output(const NamedFile& output, const NamedFile& other) {
  throw Error(ErrorCode::invalid_argument, fmt::format("{} {} would replace {} {}", output.role,
                                                       output.path, other.role, other.path))
      .with_help("give each output a file of its own");
}

/// A pipe is not one, and must not be read before its turn.
bool is_regular(const std::string& path) {
  std::error_code error;
  return std::filesystem::is_regular_file(path, error);
}

/// Finding the headers may take a compiler, so it is left out if no output would replace anything.
NamedFiles with_headers(NamedFiles sources, const NamedFiles& outputs) {
  const auto exists = [](const NamedFile& output) { return is_regular(output_path(output)); };
  if (std::none_of(outputs.begin(), outputs.end(), exists)) return sources;
  for (const NamedFile& source : NamedFiles(sources)) {
    if (!source.has_headers || source.path == "-" || !is_regular(source.path)) continue;
    for (const std::string& header : source_headers(source.path))
      sources.push_back({fmt::format("{}'s header", source.path), header});
  }
  return sources;
}

}  // namespace

NamedFiles sources_of(const ProgramOptions& program, const std::vector<std::string>& links) {
  NamedFiles sources = {{"the program", program.path}};
  if (!program.schedule.empty() && program.schedule != "auto")
    sources.push_back({"the schedule", program.schedule});
  for (const std::string& path : program.intrinsics) sources.push_back({"the intrinsics", path});
  for (const std::string& path : links) sources.push_back({"the linked source", path, true});
  return sources;
}

NamedFiles constant_files(const Function& function) {
  NamedFiles files;
  for (const Constant& constant : constants_of({{function}})) {
    if (!constant.file().empty())
      files.push_back({"the constant " + constant.name() + " in", constant.file()});
  }
  return files;
}

void check_outputs(const NamedFiles& outputs, const NamedFiles& sources) {
  const NamedFiles read = with_headers(sources, outputs);
  for (size_t at = 0; at < outputs.size(); ++at) {
    const NamedFile& output = outputs[at];
    for (const NamedFile& source : read) {
      if (is_same_file(output_path(output), source.path == "-" ? "/dev/stdin" : source.path))
        refuse_output(output, source);
    }
    for (size_t earlier = 0; earlier < at; ++earlier) {
      if (is_same_file(output_path(output), output_path(outputs[earlier])) ||
          (output.path == "-" && outputs[earlier].path == "-")) {
        refuse_output(output, outputs[earlier]);
      }
    }
  }
}

}  // namespace loopwright::cli
