#include "transforms/memory/spans.h"

#include "ir/buffer.h"

namespace loopwright {
namespace {

int64_t near(int64_t value) { return std::clamp(value, -Span::kFar, Span::kFar); }

int64_t near_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product)) return near(product);
  return (a < 0) == (b < 0) ? Span::kFar : -Span::kFar;
}

int64_t quotient_down(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

bool is_open(const Span& span) { return span.first == -Span::kFar || span.last == Span::kFar; }

Span at_corners(const Span& a, const Span& b, int64_t (*apply)(int64_t, int64_t)) {
  const auto [first, last] = std::minmax({apply(a.first, b.first), apply(a.first, b.last),
                                          apply(a.last, b.first), apply(a.last, b.last)});
  return {first, last};
}

Span remainder_span(const Span& a, const Span& b) {
  if (b.first < 1) return Span::anything();
  if (b.size() > 1 || quotient_down(a.first, b.first) != quotient_down(a.last, b.first))
    return {0, b.last - 1};
  const int64_t start = quotient_down(a.first, b.first) * b.first;
  return {a.first - start, a.last - start};
}

Span truth(bool surely, bool perhaps) { return {surely ? 1 : 0, perhaps ? 1 : 0}; }

Span binary_span(Op op, const Span& a, const Span& b) {
  const bool is_natural = a.first >= 0 && b.first >= 0;
  const bool is_shift = b.size() == 1 && b.first >= 0 && b.first < 31;
  switch (op) {
    case Op::min:
      return {std::min(a.first, b.first), std::min(a.last, b.last)};
    case Op::max:
      return {std::max(a.first, b.first), std::max(a.last, b.last)};
    case Op::floormod:
      return remainder_span(a, b);
    case Op::truncmod:
      return is_natural ? remainder_span(a, b) : Span::anything();
    default:
      break;
  }
  if (is_open(a) || is_open(b)) return Span::anything();
  switch (op) {
    case Op::add:
      return {near(a.first + b.first), near(a.last + b.last)};
    case Op::sub:
      return {near(a.first - b.last), near(a.last - b.first)};
    case Op::mul:
      return at_corners(a, b, near_product);
    case Op::floordiv:
      return b.first > 0 ? at_corners(a, b, quotient_down) : Span::anything();
    case Op::truncdiv:
      return b.first > 0 ? at_corners(a, b, [](int64_t x, int64_t y) { return x / y; })
                         : Span::anything();
    case Op::shr:
      return is_shift ? Span{a.first >> b.first, a.last >> b.first} : Span::anything();
    case Op::bit_and:
      if (is_natural && a.size() == 1 && b.size() == 1)
        return {a.first & b.first, a.first & b.first};
      return is_natural ? Span{0, std::min(a.last, b.last)} : Span::anything();
    case Op::lt:
      return truth(a.last < b.first, a.first < b.last);
    case Op::le:
      return truth(a.last <= b.first, a.first <= b.last);
    case Op::gt:
      return binary_span(Op::lt, b, a);
    case Op::ge:
      return binary_span(Op::le, b, a);
    case Op::eq:
      return truth(a == b && a.size() == 1, !(a & b).empty());
    case Op::ne:
      return truth((a & b).empty(), a != b || a.size() > 1);
    case Op::logical_and:
      return binary_span(Op::min, a, b);
    case Op::logical_or:
      return binary_span(Op::max, a, b);
    default:
      return Span::anything();
  }
}

Span unchecked_span(const Expr& expr, Callback<Span(const Expr&)> of_var) {
  const auto operand = [&](size_t at) { return span_of(expr.operand(at), of_var); };
  switch (expr.op()) {
    case Op::constant: {
      const std::optional<int64_t> value = expr.as_int();
      return value ? Span{near(*value), near(*value)} : Span::anything();
    }
    case Op::var:
      return of_var(expr);
    case Op::cast:
      return expr.dtype() == DType::index ? operand(0) : Span::anything();
    case Op::neg:
      return binary_span(Op::sub, {0, 0}, operand(0));
    case Op::logical_not:
      return binary_span(Op::sub, {1, 1}, operand(0));
    case Op::abs: {
      const Span a = operand(0);
      return {std::max({a.first, -a.last, int64_t{0}}), std::max(-a.first, a.last)};
    }
    case Op::select:
    case Op::if_then_else: {
      const Span condition = operand(0);
      return condition.size() == 1 ? operand(condition.first == 1 ? 1 : 2)
                                   : operand(1) | operand(2);
    }
    default:
      break;
  }
  if (op_info(expr.op()).group == OpClass::special || expr.operands().size() != 2)
    return Span::anything();
  // Arithmetic on data wraps.
  const bool wraps = expr.dtype() != DType::index && expr.dtype() != boolean &&
                     (expr.op() == Op::add || expr.op() == Op::sub || expr.op() == Op::mul);
  return wraps || is_float(expr.operand(0).dtype())
             ? Span::anything()
             : binary_span(expr.op(), operand(0), operand(1));
}

}  // namespace

Span span_of(const Expr& expr, Callback<Span(const Expr& var)> of_var) {
  const Span span = unchecked_span(expr, of_var);
  return expr.dtype() == boolean ? span & Span{0, 1} : span;
}

}  // namespace loopwright
