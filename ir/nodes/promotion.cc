// How the operands of an operator are brought to one type.

#include <fmt/core.h>

#include <algorithm>

#include "ir/nodes/untyped.h"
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

bool multiplies(const Expr& index) {
  return index.dtype() == DType::index &&
         (index.op() == Op::mul || index.op() == Op::shl ||
          std::any_of(index.operands().begin(), index.operands().end(), multiplies));
}

/// None where there are untyped floats and no typed one. The type of what is compared shows in no
/// result, so it is wide enough for the comparison to be exact.
std::optional<DType> common_type(std::span<const Expr> operands, bool compared) {
  DType data = boolean;
  bool indices = false;
  bool untyped_float = false;
  for (const Expr& operand : operands) {
    if (operand.dtype() == DType::index) {
      indices = true;
    } else if (is_untyped_float(operand)) {
      untyped_float = true;
    } else {
      data = join(data, operand.dtype());
    }
  }
  if (is_float(data)) return data;
  if (untyped_float) return compared ? std::optional(f64) : std::nullopt;
  if (data == boolean) return indices ? DType::index : boolean;
  for (const Expr& operand : operands) {
    if (operand.dtype() != DType::index) continue;
    const std::optional<int64_t> literal = operand.as_int();
    if (literal && fits(data, *literal)) continue;
    const bool wide = literal ? data == u32 : compared && (data == u32 || multiplies(operand));
    data = join(data, wide ? i64 : spelled_type(operand));
  }
  return data;
}

/// None where the result is an untyped float.
std::optional<DType> operand_type(Op op, std::span<const Expr> operands) {
  const OpClass group = op_info(op).group;
  const std::optional<DType> common =
      common_type(operands, group == OpClass::comparison || group == OpClass::float_test);
  switch (group) {
    case OpClass::floating:
      return common && is_float(*common) ? common : std::nullopt;
    case OpClass::float_test:
      return is_float(*common) ? *common : f32;
    case OpClass::numeric:
    case OpClass::integer:
      return common == boolean && op != Op::min && op != Op::max ? DType::index : common;
    default:
      return common;
  }
}

/// As an operand of an untyped float.
Expr to_untyped(const Expr& value) {
  if (is_float(value.dtype())) return value;
  return value.op() == Op::constant ? Expr(value.value().as_float()) : cast(f32, value);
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

bool is_modular(Op op) {
  return op == Op::add || op == Op::sub || op == Op::mul || op == Op::bit_and || op == Op::bit_or ||
         op == Op::bit_xor || op == Op::shl;
}

Expr cast(DType type, const Expr& value) {
  check_defined(value);
  if (is_value(type) && is_untyped_float(value)) return untyped_as(type, value);
  if (value.op() == Op::constant && is_value(type)) {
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
  return value.dtype() == DType::index ? cast(spelled_type(value), value) : settled(value);
}

Expr convert(DType type, const Expr& value) {
  check_defined(value);
  check_literals_fit(type, value);
  return cast(type, value);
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
  // Data has as few bits as it needs, which says nothing of the literal that it shifts.
  if ((op == Op::shl || op == Op::shr) && values[0].op() == Op::constant &&
      values[0].dtype() == DType::index && is_integer(values[1].dtype())) {
    values[1] = to_index(values[1]);
  }
  // A choice between values of one storage type computes nothing.
  if (!choice || values[0].dtype() != values[1].dtype()) {
    for (Expr& value : values) {
      if (is_storage(value.dtype())) value = cast(operand_type_of(value.dtype()), value);
    }
  }
  const bool logical = info.group == OpClass::logical;
  const std::optional<DType> type = logical ? boolean : operand_type(op, values);
  for (Expr& value : values) {
    const bool unchecked = logical || (type && is_integer(*type) && is_modular(op));
    value = !type ? to_untyped(value) : unchecked ? cast(*type, value) : convert(*type, value);
  }
  broadcast_all(values, choice ? operands[0].type().lanes : 1);
  return make_op(op, operands);
}

}  // namespace loopwright
