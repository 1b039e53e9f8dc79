#include "codegen/c/vector_math.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <utility>
#include <vector>

// $horner(x, ...) is the polynomial in x with those coefficients, from the highest power down. On
// float32 they keep the greatest relative error of the final result near its least.

namespace loopwright {
namespace {

// exp(a) = 2^n exp(r), with |r| <= ln(2) / 2. Adding 1.5 * 2^23 rounds to an integer, and leaves n
// in the low bits. ln(2) has two parts so that the first product is exact. 2^n is applied in two
// halves, so that overflow and subnormals come out of the last multiplication. The comparisons are
// false for NaN, which passes through. At the lower clamp both halves are 0, so the exponential of
// a masked score does not underflow, which is slow.
//
// AVX-512 looks up sixteen powers in one step, so there n is in sixteenths and the polynomial is a
// cubic. Its scaling takes any n, infinite or NaN too, so only r is clamped, to keep p positive.
constexpr const char* kExp = R"(#if defined(__AVX512DQ__) && $lanes == 16
const $type powers = {1.0f, 1.0442737f, 1.0905077f, 1.1387886f, 1.1892071f, 1.2418578f,
                        1.2968396f, 1.3542556f, 1.4142135f, 1.4768262f, 1.5422108f, 1.6104903f,
                        1.6817929f, 1.7562522f, 1.8340081f, 1.9152066f};
const $type shifted = $horner(a, 1.442695f, 786432.0f), n = shifted - 786432.0f;
$type r = $mul_add(n, $splat(2.1219444e-4f), $mul_add(n, $splat(-0.693359375f), a)), p;
__asm__("vrangeps $2, %2, %1, %0" : "=v"(r) : "v"(r), "v"($splat(0.5f)));
__asm__("vpermps %2, %1, %0" : "=v"(p) : "v"(shifted), "v"(powers));
const $type q = $horner(r, 0.16666997f, 0.5000162f, 1.0f);
p = $mul_add(q, r * p, p);
__asm__("vscalefps %2, %1, %0" : "=v"(p) : "v"(p), "v"(n));
return p;
#else
a = $lesser($splat(89.0f), $greater($splat(-176.0f), a));
const $type shifted = $horner(a, 1.442695f, 12582912.0f), n = shifted - 12582912.0f;
const $type r = $mul_add(n, $splat(2.1219444e-4f), $mul_add(n, $splat(-0.693359375f), a));
$type p = $horner(r, 0.0013820742f, 0.008368676f, 0.041668266f, 0.16666521f, 0.49999994f);
p = $mul_add(p, r * r, r) + 1.0f;
const $words biased = ($words)shifted - (0x4b400000u - 254), first = biased >> 1;
return p * ($type)(first << 23) * ($type)((biased - first) << 23);
#endif)";

// a = 2^e (1 + f), with 1 + f within a factor of sqrt(2) of 1. A subnormal is scaled up first.
constexpr const char* kLog = R"(const $ints tiny = a < 0x1p-126f;
const $words bits = ($words)$select(tiny, a * 0x1p23f, a) - 0x3f3504f3u;
const $type e = __builtin_convertvector((($ints)bits >> 23) - (tiny & 23), $type);
const $type f = ($type)((bits & 0x7fffffu) + 0x3f3504f3u) - 1.0f, square = f * f;
$type p = $horner(f, -0.07638549f, 0.12764892f, -0.13160148f, 0.14201263f, -0.16623317f,
                    0.2000125f, -0.25000823f, 0.3333333f, -0.5f);
p = $mul_add(e, $splat(0.693359375f), $mul_add(p, square, e * -2.1219444e-4f) + f);
const $type edge = $select(a == 0.0f, $splat(-__builtin_inff()), $splat(__builtin_nanf("")));
return $select(a > 0.0f, $select(a < __builtin_inff(), p, a), edge);)";

// Near 0 a polynomial, since 1 - 2 / (exp(2x) + 1) would cancel there.
constexpr const char* kTanh = R"(const $words sign = ($words)a & 0x80000000u;
const $type x = ($type)(($words)a ^ sign), s = x * x;
$type p = $horner(s, -0.0056985f, 0.02063278f, -0.05373758f, 0.13331413f, -0.3333328f);
p = $mul_add(p * s, x, x);
const $type far = 1.0f - 2.0f / ($exp(x + x) + 1.0f);
return ($type)(($words)$select(x < 0.625f, p, far) | sign);)";

