#include "codegen/c/lane_facts.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "codegen/source/lanes.h"
#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

/// Offsets that lie further apart are of no use, and their differences might overflow.
constexpr int64_t kMaxLaneOffset = 1 << 20;

Expr one_lane(const Expr& expr, const Expr& lane, std::unordered_map<Expr, Expr>& unknowns) {
  if (expr.type().lanes == 1) return expr;
  switch (expr.op()) {
    case Op::broadcast:
      return expr.operand(0);
    case Op::ramp:
      return expr.operand(0) + cast(expr.dtype(), lane) * expr.operand(1);
    case Op::var:
    case Op::reinterpret:
    case Op::call_extern:
    case Op::intrinsic:
      return unknowns.try_emplace(expr, Var("unknown", expr.dtype())).first->second;
    default:
      return map_operands(expr,
                          [&](const Expr& operand) { return one_lane(operand, lane, unknowns); });
  }
}

/// The value of a vector that has one constant in every lane, or else 0.
int64_t uniform_constant(const Expr& expr) {
  return expr.op() == Op::broadcast ? expr.operand(0).as_int().value_or(0) : 0;
}

/// The exponent of a power of two.
std::optional<int> exact_log2(int64_t number) {
  if (number <= 0 || !std::has_single_bit(static_cast<uint64_t>(number))) return std::nullopt;
  return std::countr_zero(static_cast<uint64_t>(number));
}

std::optional<BitFields> shifted_fields(Analyzer& analyzer, const Expr& value,
                                        const std::vector<int64_t>& counts, int wanted) {
  std::optional<BitFields> fields = as_bit_fields(analyzer, value);
  if (!fields) return std::nullopt;
  const auto [least, most] = std::minmax_element(counts.begin(), counts.end());
  // The lanes must be left with one width.
  const int64_t width = std::min<int64_t>(wanted, fields->width - *least);
  if (*least < 0 || width <= 0 || *most + width > fields->width) return std::nullopt;
  for (size_t lane = 0; lane < counts.size(); ++lane) fields->shifts[lane] += counts[lane];
  fields->width = static_cast<int>(width);
  return fields;
}

/// The lowest `wanted` bits of `expr`.
std::optional<BitFields> low_fields(Analyzer& analyzer, const Expr& expr, int wanted) {
  std::optional<std::vector<int64_t>> counts;
  if (expr.op() == Op::shr) counts = constant_lanes(analyzer, expr.operand(1));
  if (expr.op() == Op::floordiv) {
    if (const std::optional<int> count = exact_log2(uniform_constant(expr.operand(1))))
      counts.emplace(expr.type().lanes, *count);
  }
  if (counts) return shifted_fields(analyzer, expr.operand(0), *counts, wanted);
  if (expr.op() == Op::shr || expr.op() == Op::floordiv) return std::nullopt;
  return shifted_fields(analyzer, expr, std::vector<int64_t>(expr.type().lanes), wanted);
}

std::optional<BitFields> chosen_fields(Analyzer& analyzer, const Expr& choice) {
  const std::optional<std::vector<int64_t>> on = constant_lanes(analyzer, choice.operand(0));
  std::optional<BitFields> a = on ? as_bit_fields(analyzer, choice.operand(1)) : std::nullopt;
  const std::optional<BitFields> b = a ? as_bit_fields(analyzer, choice.operand(2)) : std::nullopt;
  if (!b || !identical(a->load, b->load) || a->width != b->width) return std::nullopt;
  for (size_t lane = 0; lane < on->size(); ++lane) {
    if ((*on)[lane] == 0) a->shifts[lane] = b->shifts[lane];
  }
  return a;
}

