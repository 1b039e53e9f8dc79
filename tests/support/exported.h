#pragma once

#include <fmt/core.h>

#include <regex>
#include <string>
#include <vector>

#include "codegen/c/c_emitter.h"
#include "codegen/export.h"
#include "codegen/source/emitter.h"
#include "ir/analysis/written.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"

// Programs in C that call an exported function, which is named `f`.

namespace loopwright {

inline const std::vector<std::string> kStrictFlags = {"-std=c99", "-Wall", "-Wextra", "-Wpedantic",
                                                      "-Werror"};

inline void write_files(const TemporaryFolder& folder, const std::vector<ExportedFile>& files) {
  for (const ExportedFile& file : files) write_file(folder / file.name, file.text);
}

/// What the command prints. It throws if that fails.
inline std::string output_of_command(std::vector<std::string> command,
                                     const std::vector<std::string>& more = {}) {
  command[0] = find_program(command[0]).value_or(command[0]);
  command.insert(command.end(), more.begin(), more.end());
  const ProcessResult result = run_process(command);
  if (result.succeeded) return result.output;
  throw Error(ErrorCode::compile, command[0] + " failed")
      .with_witness(result.output.substr(0, 4000));
}

/// One call with dense arguments, whose program prints the arrays that it writes in hexadecimal.
class ExportedCall {
 public:
  ExportedCall(const Function& function, std::vector<ParamValue> values, const Sizes& sizes = {})
      : values_(std::move(values)) {
    const std::unordered_set<Buffer> written = written_owners(function.root, Views(function.root));
    for (const Param& param : entry_params(function)) {
      const size_t at = passed_.size();
      if (at >= values_.size()) {
        passed_.push_back(std::to_string(sizes.at(param.name())));
      } else if (param.buffer.defined()) {
        const Tensor& tensor = std::get<Tensor>(values_[at]);
        define(at, tensor.raw_data(), tensor.bytes());
        passed_.push_back(fmt::format("(void*)p{}", at));
        if (written.contains(param.buffer)) written_.push_back(at);
      } else {
        uint64_t bytes = 0;
        std::get<Scalar>(values_[at]).cast(param.scalar.dtype()).store(&bytes);
        define(at, &bytes, sizeof bytes);
        passed_.push_back(fmt::format("*({}*)p{}", c_type(param.scalar.dtype()), at));
      }
    }
  }

  /// Passes each arena that `header` asks for, full of rubbish. Null lets a section place it.
  void pass_arenas(const std::string& header, bool as_null = false) {
    const std::regex size(R"(#define (\w+)_BYTES )");
    for (std::sregex_iterator at(header.begin(), header.end(), size), end; at != end; ++at) {
      data_ += fmt::format(
          "static unsigned char {0}[{0}_BYTES] __attribute__((aligned({0}_ALIGNMENT)));\n",
          at->str(1));
      before_ += fmt::format("  for (long i = 0; i < {0}_BYTES; ++i) {0}[i] = 0xa5;\n", at->str(1));
      passed_.push_back(as_null ? "0" : at->str(1));
    }
  }

  /// It defines `main`, which needs only `putchar`.
  std::string source() const {
    std::string arguments;
    for (const std::string& one : passed_) arguments += (arguments.empty() ? "" : ", ") + one;
    std::string printing;
    for (const size_t at : written_)
      printing += fmt::format("  print(p{}, {});\n", at, std::get<Tensor>(values_[at]).bytes());
    return fmt::format(R"(#include "f.h"
int putchar(int);
{}
static void print(const unsigned char* bytes, long count) {{
  for (long i = 0; i < 2 * count; ++i) putchar("0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15]);
}}

int main(void) {{
{}  if (f({})) {{
    for (const char* c = f_error(); *c; ++c) putchar(*c);
    return 1;
  }}
{}  return 0;
}}
)",
                       data_, before_, arguments, printing);
  }

  /// The arguments, after the program that printed `output`.
  const std::vector<ParamValue>& after(std::string_view output) {
    size_t digits = 0;
    for (const size_t at : written_) digits += 2 * std::get<Tensor>(values_[at]).bytes();
    if (output.size() != digits)
      throw Error(ErrorCode::check_failed, "it printed: " + std::string(output.substr(0, 400)));
    for (const size_t at : written_) {
      const Tensor& tensor = std::get<Tensor>(values_[at]);
      for (size_t i = 0; i < tensor.bytes(); ++i, output.remove_prefix(2)) {
        static_cast<uint8_t*>(tensor.raw_data())[i] =
            static_cast<uint8_t>(std::stoi(std::string(output.substr(0, 2)), nullptr, 16));
      }
    }
    return values_;
  }

  /// Builds `files` with `compiler`, with no warning, and runs them on this machine.
  const std::vector<ParamValue>& run(const std::vector<ExportedFile>& files,
                                     const std::string& compiler,
                                     const std::string& more_source = "") {
    const TemporaryFolder folder;
    write_files(folder, files);
    pass_arenas(files[0].text);
    write_file(folder / "main.c", source() + more_source);
    output_of_command(
        {compiler, "-O2", "-march=native", "-c", folder / "f.c", "-o", folder / "f.o"},
        kStrictFlags);
    output_of_command({compiler, "-w", folder / "main.c", folder / "f.o", "-lm", "-pthread", "-o",
                       folder / "main"});
    return after(output_of_command({folder / "main"}));
  }

 private:
  void define(size_t at, const void* data, size_t bytes) {
    data_ += fmt::format("static unsigned char p{}[] __attribute__((aligned(64))) = \"", at);
    for (size_t i = 0; i < bytes; ++i)
      data_ += fmt::format("\\x{:x}", static_cast<const uint8_t*>(data)[i]);
    data_ += "\";\n";
  }

  std::vector<ParamValue> values_;
  std::vector<std::string> passed_;
  std::vector<size_t> written_;
  std::string data_;
  std::string before_;
};

}  // namespace loopwright
