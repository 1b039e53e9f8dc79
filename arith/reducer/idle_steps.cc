#include "arith/reducer/idle_steps.h"

#include <cmath>

#include "ir/operators.h"

namespace loopwright {
namespace {

/// A finite term counts as a mask from this far out. Nearer ones would seldom be outgrown.
constexpr double kFiniteMask = 200;
constexpr size_t kMaxConstantCases = 16;

/// Where `condition` holds, an expression is the constant `value`.
struct ConstantCase {
  Expr condition;
  Expr value;
};

std::vector<ConstantCase> constant_cases(const Expr& expr) {
  if (expr.op() == Op::constant) return {{true, expr}};
  if (expr.dtype() == boolean) return {{expr, true}, {!expr, false}};
  std::vector<ConstantCase> cases;
  if (expr.op() == Op::select || expr.op() == Op::if_then_else) {
    for (const auto& [where, value] : constant_cases(expr.operand(1)))
      cases.push_back({expr.operand(0) && where, value});
    for (const auto& [where, value] : constant_cases(expr.operand(2)))
      cases.push_back({!expr.operand(0) && where, value});
  } else if (expr.op() == Op::cast) {
    for (const auto& [where, value] : constant_cases(expr.operand(0)))
      cases.push_back({where, cast(expr.dtype(), value)});
  } else if (op_info(expr.op()).group == OpClass::special || !is_float(expr.dtype())) {
    return {};
  } else if (expr.operands().size() == 1) {
    for (const auto& [where, value] : constant_cases(expr.operand(0)))
      cases.push_back({where, apply_op(expr.op(), {value})});
  } else if (expr.operands().size() == 2) {
    const std::vector<ConstantCase> left = constant_cases(expr.operand(0));
    const std::vector<ConstantCase> right = constant_cases(expr.operand(1));
    const auto absorbs = [&](const ConstantCase& one) {
      return (expr.op() == Op::add || expr.op() == Op::sub) &&
             std::isinf(one.value.value().as_float());
    };
    for (const ConstantCase& b : right) {
      if (absorbs(b)) cases.push_back({b.condition, expr.op() == Op::sub ? -b.value : b.value});
    }
    for (const ConstantCase& a : left) {
      if (absorbs(a)) cases.push_back(a);
      for (const ConstantCase& b : right) {
        if (absorbs(a) || absorbs(b)) continue;
        cases.push_back({a.condition && b.condition, apply_op(expr.op(), {a.value, b.value})});
      }
    }
  }
  if (cases.size() > kMaxConstantCases) cases.resize(kMaxConstantCases);
  return cases;
}

Expr where_equal(const Expr& expr, const Expr& wanted) {
  Expr found = false;
  for (const auto& [where, value] : constant_cases(expr)) {
    if ((value == wanted).is_constant(1)) found = found || where;
  }
  return found;
}

/// Where a pivot's term is masked. Adds to `settled` what a finite mask needs.
Expr where_masked(const Repair& repair, size_t pivot, Expr& settled) {
  const RunningFold& extreme = repair.running[repair.pivots[pivot].extreme.value()];
  const double side = extreme.op == Op::max ? -1 : 1;
  Expr masked = false;
  Expr nearest;
  for (const auto& [where, value] : constant_cases(repair.pivots[pivot].term)) {
    const double number = value.value().as_float();
    if (!(number * side >= kFiniteMask)) continue;
    masked = masked || where;
    if (std::isfinite(number))
      nearest = nearest.defined() ? apply_op(extreme.op, {nearest, value}) : value;
  }
  if (!nearest.defined()) return masked;
  settled =
      settled && (extreme.op == Op::max ? extreme.value >= nearest : extreme.value <= nearest);
  const Var& move = repair.pivots[pivot].move;
  const Expr distance =
      cast(move.dtype(), nearest) - cast(move.dtype(), repair.pivots[pivot].value);
  for (const RepairScale& scale : repair.scales) {
    if (scale.pivot != pivot) continue;
    settled = settled && substitute(scale.formula, {{move, distance}}) == constant(move.dtype(), 0);
  }
  return masked;
}

}  // namespace

IdleSteps idle_steps(const Repair& repair) {
  IdleSteps idle = {true, true};
  std::vector<Expr> masks;
  for (size_t at = 0; at < repair.pivots.size(); ++at)
    masks.push_back(repair.pivots[at].extreme ? where_masked(repair, at, idle.settled) : false);
  for (size_t at = 0; at < repair.running.size(); ++at) {
    const RunningFold& one = repair.running[at];
    Expr unchanged = !one.guard;
    for (const Expr& factor : one.factors) unchanged = unchanged || where_equal(factor, one.start);
    for (size_t pivot = 0; pivot < masks.size(); ++pivot) {
      if (one.damped_by == pivot || repair.pivots[pivot].extreme == at)
        unchanged = unchanged || masks[pivot];
    }
    if (!identical(idle.condition, unchanged)) idle.condition = idle.condition && unchanged;
  }
  return idle;
}

}  // namespace loopwright
