#include "transforms/loops/monotone.h"

#include "ir/operators.h"
#include "transforms/loops/bodies.h"

namespace loopwright {
namespace {

/// A bound on `expr` over one loop, from above if `upper`.
std::optional<Expr> extreme(const Expr& expr, const AccessLoop& loop, bool upper) {
  if (!uses(expr, loop.var)) return expr;
  if (expr.op() == Op::var) return upper ? loop.range.min + loop.range.extent - 1 : loop.range.min;
  const auto combine = [&](bool first_upper, bool second_upper) -> std::optional<Expr> {
    const std::optional<Expr> a = extreme(expr.operand(0), loop, first_upper);
    const std::optional<Expr> b = extreme(expr.operand(1), loop, second_upper);
    return a && b ? std::optional(apply_op(expr.op(), {*a, *b})) : std::nullopt;
  };
  switch (expr.op()) {
    case Op::neg: {
      const std::optional<Expr> negated = extreme(expr.operand(0), loop, !upper);
      return negated ? std::optional(-*negated) : std::nullopt;
    }
    case Op::add:
    case Op::min:
    case Op::max:
      return combine(upper, upper);
    case Op::sub:
      return combine(upper, !upper);
    case Op::mul:
      if (const auto factor = expr.operand(0).as_int())
        return combine(upper, upper == (*factor > 0));
      [[fallthrough]];
    case Op::floordiv:
      if (const auto factor = expr.operand(1).as_int())
        return combine(upper == (*factor > 0), upper);
      return std::nullopt;
    case Op::floormod:
      if (expr.operand(1).as_int().value_or(0) <= 0) return std::nullopt;
      return upper ? expr.operand(1) - 1 : Expr(0);
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<Expr> slope(const Expr& expr, const Var& var) {
  if (!uses(expr, var)) return Expr(0);
  if (expr.type() != Type(DType::index)) return std::nullopt;
  const Op op = expr.op();
  if (op == Op::var) return Expr(1);
  if (op != Op::add && op != Op::sub && op != Op::mul && op != Op::neg) return std::nullopt;
  const std::optional<Expr> a = slope(expr.operand(0), var);
  if (op == Op::neg || !a) return a ? std::optional(-*a) : std::nullopt;
  const std::optional<Expr> b = slope(expr.operand(1), var);
  if (!b) return std::nullopt;
  if (op != Op::mul) return apply_op(op, {*a, *b});
  if (!uses(expr.operand(1), var)) return *a * expr.operand(1);
  if (!uses(expr.operand(0), var)) return expr.operand(0) * *b;
  return std::nullopt;
}

std::optional<Expr> excess(const Expr& comparison) {
  const Op op = comparison.op();
  if (op < Op::lt || op > Op::ge || comparison.operand(0).type() != Type(DType::index)) {
    return std::nullopt;
  }
  const Expr& a = comparison.operand(0);
  const Expr& b = comparison.operand(1);
  const Expr difference = op == Op::lt || op == Op::le ? a - b : b - a;
  return op == Op::lt || op == Op::gt ? difference + 1 : difference;
}

std::optional<Expr> unclamped(const Expr& expr, std::span<const Var> vars) {
  if ((expr.op() != Op::min && expr.op() != Op::max) || expr.type() != Type(DType::index)) {
    return std::nullopt;
  }
  const bool first_varies = uses_any(expr.operand(0), vars);
  if (first_varies == uses_any(expr.operand(1), vars)) return std::nullopt;
  const Expr& value = expr.operand(first_varies ? 0 : 1);
  const Expr& limit = expr.operand(first_varies ? 1 : 0);
  return expr.op() == Op::min ? value <= limit : value >= limit;
}

std::optional<Expr> throughout(const Expr& condition, std::span<const AccessLoop> loops) {
  if (std::none_of(loops.begin(), loops.end(),
                   [&](const AccessLoop& loop) { return uses(condition, loop.var); })) {
    return condition;
  }
  std::optional<Expr> worst = excess(condition);
  for (auto loop = loops.rbegin(); loop != loops.rend() && worst; ++loop) {
    worst = extreme(*worst, *loop, true);
  }
  return worst && worst->is_pure() ? std::optional(*worst <= 0) : std::nullopt;
}

}  // namespace loopwright
