#include "codegen/c/vector_math.h"

// Each polynomial minimizes the greatest relative error of the final result over its interval,
// with its coefficients rounded to float32 one at a time.

namespace loopwright {
namespace {

// exp(a) = 2^n exp(r), with |r| <= ln(2) / 2. Adding 1.5 * 2^23 rounds to an integer, and leaves n
// in the low bits. ln(2) has two parts so that the first product is exact. 2^n is applied in two
// halves, so that overflow and subnormals come out of the last multiplication. The comparisons are
// false for NaN, which passes through.
//
// AVX-512 looks up sixteen powers in one step, so there n is in sixteenths and the polynomial is a
// cubic. Its scaling takes any n, infinite or NaN too, so only r is clamped, to keep p positive.
constexpr const char* kExp = R"(#if defined(__AVX512DQ__) && $lanes == 16
const $floats powers = {1.0f, 1.0442737f, 1.0905077f, 1.1387886f, 1.1892071f, 1.2418578f,
                        1.2968396f, 1.3542556f, 1.4142135f, 1.4768262f, 1.5422108f, 1.6104903f,
                        1.6817929f, 1.7562522f, 1.8340081f, 1.9152066f};
const $floats shifted = a * 1.442695f + 786432.0f, n = shifted - 786432.0f;
$floats r = a - n * 0.693359375f + n * 2.1219444e-4f, p;
__asm__("vrangeps $2, %2, %1, %0" : "=v"(r) : "v"(r), "v"($splat(0.5f)));
__asm__("vpermps %2, %1, %0" : "=v"(p) : "v"(shifted), "v"(powers));
p = ((r * 0.16666997f + 0.5000162f) * r + 1.0f) * (r * p) + p;
__asm__("vscalefps %2, %1, %0" : "=v"(p) : "v"(p), "v"(n));
return p;
#else
a = $lesser($splat(89.0f), $greater($splat(-104.0f), a));
const $floats shifted = a * 1.442695f + 12582912.0f, n = shifted - 12582912.0f;
const $floats r = a - n * 0.693359375f + n * 2.1219444e-4f;
$floats p = r * 0.0013820742f + 0.008368676f;
p = ((p * r + 0.041668266f) * r + 0.16666521f) * r + 0.49999994f;
p = p * (r * r) + r + 1.0f;
const $words biased = ($words)shifted - (0x4b400000u - 254), first = biased >> 1;
return p * ($floats)(first << 23) * ($floats)((biased - first) << 23);
#endif)";

// a = 2^e (1 + f), with 1 + f within a factor of sqrt(2) of 1. A subnormal is scaled up first.
constexpr const char* kLog = R"(const $ints tiny = a < 0x1p-126f;
const $words bits = ($words)$select(tiny, a * 0x1p23f, a) - 0x3f3504f3u;
const $floats e = __builtin_convertvector((($ints)bits >> 23) - (tiny & 23), $floats);
const $floats f = ($floats)((bits & 0x7fffffu) + 0x3f3504f3u) - 1.0f, square = f * f;
$floats p = ((f * -0.07638549f + 0.12764892f) * f - 0.13160148f) * f + 0.14201263f;
p = (((p * f - 0.16623317f) * f + 0.2000125f) * f - 0.25000823f) * f + 0.3333333f;
p = (p * f - 0.5f) * square - e * 2.1219444e-4f + f + e * 0.693359375f;
const $floats edge = $select(a == 0.0f, $splat(-__builtin_inff()), $splat(__builtin_nanf("")));
return $select(a > 0.0f, $select(a < __builtin_inff(), p, a), edge);)";

// Near 0 a polynomial, since 1 - 2 / (exp(2x) + 1) would cancel there.
constexpr const char* kTanh = R"(const $words sign = ($words)a & 0x80000000u;
const $floats x = ($floats)(($words)a ^ sign), s = x * x;
$floats p = ((s * -0.0056985f + 0.02063278f) * s - 0.05373758f) * s + 0.13331413f;
p = (p * s - 0.3333328f) * s * x + x;
const $floats far = 1.0f - 2.0f / ($exp(x + x) + 1.0f);
return ($floats)(($words)$select(x < 0.625f, p, far) | sign);)";

// Below 1 a polynomial. Above, one for log(1 - erf(x)), up to 4, from where the result is 1.
constexpr const char* kErf = R"(const $words sign = ($words)a & 0x80000000u;
const $floats x = ($floats)(($words)a ^ sign), s = x * x, limit = $splat(4.0f);
$floats p = ((s * 7.806903e-5f - 0.0007997853f) * s + 0.005187162f) * s - 0.026853347f;
p = (((p * s + 0.11283579f) * s - 0.37612626f) * s + 0.12837917f) * x + x;
const $floats t = $lesser(limit, x) - 1.0f;
$floats q = ((t * 8.263524e-5f - 0.0014574437f) * t + 0.009427999f) * t - 0.041252404f;
q = ((q * t - 0.84317356f) * t - 2.6389627f) * t - 1.8496056f;
return ($floats)(($words)$select(x < 1.0f, p, 1.0f - $exp(q)) | sign);)";

// top / (1 + e), with e = exp(-|a|), which cannot overflow. As a correction to top, it rounds less.
constexpr const char* kSigmoid = R"(const $floats e = $exp(($floats)(($words)a | 0x80000000u));
const $floats top = $select(a < 0.0f, e, $splat(1.0f));
return top - top * (e / (1.0f + e));)";

}  // namespace

const char* find_vector_math(Op op) {
  switch (op) {
    case Op::exp:
      return kExp;
    case Op::log:
      return kLog;
    case Op::tanh:
      return kTanh;
    case Op::erf:
      return kErf;
    case Op::sigmoid:
      return kSigmoid;
    default:
      return nullptr;
  }
}

}  // namespace loopwright