// Below 1 a polynomial. Above, one for log(1 - erf(x)), up to 4, from where the result is 1.
constexpr const char* kErf = R"(const $words sign = ($words)a & 0x80000000u;
const $type x = ($type)(($words)a ^ sign), s = x * x, limit = $splat(4.0f);
$type p = $horner(s, 7.806903e-5f, -0.0007997853f, 0.005187162f, -0.026853347f, 0.11283579f,
                    -0.37612626f, 0.12837917f);
p = $mul_add(p, x, x);
const $type t = $lesser(limit, x) - 1.0f;
const $type q = $horner(t, 8.263524e-5f, -0.0014574437f, 0.009427999f, -0.041252404f,
                          -0.84317356f, -2.6389627f, -1.8496056f);
return ($type)(($words)$select(x < 1.0f, p, 1.0f - $exp(q)) | sign);)";

// top / (1 + e), with e = exp(-|a|), which cannot overflow. As a correction to top, it rounds less.
constexpr const char* kSigmoid = R"(const $type e = $exp(($type)(($words)a | 0x80000000u));
const $type top = $select(a < 0.0f, e, $splat(1.0f));
return $mul_add(-top, e / (1.0f + e), top);)";

// As exp, where r = a - n is exact.
constexpr const char* kExp2 = R"(a = $lesser($splat(129.0f), $greater($splat(-254.0f), a));
const $type shifted = a + 12582912.0f, r = a - (shifted - 12582912.0f);
const $type p = $horner(r, 0.00015453163f, 0.0013390863f, 0.009618083f, 0.05550357f, 0.24022651f,
                        0.6931472f, 1.0f);
const $words biased = ($words)shifted - (0x4b400000u - 254), first = biased >> 1;
return p * ($type)(first << 23) * ($type)((biased - first) << 23);)";

constexpr std::pair<Op, const char*> kOnSingles[] = {{Op::exp, kExp}, {Op::exp2, kExp2},
                                                     {Op::log, kLog}, {Op::tanh, kTanh},
                                                     {Op::erf, kErf}, {Op::sigmoid, kSigmoid}};

struct OnDoubles {
  std::string_view name;
  int arity;
  const char* full;             ///< Null where only the C library is exact enough.
  const char* brief = nullptr;  ///< Null if it is the same.
};

// The polynomials on doubles interpolate at the Chebyshev points of their intervals.
constexpr OnDoubles kOnDoubles[] = {
    // ---- Exponentials. Adding 1.5 * 2^52 rounds to an integer n, and leaves it in the low bits.

    // exp(a) - 1, for |a| <= ln(2) / 2.
    {"expm1_near", 1,
     R"(const $type p = $horner(a, 2.0914707069612355e-09, 2.510524515390137e-08, 2.7557273594799413e-07,
    2.755725533255441e-06, 2.480158732558584e-05, 0.00019841269874873975, 0.0013888888888883737,
    0.00833333333332612, 0.04166666666666667, 0.1666666666666667, 0.5);
return $mul_add(p, a * a, a);)",
     R"(const $type p = $horner(a, 0.000198910171843, 0.00139336737329, 0.00833331090173,
    0.0416664647114, 0.166666666816, 0.500000001349);
