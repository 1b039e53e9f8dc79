#pragma once

#include <cstdint>

namespace loopwright {

/// Conversions of the 16-bit float formats. Narrowing rounds once, to nearest even.
uint16_t float16_from_double(double value);
uint16_t bfloat16_from_double(double value);
double float16_to_double(uint16_t bits);
double bfloat16_to_double(uint16_t bits);

}  // namespace loopwright
