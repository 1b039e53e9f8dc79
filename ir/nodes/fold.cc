#include "ir/nodes/fold.h"

#include <algorithm>
#include <array>

#include "ir/interpreter/evaluate.h"
#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

bool is_constant(const Expr& expr) { return expr.op() == Op::constant; }

/// A sum, a difference or a product; undefined if it overflows.
Expr fold_indices(Op op, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (op) {
    case Op::add:
      return __builtin_add_overflow(a, b, &result) ? Expr() : result;
    case Op::sub:
      return __builtin_sub_overflow(a, b, &result) ? Expr() : result;
    default:
      return __builtin_mul_overflow(a, b, &result) ? Expr() : result;
  }
}

bool overflows_index(Op op, int64_t a, int64_t b) {
  if (op == Op::neg || op == Op::abs) return a == INT64_MIN;
  return (op == Op::floordiv || op == Op::truncdiv) && a == INT64_MIN && b == -1;
}

/// An index does not wrap, so a constant that would is left for the analyzer to see as it is.
Expr fold_constants(Op op, std::span<const Expr> operands) {
  if (operands[0].dtype() == DType::index) {
    const int64_t a = operands.front().value().as_int();
    const int64_t b = operands.back().value().as_int();
    if (op == Op::add || op == Op::sub || op == Op::mul) return fold_indices(op, a, b);
    if (overflows_index(op, a, b)) return {};
  }
  std::array<Scalar, 3> values;
  for (size_t at = 0; at < operands.size(); ++at) values[at] = operands[at].value();
  return Expr(evaluate_op(op, {values.data(), operands.size()}));
}

/// One operand is a constant. `neutral` leaves the other operand; the opposite constant absorbs it,
/// unless it has an effect.
Expr fold_commutative(const Expr& a, const Expr& b, int64_t neutral, std::optional<int> absorbing) {
  const Expr& fixed = is_constant(a) ? a : b;
  const Expr& other = is_constant(a) ? b : a;
  const std::optional<int64_t> value = fixed.as_int();
  if (value == neutral) return other;
  if (value && value == absorbing && !other.has_effect()) return fixed;
  return {};
}

/// Only integer and bool constants match here, so floats keep their IEEE meaning.
Expr fold_identity(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::add:
      return fold_commutative(a, b, 0, std::nullopt);
    case Op::mul:
    case Op::logical_and:
      return fold_commutative(a, b, 1, 0);
    case Op::logical_or:
      return fold_commutative(a, b, 0, 1);
    case Op::sub:
      return b.is_constant(0) ? a : Expr();
    case Op::floordiv:
    case Op::truncdiv:
      return b.is_constant(1) ? a : Expr();
    case Op::floormod:
    case Op::truncmod:
      return b.is_constant(1) && !a.has_effect() ? constant(a.dtype(), 0) : Expr();
    default:
      return {};
  }
}

}  // namespace

Expr try_fold(Op op, std::span<const Expr> operands) {
  if (std::none_of(operands.begin(), operands.end(), is_constant)) return {};
  if ((op == Op::select || op == Op::if_then_else) && is_constant(operands[0])) {
    return operands[operands[0].value().as_bool() ? 1 : 2];
  }
  if (op_info(op).group == OpClass::special) return {};
  if (std::all_of(operands.begin(), operands.end(), is_constant))
    return fold_constants(op, operands);
  return operands.size() == 2 ? fold_identity(op, operands[0], operands[1]) : Expr();
}

Expr fold_node(const Expr& expr) {
  if (expr.op() == Op::cast && is_constant(expr.operand(0))) {
    return Expr(expr.operand(0).value().cast(expr.dtype()));
  }
  Expr folded = try_fold(expr.op(), expr.operands());
  return folded.defined() ? folded : expr;
}

Expr fold(const Expr& expr) {
  return rewrite(expr, [](const Expr& node) { return fold_node(node); });
}

}  // namespace loopwright
