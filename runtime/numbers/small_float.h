#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "runtime/dtype.h"

// Floats of fewer than 32 bits, as their codes. These are inline so that a constant format folds.

namespace loopwright {

/// Rounds once, to nearest even. A NaN keeps only its sign.
inline uint64_t encode_float(FloatFormat format, double value) {
  const uint64_t sign = std::signbit(value) ? format.sign_bit() : 0;
  if (std::isnan(value)) return sign | format.nan_code();
  const auto bits = std::bit_cast<uint64_t>(value);
  const int exponent = static_cast<int>((bits >> 52) & 0x7ff) - 1023 + format.bias();
  const int dropped = 52 - format.mantissa + std::max(0, 1 - exponent);
  if (dropped > 53) return sign;
  const uint64_t mantissa = (bits & ((uint64_t{1} << 52) - 1)) | (uint64_t{1} << 52);
  const uint64_t odd = (mantissa >> dropped) & 1;
  const uint64_t rounded = (mantissa + (uint64_t{1} << (dropped - 1)) - 1 + odd) >> dropped;
  // The leading bit of `rounded`, and any carry out of it, adds to the exponent field.
  const uint64_t base = static_cast<uint64_t>(std::max(0, exponent - 1)) << format.mantissa;
  return sign | std::min(base + rounded, format.overflow_code());
}

/// Exact: the mantissa of a NaN leads that of the result. Bits above the sign are ignored.
inline double decode_float(FloatFormat format, uint64_t code) {
  const uint64_t rest = code & (format.sign_bit() - 1);
  const uint64_t aligned = rest << (52 - format.mantissa);
  const auto rebias = static_cast<uint64_t>(1023 - format.bias());
  double magnitude = std::bit_cast<double>(aligned + (rebias << 52));
  if (rest >= format.overflow_code()) {
    magnitude = std::bit_cast<double>(aligned | uint64_t{0x7ff} << 52);
  } else if (rest >> format.mantissa == 0) {
    magnitude =
        static_cast<double>(rest) * std::bit_cast<double>((rebias + 1 - format.mantissa) << 52);
  }
  return (code & format.sign_bit()) != 0 ? -magnitude : magnitude;
}

}  // namespace loopwright
