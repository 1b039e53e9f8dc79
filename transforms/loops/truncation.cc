#include "transforms/loops/truncation.h"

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

Stmt narrow_arithmetic(const Stmt& stmt) {
  return rewrite_exprs(stmt, [](const Expr& expr) {
    if (!is_truncation(expr) || expr.type().lanes != 1) return expr;
    const Expr narrow = narrowed(expr.operand(0), expr.dtype());
    return narrow.defined() ? narrow : expr;
  });
}

}  // namespace loopwright