/// Lanes whose differences are those of `index`. Of a quotient with a known remainder they are
/// constants, which spares the analyzer a search for each.
Expr relative_lanes(Analyzer& analyzer, const Expr& index) {
  const int64_t period = index.op() == Op::floordiv ? uniform_constant(index.operand(1)) : 0;
  const std::optional<LinearLanes> dividend =
      period > 1 ? as_linear(index.operand(0)) : std::nullopt;
  if (!dividend || !dividend->step.as_int() || !dividend->base.is_pure()) return index;
  const std::optional<int64_t> phase = analyzer.simplify(dividend->base % period).as_int();
  return phase ? ramp(*phase, dividend->step, index.type().lanes) / period : index;
}

}  // namespace

Expr lane_of(const Expr& expr, const Expr& lane) {
  std::unordered_map<Expr, Expr> unknowns;
  return one_lane(expr, lane, unknowns);
}

Bounds lane_bounds(Analyzer& analyzer, const Expr& expr) {
  const Analyzer::Frame frame(analyzer);
  const Var lane("lane");
  analyzer.bind(lane, {0, expr.type().lanes});
  return analyzer.bounds(lane_of(expr, lane));
}

bool lanes_fit(Analyzer& analyzer, const Expr& expr, DType type) {
  const Bounds bounds = lane_bounds(analyzer, expr);
  return bounds.min && bounds.max && *bounds.min >= Scalar::lowest(type).as_int() &&
         *bounds.max <= Scalar::highest(type).as_int();
}

bool is_inside_in_all_lanes(Analyzer& analyzer, const Expr& load) {
  if (load.buffer().rank() != 1) return false;
  const Analyzer::Frame frame(analyzer);
  const Var lane("lane");
  analyzer.bind(lane, {0, load.type().lanes});
  return analyzer.proves(in_range(lane_of(load.operand(0), lane), {0, load.buffer().shape()[0]}));
}

std::optional<int64_t> proved_constant(Analyzer& analyzer, const Expr& expr) {
  const Expr simple = analyzer.simplify(expr);
  if (const std::optional<int64_t> value = simple.as_int()) return value;
  const Bounds bounds = analyzer.bounds(simple);
  return !bounds.empty && bounds.min == bounds.max ? bounds.min : std::nullopt;
}

