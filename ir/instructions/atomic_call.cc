#include "ir/instructions/atomic_call.h"

#include "ir/operators.h"

namespace loopwright {
namespace {

constexpr const char* kAtomicUpdate = "atomic_update";

}  // namespace

Expr AtomicCall::call() const {
  return call_intrinsic(DType::none, kAtomicUpdate,
                        {address, operand, make_string(std::string(op_info(op).name))});
}

std::optional<AtomicCall> AtomicCall::of(const Expr& expr) {
  if (expr.op() != Op::intrinsic || expr.name() != kAtomicUpdate) return std::nullopt;
  const std::span<const Expr> x = expr.operands();
  const Type type = x[1].type();
  const Op named = x[2].op() == Op::string ? parse_op(x[2].name()).value_or(Op::var) : Op::var;
  const bool is_bitwise = named == Op::bit_and || named == Op::bit_or || named == Op::bit_xor;
  const bool is_numeric =
      named == Op::add || named == Op::mul || named == Op::min || named == Op::max;
  if (x[0].op() != Op::address || type != x[0].buffer().dtype() || bits_of(type.dtype) < 16 ||
      !(is_numeric || (is_bitwise && is_integer(type.dtype)))) {
    throw Error(ErrorCode::invalid_program,
                "atomic_update takes the address of an element of 16 bits or more, a value of its "
                "type, and the name of an associative operator");
  }
  return AtomicCall{x[0], named, x[1]};
}

}  // namespace loopwright
