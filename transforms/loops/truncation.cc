#include "transforms/loops/truncation.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

bool is_integer_data(DType type) { return is_integer(type) && is_data(type) && !is_storage(type); }

bool is_integer_cast(const Expr& expr) {
  return expr.op() == Op::cast && is_integer_data(expr.dtype()) &&
         is_integer_data(expr.operand(0).dtype());
}

void walk_untruncated(const Expr& expr, Callback<void(const Expr&)> visit) {
  visit(expr);
  if (is_truncation(expr)) return;
  for (const Expr& operand : expr.operands()) walk_untruncated(operand, visit);
}

/// `expr` in the type `to`; undefined if no widening is saved.
Expr narrowed(const Expr& expr, DType to) {
  if (is_integer_cast(expr) && size_of(expr.operand(0).dtype()) <= size_of(to)) {
    return cast(to, expr.operand(0));
  }
  if (expr.op() != Op::add && expr.op() != Op::sub && expr.op() != Op::mul) return {};
  const Expr a = narrowed(expr.operand(0), to);
  const Expr b = narrowed(expr.operand(1), to);
  if (!a.defined() && !b.defined()) return {};
  return make_op(expr.op(), {a.defined() ? a : cast(to, expr.operand(0)),
                             b.defined() ? b : cast(to, expr.operand(1))});
}

bool holds_truncation(const Expr& root) {
  bool found = false;
  walk(root, [&](const Expr& expr) { found |= is_truncation(expr); });
  return found;
}

/// The low 16 bits of integer data, as a uint16. Undefined unless all that varies with `var` can be
/// computed in that width.
Expr in_16_bits(Analyzer& analyzer, const Expr& expr, const Var& var) {
  if (!is_integer_data(expr.dtype())) return {};
  if (size_of(expr.dtype()) <= 2 || !uses(expr, var)) return cast(u16, expr);
  const auto operands_lie_in = [&](int64_t least, int64_t most) {
    return std::all_of(expr.operands().begin(), expr.operands().end(), [&](const Expr& operand) {
      const Bounds bounds = analyzer.bounds(operand);
      return bounds.min && bounds.max && *bounds.min >= least && *bounds.max <= most;
    });
  };
  const Op op = expr.op();
  if (op == Op::cast) return in_16_bits(analyzer, expr.operand(0), var);
  const OpClass group = op_info(op).group;
  const bool shifts = op == Op::shl || op == Op::shr;
  if ((group != OpClass::numeric && group != OpClass::integer && group != OpClass::bitwise) ||
      op == Op::popcount || op == Op::clz ||
      (shifts && static_cast<uint64_t>(expr.operand(1).as_int().value_or(-1)) >= 16)) {
    return {};
  }
  DType type = u16;
  const bool keeps_low_bits = op == Op::neg || op == Op::add || op == Op::sub || op == Op::mul ||
                              op == Op::shl || group == OpClass::bitwise;
  if (!keeps_low_bits && !operands_lie_in(0, UINT16_MAX)) {
    if (!operands_lie_in(INT16_MIN, INT16_MAX)) return {};
    type = i16;
  }
  std::vector<Expr> operands;
  for (const Expr& operand : expr.operands()) {
    const Expr low = in_16_bits(analyzer, operand, var);
    if (!low.defined()) return {};
    operands.push_back(cast(type, low));
  }
  return cast(u16, make_op(op, operands));
}

}  // namespace

bool is_truncation(const Expr& expr) {
  return is_integer_cast(expr) && size_of(expr.dtype()) < size_of(expr.operand(0).dtype());
}

void walk_untruncated(const Stmt& stmt, Callback<void(const Expr&)> visit) {
  walk(stmt, [&](const Stmt& inner) {
    for_each_child(
        inner, [&](const Expr& expr) { walk_untruncated(expr, visit); }, [](const Body&) {});
  });
}

Stmt narrow_arithmetic(const Stmt& loop) {
  Analyzer analyzer;
  return rewrite_exprs(loop, [&](const Expr& expr) {
    if (!is_truncation(expr) || expr.type().lanes != 1) return expr;
    const Expr narrow = narrowed(expr.operand(0), expr.dtype());
    if (narrow.defined() && !holds_truncation(narrow)) return narrow;
    const Expr low = size_of(expr.dtype()) <= 2
                         ? in_16_bits(analyzer, expr.operand(0), loop.as<For>()->var)
                         : Expr();
    if (low.defined()) return cast(expr.dtype(), low);
    return narrow.defined() ? narrow : expr;
  });
}

}  // namespace loopwright