return $mul_add(p, a * a, a);)"},
    // a 2^n, where b is n + 1.5 * 2^52.
    {"scaled", 2,
     R"(const $words biased = ($words)b - (0x4338000000000000 - 2046), first = biased >> 1;
return a * ($type)(first << 52) * ($type)((biased - first) << 52);)",
     "return a * ($type)((($words)b + 1023) << 52);"},
    // a - n ln(2), for the same b.
    {"less_ln2", 2, R"(const $type n = b - 0x1.8p52;
return $mul_add(n, $splat(-0x1.a39ef35793c76p-33), $mul_add(n, $splat(-0x1.62e42feep-1), a));)",
     "return $mul_add(b - 0x1.8p52, $splat(-0.6931471805599453), a);"},
    {"clamped", 2, "return $lesser(b, $greater(-b, a));"},
    {"exp", 1, R"(a = $clamped(a, $splat($brief ? 200 : 746));
const $type shifted = $horner(a, 1.4426950408889634, 0x1.8p52);
return $scaled($expm1_near($less_ln2(a, shifted)) + 1, shifted);)"},
    {"exp2", 1, R"(a = $clamped(a, $splat(1076));
const $type shifted = a + 0x1.8p52;
return $scaled($expm1_near((a - (shifted - 0x1.8p52)) * 0.6931471805599453) + 1, shifted);)"},
    {"exp10", 1, nullptr, "return $exp(a * 2.302585092994046);"},
    // exp(a) - 1, for a >= 0. It stops growing before it would overflow.
    {"expm1", 1, R"(a = $lesser($splat($brief ? 200 : 700), a);
const $type shifted = $horner(a, 1.4426950408889634, 0x1.8p52), power = $scaled($splat(1), shifted);
return $mul_add(power, $expm1_near($less_ln2(a, shifted)), power - 1);)"},
    // Near overflow, exp(x) / 2 comes from exp(x / 2).
    {"sinh", 1, R"(const $type x = $abs(a);
const $ints far = x > 700;
const $type t = $expm1($select(far, x * 0.5, x));
return $copysign($select(far, t * 0.5 * t, (t + t / (t + 1)) * 0.5), a);)"},
    {"cosh", 1, R"(const $type x = $abs(a);
const $ints far = x > 700;
const $type t = $exp($select(far, x * 0.5, x));
return $select(far, t * 0.5 * t, t * 0.5 + 0.5 / t);)"},
    {"tanh", 1, "const $type t = $expm1($abs(a) * 2);\nreturn $copysign(t / (t + 2), a);"},
    {"sigmoid", 1, R"(const $type e = $exp(-$abs(a));
return $select(a < 0, e, $splat(1)) / (1 + e);)"},

    // ---- Logarithms, of a = 2^e m with m within a factor of sqrt(2) of 1.

    // The bits of a, with the least m taken off. A subnormal is scaled up by 2^54 first.
    {"log_bits", 1,
     "return ($type)(($words)$select(a < 0x1p-1022, a * 0x1p54, a) + 0x00095f619980c433);",
     "return ($type)(($words)a + 0x00095f619980c433);"},
    {"log_exponent", 1,
     R"(const $type e = ($type)(($words)$log_bits(a) >> 52 | 0x4330000000000000) - (0x1p52 + 1023);
return $brief ? e : $select(a < 0x1p-1022, e - 54, e);)"},
    {"log_series", 1,
     R"(return $horner(a, 0.14616576421644387, 0.15331711346672997, 0.18182889433757515,
    0.22222211130560726, 0.28571428626001427, 0.3999999999989945, 0.666666666666667);)",
     "return $horner(a, 0.233305743291, 0.285508168794, 0.400001218745, 0.666666665545);"},
    // log(1 + f) = 2 atanh(s), with s = f / (2 + f).
    {"log_mantissa", 1,
     R"(const $type f = ($type)((($words)$log_bits(a) & 0xfffffffffffff) + 0x3fe6a09e667f3bcd) - 1;
const $type s = f / (2 + f), z = s * s;
return $mul_add(s, $mul_add($log_series(z), z, -f), f);)"},
    // b, unless a has no finite logarithm.
    {"log_edges", 2,
     R"(const $type edge = $select(a == 0, $splat(-__builtin_inf()), $splat(__builtin_nan("")));
return $select(a > 0, $select(a < __builtin_inf(), b, a), edge);)"},
    {"log", 1,
     R"(const $type e = $log_exponent(a), low = $mul_add(e, $splat(0x1.a39ef35793c76p-33), $log_mantissa(a));
return $log_edges(a, $mul_add(e, $splat(0x1.62e42feep-1), low));)",
     "return $log_edges(a, $mul_add($log_exponent(a), $splat(0.6931471805599453), "
     "$log_mantissa(a)));"},
    {"log2", 1,
     "return $log_edges(a, $mul_add($log_mantissa(a), $splat(1.4426950408889634), "
     "$log_exponent(a)));"},
    {"log10", 1, nullptr, "return $log(a) * 0.4342944819032518;"},
    // The second term makes up for the rounding of the sum.
    {"log1p", 1, R"(const $type u = 1 + a;
return $copysign($log_edges(u, $log(u) + (a - (u - 1)) / u), a);)"},
    {"asinh", 1, R"(const $type x = $abs(a), square = x * x;
const $ints far = x > 0x1p60;
const $type p = $log1p($select(far, x, x + square / (1 + $sqrt(1 + square))));
return $copysign($select(far, p + 0.6931471805599453, p), a);)"},
    {"acosh", 1, R"(const $type t = $select(a < 1, $splat(__builtin_nan("")), a - 1);
const $ints far = t > 0x1p60;
const $type p = $log1p($select(far, t, t + $sqrt($mul_add(t, t, t + t))));
return $select(far, p + 0.6931471805599453, p);)"},
    {"atanh", 1, "const $type x = $abs(a);\nreturn $copysign($log1p((x + x) / (1 - x)) * 0.5, a);"},
    {"pow", 2, nullptr, R"(const $type x = $abs(a), half = b * 0.5;
const $ints one = (a == 1) | (b == 0) | ((x == 1) & (b == b)), whole = $trunc(b) == b;
const $words sign = ($words)(whole & ($trunc(half) != half)) & ($words)a & $sign;
const $words undefined = ($words)((a < 0) & (a > -__builtin_inf()) & ~whole);
return ($type)(($words)$exp(($type)(($ints)(b * $log(x)) & ~one)) | sign | undefined);)"},

    // ---- Circular functions, of r = x - n pi / 2 with |r| <= pi / 4. Past a million, more of pi
    // ---- is needed than is here, and those lanes go to the C library.

    // r, where b is n + 1.5 * 2^52. The products with the first parts of pi / 2 are exact.
    {"less_quarters", 2,
     R"(const $type n = b - 0x1.8p52, r = $mul_add(n, $splat(-0x1.921fb544p0), a);
return $mul_add(n, $splat(-0x1.3198a2e037073p-69), $mul_add(n, $splat(-0x1.0b4611a6p-34), r));)",
     R"(const $type n = b - 0x1.8p52;
