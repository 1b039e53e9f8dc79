#pragma once

#include <string_view>

namespace loopwright {

/// The statements of a helper for the sine of the float `a` plus `b` quarter turns. CUDA's own
/// keeps an array on the stack to reduce large angles. This one takes the 96 bits of 2 / pi that
/// matter for the angle's exponent from constants.
inline constexpr std::string_view kCudaSine = R"(float r;
int turns;
if (fabsf(a) < 65536.0f) {
  const float n = rintf(__fmul_rn(a, 0.636619772f));
  turns = (int)n;
  r = n == 0 ? a : fmaf(n, 1.71512451e-15f, fmaf(n, 4.37113883e-08f, fmaf(n, -1.57079637f, a)));
} else {
  const uint32_t bits = __float_as_uint(a);
  const int first = (int)(bits >> 23 & 255) - 120, shift = first & 63;
  const uint64_t w0 = 0xa2f9836e, w1 = 0x4e441529fc2757d1;
  const uint64_t w2 = 0xf534ddc0db629599, w3 = 0x3c439041fe5163ab;
  const uint64_t x = first < 64 ? w0 : first < 128 ? w1 : w2;
  const uint64_t y = first < 64 ? w1 : first < 128 ? w2 : w3;
  const uint64_t z = first < 64 ? w2 : w3;
  const uint64_t high = x << shift | y >> 1 >> (63 - shift);
  const uint64_t low = (y << shift | z >> 1 >> (63 - shift)) >> 32;
  const uint64_t mantissa = (bits & 0x7fffff) | 0x800000;
  uint64_t angle = mantissa * high + (mantissa * low >> 32);
  if (a < 0) angle = 0 - angle;
  turns = (int)((angle + ((uint64_t)1 << 61)) >> 62);
  r = (float)((double)(int64_t)(angle << 2) * 8.5153039502163861e-20) + (a - a);
}
turns += b;
const float s = __fmul_rn(r, r);
float p = turns & 1 ? fmaf(s, -2.75573192e-7f, 2.48015873e-5f) : 2.75573192e-6f;
p = fmaf(s, p, turns & 1 ? -1.38888889e-3f : -1.98412698e-4f);
p = fmaf(s, p, turns & 1 ? 4.16666667e-2f : 8.33333333e-3f);
p = fmaf(s, p, turns & 1 ? -0.5f : -0.166666667f);
const float lead = turns & 1 ? 1.0f : r;
const float value = s == 0 ? lead : fmaf(__fmul_rn(s, lead), p, lead);
return turns & 2 ? -value : value;)";

}  // namespace loopwright
