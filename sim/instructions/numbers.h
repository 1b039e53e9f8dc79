#pragma once

// The number formats, and the steps that the arithmetic instructions have in common.

#include <cstdint>
#include <optional>

#include "sim/decode/decoder.h"

namespace loopwright::sim {

/// Reads an integer of some width from a register; Wide is int64_t or uint64_t.
template <class Wide>
struct Extend {
  uint32_t spare_bits;

  Wide operator()(uint64_t bits) const {
    return static_cast<Wide>(bits << spare_bits) >> spare_bits;
  }
};

/// Calls `action` with the Extend of `type`.
template <class Action>
auto with_extend(Type type, Action action) {
  const uint32_t spare_bits = 64 - 8 * size_of(type);
  return is_signed(type) ? action(Extend<int64_t>{spare_bits})
                         : action(Extend<uint64_t>{spare_bits});
}

/// The type of one half of a pair; any other type itself.
constexpr Type element_of(Type type) {
  if (type == Type::f16x2) return Type::f16;
  return type == Type::bf16x2 ? Type::bf16 : type;
}

enum class Rounding : uint8_t { nearest, zero, down, up };

/// The exact value of a number of a scalar float type.
double to_double(Type type, uint64_t bits);
/// Rounds once to a scalar float type.
uint64_t from_double(Type type, double value, Rounding rounding = Rounding::nearest);
/// Takes and gives the bits of a float.
uint32_t round_to_tf32(uint32_t bits, bool ties_away);

std::optional<Rounding> take_rounding(Decoder& d);
/// Adds a step that makes the host's arithmetic round so. It must be set back to `nearest`.
void set_rounding(Decoder& d, Rounding rounding);
/// Adds steps that convert `from`, or its `half` if `type` is a pair, to a double.
Slot widen(Decoder& d, Type type, Slot from, uint32_t half = 0);
Slot narrow(Decoder& d, Type type, Slot to, Slot from, Rounding rounding);
/// Adds a step that turns a subnormal number of a scalar type into a zero of its sign.
Slot flush(Decoder& d, Type type, Slot to, Slot from);
Slot pack_halves(Decoder& d, Slot to, Slot low, Slot high);

/// How two numbers relate, as one bit each, so that a comparison is a set of them.
enum Relation : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <class T>
uint32_t relate(T a, T b) {
  if (a < b) return kLess;
  if (a == b) return kEqual;
  return a > b ? kGreater : kUnordered;
}

}  // namespace loopwright::sim