return $mul_add(n, $splat(-0x1.0b4611a626331p-34), $mul_add(n, $splat(-0x1.921fb544p0), a));)"},
    {"sin_near", 1, R"(const $type z = a * a;
const $type p = $horner(z, 1.5918095236696272e-10, -2.5051131372218632e-08, 2.7557316100283695e-06,
    -0.000198412698367542, 0.008333333333330946, -0.16666666666666666);
return $mul_add(p, z * a, a);)",
     R"(const $type z = a * a;
return a * $horner(z, 2.72498515962e-06, -0.00019840086163, 0.00833333187365, -0.166666666639, 1);)"},
    {"cos_near", 1, R"(const $type z = a * a;
return $horner(z, -1.1382611119025631e-11, 2.087614597263508e-09, -2.755731727031051e-07,
    2.480158729876295e-05, -0.0013888888888887395, 0.041666666666666664, -0.5, 1);)",
     R"(const $type z = a * a;
return $horner(z, 2.45478808423e-05, -0.00138883027524, 0.041666664658, -0.5, 1);)"},
    // sin(a + b pi / 2).
    {"turned_sin", 2,
     R"(const $type shifted = $horner(a, 0.6366197723675814, 0x1.8p52), r = $less_quarters(a, shifted);
const $words n = ($words)(shifted + b);
return ($type)(($words)$select(-($ints)(n & 1), $cos_near(r), $sin_near(r)) ^ (n << 62 & $sign));)"},
    {"sin", 1, R"(const $type x = $abs(a);
$type r = ($type)(($words)$turned_sin(x, $splat(0)) ^ (($words)a & $sign));
$rarely(x > 1e6; __builtin_sin(a[i]))
return r;)"},
    {"cos", 1, R"(const $type x = $abs(a);
$type r = $turned_sin(x, $splat(1));
$rarely(x > 1e6; __builtin_cos(a[i]))
return r;)"},
    {"tan", 1, R"(const $type x = $abs(a), shifted = $horner(x, 0.6366197723675814, 0x1.8p52);
const $type rest = $less_quarters(x, shifted), s = $sin_near(rest), c = $cos_near(rest);
const $ints odd = -(($ints)shifted & 1);
$type r = ($type)(($words)($select(odd, -c, s) / $select(odd, s, c)) ^ (($words)a & $sign));
$rarely(x > 1e6; __builtin_tan(a[i]))
return r;)"},

    // For |a| <= tan(pi / 8).
    {"atan_near", 1, R"(const $type z = a * a;
const $type p = $horner(z, -0.019174543572021332, 0.03922974453661223, -0.05085383488842831,
    0.058581362519061465, -0.06664509989818045, 0.07692183087342026, -0.0909090457366906,
    0.11111111015146714, -0.1428571428466518, 0.19999999999995513, -0.3333333333333333);
return $mul_add(p, z * a, a);)",
     R"(const $type z = a * a;
