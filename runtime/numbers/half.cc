#include "runtime/numbers/half.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace loopwright {
namespace {

/// Rounds to the 16-bit IEEE-style format that has `kMantissa` stored mantissa bits.
template <int kMantissa>
uint16_t narrow(double value) {
  constexpr int kBias = (1 << (14 - kMantissa)) - 1;
  constexpr uint64_t kInfinity = uint64_t{2 * kBias + 1} << kMantissa;
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t sign = (bits >> 48) & 0x8000;
  if (std::isnan(value)) return static_cast<uint16_t>(sign | kInfinity | (1 << (kMantissa - 1)));

  const int exponent = static_cast<int>((bits >> 52) & 0x7ff) - 1023 + kBias;
  const int dropped = 52 - kMantissa + std::max(0, 1 - exponent);
  if (dropped > 53) return static_cast<uint16_t>(sign);
  const uint64_t mantissa = (bits & ((uint64_t{1} << 52) - 1)) | (uint64_t{1} << 52);
  const uint64_t odd = (mantissa >> dropped) & 1;
  const uint64_t rounded = (mantissa + (uint64_t{1} << (dropped - 1)) - 1 + odd) >> dropped;
  // The leading bit of `rounded`, and any carry out of it, adds to the exponent field.
  const uint64_t base = static_cast<uint64_t>(std::max(0, exponent - 1)) << kMantissa;
  return static_cast<uint16_t>(sign | std::min(base + rounded, kInfinity));
}

}  // namespace

uint16_t float16_from_double(double value) { return narrow<10>(value); }
uint16_t bfloat16_from_double(double value) { return narrow<7>(value); }

double float16_to_double(uint16_t bits) {
  const uint64_t exponent = (bits >> 10) & 31;
  const uint64_t mantissa = bits & 1023;
  const double magnitude =
      exponent == 0
          ? static_cast<double>(mantissa) * 0x1p-24
          : std::bit_cast<double>((exponent == 31 ? 2047 : exponent + 1008) << 52 | mantissa << 42);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

double bfloat16_to_double(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace loopwright
