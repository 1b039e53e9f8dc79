#include "ir/nodes/typing.h"

#include <fmt/core.h>

#include "ir/instructions/intrinsic.h"

namespace loopwright {
namespace {

[[noreturn]] void reject(std::string message) {
  throw Error(ErrorCode::invalid_program, std::move(message));
}

void check_arity(Op op, std::span<const Expr> operands) {
  const OpInfo& info = op_info(op);
  if (info.arity >= 0 && operands.size() != static_cast<size_t>(info.arity)) {
    reject(fmt::format("{} takes {} operands, not {}", info.name, info.arity, operands.size()));
  }
  for (const Expr& operand : operands) {
    if (!operand.defined()) reject(fmt::format("an operand of {} is missing", info.name));
  }
}

void check_same_type(Op op, const Expr& a, const Expr& b) {
  if (a.type() == b.type()) return;
  reject(fmt::format("the operands of {} have different types: {} and {}", op_info(op).name,
                     to_string(a.type()), to_string(b.type())));
}

bool accepts(Op op, DType type) {
  switch (op_info(op).group) {
    case OpClass::numeric:
      return is_value(type) && (type != boolean || op == Op::min || op == Op::max);
    case OpClass::integer:
      return is_integer(type);
    case OpClass::bitwise:
      return is_integer(type) || type == boolean;
    case OpClass::floating:
    case OpClass::float_test:
      return is_float(type);
    case OpClass::logical:
      return type == boolean;
    default:
      return is_value(type);
  }
}

Type choice_type(Op op, std::span<const Expr> operands) {
  check_same_type(op, operands[1], operands[2]);
  const Type type = operands[1].type();
  const bool per_lane = operands[0].type().lanes != 1;
  expect_type(operands[0], {boolean, per_lane ? type.lanes : 1}, "a condition");
  if (type.dtype == DType::none) reject("a branch of a conditional expression has no value");
  return type;
}

}  // namespace

void expect_type(const Expr& expr, Type type, std::string_view role) {
  if (!expr.defined()) reject(fmt::format("{} is missing", role));
  if (expr.type() == type) return;
  reject(
      fmt::format("{} must be of type {}, not {}", role, to_string(type), to_string(expr.type())));
}

Type result_type(Op op, std::span<const Expr> operands) {
  check_arity(op, operands);
  if (op == Op::select || op == Op::if_then_else) return choice_type(op, operands);
  if (op == Op::let) {
    expect_type(operands[1], Var::from(operands[0]).type(), "the value of a let");
    return operands[2].type();
  }
  const OpInfo& info = op_info(op);
  if (info.group == OpClass::special) reject(fmt::format("{} needs more than operands", info.name));
  const Type type = operands[0].type();
  for (const Expr& operand : operands.subspan(1)) check_same_type(op, operands[0], operand);
  if (is_storage(type.dtype)) {
    throw Error(ErrorCode::invalid_program,
                fmt::format("{} does not apply to the storage type {}", info.name, to_string(type)))
        .with_help(fmt::format("cast its operands to {}", to_string(operand_type_of(type.dtype))));
  }
  if (!accepts(op, type.dtype)) {
    reject(fmt::format("{} does not apply to {}", info.name, to_string(type)));
  }
  const bool test = info.group == OpClass::comparison || info.group == OpClass::float_test;
  return test ? Type(boolean, type.lanes) : type;
}

int access_lanes(const Buffer& buffer, std::span<const Expr> indices) {
  if (!buffer.defined()) reject("an access has no buffer");
  if (indices.size() != buffer.rank()) {
    reject(fmt::format("{} has rank {}, but is given {} {}", buffer.name(), buffer.rank(),
                       indices.size(), indices.size() == 1 ? "index" : "indices"));
  }
  int lanes = 1;
  for (const Expr& index : indices) {
    const bool vector = index.defined() && index.type().lanes != 1;
    if (vector && lanes == 1) lanes = index.type().lanes;
    expect_type(index, {DType::index, vector ? lanes : 1}, "an index");
  }
  return lanes;
}

Type access_type(Op op, const Buffer& buffer, std::span<const Expr> operands, int value) {
  check_arity(op, operands);
  if (!buffer.defined()) reject("an access has no buffer");
  switch (op) {
    case Op::load:
      return {buffer.dtype(), access_lanes(buffer, operands)};
    case Op::address:
      if (access_lanes(buffer, operands) != 1) reject("an address cannot have lanes");
      return DType::handle;
    case Op::pointer:
      for (const Expr& operand : operands) expect_type(operand, DType::index, "a pointer's offset");
      return DType::handle;
    case Op::stride:
      if (value < 0 || static_cast<size_t>(value) >= buffer.rank()) {
        reject(fmt::format("{} has no dimension {}", buffer.name(), value));
      }
      return DType::index;
    default:
      reject(fmt::format("{} does not access a buffer", op_info(op).name));
  }
}

void check_conversion(Op op, Type type, std::span<const Expr> operands) {
  if (op != Op::cast && op != Op::reinterpret && op != Op::ramp && op != Op::broadcast) {
    reject(fmt::format("{} takes its type from its operands", op_info(op).name));
  }
  check_arity(op, operands);
  if (type.lanes < 1 || type.lanes > kMaxLanes) {
    throw Error(ErrorCode::limit,
                fmt::format("a vector has 1 to {} lanes, not {}", kMaxLanes, type.lanes));
  }
  const Type from = operands[0].type();
  bool fits = is_value(from.dtype) && is_value(type.dtype);
  if (op == Op::cast) {
    fits = fits && from.lanes == type.lanes;
  } else if (op == Op::reinterpret) {
    fits = fits && type.dtype != boolean &&
           bits_of(from.dtype) * from.lanes == bits_of(type.dtype) * type.lanes &&
           (from.lanes == type.lanes || !(is_packed(from.dtype) || is_packed(type.dtype)));
  } else {
    fits = fits && from == type.dtype && type.lanes > 1;
    if (op == Op::ramp)
      fits =
          fits && is_integer(type.dtype) && !is_storage(type.dtype) && operands[1].type() == from;
  }
  if (fits) return;
  reject(
      fmt::format("{} cannot make {} from {}", op_info(op).name, to_string(type), to_string(from)));
}

void check_call(Op op, Type result, std::string_view name, std::span<const Expr> arguments) {
  check_arity(op, arguments);
  const auto refuse_storage = [&](DType type) {
    if (!is_storage(type)) return;
    throw Error(ErrorCode::invalid_program,
                fmt::format("{} cannot take or return the storage type {}", name, to_string(type)))
        .with_help(fmt::format("cast the value to {}, or pass a pointer to its buffer",
                               to_string(operand_type_of(type))));
  };
  refuse_storage(result.dtype);
  for (const Expr& argument : arguments) refuse_storage(argument.dtype());
  if (op == Op::call_extern) return;
  const IntrinsicInfo* info = op == Op::intrinsic ? find_intrinsic(name) : nullptr;
  if (info == nullptr) reject(fmt::format("there is no intrinsic \"{}\"", name));
  std::string_view roles = info->arguments;
  const bool open = roles.ends_with('*');
  if (open) roles.remove_suffix(1);
  if (open ? arguments.size() < roles.size() : arguments.size() != roles.size()) {
    reject(fmt::format("{} takes {} arguments, not {}", name, roles.size(), arguments.size()));
  }
  for (size_t at = 0; at < roles.size(); ++at) {
    if (roles[at] != 'v') expect_type(arguments[at], DType::handle, "an intrinsic's pointer");
  }
}

}  // namespace loopwright
