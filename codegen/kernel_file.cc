// A saved kernel is a first line that names the format, fields that each are a decimal length, a
// newline and that many bytes, and a checksum of all before it.

#include <fmt/core.h>

#include <charconv>

#include "codegen/call/kernel_state.h"
#include "codegen/export.h"
#include "ir/json.h"
#include "runtime/cache/kernel_cache.h"
#include "runtime/os/file.h"

namespace loopwright {
namespace {

constexpr std::string_view kSignature = "loopwright kernel ";
constexpr std::string_view kFirstLine = "loopwright kernel 2\n";
/// It has the same fields, but its lowered function checks no index and clears no temporary.
constexpr std::string_view kFirstLineOfVersion1 = "loopwright kernel 1\n";
constexpr size_t kChecksumLength = 16;

/// The fields' positions. A name and a text for each linked source follow.
enum Field : size_t {
  kTarget,
  kFunction,
  kLowered,
  kMadeFor,
  kHostBinary,
  kDeviceBinary,
  kFieldCount
};

std::string checksum_text(std::string_view bytes) {
  return fmt::format("{:016x}", checksum(bytes));
}

std::vector<std::string> read_fields(const std::string& bytes, const std::string& path) {
  const auto expect = [&](bool holds, const char* problem) {
    if (!holds) throw Error(ErrorCode::syntax, problem).at(Location::in(path));
  };
  expect(bytes.starts_with(kFirstLine) || bytes.starts_with(kFirstLineOfVersion1),
         "this is not a saved kernel of a version that is known");
  const char* const damaged = "the saved kernel is damaged";
  std::string_view rest = std::string_view(bytes).substr(0, bytes.size() - kChecksumLength);
  expect(rest.size() >= kFirstLine.size() && bytes.ends_with(checksum_text(rest)), damaged);
  std::vector<std::string> fields;
  for (rest.remove_prefix(kFirstLine.size()); !rest.empty();
       rest.remove_prefix(fields.back().size())) {
    size_t length = 0;
    const auto digits = static_cast<size_t>(
        std::from_chars(rest.data(), rest.data() + rest.size(), length).ptr - rest.data());
    expect(digits > 0 && digits < rest.size() && length < rest.size() - digits, damaged);
    rest.remove_prefix(digits + 1);
    fields.emplace_back(rest.substr(0, length));
  }
  expect(fields.size() >= kFieldCount && (fields.size() - kFieldCount) % 2 == 0, damaged);
  return fields;
}

}  // namespace

void save_kernel(const std::string& path, const Kernel& kernel) {
  const Kernel::State& state = Kernel::State::of(kernel);
  const Externs& externs = state.options.externs;
  std::vector<std::string> fields(kFieldCount);
  fields[kTarget] = to_string(state.target);
  fields[kFunction] = to_json(state.function);
  if (state.target.kind() != Target::Kind::interp) {
    fields[kLowered] = to_json(state.lowered());
    // The code is generated as load_kernel will generate it, so that the keys agree.
    const GeneratedCode code =
        generate(function_from_json(fields[kLowered]), Target::parse(fields[kTarget]), externs);
    Binaries binaries = build_binaries(code, externs, state.gpu());
    fields[kMadeFor] = state.binary_key(code);
    fields[kHostBinary] = std::move(binaries.host);
    fields[kDeviceBinary] = std::move(binaries.device);
  }
  for (const Externs::Source& source : externs.sources())
    fields.insert(fields.end(), {source.name, source.text});
  std::string bytes(kFirstLine);
  for (const std::string& field : fields) bytes += fmt::format("{}\n{}", field.size(), field);
  write_file(path, bytes + checksum_text(bytes));
}

Kernel load_kernel(const std::string& path, CompileOptions options) {
  const std::string bytes = read_if_starts_with(path, kSignature);
  const std::vector<std::string> fields = read_fields(bytes, path);
  for (size_t i = kFieldCount; i < fields.size(); i += 2)
    options.externs.link_source(fields[i + 1], fields[i]);
  std::optional<Prebuilt> prebuilt;
  if (!fields[kLowered].empty()) {
    prebuilt = {function_from_json(fields[kLowered], path),
                {fields[kHostBinary], fields[kDeviceBinary]},
                fields[kMadeFor],
                bytes.starts_with(kFirstLine)};
  }
  return Kernel::State::kernel(std::make_shared<Kernel::State>(
      function_from_json(fields[kFunction], path), Target::parse(fields[kTarget]),
      std::move(options), prebuilt));
}

}  // namespace loopwright
