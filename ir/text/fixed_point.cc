#include "ir/text/fixed_point.h"

#include <fmt/core.h>

#include "ir/operators.h"

namespace loopwright {
namespace {

/// An operand that the arithmetic uses twice is `repeated`, and is given as int64.
Expr integer_operand(ExprReader& reader, const python::Node& node, bool repeated = false) {
  const Expr value = reader.value(node);
  if (!is_integer(value.dtype())) {
    throw python::error_at(
        node, fmt::format("a fixed-point product takes integers, not {}", to_string(value.type())),
        ErrorCode::invalid_program);
  }
  if (repeated && value.has_effect()) {
    throw unsupported(node, "a call in the shift of a fixed-point product")
        .with_help("give its value a name first");
  }
  return repeated ? cast(i64, fold(value)) : value;
}

/// (x << left) * y over 2 to the `right`, with halves rounded up; its low 32 bits.
Expr rounded_product(const Expr& x, const Expr& y, const Expr& left, const Expr& right) {
  const Expr half = constant(i64, 1) << (right - 1);
  const Expr scaled = left.is_constant(0) ? cast(i64, x) : cast(i64, x) << left;
  return cast(i32, (scaled * cast(i64, y) + half) >> right);
}

std::optional<int64_t> constant_of(const Expr& value) {
  const bool wraps =
      value.op() == Op::broadcast || (value.op() == Op::cast && value.dtype() == i64);
  return wraps ? constant_of(value.operand(0)) : fold(value).as_int();
}

}  // namespace

Expr read_q_multiply_shift(ExprReader& reader, const python::Node& call) {
  const auto given = python::match_arguments(call, {"x", "y", "q", "s", "dtype"}, 4);
  const Expr x = integer_operand(reader, *given[0]);
  const Expr y = integer_operand(reader, *given[1]);
  const Expr q = integer_operand(reader, *given[2], true);
  const Expr shift = integer_operand(reader, *given[3], true);
  // With these constants TVM only shifts, in 32 bits, whatever q is.
  const int64_t power = constant_of(shift).value_or(INT32_MAX);
  if (constant_of(y) == 1 << 30 && power >= -30 && power <= 32) {
    const Expr narrow = cast(i32, x);
    if (power > 0) return narrow << constant(i32, power - 1);
    return (narrow + constant(i32, 1 << -power)) >> constant(i32, 1 - power);
  }
  return rounded_product(x, y, max(shift, 0), q - min(shift, 0));
}

Expr read_q_multiply_shift_per_axis(ExprReader& reader, const python::Node& call) {
  const auto given = python::match_arguments(
      call, {"x", "y", "ls", "rs", "q", "is_lshift_required", "is_rshift_required", "dtype"}, 7);
  const Expr x = integer_operand(reader, *given[0]);
  const Expr y = integer_operand(reader, *given[1]);
  const Expr left = cast(i64, integer_operand(reader, *given[2]));
  const Expr right = integer_operand(reader, *given[3], true);
  const Expr q = integer_operand(reader, *given[4], true);
  const Expr shifts_left = fold(reader.condition(*given[5]));
  // The right shift applies whatever its flag says, as in TVM.
  reader.condition(*given[6]);
  return rounded_product(x, y, select(shifts_left, left, constant(i64, 0)), right + q);
}

}  // namespace loopwright
