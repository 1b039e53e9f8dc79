// Moves, comparisons, selections and conversions: the instructions that take every type.

#include <algorithm>
#include <cmath>
#include <functional>

#include "runtime/numbers/small_float.h"
#include "sim/instructions/numbers.h"

namespace loopwright::sim {
namespace {

__extension__ using Int128 = __int128;

/// The width of each part when `whole` is cut into the elements of `vector`.
uint32_t part_bits(Decoder& d, Type whole, const Operand& vector) {
  const size_t parts = vector.items.size();
  if ((parts != 2 && parts != 4) || parts > size_of(whole)) d.fail("expected 2 or 4 elements");
  return 8 * size_of(whole) / static_cast<uint32_t>(parts);
}

bool is_vector(const Operand& value) {
  return value.kind == Operand::Kind::list && value.items.size() != 1;
}

void move(Decoder& d) {
  d.instruction.moves = true;
  const Type type = d.take_type();
  const Operand& to = d.operand(0);
  const Operand& from = d.operand(1);
  if (is_vector(to)) {
    const uint32_t bits = part_bits(d, type, to);
    const Slot whole = d.source(from, type);
    for (uint32_t i = 0; i < to.items.size(); ++i) {
      d.map(
          d.target(to.items[i]), [shift = bits * i](uint64_t a) { return a >> shift; }, whole);
    }
    if (d.instruction.outputs.size() == to.items.size()) d.instruction.part_bytes = bits / 8;
  } else if (is_vector(from)) {
    const uint32_t bits = part_bits(d, type, from);
    const auto append = [=, part = Extend<uint64_t>{64 - bits}](uint64_t high, uint64_t low) {
      return high << bits | part(low);
    };
    Slot whole = d.source(from.items.back(), Type::b32);
    for (size_t i = from.items.size() - 1; i-- > 0;) {
      whole = d.map(i == 0 ? d.target() : d.temporary(), append, whole,
                    d.source(from.items[i], Type::b32));
    }
  } else if (from.name == "%clock" || from.name == "%clock64" || from.name == "%globaltimer") {
    d.emit([result = d.target()](Warp& warp, Mask lanes) {
      for (const uint32_t lane : Lanes{lanes}) warp.out(result)[lane] = warp.launch.steps;
    });
  } else {
    d.copy(d.target(), d.source(from, type));
  }
}

void select(Decoder& d) {
  const Type type = d.take_type();
  const Slot slots[] = {d.source(1, type), d.source(2, type), d.source(3, Type::pred)};
  const auto choose = [](uint64_t a, uint64_t b, uint64_t p) { return (p & 1) != 0 ? a : b; };
  d.map(d.target(), choose, slots[0], slots[1], slots[2]);
  d.instruction.dependence = Dependence::selection;
}

uint32_t take_comparison(Decoder& d) {
  constexpr uint32_t kOrdered[] = {kEqual,         kLess | kGreater, kLess,
                                   kLess | kEqual, kGreater,         kGreater | kEqual};
  if (const auto i = d.take_one({"eq", "ne", "lt", "le", "gt", "ge"})) return kOrdered[*i];
  if (const auto i = d.take_one({"lo", "ls", "hi", "hs"})) return kOrdered[*i + 2];
  if (const auto i = d.take_one({"equ", "neu", "ltu", "leu", "gtu", "geu"})) {
    return kOrdered[*i] | kUnordered;
  }
  return d.require_one({"nan", "num"}) == 0 ? kUnordered : kLess | kEqual | kGreater;
}

struct Comparison {
  uint32_t relations;
  std::optional<size_t> combination;  ///< With a fourth operand: and, or, xor.
  bool flushes;

  explicit Comparison(Decoder& d)
      : relations(take_comparison(d)),
        combination(d.take_one({"and", "or", "xor"})),
        flushes(d.take("ftz")) {}

  Slot test(Decoder& d, Type type, Slot to, uint32_t half) const {
    const auto holds = [wanted = relations](auto a, auto b) {
      return (relate(a, b) & wanted) != 0;
    };
    if (is_integer(type)) {
      return with_extend(type, [&](auto x) {
        return d.map(
            to, [=](uint64_t a, uint64_t b) { return holds(x(a), x(b)); }, d.source(1),
            d.source(2));
      });
    }
    const auto read = [&](size_t index) {
      Slot slot = d.source(index, type);
      if (flushes && !is_pair(type)) slot = flush(d, type, d.temporary(), slot);
      return type == Type::f32 ? slot : widen(d, type, slot, half);
    };
    const Slot a = read(1);
    const Slot b = read(2);
    return type == Type::f32 ? d.map<float>(to, holds, a, b) : d.map<double>(to, holds, a, b);
  }

