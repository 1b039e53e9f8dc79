// A saved kernel is a first line that names the format, fields that each are a decimal length, a
// newline and that many bytes, and a checksum of all before it.

#include <fmt/core.h>

#include <charconv>
#include <unordered_map>

#include "codegen/call/kernel_state.h"
#include "codegen/export.h"
#include "ir/json.h"
#include "ir/module.h"
#include "ir/text.h"
#include "runtime/cache/kernel_cache.h"
#include "runtime/npy.h"
#include "runtime/os/file.h"

namespace loopwright {
namespace {

constexpr std::string_view kSignature = "loopwright kernel ";
constexpr std::string_view kFirstLine = "loopwright kernel 2\n";
/// It has no constants, and its lowered function checks no index and clears no temporary.
constexpr std::string_view kFirstLineOfVersion1 = "loopwright kernel 1\n";
constexpr size_t kChecksumLength = 16;

/// The fields' positions. A name and a text for each linked source follow, and likewise for each
/// constant.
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

/// The elements of constants go in fields of their own, as .npy, and not in the functions' JSON.
/// There a constant's name is its number, a letter for whether it is held, and then its own.
class StoredConstants {
 public:
  /// Starts the name of such a field, which that of no source does.
  static constexpr std::string_view kMark{"\0constant", 9};

  std::string write(const Function& function) {
    return to_json(map_constants(Module{{function}}, [&](const Constant& constant) {
      const auto [number, is_new] = numbers_.emplace(constant.buffer(), elements.size());
      if (is_new) elements.push_back(constant.data());
      const char kind = constant.kind() == Constant::Kind::held ? 'h' : 'm';
      return Constant::over(fmt::format("{}{}{}", number->second, kind, constant.name()),
                            constant.data());
    }));
  }

  Function read(const std::string& json, const std::string& path) {
    return find_function(map_constants(module_from_json(json, path), [&](const Constant& stored) {
      const std::string& name = stored.name();
      size_t number = elements.size();
      const auto digits = static_cast<size_t>(
          std::from_chars(name.data(), name.data() + name.size(), number).ptr - name.data());
      if (number >= elements.size() || digits == name.size())
        throw Error(ErrorCode::syntax, "the saved kernel is damaged").at(Location::in(path));
      const auto make = name[digits] == 'h' ? Constant::copy_of : Constant::over;
      return make(name.substr(digits + 1), elements[number]);
    }));
  }

  std::vector<Tensor> elements;

 private:
  std::unordered_map<Buffer, size_t> numbers_;
};

}  // namespace

void save_kernel(const std::string& path, const Kernel& kernel) {
  const Kernel::State& state = Kernel::State::of(kernel);
  const Externs& externs = state.options.externs;
  std::vector<std::string> fields(kFieldCount);
  fields[kTarget] = to_string(state.target);
  StoredConstants constants;
  fields[kFunction] = constants.write(state.function);
  if (state.backend.is_compiled()) {
    fields[kLowered] = constants.write(state.lowered());
    // The code is generated as load_kernel will generate it, so that the keys agree.
    const GeneratedCode code = state.backend.generate(
        constants.read(fields[kLowered], path), Target::parse(fields[kTarget]), externs, false);
    // That code differs in its names alone, and the kernel's own is already in the cache.
    Binaries binaries =
        state.backend.build(state.backend.generate(state.lowered(), state.target, externs, false),
                            externs, state.processor);
    fields[kMadeFor] = state.binary_key(code);
    fields[kHostBinary] = std::move(binaries.host);
    fields[kDeviceBinary] = std::move(binaries.device);
  }
  for (const Externs::Source& source : externs.sources())
    fields.insert(fields.end(), {source.name, source.text});
  for (const Tensor& elements : constants.elements)
    fields.insert(fields.end(), {std::string(StoredConstants::kMark), to_npy(elements)});
  std::string bytes(kFirstLine);
  for (const std::string& field : fields) bytes += fmt::format("{}\n{}", field.size(), field);
  write_file(path, bytes + checksum_text(bytes));
}

Kernel load_kernel(const std::string& path, CompileOptions options) {
  const std::string bytes = read_if_starts_with(path, kSignature);
  const std::vector<std::string> fields = read_fields(bytes, path);
  StoredConstants constants;
  for (size_t i = kFieldCount; i < fields.size(); i += 2) {
    if (fields[i] == StoredConstants::kMark) {
      constants.elements.push_back(parse_npy(fields[i + 1]));
    } else {
      options.externs.link_source(fields[i + 1], fields[i]);
    }
  }
  std::optional<Prebuilt> prebuilt;
  if (!fields[kLowered].empty()) {
    prebuilt = {constants.read(fields[kLowered], path),
                {fields[kHostBinary], fields[kDeviceBinary]},
                fields[kMadeFor],
                bytes.starts_with(kFirstLine)};
  }
  return Kernel::State::kernel(std::make_shared<Kernel::State>(
      constants.read(fields[kFunction], path), Target::parse(fields[kTarget]), std::move(options),
      prebuilt));
}

}  // namespace loopwright