std::optional<std::vector<int64_t>> constant_lanes(Analyzer& analyzer, const Expr& expr) {
  if (!expr.is_pure() || is_float(expr.dtype()) || expr.dtype() == u64) return std::nullopt;
  std::vector<int64_t> values;
  for (int lane = 0; lane < expr.type().lanes; ++lane) {
    const std::optional<int64_t> value = proved_constant(analyzer, lane_of(expr, lane));
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

std::optional<LaneOffsets> lane_offsets(Analyzer& analyzer, const Expr& index,
                                        const std::vector<int64_t>& on) {
  bool is_opaque = (index.summary().flags & ~detail::Summary::kLoad) != 0;
  walk(index, [&](const Expr& expr) {
    const Op op = expr.op();
    is_opaque |= expr.type().lanes > 1 && (op == Op::var || op == Op::reinterpret);
  });
  const std::optional<LinearLanes> linear = as_linear(index);
  if (is_opaque || (linear && linear->step.op() == Op::var)) return std::nullopt;
  const auto is_on = [&](int lane) { return on.empty() || on[lane] != 0; };
  const Expr relative = relative_lanes(analyzer, index);
  LaneOffsets result;
  Expr first;
  int64_t least = 0;
  for (int lane = 0; lane < index.type().lanes; ++lane) {
    std::optional<int64_t> offset = 0;
    if (is_on(lane) && result.base.defined()) {
      offset = index.op() == Op::ramp && on.empty() && index.operand(1).as_int()
                   ? (index.operand(1) * lane).as_int()
                   : proved_constant(analyzer, lane_of(relative, lane) - first);
    } else if (is_on(lane)) {
      result.base = lane_of(index, lane);
      first = lane_of(relative, lane);
    }
    if (!offset || *offset > kMaxLaneOffset || *offset < -kMaxLaneOffset) return std::nullopt;
    result.offsets.push_back(*offset);
    least = std::min(least, *offset);
  }
  for (int lane = 0; lane < index.type().lanes; ++lane) {
    result.offsets[lane] = is_on(lane) ? result.offsets[lane] - least : -1;
    result.span = std::max(result.span, result.offsets[lane] + 1);
  }
  result.base = analyzer.simplify(result.base + least);
  return result;
}

std::optional<Phase> unknown_phase(Analyzer& analyzer, const Expr& index) {
  std::optional<Phase> found;
  walk(index, [&](const Expr& expr) {
    if (found || (expr.op() != Op::floordiv && expr.op() != Op::floormod)) return;
    const int64_t period = uniform_constant(expr.operand(1));
    const std::optional<LinearLanes> dividend = as_linear(expr.operand(0));
    if (period < 2 || !dividend || !dividend->base.is_pure() || !index.is_pure()) return;
    const Expr value = analyzer.simplify(dividend->base % period);
    if (!value.as_int()) found = Phase{value, period};
  });
  return found;
}

// Sums and products keep their low bits. The rest need operands that fit.
Expr in_32_bits(Analyzer& analyzer, const Expr& index) {
  const int lanes = index.type().lanes;
  const auto narrow = [&](const Expr& operand) {
    return operand.dtype() == DType::index ? in_32_bits(analyzer, operand) : operand;
  };
  const auto fits = [&](const Expr& operand) { return lanes_fit(analyzer, operand, i32); };
  if (lanes == 1) return cast(i32, index);
  switch (index.op()) {
    case Op::broadcast:
      return broadcast(narrow(index.operand(0)), lanes);
    case Op::ramp:
      return ramp(narrow(index.operand(0)), narrow(index.operand(1)), lanes);
    case Op::cast:
      if (is_float(index.operand(0).dtype()) && !fits(index)) break;
      return cast(i32, index.operand(0));
    case Op::min:
    case Op::max:
    case Op::abs:
    case Op::floordiv:
    case Op::floormod:
    case Op::truncdiv:
    case Op::truncmod: {
      const bool keeps_low_bits = index.op() == Op::floormod &&
                                  uniform_constant(index.operand(1)) <= INT32_MAX &&
                                  exact_log2(uniform_constant(index.operand(1)));
      if (!keeps_low_bits && !std::all_of(index.operands().begin(), index.operands().end(), fits))
        break;
      return map_operands(index, narrow);
    }
    case Op::neg:
    case Op::add:
    case Op::sub:
    case Op::mul:
    case Op::select:
    case Op::if_then_else:
      return map_operands(index, narrow);
    default:
      break;
  }
  return cast(i32, index);
}

std::optional<BitFields> as_bit_fields(Analyzer& analyzer, const Expr& expr) {
  if (!is_integer(expr.dtype()) || expr.is_pure()) return std::nullopt;
  switch (expr.op()) {
    case Op::load:
      if (!is_unsigned(expr.dtype())) return std::nullopt;
      return BitFields{expr, std::vector<int64_t>(expr.type().lanes), bits_of(expr.dtype())};
    case Op::cast: {
      std::optional<BitFields> fields = as_bit_fields(analyzer, expr.operand(0));
      const int room = bits_of(expr.dtype()) - (is_signed(expr.dtype()) ? 1 : 0);
      return fields && fields->width <= room ? fields : std::nullopt;
    }
    case Op::shr:
    case Op::floordiv:
      return low_fields(analyzer, expr, bits_of(expr.dtype()));
    case Op::bit_and:
    case Op::floormod: {
      const int64_t number = uniform_constant(expr.operand(1));
      const std::optional<int> width =
          exact_log2(expr.op() == Op::bit_and && number < INT64_MAX ? number + 1 : number);
      return width ? low_fields(analyzer, expr.operand(0), *width) : std::nullopt;
    }
    case Op::select:
    case Op::if_then_else:
      return expr.operand(0).type().lanes > 1 ? chosen_fields(analyzer, expr) : std::nullopt;
    default:
      return std::nullopt;
  }
}

}  // namespace loopwright
