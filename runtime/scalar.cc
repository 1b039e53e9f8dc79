#include "runtime/scalar.h"

#include <fmt/core.h>

#include <cfloat>
#include <cmath>
#include <cstring>

#include "runtime/numbers/small_float.h"

namespace loopwright {
namespace {

static_assert(std::endian::native == std::endian::little,
              "load and store take the low bytes first");

bool is_small_float(DType type) { return is_float(type) && bits_of(type) < 32; }

uint64_t low_bits(int count) { return count == 0 ? 0 : ~uint64_t{0} >> (64 - count); }

/// A storage type is never computed with, so each of its NaNs can keep its code.
uint64_t small_float_code(DType type, double value) {
  const FloatFormat format = info_of(type).format;
  const uint64_t code = encode_float(format, value);
  if (!is_storage(type) || !std::isnan(value)) return code;
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t mantissa = low_bits(format.mantissa);
  const uint64_t same = (code & ~mantissa) | (bits >> (52 - format.mantissa) & mantissa);
  return std::bit_cast<uint64_t>(decode_float(format, same)) == bits ? same : code;
}

double round_to(DType type, double value) {
  if (type == f32) return static_cast<float>(value);
  return type == f64 ? value : decode_float(info_of(type).format, small_float_code(type, value));
}

/// `value` as a double that rounds to `type` as `value` itself would. For a type narrower than a
/// double, the bits that do not fit are kept as a sticky bit, which avoids rounding twice.
double before_rounding(DType type, uint64_t value) {
  const int excess = static_cast<int>(std::bit_width(value)) - 53;
  if (type == f64 || excess <= 0) return static_cast<double>(value);
  const uint64_t sticky = (value & ((uint64_t{1} << excess) - 1)) != 0 ? 1 : 0;
  return static_cast<double>(((value >> excess) | sticky) << excess);
}

}  // namespace

Scalar Scalar::from_uint(DType type, uint64_t value) {
  if (is_float(type)) return from_float(type, before_rounding(type, value));
  if (type == boolean) return from_bool(value != 0);
  if (type == DType::none) return {type, 0};
  const int spare = 64 - bits_of(type);
  const uint64_t top = value << spare;
  return {type, is_signed(type) ? static_cast<uint64_t>(static_cast<int64_t>(top) >> spare)
                                : top >> spare};
}

Scalar Scalar::from_int(DType type, int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  if (type == DType::index) return {type, bits};  // Every call of a kernel makes these.
  if (is_float(type) && value < 0) return from_float(type, -before_rounding(type, 0 - bits));
  return from_uint(type, bits);
}

Scalar Scalar::from_float(DType type, double value) {
  if (is_float(type)) return {type, std::bit_cast<uint64_t>(round_to(type, value))};
  if (type == boolean) return from_bool(value != 0);
  if (std::isnan(value) || !is_integer(type)) return {type, 0};
  if (value <= lowest(type).as_float()) return lowest(type);
  if (value >= highest(type).as_float()) return highest(type);
  return value < 0 ? from_int(type, static_cast<int64_t>(value))
                   : from_uint(type, static_cast<uint64_t>(value));
}

Scalar Scalar::lowest(DType type) {
  if (is_float(type)) return from_float(type, -highest(type).as_float());
  return {type, is_signed(type) ? ~highest(type).bits_ : 0};
}

Scalar Scalar::highest(DType type) {
  const FloatFormat format = info_of(type).format;
  if (is_small_float(type))
    return from_float(type, decode_float(format, format.overflow_code() - 1));
  if (is_float(type)) return from_float(type, type == f32 ? FLT_MAX : DBL_MAX);
  if (!is_integer(type)) return from_uint(type, 1);
  return {type, low_bits(bits_of(type) - (is_signed(type) ? 1 : 0))};
}

Scalar Scalar::load(DType type, const void* address, int64_t offset) {
  const int64_t bit = offset * bits_of(type);
  uint64_t raw = 0;
  std::memcpy(&raw, static_cast<const char*>(address) + (bit >> 3), size_of(type));
  raw >>= bit & 7;
  const auto widened = [type](double value) {
    return Scalar(type, std::bit_cast<uint64_t>(value));
  };
  if (is_small_float(type)) return widened(decode_float(info_of(type).format, raw));
  if (type == f32) return widened(std::bit_cast<float>(static_cast<uint32_t>(raw)));
  return type == f64 ? Scalar(type, raw) : from_uint(type, raw);
}

void Scalar::store(void* address, int64_t offset) const {
  const int64_t bit = offset * bits_of(dtype_);
  auto* first = static_cast<unsigned char*>(address) + (bit >> 3);
  uint64_t raw = code() << (bit & 7);
  if (is_packed(dtype_)) raw |= *first & ~(low_bits(bits_of(dtype_)) << (bit & 7));
  std::memcpy(first, &raw, size_of(dtype_));
}

uint64_t Scalar::code() const {
  if (is_small_float(dtype_)) return small_float_code(dtype_, as_float());
  if (dtype_ == f32) return std::bit_cast<uint32_t>(static_cast<float>(as_float()));
  return bits_ & low_bits(bits_of(dtype_));
}

Scalar Scalar::cast(DType type) const {
  if (type != dtype_ && (is_storage(type) || is_storage(dtype_)) && std::isnan(as_float()))
    return from_float(type, std::copysign(NAN, as_float()));
  if (is_float(dtype_)) return from_float(type, as_float());
  return is_signed(dtype_) ? from_int(type, as_int()) : from_uint(type, bits_);
}

double Scalar::as_float() const {
  if (is_float(dtype_)) return std::bit_cast<double>(bits_);
  return is_signed(dtype_) ? static_cast<double>(as_int()) : static_cast<double>(bits_);
}

std::string to_string(const Scalar& scalar) {
  const DType type = scalar.dtype();
  if (type == boolean) return scalar.as_bool() ? "True" : "False";
  if (is_signed(type)) return std::to_string(scalar.as_int());
  if (!is_float(type)) return std::to_string(scalar.as_uint());
  const double value = scalar.as_float();
  if (std::isnan(value)) return "nan";
  return type == f64 ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
}

}  // namespace loopwright
