#include <fmt/core.h>

#include <filesystem>

#include "call.h"
#include "codegen/export.h"
#include "runtime/os/file.h"

namespace loopwright::cli {
namespace {

/// The scheduled function, with the sizes of --size fixed.
Function fixed_function(const ProgramOptions& options, const Target& target) {
  return specialize(load_program(options, target).function(), sizes_of(options));
}

}  // namespace

void emit_command(const EmitOptions& options) {
  const Target target = target_of(options.program);
  std::vector<Remark> remarks;
  const std::string source = emit(fixed_function(options.program, target), target,
                                  {.externs = externs_of(options.links)}, &remarks);
  report(remarks);
  write_file(options.output, source);
}

void export_command(const ExportOptions& options) {
  const Target target = target_of(options.program);
  const std::vector<ExportedFile> files =
      export_source(fixed_function(options.program, target), target, options.name,
                    {.externs = externs_of(options.links)});
  // If the folder cannot be made, writing the first file says why.
  std::error_code ignored;
  std::filesystem::create_directories(options.output, ignored);
  for (const ExportedFile& file : files) {
    const std::string path = std::filesystem::path(options.output) / file.name;
    write_file(path, file.text);
    fmt::print("{}\n", path);
  }
}

}  // namespace loopwright::cli
