#pragma once

#include <span>
#include <string>
#include <vector>

#include "buffer.h"
#include "expr.h"

namespace loopwright {

/// A constant of the given type.
Expr constant(DType type, int64_t value);
template <std::floating_point T>
Expr constant(DType type, T value) {
  return Expr(Scalar::from_float(type, value));
}
Expr bool_constant(bool value);

/// Converts as Scalar does, lane by lane. It folds a constant and drops a cast that does nothing.
Expr cast(DType type, const Expr& value);
Expr reinterpret(DType type, const Expr& value);
/// An integer or a bool as an index; throws on any other type.
Expr to_index(const Expr& value);
/// An index as data of the type that it is spelled with; any other value as it is.
Expr to_data(const Expr& value);
/// `value` as it is stored in a buffer of `type`: an index first takes its spelled type.
Expr convert(DType type, const Expr& value);

/// Applies `op`, after converting the operands to a common type (see docs/reference/ir.md) and
/// broadcasting scalars beside vectors. Nothing is folded.
Expr apply_unfolded(Op op, std::vector<Expr> operands);
/// The same, then folds constants and exact identities such as `i + 0` and `True and c`.
Expr apply_op(Op op, std::vector<Expr> operands);
/// Folds that way throughout `expr`.
Expr fold(const Expr& expr);

Expr operator-(const Expr& a);
Expr operator!(const Expr& a);
Expr operator~(const Expr& a);
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
/// On integers, `/` and `%` round down.
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);
Expr operator&&(const Expr& a, const Expr& b);
Expr operator||(const Expr& a, const Expr& b);
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator<<(const Expr& a, const Expr& b);
Expr operator>>(const Expr& a, const Expr& b);

/// a / b rounded up, for a positive b.
Expr ceildiv(const Expr& a, const Expr& b);
Expr truncdiv(const Expr& a, const Expr& b);
Expr truncmod(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
Expr select(const Expr& condition, const Expr& then_value, const Expr& else_value);
Expr if_then_else(const Expr& condition, const Expr& then_value, const Expr& else_value);

// The other math functions of Op are reached through apply_op().
Expr abs(const Expr& x);
Expr floor(const Expr& x);
Expr ceil(const Expr& x);
Expr round(const Expr& x);
Expr sqrt(const Expr& x);
Expr rsqrt(const Expr& x);
Expr exp(const Expr& x);
Expr log(const Expr& x);
Expr sin(const Expr& x);
Expr cos(const Expr& x);
Expr tanh(const Expr& x);
Expr erf(const Expr& x);
Expr sigmoid(const Expr& x);
Expr trunc(const Expr& x);
Expr exp2(const Expr& x);
Expr log2(const Expr& x);
Expr log1p(const Expr& x);
Expr tan(const Expr& x);
Expr isnan(const Expr& x);
Expr pow(const Expr& x, const Expr& y);
/// x * y + z, rounded once.
Expr fma(const Expr& x, const Expr& y, const Expr& z);

Expr ramp(const Expr& base, const Expr& step, int lanes);
/// `value` itself if it has those lanes already.
Expr broadcast(const Expr& value, int lanes);

/// A pointer to buffer[indices].
Expr address_of(const Buffer& buffer, std::vector<Expr> indices);
/// A pointer `offset` elements past the first of `buffer`.
Expr pointer_to(const Buffer& buffer, const Expr& offset = 0);
/// A call of the user's function. An index argument takes its spelled type.
Expr call_extern(Type result, std::string name, std::vector<Expr> arguments);
/// A call of one of the library's own functions, such as "sync_threads". Lowering makes these.
Expr call_intrinsic(Type result, std::string name, const std::vector<Expr>& arguments = {});

/// The conjunction of `conditions`, true if there are none.
Expr all_of(std::span<const Expr> conditions);
/// The inverse of all_of(): the operands of nested `and`s, in order, leaving out constant trues.
std::vector<Expr> conjuncts(const Expr& condition);
/// Whether `value` lies in `range`.
Expr in_range(const Expr& value, const Range& range);

}  // namespace loopwright
