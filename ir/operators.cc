#include "ir/operators.h"

#include <algorithm>
#include <array>

#include "ir/nodes/fold.h"
#include "ir/nodes/untyped.h"

namespace loopwright {
namespace {

Expr binary(Op op, const Expr& a, const Expr& b) {
  // Analyses build little else than these, which need no conversion.
  const OpClass group = op_info(op).group;
  const Type plain = group == OpClass::logical ? boolean : DType::index;
  if (group != OpClass::floating && a.defined() && b.defined() && a.type() == plain &&
      b.type() == plain) {
    const std::array<Expr, 2> operands = {a, b};
    Expr folded = try_fold(op, operands);
    return folded.defined() ? folded : make_op(op, operands);
  }
  return apply_op(op, {a, b});
}

bool has_float(const Expr& a, const Expr& b) {
  return (a.defined() && is_float(a.dtype())) || (b.defined() && is_float(b.dtype()));
}

void add_conjuncts(const Expr& condition, std::vector<Expr>& found) {
  if (condition.op() == Op::logical_and) {
    for (const Expr& operand : condition.operands()) add_conjuncts(operand, found);
  } else if (!condition.is_constant(1)) {
    found.push_back(condition);
  }
}

}  // namespace

Expr constant(DType type, int64_t value) { return Expr(Scalar::from_int(type, value)); }
Expr bool_constant(bool value) { return Expr(Scalar::from_bool(value)); }

Expr reinterpret(DType type, const Expr& value) {
  const Expr data = to_data(value);
  return make_op(Op::reinterpret, {type, data.type().lanes}, {&data, 1});
}

Expr apply_op(Op op, std::vector<Expr> operands) {
  const Expr node = apply_unfolded(op, std::move(operands));
  // Arithmetic on literals stays untyped, so that `x * (1.0 / 3.0)` has the precision of x.
  const auto is_number = [](const Expr& operand) { return operand.op() == Op::constant; };
  if (std::ranges::all_of(node.operands(), is_number) && is_untyped_float(node))
    return fold_node(untyped_as(f64, node)).value().as_float();
  return fold_node(node);
}

Expr operator-(const Expr& a) { return apply_op(Op::neg, {a}); }
Expr operator!(const Expr& a) { return apply_op(Op::logical_not, {a}); }
Expr operator~(const Expr& a) { return apply_op(Op::bit_not, {a}); }
Expr operator+(const Expr& a, const Expr& b) { return binary(Op::add, a, b); }
Expr operator-(const Expr& a, const Expr& b) { return binary(Op::sub, a, b); }
Expr operator*(const Expr& a, const Expr& b) { return binary(Op::mul, a, b); }
Expr operator==(const Expr& a, const Expr& b) { return binary(Op::eq, a, b); }
Expr operator!=(const Expr& a, const Expr& b) { return binary(Op::ne, a, b); }
Expr operator<(const Expr& a, const Expr& b) { return binary(Op::lt, a, b); }
Expr operator<=(const Expr& a, const Expr& b) { return binary(Op::le, a, b); }
Expr operator>(const Expr& a, const Expr& b) { return binary(Op::gt, a, b); }
Expr operator>=(const Expr& a, const Expr& b) { return binary(Op::ge, a, b); }
Expr operator&&(const Expr& a, const Expr& b) { return binary(Op::logical_and, a, b); }
Expr operator||(const Expr& a, const Expr& b) { return binary(Op::logical_or, a, b); }
Expr operator&(const Expr& a, const Expr& b) { return binary(Op::bit_and, a, b); }
Expr operator|(const Expr& a, const Expr& b) { return binary(Op::bit_or, a, b); }
Expr operator^(const Expr& a, const Expr& b) { return binary(Op::bit_xor, a, b); }
Expr operator<<(const Expr& a, const Expr& b) { return binary(Op::shl, a, b); }
Expr operator>>(const Expr& a, const Expr& b) { return binary(Op::shr, a, b); }

Expr operator/(const Expr& a, const Expr& b) {
  return binary(has_float(a, b) ? Op::div : Op::floordiv, a, b);
}
Expr operator%(const Expr& a, const Expr& b) { return binary(Op::floormod, a, b); }

Expr ceildiv(const Expr& a, const Expr& b) { return binary(Op::floordiv, a + (b - 1), b); }
Expr truncdiv(const Expr& a, const Expr& b) { return binary(Op::truncdiv, a, b); }
Expr truncmod(const Expr& a, const Expr& b) { return binary(Op::truncmod, a, b); }
Expr min(const Expr& a, const Expr& b) { return binary(Op::min, a, b); }
Expr max(const Expr& a, const Expr& b) { return binary(Op::max, a, b); }

Expr select(const Expr& condition, const Expr& then_value, const Expr& else_value) {
  return apply_op(Op::select, {condition, then_value, else_value});
}

Expr if_then_else(const Expr& condition, const Expr& then_value, const Expr& else_value) {
  return apply_op(Op::if_then_else, {condition, then_value, else_value});
}

Expr abs(const Expr& x) { return apply_op(Op::abs, {x}); }
Expr floor(const Expr& x) { return apply_op(Op::floor, {x}); }
Expr ceil(const Expr& x) { return apply_op(Op::ceil, {x}); }
Expr round(const Expr& x) { return apply_op(Op::round, {x}); }
Expr sqrt(const Expr& x) { return apply_op(Op::sqrt, {x}); }
Expr rsqrt(const Expr& x) { return apply_op(Op::rsqrt, {x}); }
Expr exp(const Expr& x) { return apply_op(Op::exp, {x}); }
Expr log(const Expr& x) { return apply_op(Op::log, {x}); }
Expr sin(const Expr& x) { return apply_op(Op::sin, {x}); }
Expr cos(const Expr& x) { return apply_op(Op::cos, {x}); }
Expr tanh(const Expr& x) { return apply_op(Op::tanh, {x}); }
Expr erf(const Expr& x) { return apply_op(Op::erf, {x}); }
Expr sigmoid(const Expr& x) { return apply_op(Op::sigmoid, {x}); }
Expr trunc(const Expr& x) { return apply_op(Op::trunc, {x}); }
Expr exp2(const Expr& x) { return apply_op(Op::exp2, {x}); }
Expr log2(const Expr& x) { return apply_op(Op::log2, {x}); }
Expr log1p(const Expr& x) { return apply_op(Op::log1p, {x}); }
Expr tan(const Expr& x) { return apply_op(Op::tan, {x}); }
Expr isnan(const Expr& x) { return apply_op(Op::isnan, {x}); }
Expr pow(const Expr& x, const Expr& y) { return binary(Op::pow, x, y); }
Expr fma(const Expr& x, const Expr& y, const Expr& z) { return apply_op(Op::fma, {x, y, z}); }

Expr ramp(const Expr& base, const Expr& step, int lanes) {
  const std::array<Expr, 2> operands = {base, cast(base.dtype(), step)};
  return lanes == 1 ? base : make_op(Op::ramp, {base.dtype(), lanes}, operands);
}

Expr broadcast(const Expr& value, int lanes) {
  if (value.type().lanes == lanes) return value;
  return make_op(Op::broadcast, {value.dtype(), lanes}, {&value, 1});
}

Expr address_of(const Buffer& buffer, std::vector<Expr> indices) {
  for (Expr& index : indices) index = to_index(index);
  return make_access(Op::address, buffer, indices);
}

Expr pointer_to(const Buffer& buffer, const Expr& offset) {
  const std::array<Expr, 2> operands = {to_index(offset),
                                        buffer.element_count() - to_index(offset)};
  return make_access(Op::pointer, buffer, operands, 3);
}

Expr call_extern(Type result, std::string name, std::vector<Expr> arguments) {
  for (Expr& argument : arguments) argument = to_data(argument);
  return make_call(Op::call_extern, result, std::move(name), arguments);
}

Expr call_intrinsic(Type result, std::string name, const std::vector<Expr>& arguments) {
  return make_call(Op::intrinsic, result, std::move(name), arguments);
}

Expr all_of(std::span<const Expr> conditions) {
  Expr all = bool_constant(true);
  for (const Expr& condition : conditions) all = all && condition;
  return all;
}

std::vector<Expr> conjuncts(const Expr& condition) {
  std::vector<Expr> found;
  add_conjuncts(condition, found);
  return found;
}

Expr in_range(const Expr& value, const Range& range) {
  return range.min <= value && value < range.min + range.extent;
}

}  // namespace loopwright
