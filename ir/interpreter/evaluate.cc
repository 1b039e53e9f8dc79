#include "ir/interpreter/evaluate.h"

#include <bit>
#include <cmath>
#include <string>

#include "runtime/error.h"

namespace loopwright {
namespace {

[[noreturn]] void cannot_evaluate(Op op) {
  throw Error(ErrorCode::internal, "cannot evaluate " + std::string(op_info(op).name));
}

template <class T>
bool compare(Op op, T a, T b) {
  switch (op) {
    case Op::eq:
      return a == b;
    case Op::ne:
      return a != b;
    case Op::lt:
      return a < b;
    case Op::le:
      return a <= b;
    case Op::gt:
      return a > b;
    default:
      return a >= b;
  }
}

bool compare(Op op, const Scalar& a, const Scalar& b) {
  if (is_float(a.dtype())) return compare(op, a.as_float(), b.as_float());
  if (is_signed(a.dtype())) return compare(op, a.as_int(), b.as_int());
  return compare(op, a.as_uint(), b.as_uint());
}

/// Computing in double and rounding afterwards gives the correctly rounded result of + - * / and
/// sqrt in every narrower format.
double evaluate_float(Op op, double x, double y) {
  switch (op) {
    case Op::neg:
      return -x;
    case Op::abs:
      return std::fabs(x);
    case Op::add:
      return x + y;
    case Op::sub:
      return x - y;
    case Op::mul:
      return x * y;
    case Op::div:
      return x / y;
    case Op::min:
      return std::fmin(x, y);
    case Op::max:
      return std::fmax(x, y);
    case Op::floor:
      return std::floor(x);
    case Op::ceil:
      return std::ceil(x);
    case Op::trunc:
      return std::trunc(x);
    case Op::round:
      return std::nearbyint(x);
    case Op::sqrt:
      return std::sqrt(x);
    case Op::rsqrt:
      return 1 / std::sqrt(x);
    case Op::exp:
      return std::exp(x);
    case Op::exp2:
      return std::exp2(x);
    case Op::exp10:
      return std::pow(10.0, x);
    case Op::log:
      return std::log(x);
    case Op::log2:
      return std::log2(x);
    case Op::log10:
      return std::log10(x);
    case Op::log1p:
      return std::log1p(x);
    case Op::sin:
      return std::sin(x);
    case Op::cos:
      return std::cos(x);
    case Op::tan:
      return std::tan(x);
    case Op::asin:
      return std::asin(x);
    case Op::acos:
      return std::acos(x);
    case Op::atan:
      return std::atan(x);
    case Op::sinh:
      return std::sinh(x);
    case Op::cosh:
      return std::cosh(x);
    case Op::tanh:
      return std::tanh(x);
    case Op::asinh:
      return std::asinh(x);
    case Op::acosh:
      return std::acosh(x);
    case Op::atanh:
      return std::atanh(x);
    case Op::erf:
      return std::erf(x);
    case Op::sigmoid:
      return 1 / (1 + std::exp(-x));
    case Op::pow:
      return std::pow(x, y);
    case Op::atan2:
      return std::atan2(x, y);
    case Op::fmod:
      return std::fmod(x, y);
    case Op::copysign:
      return std::copysign(x, y);
    case Op::hypot:
      return std::hypot(x, y);
    default:
      cannot_evaluate(op);
  }
}

uint64_t divide(Op op, const Scalar& a, const Scalar& b) {
  const bool quotient = op == Op::floordiv || op == Op::truncdiv;
  if (b.as_uint() == 0) return 0;
  if (!is_signed(a.dtype())) {
    return quotient ? a.as_uint() / b.as_uint() : a.as_uint() % b.as_uint();
  }
  // The one quotient that overflows, which wraps.
  if (b.as_int() == -1) return quotient ? 0 - a.as_uint() : 0;
  int64_t whole = a.as_int() / b.as_int();
  int64_t rest = a.as_int() % b.as_int();
  if ((op == Op::floordiv || op == Op::floormod) && rest != 0 && (rest < 0) != (b.as_int() < 0)) {
    whole -= 1;
    rest += b.as_int();
  }
  return static_cast<uint64_t>(quotient ? whole : rest);
}

/// The result modulo 2^64, which the caller wraps to the type.
uint64_t evaluate_integer(Op op, const Scalar& a, const Scalar& b) {
  const uint64_t x = a.as_uint();
  const uint64_t y = b.as_uint();
  const int width = bits_of(a.dtype());
  const uint64_t count = y & (width - 1);
  const bool negative = is_signed(a.dtype()) && a.as_int() < 0;
  switch (op) {
    case Op::neg:
      return 0 - x;
    case Op::abs:
      return negative ? 0 - x : x;
    case Op::add:
      return x + y;
    case Op::sub:
      return x - y;
    case Op::mul:
      return x * y;
    case Op::floordiv:
    case Op::floormod:
    case Op::truncdiv:
    case Op::truncmod:
      return divide(op, a, b);
    case Op::min:
      return compare(Op::lt, a, b) ? x : y;
    case Op::max:
      return compare(Op::lt, a, b) ? y : x;
    case Op::logical_not:
    case Op::bit_not:
      return a.dtype() == boolean ? x ^ 1 : ~x;
    case Op::logical_and:
    case Op::bit_and:
      return x & y;
    case Op::logical_or:
    case Op::bit_or:
      return x | y;
    case Op::bit_xor:
      return x ^ y;
    case Op::shl:
      return x << count;
    case Op::shr:
      return negative ? ~(~x >> count) : x >> count;
    case Op::popcount:
      return std::popcount(x << (64 - width));
    case Op::clz:
      return x == 0 ? width : std::countl_zero(x << (64 - width));
    default:
      cannot_evaluate(op);
  }
}

}  // namespace

Scalar evaluate_op(Op op, std::span<const Scalar> operands) {
  const Scalar& a = operands[0];
  const Scalar& b = operands[operands.size() > 1 ? 1 : 0];
  if (op >= Op::eq && op <= Op::ge) return Scalar::from_bool(compare(op, a, b));
  if (!is_float(a.dtype())) return Scalar::from_uint(a.dtype(), evaluate_integer(op, a, b));
  if (op == Op::isnan) return Scalar::from_bool(std::isnan(a.as_float()));
  if (op == Op::isinf) return Scalar::from_bool(std::isinf(a.as_float()));
  if (op == Op::mul_add) {
    const Scalar terms[] = {evaluate_op(Op::mul, operands.first(2)), operands[2]};
    return evaluate_op(Op::add, terms);
  }
  if (op == Op::fma) {
    const double x = a.as_float(), y = b.as_float(), z = operands[2].as_float();
    if (a.dtype() == f64) return Scalar::from_float(f64, std::fma(x, y, z));
    return Scalar::from_float(
        a.dtype(), std::fma(static_cast<float>(x), static_cast<float>(y), static_cast<float>(z)));
  }
  return Scalar::from_float(a.dtype(), evaluate_float(op, a.as_float(), b.as_float()));
}

}  // namespace loopwright
