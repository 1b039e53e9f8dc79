// float and double use the host's arithmetic. The half types are computed as doubles and rounded.
// The `.approx` instructions give the accurate result, which is within their error bounds.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "sim/instructions/numbers.h"

namespace loopwright::sim {
namespace {

using Operands = std::array<Slot, 3>;

/// Adds the step that computes in float (if `single`) or in double.
using Operation = void (*)(Decoder& d, bool single, Slot to, const Operands& from);

struct Style {
  Type type;
  Rounding rounding;
  bool flushes;
  bool saturates;
  bool rectifies;
};

Style take_style(Decoder& d) {
  while (d.take_one({"approx", "full"})) continue;
  const Style style = {d.take_type(), take_rounding(d).value_or(Rounding::nearest), d.take("ftz"),
                       d.take("sat"), d.take("relu")};
  if (style.type == Type::tf32 || is_integer(style.type) || is_float8(style.type))
    d.fail_unsupported();
  return style;
}

Slot read_element(Decoder& d, const Style& style, size_t index, uint32_t half) {
  Slot slot = d.source(index, style.type);
  if (half == 1)
    slot = d.map(
        d.temporary(), [](uint64_t a) { return a >> 16; }, slot);
  if (style.flushes) slot = flush(d, element_of(style.type), d.temporary(), slot);
  return is_half(style.type) ? widen(d, style.type, slot) : slot;
}

template <class T>
void clamp_result(Decoder& d, const Style& style, Slot value) {
  if (style.saturates)
    d.map<T>(
        value, [](T a) { return a > 0 ? std::min(a, T{1}) : 0; }, value);
  if (style.rectifies)
    d.map<T>(
        value, [](T a) { return a <= 0 ? 0 : a; }, value);
}

Slot compute_element(Decoder& d, const Style& style, size_t arity, Operation operation, Slot to,
                     uint32_t half) {
  Operands from = {};
  for (size_t i = 0; i < arity; ++i) from[i] = read_element(d, style, i + 1, half);
  const bool single = style.type == Type::f32;
  if (style.rounding != Rounding::nearest) set_rounding(d, style.rounding);
  operation(d, single, to, from);
  if (style.rounding != Rounding::nearest) set_rounding(d, Rounding::nearest);
  single ? clamp_result<float>(d, style, to) : clamp_result<double>(d, style, to);
  if (is_half(style.type)) narrow(d, style.type, to, to, style.rounding);
  return style.flushes ? flush(d, element_of(style.type), to, to) : to;
}

void compute(Decoder& d, size_t arity, Operation operation) {
  const Style style = take_style(d);
  if (!is_pair(style.type)) {
    compute_element(d, style, arity, operation, d.target(), 0);
    return;
  }
  const Slot low = compute_element(d, style, arity, operation, d.temporary(), 0);
  const Slot high = compute_element(d, style, arity, operation, d.temporary(), 1);
  pack_halves(d, d.target(), low, high);
}

/// Decodes an instruction that applies the stateless Function to `kArity` operands.
template <size_t kArity, class Function>
void arithmetic(Decoder& decoder, Function /*function*/) {
  compute(decoder, kArity, [](Decoder& d, bool single, Slot to, const Operands& from) {
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      single ? d.map<float>(to, Function(), from[kIndex]...)
             : d.map<double>(to, Function(), from[kIndex]...);
    }
    (std::make_index_sequence<kArity>());
  });
}

double fused(double a, double b, double c) { return std::fma(a, b, c); }

/// Saves the call of fmaf. The product is exact in double, and rounding the sum twice differs from
/// rounding it once only if the first lands halfway between two floats, or among the subnormals.
float fused(float a, float b, float c) {
  constexpr uint64_t kDroppedBits = (1 << 29) - 1;
  const double sum = double{a} * b + c;
  const bool halfway = (to_bits(sum) & kDroppedBits) == 1 << 28;
  return halfway || std::abs(sum) < 0x1p-126 ? std::fma(a, b, c) : static_cast<float>(sum);
}

void fused_multiply_add(Decoder& d) {
  arithmetic<3>(d, [](auto a, auto b, auto c) { return fused(a, b, c); });
}

/// Unlike fmin and fmax, these order -0 before +0.
template <bool kGreatest>
void extreme(Decoder& d) {
  static constexpr auto choose = [](auto a, auto b) {
    if (std::isnan(a)) return b;
    if (std::isnan(b)) return a;
    return (a == b ? std::signbit(b) : a > b) == kGreatest ? a : b;
  };
  if (d.take("NaN")) {
    arithmetic<2>(d, [](auto a, auto b) { return std::isunordered(a, b) ? a + b : choose(a, b); });
  } else {
    arithmetic<2>(d, choose);
  }
}

void test_class(Decoder& d) {
  constexpr auto bit = [](int category) { return 1U << category; };
  constexpr uint32_t kFinite = bit(FP_ZERO) | bit(FP_SUBNORMAL) | bit(FP_NORMAL);
  constexpr uint32_t kClasses[] = {
      kFinite,          bit(FP_INFINITE), ~bit(FP_NAN), bit(FP_NAN), bit(FP_NORMAL) | bit(FP_ZERO),
      bit(FP_SUBNORMAL)};
  const uint32_t wanted = kClasses[d.require_one(
      {"finite", "infinite", "number", "notanumber", "normal", "subnormal"})];
  const auto test = [=](auto a) { return (wanted & bit(std::fpclassify(a))) != 0; };
  const Type type = d.take_type();
  type == Type::f32 ? d.map<float>(d.target(), test, d.source(1, type))
                    : d.map<double>(d.target(), test, d.source(1, type));
}

// clang-format off
constexpr Opcode kFloatOpcodes[] = {
    {"add", [](Decoder& d) { arithmetic<2>(d, std::plus()); }},
    {"sub", [](Decoder& d) { arithmetic<2>(d, std::minus()); }},
    {"mul", [](Decoder& d) { arithmetic<2>(d, std::multiplies()); }},
    {"div", [](Decoder& d) { arithmetic<2>(d, std::divides()); }},
    {"neg", [](Decoder& d) { arithmetic<1>(d, std::negate()); }},
    {"abs", [](Decoder& d) { arithmetic<1>(d, [](auto a) { return std::abs(a); }); }},
    {"rcp", [](Decoder& d) { arithmetic<1>(d, [](auto a) { return 1 / a; }); }},
    {"sqrt", [](Decoder& d) { arithmetic<1>(d, [](auto a) { return std::sqrt(a); }); }},
    {"rsqrt", [](Decoder& d) { arithmetic<1>(d, [](auto a) { return 1 / std::sqrt(a); }); }},
    {"sin", [](Decoder& d) { arithmetic<1>(d, [](auto a) { return std::sin(a); }); }},
    {"cos", [](Decoder& d) { arithmetic<1>(d, [](auto a) { return std::cos(a); }); }},
    {"tanh", [](Decoder& d) { arithmetic<1>(d, [](auto a) { return std::tanh(a); }); }},
    {"ex2", [](Decoder& d) { arithmetic<1>(d, [](auto a) { return std::exp2(a); }); }},
    {"lg2", [](Decoder& d) { arithmetic<1>(d, [](auto a) { return std::log2(a); }); }},
    {"copysign", [](Decoder& d) {
       arithmetic<2>(d, [](auto sign, auto a) { return std::copysign(a, sign); });
     }},
    {"fma", fused_multiply_add},
    {"mad", fused_multiply_add},
    {"min", extreme<false>},
    {"max", extreme<true>},
    {"testp", test_class},
};
// clang-format on

}  // namespace

std::span<const Opcode> float_opcodes() { return kFloatOpcodes; }

}  // namespace loopwright::sim
