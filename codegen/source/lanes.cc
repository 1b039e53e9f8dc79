#include "codegen/source/lanes.h"

#include <bit>

#include "ir/operators.h"

namespace loopwright {
namespace {

using SliceVar = Callback<Expr(const Var&, LaneRange)>;

Expr slice_let(const Expr& expr, LaneRange lanes, SliceVar slice_var) {
  const Var var = Var::from(expr.operand(0));
  if (var.type().lanes == 1)
    return make_op(Op::let, {var, expr.operand(1), slice_lanes(expr.operand(2), lanes, slice_var)});
  const Var part(var.name(), {var.dtype(), lanes.count}, var.spelled());
  const auto with_part = [&](const Var& used, LaneRange wanted) {
    return used.same_as(var) ? Expr(part) : slice_var(used, wanted);
  };
  return make_op(Op::let, {part, slice_lanes(expr.operand(1), lanes, slice_var),
                           slice_lanes(expr.operand(2), lanes, with_part)});
}

/// A reinterpretation may regroup the bytes into more or fewer lanes.
Expr slice_reinterpret(const Expr& expr, LaneRange lanes, SliceVar slice_var) {
  const int to = size_of(expr.dtype());
  const int from = size_of(expr.operand(0).dtype());
  if (lanes.first * to % from != 0 || lanes.count * to % from != 0) {
    throw Error(ErrorCode::unsupported, "cannot take part of an element that is reinterpreted as " +
                                            to_string(expr.type()));
  }
  const Expr operand =
      slice_lanes(expr.operand(0), {lanes.first * to / from, lanes.count * to / from}, slice_var);
  return make_op(Op::reinterpret, {expr.dtype(), lanes.count}, {&operand, 1});
}

}  // namespace

Expr slice_lanes(const Expr& expr, LaneRange lanes, SliceVar slice_var) {
  if (expr.type().lanes == 1) return expr;
  switch (expr.op()) {
    case Op::var:
      return slice_var(Var::from(expr), lanes);
    case Op::broadcast:
      return broadcast(expr.operand(0), lanes.count);
    case Op::ramp: {
      const Expr& step = expr.operand(1);
      const Expr base = lanes.first == 0
                            ? expr.operand(0)
                            : expr.operand(0) + constant(expr.dtype(), lanes.first) * step;
      return lanes.count == 1 ? base : ramp(base, step, lanes.count);
    }
    case Op::let:
      return slice_let(expr, lanes, slice_var);
    case Op::reinterpret:
      return slice_reinterpret(expr, lanes, slice_var);
    case Op::call_extern:
    case Op::intrinsic:
      throw Error(ErrorCode::unsupported,
                  "the call of \"" + expr.name() + "\" cannot return a vector");
    default:
      return map_operands(
          expr, [&](const Expr& operand) { return slice_lanes(operand, lanes, slice_var); });
  }
}

std::optional<LinearLanes> as_linear(const Expr& index) {
  if (index.dtype() != DType::index) return std::nullopt;
  if (index.type().lanes == 1) return LinearLanes{index, 0};
  if (index.op() == Op::broadcast) return LinearLanes{index.operand(0), 0};
  if (index.op() == Op::ramp) return LinearLanes{index.operand(0), index.operand(1)};
  if (index.op() != Op::add && index.op() != Op::sub && index.op() != Op::mul) return std::nullopt;
  const std::optional<LinearLanes> a = as_linear(index.operand(0));
  const std::optional<LinearLanes> b = a ? as_linear(index.operand(1)) : std::nullopt;
  if (!b) return std::nullopt;
  const Expr base = apply_op(index.op(), {a->base, b->base});
  if (index.op() != Op::mul) return LinearLanes{base, apply_op(index.op(), {a->step, b->step})};
  if (a->step.is_constant(0)) return LinearLanes{base, a->base * b->step};
  if (b->step.is_constant(0)) return LinearLanes{base, a->step * b->base};
  return std::nullopt;
}

std::optional<RepeatedLanes> as_repeated(const Expr& index) {
  if (index.op() != Op::floordiv || !index.is_pure() || index.operand(1).op() != Op::broadcast)
    return std::nullopt;
  const std::optional<LinearLanes> run = as_linear(index.operand(0));
  const int64_t times = index.operand(1).operand(0).as_int().value_or(0);
  const int lanes = index.type().lanes;
  if (!run || !run->step.is_constant(1) || !std::has_single_bit(static_cast<uint64_t>(times)) ||
      times < 2 || times >= lanes || lanes % times != 0) {
    return std::nullopt;
  }
  return RepeatedLanes{run->base, static_cast<int>(times)};
}

void for_each_sure_load(const Expr& expr, Callback<void(const Expr&)> visit) {
  const Op op = expr.op();
  if (expr.type().lanes == 1 || op == Op::if_then_else || op == Op::let ||
      op_info(op).group == OpClass::logical) {
    return;
  }
  if (op != Op::load) {
    for (const Expr& operand : expr.operands()) for_each_sure_load(operand, visit);
  } else if (expr.buffer().rank() == 1 && expr.operand(0).is_pure()) {
    visit(expr);
  }
}

}  // namespace loopwright
