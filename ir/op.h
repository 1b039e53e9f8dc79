#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace loopwright {

/// The kinds of expression. Unless a comment says otherwise, the operands and the result have one
/// type. docs/reference/ir.md defines the arithmetic.
enum class Op : uint8_t {
  constant,  ///< value()
  string,    ///< name(); only an argument of a call.
  var,       ///< name(); see Var.
  load,      ///< buffer()[operands]. An index with lanes gives a vector.
  address,   ///< A pointer to buffer()[operands].
  pointer,   ///< A pointer into buffer(): flat offset, extent. value() is a hint: 1 read, 2 write.
  stride,    ///< The stride of buffer() in dimension value(), which lowering decides.
  cast,
  reinterpret,  ///< The same bits as another type.

  neg,
  abs,
  add,
  sub,
  mul,
  div,       ///< Floats only.
  floordiv,  ///< Integers only, as are the next three. A zero divisor gives 0.
  floormod,
  truncdiv,
  truncmod,
  min,  ///< Ignores a NaN operand, as does max.
  max,

  eq,
  ne,
  lt,
  le,
  gt,
  ge,
  logical_not,
  logical_and,  ///< Evaluates its second operand only if needed, as does logical_or.
  logical_or,

  bit_not,
  bit_and,
  bit_or,
  bit_xor,
  shl,  ///< The count is taken modulo the type's width, as for shr.
  shr,
  popcount,
  clz,

  select,        ///< condition, then, else. May evaluate both branches.
  if_then_else,  ///< condition, then, else. Evaluates one branch.
  let,           ///< variable, value, body.

  isnan,
  isinf,
  floor,
  ceil,
  trunc,
  round,  ///< Ties go to even.
  sqrt,
  rsqrt,
  exp,
  exp2,
  exp10,
  log,
  log2,
  log10,
  log1p,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  sigmoid,
  pow,
  atan2,
  fmod,
  copysign,
  hypot,
  fma,
  mul_add,  ///< a * b + c, fused where the machine has the instruction. Lowering makes it.

  ramp,         ///< base, step: the vector of base + lane * step.
  broadcast,    ///< A scalar in every lane.
  call_extern,  ///< A call of the user's function name().
  intrinsic,    ///< A call of name(), which the library defines.
};

/// Groups of operators that share a typing rule.
enum class OpClass : uint8_t {
  special,     ///< Has a rule of its own.
  numeric,     ///< Numbers to a number.
  integer,     ///< Integers to an integer.
  bitwise,     ///< Integers or bools to the same.
  floating,    ///< Floats to a float.
  float_test,  ///< A float to a bool.
  comparison,  ///< Numbers to a bool.
  logical,     ///< Bools to a bool.
};

struct OpInfo {
  std::string_view name;  ///< The enumerator's spelling.
  OpClass group;
  int arity;  ///< -1 where it varies.
};

const OpInfo& op_info(Op op);
std::optional<Op> parse_op(std::string_view name);

}  // namespace loopwright
