#include "codegen/call/constants.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "codegen/c/c_emitter.h"
#include "ir/traverse.h"
#include "runtime/cache/kernel_cache.h"

namespace loopwright {
namespace {

/// Compilers read a string far faster than a list of numbers.
void append_bytes(std::string& text, const Tensor& data) {
  constexpr size_t kBytesInLine = 24;
  const auto* bytes = static_cast<const unsigned char*>(data.raw_data());
  text += "\n    \"";
  for (size_t at = 0; at < data.bytes(); ++at) {
    if (at > 0 && at % kBytesInLine == 0) text += "\"\n    \"";
    text += {'\\', 'x', "0123456789abcdef"[bytes[at] >> 4], "0123456789abcdef"[bytes[at] & 15]};
  }
  text += '"';
}

}  // namespace

Function with_constants_as_params(Function lowered, bool on_device) {
  std::unordered_map<Buffer, Buffer> moved;
  for (const Constant& constant : std::exchange(lowered.constants, {})) {
    Buffer buffer = constant.buffer();
    if (on_device) {
      BufferInfo info = buffer.info();
      info.scope = Scope(Scope::Role::on_device);
      info.alignment = Tensor::kAlignment;
      buffer = moved[constant.buffer()] = Buffer(std::move(info));
    }
    lowered.params.emplace_back(buffer);
  }
  if (moved.empty()) return lowered;
  lowered.root = map_buffers(lowered.root, [&](const Buffer& buffer) {
    const auto found = moved.find(buffer);
    return found == moved.end() ? buffer : found->second;
  });
  return lowered;
}

std::string constant_arrays(const std::vector<Constant>& constants) {
  std::string text =
      "\n// C promises strings of only 4,095 bytes, and GCC and Clang take any.\n"
      "#pragma GCC diagnostic ignored \"-Woverlength-strings\"";
  std::string table;
  for (size_t at = 0; at < constants.size(); ++at) {
    text += fmt::format("\n__attribute__((aligned({}))) static const char lw_constant{}[] =",
                        Tensor::kAlignment, at);
    append_bytes(text, constants[at].data());
    text += ";\n";
    table += fmt::format("\n    {{lw_constant{}, {}}},", at, constants[at].data().bytes());
  }
  return fmt::format(
      "{}\nstatic const struct {{ const char* data; int64_t bytes; }} lw_constants[] = {{{}}};\n",
      text, table);
}

ConstantsFile constants_file(const std::vector<Constant>& constants) {
  const auto aligned = [](size_t bytes) {
    return (bytes + Tensor::kAlignment - 1) / Tensor::kAlignment * Tensor::kAlignment;
  };
  size_t total = Tensor::kAlignment;
  for (const Constant& constant : constants) total += aligned(constant.data().bytes());
  std::string bytes(total, '\0');
  std::string table;
  size_t offset = Tensor::kAlignment;
  for (const Constant& constant : constants) {
    const Tensor& data = constant.data();
    std::copy_n(static_cast<const char*>(data.raw_data()), data.bytes(), bytes.data() + offset);
    table += fmt::format("\n    {{0, {}, {}}},", data.bytes(), offset);
    offset += aligned(data.bytes());
  }
  // Packed weights of one size may be laid out for other code, so the elements count too.
  const std::string header = fmt::format("loopwright weights {:016x}", checksum(bytes));
  std::ranges::copy(header, bytes.begin());
  return {std::move(bytes), fmt::format(R"(
#define LW_FILE_HEADER "{}"
#define LW_FILE_BYTES {}
static int lw_has_constants;
static int lw_load_constants(const char* path);
static struct {{ const char* data; int64_t bytes, offset; }} lw_constants[] = {{{}}};
)",
                                        header, total, constants.empty() ? "{0, 0, 0}" : table)};
}

}  // namespace loopwright
