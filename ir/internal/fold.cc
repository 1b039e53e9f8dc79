#include "loopwright/ir/internal/fold.h"

#include <algorithm>
#include <array>

#include "loopwright/ir/internal/evaluate.h"
#include "loopwright/ir/operators.h"
#include "loopwright/ir/traverse.h"

namespace loopwright {
namespace {

bool is_constant(const Expr& expr) { return expr.op() == Op::constant; }

/// An index does not wrap, so a constant that would is left for the analyzer to see as it is.
bool overflows_index(Op op, std::span<const Expr> operands) {
  if (operands[0].dtype() != DType::index) return false;
  const int64_t a = *operands.front().as_int();
  const int64_t b = *operands.back().as_int();
  int64_t ignored = 0;
  switch (op) {
    case Op::add:
      return __builtin_add_overflow(a, b, &ignored);
    case Op::sub:
      return __builtin_sub_overflow(a, b, &ignored);
    case Op::mul:
      return __builtin_mul_overflow(a, b, &ignored);
    case Op::neg:
    case Op::abs:
      return a == INT64_MIN;
    case Op::floordiv:
    case Op::truncdiv:
      return a == INT64_MIN && b == -1;
    default:
      return false;
  }
}

/// `neutral` leaves the other operand; the opposite constant absorbs it, unless it has an effect.
Expr fold_commutative(const Expr& a, const Expr& b, int64_t neutral, std::optional<int> absorbing) {
  if (a.is_constant(neutral)) return b;
  if (b.is_constant(neutral)) return a;
  if (absorbing && a.is_constant(*absorbing) && !b.has_effect()) return a;
  if (absorbing && b.is_constant(*absorbing) && !a.has_effect()) return b;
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
  if ((op == Op::select || op == Op::if_then_else) && is_constant(operands[0])) {
    return operands[operands[0].value().as_bool() ? 1 : 2];
  }
  if (op_info(op).group == OpClass::special) return {};
  if (std::all_of(operands.begin(), operands.end(), is_constant)) {
    if (overflows_index(op, operands)) return {};
    std::array<Scalar, 3> values;
    for (size_t at = 0; at < operands.size(); ++at) values[at] = operands[at].value();
    return Expr(evaluate_op(op, {values.data(), operands.size()}));
  }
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
