#include "runtime/dtype.h"

#include <algorithm>

namespace loopwright {
namespace {

/// What the code that follows the table takes for granted of a row.
constexpr bool is_supported_row(const DTypeInfo& info) {
  const FloatFormat& format = info.format;
  if (&info != &info_of(info.type)) return false;
  if (is_float(info.type) && 1 + format.exponent + format.mantissa != info.bits) return false;
  // Integers reach a storage float through float32, which must hold those that do not overflow.
  return info.is_storage ? 8 % info.bits == 0 && format.exponent <= 5 : info.bits % 8 == 0;
}
static_assert(std::size(kDTypes) == static_cast<size_t>(DType::none) + 1 &&
              std::all_of(std::begin(kDTypes), std::end(kDTypes), is_supported_row));

}  // namespace

std::string_view to_string(DType type) { return info_of(type).name; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (const DTypeInfo& info : kDTypes) {
    if (info.name == name) return info.type;
  }
  return std::nullopt;
}

}  // namespace loopwright
