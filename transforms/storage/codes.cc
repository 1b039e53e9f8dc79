#include "transforms/storage/codes.h"

#include <cmath>

#include "ir/operators.h"

namespace loopwright::storage {
namespace {

int64_t code_mask(DType type) { return (int64_t{1} << bits_of(type)) - 1; }

/// The value of the lowest bit of a subnormal.
double least_step(FloatFormat format) {
  return std::ldexp(1.0, 1 - format.bias() - format.mantissa);
}

/// What is added to the bits of a number to move its exponent from the bias of `narrow` to that of
/// `wide`.
int64_t rebias(FloatFormat wide, FloatFormat narrow) {
  return int64_t{wide.bias() - narrow.bias()} << wide.mantissa;
}

/// Each lane computes every case and then chooses. No float32 on the way is subnormal, which would
/// be slow.
Expr decode_real(FloatFormat format, const Expr& code) {
  const FloatFormat wide = info_of(f32).format;
  const auto overflow = static_cast<int64_t>(format.overflow_code());
  const Expr magnitude = with_name(code & (format.sign_bit() - 1), [&](const Expr& rest) {
    const Expr normal = (rest << (wide.mantissa - format.mantissa)) + rebias(wide, format);
    const Expr subnormal = reinterpret(i32, cast(f32, rest) * constant(f32, least_step(format)));
    Expr special = cast(i32, wide.nan_code());
    if (format.has_infinity) special = select(rest == overflow, wide.overflow_code(), special);
    return select(rest < (1 << format.mantissa), subnormal,
                  select(rest < overflow, normal, special));
  });
  const int to_sign = 31 - format.exponent - format.mantissa;
  return reinterpret(f32, magnitude | (code & format.sign_bit()) << to_sign);
}

/// `bits` are those of a `source`, which is float32 or float64, in the signed type of its size.
Expr encode_real(FloatFormat format, DType source, const Expr& bits) {
  const FloatFormat wide = info_of(source).format;
  const DType word = bits.dtype();
  const int dropped = wide.mantissa - format.mantissa;
  const auto code_of = [&](double number) { return Scalar::from_float(source, number).code(); };
  const Expr magnitude = with_name(bits & (wide.sign_bit() - 1), [&](const Expr& rest) {
    // Just under half of the last place, and the last bit, round to nearest even.
    const int64_t half = (int64_t{1} << (dropped - 1)) - 1;
    const Expr rounded = (rest + (half - rebias(wide, format)) + (rest >> dropped & 1)) >> dropped;
    const Expr normal = with_name(rounded, [&](const Expr& code) {
      return select(code < format.overflow_code(), code, format.overflow_code());
    });
    // The last place of this number is that of a subnormal, so adding it does the rounding.
    const double anchor = std::ldexp(least_step(format), wide.mantissa);
    const Expr subnormal =
        reinterpret(word, reinterpret(source, rest) + constant(source, anchor)) - code_of(anchor);
    return select(rest < code_of(std::ldexp(1.0, 1 - format.bias())), subnormal,
                  select(rest > wide.overflow_code(), format.nan_code(), normal));
  });
  const int from_sign = bits_of(source) - 1 - format.exponent - format.mantissa;
  return cast(i32, magnitude | (bits >> from_sign & format.sign_bit()));
}

/// An integer wraps, and a float saturates.
Expr encode_integer(DType type, const Expr& value) {
  if (!is_float(value.dtype())) return cast(i32, value) & code_mask(type);
  const Expr clamped = with_name(cast(i32, value), [&](const Expr& whole) {
    const int64_t low = Scalar::lowest(type).as_int();
    const int64_t high = Scalar::highest(type).as_int();
    return select(whole < low, low, select(whole > high, high, whole));
  });
  return clamped & code_mask(type);
}

}  // namespace

Expr with_name(const Expr& value, Callback<Expr(const Expr&)> use) {
  if (value.operands().empty()) return use(value);
  const Var name("bits", value.type());
  return make_op(Op::let, {name, value, use(name)});
}

Expr decode(DType type, const Expr& code) {
  Expr wide = cast(i32, code);
  if (is_float(type)) {
    return with_name(wide,
                     [&](const Expr& bits) { return decode_real(info_of(type).format, bits); });
  }
  const int sign = 1 << (bits_of(type) - 1);
  return is_signed(type) ? (wide ^ sign) - sign : wide;
}

Expr encode(DType type, const Expr& value) {
  if (!is_float(type)) return encode_integer(type, value);
  // Anything narrower is exact as a float32, but for integers that overflow `type` anyway.
  const DType source = value.dtype() == f64 ? f64 : f32;
  // A GPU's own widening of a float16 drops the sign of a NaN.
  const Expr wide =
      value.dtype() == f16 ? decode(f16, reinterpret(u16, value)) : cast(source, value);
  return with_name(reinterpret(source == f64 ? i64 : i32, wide), [&](const Expr& bits) {
    return encode_real(info_of(type).format, source, bits);
  });
}

}  // namespace loopwright::storage
