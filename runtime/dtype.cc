#include "runtime/dtype.h"

#include <algorithm>
#include <array>

namespace loopwright {
namespace {

constexpr std::array<std::string_view, 16> kNames = {
    "bool",   "int8",    "int16",    "int32",   "int64",   "uint8", "uint16", "uint32",
    "uint64", "float16", "bfloat16", "float32", "float64", "index", "handle", "void"};

}  // namespace

std::string_view to_string(DType type) { return kNames[static_cast<size_t>(type)]; }

std::optional<DType> parse_dtype(std::string_view name) {
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DType>(found - kNames.begin());
}

}  // namespace loopwright
