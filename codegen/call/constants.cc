#include "codegen/call/constants.h"

#include <fmt/core.h>

#include <unordered_map>

#include "codegen/c/c_emitter.h"
#include "ir/traverse.h"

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
  std::string text;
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

}  // namespace loopwright