return a * $horner(z, -0.0645159725895, 0.107436316271, -0.142639463579, 0.199995402169,
    -0.3333333176, 1);)"},
    // The angle of the first octant, which in its upper half is measured from the diagonal.
    {"atan2", 2, R"(const $ints steep = $abs(a) > $abs(b);
$type y = $abs($select(steep, b, a)), x = $abs($select(steep, a, b));
const $ints endless = (y == __builtin_inf()) & (x == y);
y = $select(endless, $splat(1), y);
x = $select(endless | (x == 0), $splat(1), x);
const $ints upper = y > x * 0.41421356237309503;
const $type k = $select(x > 1, $splat(0.5), $splat(1));
$type p = $atan_near($select(upper, (y - x) * k, y) / $select(upper, y * k + x * k, x));
p = $select(upper, p + 0x1.1a62633145c07p-55 + 0x1.921fb54442d18p-1, p);
p = $select(steep, 0x1.921fb54442d18p0 - p, p);
return $copysign($select(($ints)b < 0, 0x1.921fb54442d18p1 - p, p), a);)"},
    {"atan", 1, "return $atan2(a, $splat(1));"},
    {"asin", 1, "return $atan2(a, $sqrt((1 - a) * (1 + a)));"},
    {"acos", 1, "return $atan2($sqrt((1 - a) * (1 + a)), a);"},

    // ---- Others.

    {"hypot", 2, R"(const $type x = $abs(a), y = $abs(b), most = $greater(x, y);
const $type k = $brief ? $splat(1) : $select(most > 0x1p500, $splat(0x1p-600),
                                             $select(most < 0x1p-500, $splat(0x1p600), $splat(1)));
const $type r = $sqrt($mul_add(x * k, x * k, y * k * (y * k))) / k;
return $select((x == __builtin_inf()) | (y == __builtin_inf()), $splat(__builtin_inf()), r);)"},
    // Every step is exact while the quotient is small.
    {"fmod", 2, nullptr, R"(const $type q = $trunc(a / b);
$type r = $copysign($select(q == 0, a, a - q * b), a);
$rarely($abs(q) > 0x1p26; __builtin_fmod(a[i], b[i]))
return r;)"},
};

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

/// For $rarely(mask; value), which sets those lanes of r one at a time.
std::string rarely(const std::string& arguments) {
  const std::vector<std::string> parts = absl::StrSplit(arguments, "; ");
  return fmt::format(
      "const $ints rare = {};\nif (__builtin_expect($any(rare), 0)) {{\n"
      "  for (int i = 0; i < $lanes; ++i) if (rare[i]) r[i] = {};\n}}",
      parts[0], parts[1]);
}

/// `text` with each $horner and $rarely written out.
std::string without_macros(std::string text) {
  for (const auto& [call, meaning] : {std::pair(std::string_view("$horner("), &horner),
                                      std::pair(std::string_view("$rarely("), &rarely)}) {
    for (size_t at = 0; (at = text.find(call, at)) != std::string::npos;) {
      const size_t first = at + call.size();
      size_t end = first;
      for (int depth = 0; depth > 0 || text[end] != ')'; ++end)
        depth += text[end] == '(' ? 1 : text[end] == ')' ? -1 : 0;
      text.replace(at, end + 1 - at, meaning(text.substr(first, end - first)));
    }
  }
  return text;
}

const char* find_on_singles(Op op) {
  for (const auto& [known, text] : kOnSingles) {
    if (known == op) return text;
  }
  return nullptr;
}

const OnDoubles* find_on_doubles(std::string_view name, bool brief) {
  for (const OnDoubles& row : kOnDoubles) {
    if (row.name == name && (brief || row.full != nullptr)) return &row;
  }
  return nullptr;
}

}  // namespace

bool has_vector_math(Op op, DType type) {
  return (type == f32 && find_on_singles(op) != nullptr) ||
         find_on_doubles(op_info(op).name, type == f32) != nullptr;
}

std::string formula_on_singles(Op op) {
  const char* text = find_on_singles(op);
  return text != nullptr ? without_macros(text) : "";
}

MathFormula formula_on_doubles(std::string_view name, bool brief) {
  const OnDoubles* row = find_on_doubles(name, brief);
  if (row == nullptr) return {};
  return {without_macros(brief && row->brief != nullptr ? row->brief : row->full), row->arity};
}

}  // namespace loopwright
