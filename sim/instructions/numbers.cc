#include "sim/instructions/numbers.h"

#include <cfenv>
#include <cmath>

#include "runtime/numbers/small_float.h"

namespace loopwright::sim {
namespace {

uint64_t sign_bit(Type type) { return uint64_t{1} << (8 * size_of(type) - 1); }

uint64_t nearest(Type type, double value) {
  if (type == Type::f64) return to_bits(value);
  if (std::isnan(value)) return sign_bit(type) - 1;
  if (type == Type::f16) return encode_float(info_of(f16).format, value);
  return type == Type::bf16 ? encode_float(info_of(bf16).format, value)
                            : to_bits(static_cast<float>(value));
}

}  // namespace

double to_double(Type type, uint64_t bits) {
  if (type == Type::f16) return decode_float(info_of(f16).format, bits);
  if (type == Type::bf16) return decode_float(info_of(bf16).format, bits);
  if (type == Type::tf32) return from_bits<float>(bits & ~uint64_t{0x1fff});
  return type == Type::f64 ? from_bits<double>(bits) : from_bits<float>(bits);
}

uint64_t from_double(Type type, double value, Rounding rounding) {
  const uint64_t bits = nearest(type, value);
  if (rounding == Rounding::nearest) return bits;
  // The wanted number is the nearest one or its neighbour, and magnitudes are ordered as bits.
  const double magnitude = std::abs(to_double(type, bits));
  const bool away = rounding == (std::signbit(value) ? Rounding::down : Rounding::up);
  if (away) return magnitude < std::abs(value) ? bits + 1 : bits;
  return magnitude > std::abs(value) ? bits - 1 : bits;
}

uint32_t round_to_tf32(uint32_t bits, bool ties_away) {
  if (std::isnan(from_bits<float>(bits))) return 0x7fffe000U;
  return (bits + 0xfff + (ties_away ? 1 : bits >> 13 & 1)) & ~0x1fffU;
}

std::optional<Rounding> take_rounding(Decoder& d) {
  const std::optional<size_t> choice = d.take_one({"rn", "rz", "rm", "rp"});
  return choice ? std::optional(static_cast<Rounding>(*choice)) : std::nullopt;
}

void set_rounding(Decoder& d, Rounding rounding) {
  constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  d.emit([mode = kModes[static_cast<int>(rounding)]](Warp&, Mask) { std::fesetround(mode); });
}

Slot widen(Decoder& d, Type type, Slot from, uint32_t half) {
  if (type == Type::f64) return from;
  const auto convert = [element = element_of(type), shift = 16 * half](uint64_t a) {
    return to_double(element, a >> shift);
  };
  return d.map(d.temporary(), convert, from);
}

Slot narrow(Decoder& d, Type type, Slot to, Slot from, Rounding rounding) {
  const auto convert = [element = element_of(type), rounding](double a) {
    return from_double(element, a, rounding);
  };
  return d.map<double>(to, convert, from);
}

Slot flush(Decoder& d, Type type, Slot to, Slot from) {
  const uint64_t exponent = nearest(type, INFINITY);
  const auto convert = [exponent, sign = sign_bit(type)](uint64_t a) {
    return (a & exponent) == 0 ? a & sign : a;
  };
  return d.map(to, convert, from);
}

Slot pack_halves(Decoder& d, Slot to, Slot low, Slot high) {
  return d.map<uint32_t>(
      to, [](auto a, auto b) { return (a & 0xffff) | b << 16; }, low, high);
}

}  // namespace loopwright::sim
