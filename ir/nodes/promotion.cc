// How the operands of an operator are brought to one type.

#include <fmt/core.h>

#include <algorithm>

#include "ir/nodes/literal.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

bool fits(DType type, int64_t value) {
  return Scalar::from_int(type, value).as_int() == value && (is_signed(type) || value >= 0);
}

/// int64 if any part of the index is spelled so or needs it, else int32.
DType spelled_type(const Expr& index) {
  if (index.op() == Op::var) return Var::from(index).spelled();
  if (index.op() == Op::constant) return fits(i32, *index.as_int()) ? i32 : i64;
  for (const Expr& operand : index.operands()) {
    const DType type = operand.dtype();
    if (type == DType::index ? spelled_type(operand) == i64 : type == u32 || size_of(type) == 8) {
      return i64;
    }
  }
  return i32;
}

/// The type that holds two kinds of data.
DType join(DType a, DType b) {
  if (a == b || b == boolean) return a;
  if (a == boolean) return b;
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (size_of(a) != size_of(b)) return size_of(a) > size_of(b) ? a : b;
  if (is_float(a)) return f32;
  return is_unsigned(a) ? a : b;
}

DType common_type(std::span<const Expr> operands) {
  DType data = boolean;
  bool indices = false;
  bool untyped_float = false;
  for (const Expr& operand : operands) {
    if (operand.dtype() == DType::index) {
      indices = true;
    } else if (float_literal(operand)) {
      untyped_float = true;
    } else {
      data = join(data, operand.dtype());
    }
  }
  if (is_float(data)) return data;
  if (untyped_float) return f32;
  if (data == boolean) return indices ? DType::index : boolean;
  for (const Expr& operand : operands) {
    if (operand.dtype() != DType::index) continue;
    const std::optional<int64_t> literal = operand.as_int();
    if (literal && fits(data, *literal)) continue;
    data = join(data, literal && data == u32 ? i64 : spelled_type(operand));
  }
  return data;
}

DType operand_type(Op op, DType common) {
  switch (op_info(op).group) {
    case OpClass::floating:
    case OpClass::float_test:
      return is_float(common) ? common : f32;
    case OpClass::numeric:
    case OpClass::integer:
      return common == boolean && op != Op::min && op != Op::max ? DType::index : common;
    default:
      return common;
  }
}

Expr to_condition(const Expr& value) { return cast(boolean, value); }

void broadcast_all(std::span<Expr> operands, int lanes = 1) {
  for (const Expr& operand : operands) lanes = std::max(lanes, operand.type().lanes);
  for (Expr& operand : operands) operand = broadcast(operand, lanes);
}

void check_defined(const Expr& value) {
  if (!value.defined()) throw Error(ErrorCode::invalid_program, "an operand is missing");
}

}  // namespace

Expr cast(DType type, const Expr& value) {
  check_defined(value);
  if (value.op() == Op::constant && type != DType::handle && type != DType::none) {
    if (const auto literal = float_literal(value)) return Expr(Scalar::from_float(type, *literal));
    return value.dtype() == type ? value : Expr(value.value().cast(type));
  }
  if (value.dtype() == type) return value;
  return make_op(Op::cast, {type, value.type().lanes}, {&value, 1});
}

Expr to_index(const Expr& value) {
  check_defined(value);
  if (!is_integer(value.dtype()) && value.dtype() != boolean) {
    throw Error(ErrorCode::invalid_program,
                fmt::format("an index must be an integer, not {}", to_string(value.type())));
  }
  return cast(DType::index, value);
}

Expr to_data(const Expr& value) {
  check_defined(value);
  return value.dtype() == DType::index ? cast(spelled_type(value), value) : value;
}

Expr convert(DType type, const Expr& value) {
  return cast(type, type == DType::index ? value : to_data(value));
}

Expr apply_unfolded(Op op, std::vector<Expr> operands) {
  const OpInfo& info = op_info(op);
  const bool choice = op == Op::select || op == Op::if_then_else;
  if (operands.size() != static_cast<size_t>(info.arity) ||
      (info.group == OpClass::special && !choice)) {
    return make_op(op, operands);
  }
  for (const Expr& operand : operands) check_defined(operand);
  const std::span<Expr> values = std::span(operands).subspan(choice ? 1 : 0);
  if (choice) operands[0] = to_condition(operands[0]);
  const DType type =
      info.group == OpClass::logical ? boolean : operand_type(op, common_type(values));
  for (Expr& value : values) value = convert(type, value);
  broadcast_all(values, choice ? operands[0].type().lanes : 1);
  return make_op(op, operands);
}

}  // namespace loopwright
