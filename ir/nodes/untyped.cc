#include "ir/nodes/untyped.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/nodes/literal.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

/// Whether the value is that of one of the operands.
bool hands_on(Op op) {
  return op == Op::select || op == Op::if_then_else || op == Op::let || op == Op::broadcast;
}

/// Where the operands of the result's type begin.
size_t first_value(Op op) {
  return op == Op::let ? 2 : op == Op::select || op == Op::if_then_else ? 1 : 0;
}

bool is_converted_integer(const Expr& expr) {
  if (expr.op() == Op::broadcast) return is_converted_integer(expr.operand(0));
  return expr.op() == Op::cast && !is_float(expr.operand(0).dtype());
}

Expr rebuilt(const Expr& expr, std::span<const Expr> operands) {
  return expr.op() == Op::broadcast ? broadcast(operands[0], expr.type().lanes)
                                    : make_op(expr.op(), operands);
}

Expr map_typed_parts(const Expr& expr, const Expr& evaluated,
                     Callback<Expr(const Expr&, const Expr&)> replace) {
  if (expr.op() == Op::constant) return expr;
  if (expr.op() == Op::cast) return cast(f32, replace(expr.operand(0), evaluated));
  // Its parts may use its variable, so they cannot be taken out of it.
  if (expr.op() == Op::let) return replace(settled(expr), evaluated);
  std::vector<Expr> operands;
  for (const Expr& operand : expr.operands()) {
    if (operands.size() < first_value(expr.op())) {
      operands.push_back(replace(operand, evaluated));
      continue;
    }
    Expr taken = evaluated;
    if (expr.op() == Op::if_then_else && operands[0].type().lanes == 1)
      taken = taken && (operands.size() == 1 ? operands[0] : !operands[0]);
    operands.push_back(map_typed_parts(operand, taken, replace));
  }
  return rebuilt(expr, operands);
}

bool holds(DType type, double literal) {
  const Scalar value = Scalar::from_float(type, literal);
  if (is_float(type)) {
    return std::isfinite(value.as_float()) || std::isnan(literal) || value.as_float() == literal;
  }
  // The greatest integers of 64 bits round up to a power of two, which is past them.
  return value.as_float() == literal && literal < (is_signed(type) ? 0x1p63 : 0x1p64);
}

bool holds(DType type, int64_t literal) {
  if (is_float(type)) return holds(type, static_cast<double>(literal));
  return Scalar::from_int(type, literal).as_int() == literal && (is_signed(type) || literal >= 0);
}

}  // namespace

bool is_untyped_float(const Expr& expr) {
  if (expr.dtype() != f32) return false;
  if (expr.op() == Op::constant) return float_literal(expr).has_value();
  if (op_info(expr.op()).group == OpClass::special && !hands_on(expr.op())) return false;
  bool found = false;
  for (const Expr& operand : expr.operands().subspan(first_value(expr.op()))) {
    if (is_converted_integer(operand)) continue;
    if (!is_untyped_float(operand)) return false;
    found = true;
  }
  return found;
}

Expr untyped_as(DType type, const Expr& expr) {
  if (expr.op() == Op::constant) return Expr(Scalar::from_float(type, *float_literal(expr)));
  if (expr.op() == Op::cast) return cast(type, expr.operand(0));
  if (expr.op() == Op::mul && is_converted_integer(expr.operand(0)) &&
      float_literal(expr.operand(1)) == 1.0) {
    return untyped_as(type, expr.operand(0));
  }
  const DType computed = hands_on(expr.op()) ? type : size_of(type) == 8 ? f64 : f32;
  std::vector<Expr> operands(expr.operands().begin(), expr.operands().end());
  for (size_t at = first_value(expr.op()); at < operands.size(); ++at) {
    if (!hands_on(expr.op())) check_literals_fit(computed, operands[at]);
    operands[at] = untyped_as(computed, operands[at]);
  }
  return cast(type, rebuilt(expr, operands));
}

Expr settled(const Expr& expr) { return is_untyped_float(expr) ? convert(f32, expr) : expr; }

Expr map_typed_parts(const Expr& expr, Callback<Expr(const Expr&, const Expr&)> replace) {
  return map_typed_parts(expr, bool_constant(true), replace);
}

void check_literals_fit(DType type, const Expr& expr) {
  if (!is_value(type) || (expr.dtype() != DType::index && expr.dtype() != f32)) return;
  if (hands_on(expr.op())) {
    for (const Expr& operand : expr.operands().subspan(first_value(expr.op())))
      check_literals_fit(type, operand);
  } else if (const std::optional<double> real = float_literal(expr)) {
    if (!holds(type, *real)) fail_to_fit(fmt::format("{}", *real), type);
  } else if (const std::optional<int64_t> whole = expr.as_int()) {
    if (!holds(type, *whole)) fail_to_fit(std::to_string(*whole), type);
  }
}

void fail_to_fit(const std::string& literal, DType type) {
  throw Error(ErrorCode::invalid_program,
              fmt::format("{} does not fit in {}", literal, to_string(type)))
      .with_help(fmt::format("use a wider type, or write T.Cast(\"{}\", {}) to convert it anyway",
                             to_string(type), literal));
}

}  // namespace loopwright
