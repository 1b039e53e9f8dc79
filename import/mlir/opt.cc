#include "import/mlir/opt.h"

#include <absl/strings/str_replace.h>

#include <cstdlib>

#include "runtime/error.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"

namespace loopwright::mlir {
namespace {

/// Printing each type and place makes the text longer.
constexpr size_t kMaxGenericBytes = size_t{1} << 31;
constexpr size_t kMaxReportBytes = 2000;

std::string find_mlir_opt(const std::string& file) {
  const char* chosen = std::getenv("LOOPWRIGHT_MLIR_OPT");
  const std::vector<std::string> names = chosen != nullptr && *chosen != '\0'
                                             ? std::vector<std::string>{chosen}
                                             : std::vector<std::string>{"mlir-opt-19", "mlir-opt"};
  for (const std::string& name : names) {
    if (std::optional<std::string> path = find_program(name)) return *std::move(path);
  }
  throw Error(ErrorCode::unsupported,
              "reading MLIR's custom syntax needs " + names.back() + ", which is not found")
      .at(Location::in(file))
      .with_help("install Debian's mlir-19-tools, or name one in LOOPWRIGHT_MLIR_OPT");
}

}  // namespace

GenericForm generic_form(std::string_view text, const std::string& file) {
  const std::string program = find_mlir_opt(file);
  const TemporaryFolder folder;
  const std::string input = folder / "input.mlir";
  const std::string output = folder / "output.mlir";
  write_file(input, text);
  const ProcessResult result =
      run_process({program, "--allow-unregistered-dialect", "--linalg-generalize-named-ops",
                   "--mlir-print-op-generic", "--mlir-print-debuginfo", input, "-o", output});
  if (!result.succeeded) {
    const std::string report = absl::StrReplaceAll(result.output, {{input, file}});
    throw Error(ErrorCode::syntax, "mlir-opt cannot read the module")
        .at(Location::in(file))
        .with_witness(report.substr(0, kMaxReportBytes));
  }
  return {read_file(output, kMaxGenericBytes), input};
}

}  // namespace loopwright::mlir
