#include <fmt/core.h>

#include <filesystem>

#include "call.h"
#include "codegen/export.h"
#include "outputs.h"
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
  check_outputs({{"the output", options.output}}, sources_of(options.program, options.links));
  const Function function = fixed_function(options.program, target);
  check_outputs({{"the output", options.output}}, constant_files(function));
  std::vector<Remark> remarks;
  const std::string source =
      emit(function, target, {.externs = externs_of(options.links)}, &remarks);
  report(remarks);
  write_file(options.output, source);
}

void export_command(const ExportOptions& options) {
  if (options.program.target.empty() && !options.freestanding)
    throw UsageError{"--target is required, unless --freestanding is given"};
  if (options.freestanding && options.weights_file)
    throw UsageError{"--freestanding has no files, so it cannot take --weights-file"};
  const Target target = target_of(options.program);
  const Function function = fixed_function(options.program, target);
  const CompileOptions how = {.externs = externs_of(options.links)};
  const auto constants =
      options.weights_file ? ExportedConstants::in_file : ExportedConstants::in_source;
  const std::vector<ExportedFile> files =
      options.freestanding ? export_freestanding(function, target, options.name, how)
                           : export_source(function, target, options.name, how, constants);
  // If the folder cannot be made, writing the first file says why.
  std::error_code ignored;
  std::filesystem::create_directories(options.output, ignored);
  NamedFiles outputs;
  for (const ExportedFile& file : files)
    outputs.push_back({"the output", std::filesystem::path(options.output) / file.name});
  check_outputs(outputs, sources_of(options.program, options.links));
  check_outputs(outputs, constant_files(function));
  for (size_t at = 0; at < files.size(); ++at) {
    write_file(outputs[at].path, files[at].text);
    fmt::print("{}\n", outputs[at].path);
  }
}

}  // namespace loopwright::cli
