#include "ir/text/bare_integer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace loopwright {
namespace {

/// The sum of two such numbers cannot overflow.
constexpr int kMaxBits = 126;

bool fits(double estimate) { return std::abs(estimate) < std::ldexp(1.0, kMaxBits); }

Error too_large() {
  return {ErrorCode::limit, fmt::format("the integer does not fit in {} bits", kMaxBits)};
}

BareInteger checked(BareInteger number) {
  if (!fits(static_cast<double>(number))) throw too_large();
  return number;
}

BareInteger product(BareInteger a, BareInteger b) {
  if (!fits(static_cast<double>(a) * static_cast<double>(b))) throw too_large();
  return a * b;
}

std::optional<BareInteger> power(BareInteger base, BareInteger exponent) {
  if (exponent < 0 || !fits(std::pow(static_cast<double>(base), static_cast<double>(exponent)))) {
    return std::nullopt;
  }
  if (exponent > kMaxBits) exponent = 2 + exponent % 2;  // The base is 0, 1 or -1.
  BareInteger result = 1;
  for (; exponent > 0; --exponent) result *= base;
  return result;
}

int shift_count(BareInteger count) {
  if (count < 0) throw Error(ErrorCode::invalid_program, "a shift count is negative");
  return static_cast<int>(std::min<BareInteger>(count, kMaxBits));
}

BareInteger floor_quotient(BareInteger a, BareInteger b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace

std::optional<BareInteger> apply_bare(Op op, std::span<const BareInteger> operands) {
  const BareInteger a = operands.front();
  const BareInteger b = operands.back();
  switch (op) {
    case Op::neg:
      return -a;
    case Op::add:
      return checked(a + b);
    case Op::sub:
      return checked(a - b);
    case Op::mul:
      return product(a, b);
    case Op::floordiv:
      return b == 0 ? std::nullopt : std::optional(floor_quotient(a, b));
    case Op::floormod:
      return b == 0 ? std::nullopt : std::optional(a - floor_quotient(a, b) * b);
    case Op::pow:
      return power(a, b);
    case Op::bit_not:
      return ~a;
    case Op::bit_and:
      return checked(a & b);
    case Op::bit_or:
      return a | b;
    case Op::bit_xor:
      return checked(a ^ b);
    case Op::shl:
      return product(a, BareInteger(1) << shift_count(b));
    case Op::shr:
      return a >> shift_count(b);
    default:
      return std::nullopt;
  }
}

Expr bare_constant(BareInteger number) {
  if (number < INT64_MIN || number > UINT64_MAX) return static_cast<double>(number);
  if (number <= INT64_MAX) return static_cast<int64_t>(number);
  return Expr(Scalar::from_uint(u64, static_cast<uint64_t>(number)));
}

}  // namespace loopwright
