#include "arith/access/bit_fields.h"

#include <bit>

#include "ir/operators.h"

namespace loopwright {

Expr as_arithmetic(const Expr& expr) {
  constexpr int kMaxShift = 60;
  const Op op = expr.op();
  if ((op != Op::shl && op != Op::shr && op != Op::bit_and) || expr.type() != Type(DType::index)) {
    return expr;
  }
  const bool swapped = op == Op::bit_and && expr.operand(0).as_int();
  const Expr& value = expr.operand(swapped ? 1 : 0);
  const std::optional<int64_t> number = expr.operand(swapped ? 0 : 1).as_int();
  if (!number) return expr;
  if (op != Op::bit_and) {
    if (*number < 0 || *number > kMaxShift) return expr;
    const int64_t scale = int64_t{1} << *number;
    return op == Op::shl ? value * scale : value / scale;
  }
  const auto mask = static_cast<uint64_t>(*number);
  const int low = std::countr_zero(mask);
  if (low > kMaxShift) return expr;
  const int64_t unit = int64_t{1} << low;
  if (*number == -unit) return value / unit * unit;
  const uint64_t end = mask + static_cast<uint64_t>(unit);
  if (!std::has_single_bit(end) || end >> kMaxShift > 1) return expr;
  return value / unit % static_cast<int64_t>(end >> low) * unit;
}

}  // namespace loopwright
