#include "codegen/c/vector_math.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <vector>

// Each polynomial minimizes the greatest relative error of the final result over its interval,
// with its coefficients rounded to float32 one at a time. $horner(x, ...) is the polynomial in x
// with those coefficients, from the highest power down.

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
const $floats shifted = $horner(a, 1.442695f, 786432.0f), n = shifted - 786432.0f;
$floats r = $mul_add(n, $splat(2.1219444e-4f), $mul_add(n, $splat(-0.693359375f), a)), p;
__asm__("vrangeps $2, %2, %1, %0" : "=v"(r) : "v"(r), "v"($splat(0.5f)));
__asm__("vpermps %2, %1, %0" : "=v"(p) : "v"(shifted), "v"(powers));
const $floats q = $horner(r, 0.16666997f, 0.5000162f, 1.0f);
p = $mul_add(q, r * p, p);
__asm__("vscalefps %2, %1, %0" : "=v"(p) : "v"(p), "v"(n));
return p;
#else
a = $lesser($splat(89.0f), $greater($splat(-104.0f), a));
const $floats shifted = $horner(a, 1.442695f, 12582912.0f), n = shifted - 12582912.0f;
const $floats r = $mul_add(n, $splat(2.1219444e-4f), $mul_add(n, $splat(-0.693359375f), a));
$floats p = $horner(r, 0.0013820742f, 0.008368676f, 0.041668266f, 0.16666521f, 0.49999994f);
p = $mul_add(p, r * r, r) + 1.0f;
const $words biased = ($words)shifted - (0x4b400000u - 254), first = biased >> 1;
return p * ($floats)(first << 23) * ($floats)((biased - first) << 23);
#endif)";

// a = 2^e (1 + f), with 1 + f within a factor of sqrt(2) of 1. A subnormal is scaled up first.
constexpr const char* kLog = R"(const $ints tiny = a < 0x1p-126f;
const $words bits = ($words)$select(tiny, a * 0x1p23f, a) - 0x3f3504f3u;
const $floats e = __builtin_convertvector((($ints)bits >> 23) - (tiny & 23), $floats);
const $floats f = ($floats)((bits & 0x7fffffu) + 0x3f3504f3u) - 1.0f, square = f * f;
$floats p = $horner(f, -0.07638549f, 0.12764892f, -0.13160148f, 0.14201263f, -0.16623317f,
                    0.2000125f, -0.25000823f, 0.3333333f, -0.5f);
p = $mul_add(e, $splat(0.693359375f), $mul_add(p, square, e * -2.1219444e-4f) + f);
const $floats edge = $select(a == 0.0f, $splat(-__builtin_inff()), $splat(__builtin_nanf("")));
return $select(a > 0.0f, $select(a < __builtin_inff(), p, a), edge);)";

// Near 0 a polynomial, since 1 - 2 / (exp(2x) + 1) would cancel there.
constexpr const char* kTanh = R"(const $words sign = ($words)a & 0x80000000u;
const $floats x = ($floats)(($words)a ^ sign), s = x * x;
$floats p = $horner(s, -0.0056985f, 0.02063278f, -0.05373758f, 0.13331413f, -0.3333328f);
p = $mul_add(p * s, x, x);
const $floats far = 1.0f - 2.0f / ($exp(x + x) + 1.0f);
return ($floats)(($words)$select(x < 0.625f, p, far) | sign);)";

// Below 1 a polynomial. Above, one for log(1 - erf(x)), up to 4, from where the result is 1.
constexpr const char* kErf = R"(const $words sign = ($words)a & 0x80000000u;
const $floats x = ($floats)(($words)a ^ sign), s = x * x, limit = $splat(4.0f);
$floats p = $horner(s, 7.806903e-5f, -0.0007997853f, 0.005187162f, -0.026853347f, 0.11283579f,
                    -0.37612626f, 0.12837917f);
p = $mul_add(p, x, x);
const $floats t = $lesser(limit, x) - 1.0f;
const $floats q = $horner(t, 8.263524e-5f, -0.0014574437f, 0.009427999f, -0.041252404f,
                          -0.84317356f, -2.6389627f, -1.8496056f);
return ($floats)(($words)$select(x < 1.0f, p, 1.0f - $exp(q)) | sign);)";

// top / (1 + e), with e = exp(-|a|), which cannot overflow. As a correction to top, it rounds less.
constexpr const char* kSigmoid = R"(const $floats e = $exp(($floats)(($words)a | 0x80000000u));
const $floats top = $select(a < 0.0f, e, $splat(1.0f));
return $mul_add(-top, e / (1.0f + e), top);)";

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

/// The polynomial that the arguments of a $horner stand for, as nested multiply-adds.
std::string horner(const std::string& arguments) {
  const std::vector<std::string> words =
      absl::StrSplit(arguments, absl::ByAnyChar(", \n"), absl::SkipEmpty());
  std::string text = fmt::format("$splat({})", words[1]);
  for (size_t at = 2; at < words.size(); ++at) {
    text = fmt::format("$mul_add({},{}{}, $splat({}))", text, at > 2 ? "\n    " : " ", words[0],
                       words[at]);
  }
  return text;
}

}  // namespace

bool has_vector_math(Op op) { return find_vector_math(op) != nullptr; }

std::string vector_math_source(Op op) {
  constexpr std::string_view kCall = "$horner(";
  std::string text = find_vector_math(op);
  for (size_t at = 0; (at = text.find(kCall, at)) != std::string::npos;) {
    const size_t first = at + kCall.size();
    const size_t end = text.find(')', first);
    text.replace(at, end + 1 - at, horner(text.substr(first, end - first)));
  }
  return text;
}

}  // namespace loopwright
