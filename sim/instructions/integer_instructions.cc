// Where only low bits depend on low bits, one 64-bit operation serves every width.

#include <algorithm>
#include <bit>
#include <functional>

#include "sim/instructions/numbers.h"

namespace loopwright::sim {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

uint32_t bits_of(Type type) { return 8 * size_of(type); }
uint64_t low_bits(uint64_t count) { return count >= 64 ? UINT64_MAX : (uint64_t{1} << count) - 1; }

/// `result = function(extend, a, b)`, where `extend` reads an operand of the instruction's type.
template <class Function>
Slot typed(Decoder& d, Type type, Slot result, Function function) {
  return with_extend(type, [&](auto extend) {
    const auto bound = [=](uint64_t a, uint64_t b) { return function(extend, a, b); };
    return d.map(result, bound, d.source(1), d.source(2));
  });
}

/// `target = a + b` or `a - b`, with the modifiers of the carry flag and of saturation.
void accumulate(Decoder& d, Type type, Slot a, Slot b, bool subtracts) {
  const bool carries_in = d.opcode().ends_with('c');
  const bool carries_out = d.take("cc");
  if (d.take("sat")) {
    const auto saturate = [=](int32_t x, int32_t y) {
      return std::clamp<int64_t>(subtracts ? int64_t{x} - y : int64_t{x} + y, INT32_MIN, INT32_MAX);
    };
    d.map<int32_t>(d.target(), saturate, a, b);
  } else if (carries_in || carries_out) {
    const Slot carry = carries_in ? d.linker.carry() : d.constant(0);
    const auto exact = [=, mask = low_bits(bits_of(type))](uint64_t x, uint64_t y, uint64_t c) {
      const Int128 addend = Int128{y & mask} + (c & 1);
      return (x & mask) + (subtracts ? -addend : addend);
    };
    const Slot sum = d.map(d.temporary(), exact, a, b, carry);
    const auto overflow = [=, bits = bits_of(type)](auto... x) { return exact(x...) >> bits != 0; };
    if (carries_out) d.map(d.linker.carry(), overflow, a, b, carry);
    d.copy(d.target(), sum);
  } else if (subtracts) {
    d.map(d.target(), std::minus(), a, b);
  } else {
    d.map(d.target(), std::plus(), a, b);
  }
}

void add(Decoder& d) {
  accumulate(d, d.take_integer_type(), d.source(1), d.source(2), d.opcode().starts_with("sub"));
}

void multiply(Decoder& d) {
  enum Part : uint8_t { kLow, kHigh, kWide };
  const size_t part = d.require_one({"lo", "hi", "wide"});
  const Type type = d.take_integer_type();
  const bool adds = d.opcode().starts_with("mad");
  const Slot product = adds ? d.temporary() : d.target();
  if (d.opcode().ends_with("24")) {
    typed(d, type, product, [shift = part == kHigh ? 16 : 0](auto x, uint64_t a, uint64_t b) {
      x.spare_bits = 64 - 24;
      return x(a) * x(b) >> shift;
    });
  } else if (part == kLow) {
    d.map(product, std::multiplies(), d.source(1), d.source(2));
  } else {
    typed(d, type, product, [shift = part == kHigh ? bits_of(type) : 0](auto x, auto a, auto b) {
      return static_cast<Uint128>(x(a)) * static_cast<Uint128>(x(b)) >> shift;
    });
  }
  if (adds) accumulate(d, type, product, d.source(3), false);
}

/// Division by zero is unspecified, and the hardware gives all ones.
void divide(Decoder& d) {
  const bool remainder = d.opcode() == "rem";
  typed(d, d.take_integer_type(), d.target(), [=](auto x, uint64_t a, uint64_t b) -> uint64_t {
    if (x(b) == 0) return UINT64_MAX;
    if (std::is_signed_v<decltype(x(b))> && x(b) == x(UINT64_MAX)) return remainder ? 0 : 0 - a;
    return to_bits(remainder ? x(a) % x(b) : x(a) / x(b));
  });
}

void extreme(Decoder& d) {
  const bool greatest = d.opcode() == "max";
  typed(d, d.take_integer_type(), d.target(),
        [=](auto x, uint64_t a, uint64_t b) { return (x(a) > x(b)) == greatest ? a : b; });
}

void negate(Decoder& d) {
  const Extend<int64_t> x{64 - bits_of(d.take_integer_type())};
  const bool always = d.opcode() == "neg";
  d.map(
      d.target(), [=](uint64_t a) { return always || x(a) < 0 ? 0 - a : a; }, d.source(1));
}

void sum_of_difference(Decoder& d) {
  const Type type = d.take_integer_type();
  const Slot difference = typed(d, type, d.temporary(), [](auto x, uint64_t a, uint64_t b) {
    return x(a) < x(b) ? b - a : a - b;
  });
  accumulate(d, type, difference, d.source(3), false);
}

/// vabsdiff4 on unsigned bytes, the one video instruction that compilers still emit.
void byte_differences(Decoder& d) {
  for (int i = 0; i < 3; ++i) d.require_one({"u32"});
  const auto differences = [sums = d.take("add")](uint32_t a, uint32_t b, uint32_t c) {
    uint32_t result = sums ? c : 0;
    for (uint32_t shift = 0; shift < 32; shift += 8) {
      const uint32_t x = a >> shift & 255;
      const uint32_t y = b >> shift & 255;
      result += (x < y ? y - x : x - y) << (sums ? 0 : shift);
    }
    return result;
  };
  d.map<uint32_t>(d.target(), differences, d.source(1), d.source(2), d.source(3));
}

void dot_product(Decoder& d) {
  const uint32_t count = d.opcode() == "dp4a" ? 4 : 2;
  const uint32_t first = count == 2 ? 16 * static_cast<uint32_t>(d.require_one({"lo", "hi"})) : 0;
  const bool signed_a = is_signed(d.take_integer_type());
  const bool signed_b = is_signed(d.take_integer_type());
  const auto field = [](uint64_t bits, uint32_t width, bool has_sign) {
    return has_sign ? to_bits(Extend<int64_t>{64 - width}(bits)) : bits & low_bits(width);
  };
  const auto dot = [=](uint64_t a, uint64_t b, uint64_t sum) {
    for (uint32_t i = 0; i < count; ++i) {
      sum += field(a >> (32 / count * i), 32 / count, signed_a) *
             field(b >> (first + 8 * i), 8, signed_b);
    }
    return sum;
  };
  d.map(d.target(), dot, d.source(1), d.source(2), d.source(3));
}

template <class Operation, Dependence kOfPredicates>
void logic(Decoder& d) {
  const Type type = d.take_type();
  if (type == Type::pred) d.instruction.dependence = kOfPredicates;
  d.map(d.target(), Operation(), d.source(1, type), d.source(2, type));
}

void complement(Decoder& d) {
  const Type type = d.take_type();
  const Slot ones = d.constant(type == Type::pred ? 1 : UINT64_MAX);
  d.map(d.target(), std::bit_xor(), d.source(1, type), ones);
}

void logical_not(Decoder& d) {
  const uint64_t mask = low_bits(bits_of(d.take_integer_type()));
  d.map(
      d.target(), [=](uint64_t a) { return (a & mask) == 0; }, d.source(1));
}

void logic_table(Decoder& d) {
  d.take_integer_type();
  const auto look_up = [table = d.immediate(4)](uint32_t a, uint32_t b, uint32_t c) {
    uint32_t result = 0;
    for (uint32_t row = 0; row < 8; ++row) {
      if ((table >> row & 1) == 0) continue;
      result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
    }
    return result;
  };
  d.map<uint32_t>(d.target(), look_up, d.source(1), d.source(2), d.source(3));
}

void shift_left(Decoder& d) {
  d.take_integer_type();
  const auto shift = [](uint64_t a, uint64_t n) {
    return (n & UINT32_MAX) < 64 ? a << (n & 63) : 0;
  };
  d.map(d.target(), shift, d.source(1), d.source(2));
}

void shift_right(Decoder& d) {
  typed(d, d.take_integer_type(), d.target(), [](auto x, uint64_t a, uint64_t n) {
    return (n & UINT32_MAX) < 64 ? x(a) >> (n & 63) : x(a) >> 63 >> 1;
  });
}

void funnel_shift(Decoder& d) {
  const bool left = d.require_one({"r", "l"}) == 1;
  const bool clamps = d.require_one({"wrap", "clamp"}) == 1;
  d.take_integer_type();
  const auto shift = [=](uint32_t low, uint32_t high, uint32_t amount) {
    const uint32_t n = clamps ? std::min(amount, 32U) : amount % 32;
    return (uint64_t{high} << 32 | low) >> (left ? 32 - n : n);
  };
  d.map<uint32_t>(d.target(), shift, d.source(1), d.source(2), d.source(3));
}

/// Runs `function(value, width)` on the operand without the bits above its width.
template <class Function>
void scan_bits(Decoder& d, Function function) {
  const uint32_t bits = bits_of(d.take_integer_type());
  d.map(
      d.target(), [=](uint64_t a) { return function(a & low_bits(bits), bits); }, d.source(1));
}

void count_ones(Decoder& d) {
  scan_bits(d, [](uint64_t a, uint32_t) { return std::popcount(a); });
}

void count_leading_zeros(Decoder& d) {
  scan_bits(d, [](uint64_t a, uint32_t bits) { return bits - std::bit_width(a); });
}

void reverse_bits(Decoder& d) {
  scan_bits(d, [](uint64_t a, uint32_t bits) {
    uint64_t reversed = 0;
    for (uint32_t i = 0; i < bits; ++i) reversed = reversed << 1 | (a >> i & 1);
    return reversed;
  });
}

void find_top_bit(Decoder& d) {
  const bool as_shift = d.take("shiftamt");
  const Type type = d.take_integer_type();
  const auto find = [=, bits = bits_of(type)](uint64_t a) -> uint64_t {
    if (is_signed(type) && (a >> (bits - 1) & 1) != 0) a = ~a;
    const uint64_t width = std::bit_width(a & low_bits(bits));
    return as_shift && width > 0 ? bits - width : width - 1;
  };
  d.map(d.target(), find, d.source(1));
}

void find_nth_bit(Decoder& d) {
  d.take_integer_type();
  const auto find = [](uint32_t mask, uint32_t base, uint32_t offset) {
    const bool down = static_cast<int32_t>(offset) < 0;
    uint32_t left = down ? 0 - offset : offset;
    for (uint32_t at = base; at < 32; at += down ? UINT32_MAX : 1) {
      if (contains(mask, at) && left-- <= 1) return at;
      if (offset == 0) break;
    }
    return UINT32_MAX;
  };
  d.map<uint32_t>(d.target(), find, d.source(1), d.source(2), d.source(3));
}

void extract_field(Decoder& d) {
  with_extend(d.take_integer_type(), [&](auto x) {
    const auto extract = [=](uint64_t a, uint64_t position, uint64_t length) -> uint64_t {
      const auto width = static_cast<uint32_t>(std::min<uint64_t>(length & 255, 64));
      const auto moved = (position & 255) < 64 ? x(a) >> (position & 63) : x(a) >> 63 >> 1;
      return width == 0 ? 0 : to_bits(decltype(x){64 - width}(to_bits(moved)));
    };
    d.map(d.target(), extract, d.source(1), d.source(2), d.source(3));
  });
}

void insert_field(Decoder& d) {
  d.take_integer_type();
  const auto insert = [](uint64_t field, uint64_t into, uint64_t position, uint64_t length) {
    if ((position & 255) >= 64) return into;
    const uint64_t mask = low_bits(length & 255) << (position & 63);
    return (into & ~mask) | (field << (position & 63) & mask);
  };
  d.map(d.target(), insert, d.source(1), d.source(2), d.source(3), d.source(4));
}

void make_mask(Decoder& d) {
  const uint32_t kept = d.require_one({"wrap", "clamp"}) == 0 ? 31 : UINT32_MAX;
  d.take_integer_type();
  const auto make = [=](uint32_t position, uint32_t width) {
    return low_bits(width & kept) << std::min(position & kept, 32U);
  };
  d.map<uint32_t>(d.target(), make, d.source(1), d.source(2));
}

void extend_field(Decoder& d) {
  const uint32_t kept = d.require_one({"wrap", "clamp"}) == 0 ? 31 : UINT32_MAX;
  typed(d, d.take_integer_type(), d.target(), [=](auto x, uint64_t a, uint64_t width) {
    x.spare_bits = 64 - std::min(static_cast<uint32_t>(width) & kept, 32U);
    return x.spare_bits == 64 ? 0 : x(a);
  });
}

void permute_bytes(Decoder& d) {
  d.take_integer_type();
  const auto permute = [](uint32_t low, uint32_t high, uint32_t selectors) {
    uint32_t result = 0;
    for (uint32_t i = 0; i < 4; ++i, selectors >>= 4) {
      const uint32_t byte = ((selectors & 4) != 0 ? high : low) >> 8 * (selectors & 3) & 255;
      result |= ((selectors & 8) != 0 ? (byte >> 7) * 255 : byte) << 8 * i;
    }
    return result;
  };
  d.map<uint32_t>(d.target(), permute, d.source(1), d.source(2), d.source(3));
}

constexpr Opcode kIntegerOpcodes[] = {
    {"add", add},
    {"addc", add},
    {"sub", add},
    {"subc", add},
    {"mul", multiply},
    {"mad", multiply},
    {"madc", multiply},
    {"mul24", multiply},
    {"mad24", multiply},
    {"div", divide},
    {"rem", divide},
    {"min", extreme},
    {"max", extreme},
    {"neg", negate},
    {"abs", negate},
    {"sad", sum_of_difference},
    {"vabsdiff4", byte_differences},
    {"dp4a", dot_product},
    {"dp2a", dot_product},
    {"and", logic<std::bit_and<>, Dependence::conjunction>},
    {"or", logic<std::bit_or<>, Dependence::disjunction>},
    {"xor", logic<std::bit_xor<>, Dependence::all>},
    {"not", complement},
    {"cnot", logical_not},
    {"lop3", logic_table},
    {"shl", shift_left},
    {"shr", shift_right},
    {"shf", funnel_shift},
    {"popc", count_ones},
    {"clz", count_leading_zeros},
    {"brev", reverse_bits},
    {"bfind", find_top_bit},
    {"fns", find_nth_bit},
    {"bfe", extract_field},
    {"bfi", insert_field},
    {"bmsk", make_mask},
    {"szext", extend_field},
    {"prmt", permute_bytes},
};

}  // namespace

std::span<const Opcode> integer_opcodes() { return kIntegerOpcodes; }

}  // namespace loopwright::sim