  /// `to = (outcome != negates)`, combined with the fourth operand.
  Slot combine(Decoder& d, Slot to, Slot outcome, bool negates = false) const {
    constexpr uint64_t kTruthTables[] = {0b1000, 0b1110, 0b0110};
    const auto look_up = [=, table = kTruthTables[combination.value_or(1)]](uint64_t a,
                                                                            uint64_t b) {
      return table >> (2 * (a ^ uint64_t{negates}) + (b & 1)) & 1;
    };
    return d.map(to, look_up, outcome, combination ? d.source(3, Type::pred) : d.constant(0));
  }
};

void set_predicate(Decoder& d) {
  const Comparison comparison(d);
  const Type type = d.take_type();
  if (d.operand(0).kind != Operand::Kind::pair && !comparison.combination) {
    comparison.test(d, type, d.target(), 0);
    return;
  }
  const auto [first, second] = d.target_pair();
  const Slot low = comparison.test(d, type, d.temporary(), 0);
  const Slot high = is_pair(type) ? comparison.test(d, type, d.temporary(), 1) : low;
  const Slot other = comparison.combine(d, d.temporary(), high, !is_pair(type));
  comparison.combine(d, first, low);
  d.copy(second, other);
}

void set_value(Decoder& d) {
  const Comparison comparison(d);
  const Type result = d.take_type();
  const Type type = d.take_type();
  const Slot truth =
      d.constant(is_integer(result) ? UINT64_MAX : from_double(element_of(result), 1));
  const auto element = [&](uint32_t half) {
    const Slot outcome = comparison.test(d, type, d.temporary(), half);
    return d.map(outcome, std::multiplies(), comparison.combine(d, outcome, outcome), truth);
  };
  const Slot low = element(0);
  is_pair(type) ? pack_halves(d, d.target(), low, element(1)) : d.copy(d.target(), low);
}

/// The least and the greatest value of an integer type.
std::pair<Int128, Int128> range_of(Type type) {
  const Int128 count = Int128{1} << 8 * size_of(type);
  return is_signed(type) ? std::pair(-count / 2, count / 2 - 1) : std::pair(Int128{0}, count - 1);
}

void convert_integer(Decoder& d, Type to, Type from) {
  if (d.modifiers().empty()) d.instruction.part_bytes = std::min(size_of(to), size_of(from));
  const auto range = range_of(to);
  const bool saturates = d.take("sat");
  const Slot result = d.target();
  with_extend(from, [&](auto x) {
    const auto clamp = [=](uint64_t a) {
      return std::clamp<Int128>(x(a), range.first, range.second);
    };
    saturates ? d.map(result, clamp, d.source(1)) : d.map(result, x, d.source(1));
  });
  // The register may be wider than the type.
  if (size_of(to) < 8) with_extend(to, [&](auto x) { d.map(result, x, result); });
}

/// A double that rounds to any narrower float as the integer itself would: inexact ones are odd.
template <class Wide>
double sticky_double(Wide value) {
  const bool negative = std::is_signed_v<Wide> && static_cast<int64_t>(value) < 0;
  uint64_t magnitude = negative ? 0 - to_bits(value) : to_bits(value);
  if (magnitude >> 53 != 0 && (magnitude & 2047) != 0)
    magnitude = (magnitude & ~uint64_t{2047}) | 2048;
  return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
}

Slot integer_to_double(Decoder& d, Type to, Type from, Rounding rounding) {
  return with_extend(from, [&](auto x) {
    const Slot value = d.source(1);
    const Slot result = d.temporary();
    if (to != Type::f64)
      return d.map(
          result, [=](uint64_t a) { return sticky_double(x(a)); }, value);
    set_rounding(d, rounding);
    d.map(
        result, [=](uint64_t a) { return static_cast<double>(x(a)); }, value);
    set_rounding(d, Rounding::nearest);
    return result;
  });
}

Slot float_to_double(Decoder& d, Type from, size_t index, bool flushes) {
  Slot value = d.source(index, from);
  if (flushes && from == Type::f32) value = flush(d, from, d.temporary(), value);
  value = widen(d, from, value);
  const std::optional<size_t> mode = d.take_one({"rni", "rzi", "rmi", "rpi"});
  if (!mode) return value;
  const auto round = [rounding = static_cast<Rounding>(*mode)](double a) {
    if (rounding == Rounding::nearest) return std::nearbyint(a);
    if (rounding == Rounding::zero) return std::trunc(a);
    return rounding == Rounding::down ? std::floor(a) : std::ceil(a);
  };
  return d.map<double>(d.temporary(), round, value);
}

void double_to_integer(Decoder& d, Type to, Type from, Slot value) {
  d.take("sat");
  // NaN gives 0, except that the conversions with a 64-bit side give only the top bit.
  const bool wide = from == Type::f64 || size_of(to) == 8;
  const Int128 of_nan = wide ? Int128{1} << (8 * size_of(to) - 1) : 0;
  const auto convert = [of_nan, range = range_of(to)](double a) {
    if (std::isnan(a)) return of_nan;
    return std::clamp(static_cast<Int128>(std::clamp(a, -0x1p65, 0x1p65)), range.first,
                      range.second);
  };
  d.map<double>(d.target(), convert, value);
}

void convert_to_tf32(Decoder& d) {
  const bool ties_away = d.require_one({"rn", "rna"}) == 1;
  const auto round = [=](uint32_t a) { return round_to_tf32(a, ties_away); };
  d.map<uint32_t>(d.target(), round, d.source(1, Type::f32));
}

/// These convert pairs. Narrowing saturates at the greatest finite number.
void convert_float8(Decoder& d, Type to, Type from) {
  const bool narrows = is_float8(to);
  const Type small = narrows ? to : from, large = narrows ? from : to;
  if (size_of(small) != 2 || (large != Type::f16x2 && (large != Type::f32 || !narrows))) {
    d.fail_unsupported();
  }
  d.require_one({"rn"});
  if (narrows) d.require_one({"satfinite"});
  const FloatFormat format = info_of(small == Type::e4m3x2 ? f8e4m3fn : f8e5m2).format;
  const auto rectify = [relu = d.take("relu")](double a) { return relu && a <= 0 ? 0 : a; };
  if (!narrows) {
    const auto one = [=](uint64_t a) {
      return from_double(Type::f16, rectify(decode_float(format, a)));
    };
    d.map(
        d.target(), [=](uint64_t a) { return one(a) | one(a >> 8) << 16; }, d.source(1));
    return;
  }
  const auto one = [=, most = decode_float(format, format.overflow_code() - 1)](double a) {
    return std::isnan(a) ? uint64_t{0x7f}
                         : encode_float(format, std::clamp(rectify(a), -most, most));
  };
  const Slot high = widen(d, large, d.source(1, large), is_pair(large) ? 1 : 0);
  const Slot low = widen(d, large, d.source(is_pair(large) ? 1 : 2, large));
  d.map<double>(
      d.target(), [=](double a, double b) { return one(a) << 8 | one(b); }, high, low);
}

void convert(Decoder& d) {
  const Type to = d.take_type();
  const Type from = d.take_type();
  if (is_float8(to) || is_float8(from)) return convert_float8(d, to, from);
  if (to == Type::pred || from == Type::pred || is_pair(from)) d.fail_unsupported();
  if (is_integer(to) && is_integer(from)) return convert_integer(d, to, from);
  if (to == Type::tf32) return convert_to_tf32(d);
  const bool flushes = d.take("ftz");
  if (is_integer(to)) return double_to_integer(d, to, from, float_to_double(d, from, 1, flushes));

  const Rounding rounding = take_rounding(d).value_or(Rounding::nearest);
  const bool saturates = d.take("sat");
  const bool rectifies = d.take("relu");
  const auto clamp = [=](double a) {
    if (saturates) return a > 0 ? std::min(a, 1.0) : 0;
    return a <= 0 ? 0 : a;
  };
  const auto element = [&](Slot result, size_t index) {
    Slot value = is_integer(from) ? integer_to_double(d, to, from, rounding)
                                  : float_to_double(d, from, index, flushes);
    if (saturates || rectifies) value = d.map<double>(d.temporary(), clamp, value);
    narrow(d, to, result, value, rounding);
    return flushes && to == Type::f32 ? flush(d, to, result, result) : result;
  };
  if (is_pair(to)) {
    const Slot high = element(d.temporary(), 1);
    pack_halves(d, d.target(), element(d.temporary(), 2), high);
  } else {
    element(d.target(), 1);
  }
}

constexpr Opcode kMoveOpcodes[] = {
    {"mov", move}, {"selp", select}, {"setp", set_predicate}, {"set", set_value}, {"cvt", convert},
};

}  // namespace

std::span<const Opcode> move_opcodes() { return kMoveOpcodes; }

}  // namespace loopwright::sim
