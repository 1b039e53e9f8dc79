#include "arith/terms/translate.h"

#include <bit>

#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright::arith {
namespace {

// A let is inlined only if that cannot make a tree larger than this.
constexpr int64_t kMaxInlinedSize = 20000;

Span values_of(DType type) {
  if (type == DType::index) return {};
  if (type == boolean) return {0, 1};
  if (size_of(type) == 8) return is_unsigned(type) ? Span::at_least(0) : Span{};
  const int64_t count = int64_t{1} << bits_of(type);
  return is_unsigned(type) ? Span{0, count - 1} : Span{-count / 2, count / 2 - 1};
}

bool is_ring_op(Op op) { return op == Op::add || op == Op::sub || op == Op::mul || op == Op::neg; }

bool is_test(const Expr& expr) {
  const OpClass group = op_info(expr.op()).group;
  if (group == OpClass::comparison) return is_analysable(expr.operand(0).dtype());
  return group == OpClass::logical || (group == OpClass::bitwise && expr.dtype() == boolean);
}

// `value & mask`, if the mask's ones are one run.
std::optional<Linear> bit_field(Terms& terms, const Linear& value, int64_t mask) {
  if (mask == 0) return 0;
  const int64_t unit = mask & -mask;
  if (mask == -unit) return terms.quotient(value, unit) * unit;
  if (mask < 0 || !is_finite(Wide{mask} + unit) ||
      !std::has_single_bit(static_cast<uint64_t>(mask + unit))) {
    return std::nullopt;
  }
  return terms.remainder(terms.quotient(value, unit), mask / unit + 1) * unit;
}

}  // namespace

Linear Translator::leaf(const Expr& expr, AtomKind kind) {
  return Linear::of(terms_.leaf(expr, kind, values_of(expr.dtype())));
}

Linear Translator::wrap(const Linear& value, DType type) {
  if (type == DType::index) return value;
  if (size_of(type) == 8) return terms_.wrap64(value, is_signed(type));
  const Span values = values_of(type);
  return terms_.remainder(value - values.lo, values.width() + 1) + values.lo;
}

Linear Translator::value(const Expr& expr) {
  if (expr.op() == Op::var) return leaf(expr, AtomKind::free);
  try {
    return is_ring_op(expr.op()) ? wrap(unwrapped(expr), expr.dtype()) : other(expr);
  } catch (const GiveUp&) {
    return leaf(expr, AtomKind::unknown);
  }
}

// Wrapping commutes with +, - and *, so a whole tree of them wraps once, at its root.
Linear Translator::unwrapped(const Expr& expr) {
  Linear sum;
  accumulate(expr, 1, sum);
  return sum;
}

void Translator::accumulate(const Expr& expr, int64_t factor, Linear& sum) {
  switch (expr.op()) {
    case Op::add:
    case Op::sub:
      accumulate(expr.operand(0), factor, sum);
      accumulate(expr.operand(1), expr.op() == Op::add ? factor : -factor, sum);
      return;
    case Op::neg:
      accumulate(expr.operand(0), -factor, sum);
      return;
    case Op::mul:
      if (const std::optional<int64_t> scale = expr.operand(1).as_int()) {
        accumulate(expr.operand(0), checked_mul(factor, *scale), sum);
      } else {
        const Linear left = unwrapped(expr.operand(0));
        sum.add(terms_.product(left, unwrapped(expr.operand(1))), factor);
      }
      return;
    case Op::constant:
      if (expr.dtype() != DType::index || !is_finite(expr.value().as_int())) break;
      sum.add(expr.value().as_int(), factor);
      return;
    case Op::var:
      sum.add_term(terms_.leaf(expr, AtomKind::free, values_of(expr.dtype())), factor);
      return;
    default:
      break;
  }
  sum.add(value(expr), factor);
}

Linear Translator::other(const Expr& expr) {
  switch (expr.op()) {
    case Op::constant:
      if (const std::optional<int64_t> number = expr.as_int()) return narrow(*number);
      return leaf(expr, AtomKind::unknown);
    case Op::load:
    case Op::stride:
    case Op::call_extern:
    case Op::intrinsic:
      return leaf(expr, AtomKind::free);
    case Op::cast:
      return conversion(expr);
    case Op::floordiv:
    case Op::floormod:
    case Op::truncdiv:
    case Op::truncmod:
      return division(expr);
    case Op::abs: {
      const Linear x = value(expr.operand(0));
      return wrap(terms_.extremum(AtomKind::max, x, -x), expr.dtype());
    }
    case Op::min:
    case Op::max: {
      const Linear left = value(expr.operand(0));
      return terms_.extremum(expr.op() == Op::min ? AtomKind::min : AtomKind::max, left,
                             value(expr.operand(1)));
    }
    case Op::select:
    case Op::if_then_else:
      return selection(expr);
    case Op::let: {
      const Expr& body = expr.operand(2);
      if (int64_t{body.tree_size()} * expr.operand(1).tree_size() > kMaxInlinedSize ||
          body.summary().depth + expr.operand(1).summary().depth > kMaxExprDepth) {
        throw GiveUp{};
      }
      return value(substitute(body, {{Var::from(expr.operand(0)), expr.operand(1)}}));
    }
    case Op::broadcast:
      return value(expr.operand(0));
    case Op::ramp: {
      // All vectors of one length share their lane, for which the plainest ramp stands.
      const int lanes = expr.type().lanes;
      const Linear lane =
          Linear::of(terms_.leaf(ramp(0, 1, lanes), AtomKind::free, {0, lanes - 1}));
      const Linear base = value(expr.operand(0));
      return wrap(base + terms_.product(lane, value(expr.operand(1))), expr.dtype());
    }
    default:
      return is_test(expr) ? selection(expr) : bits(expr);
  }
}

Linear Translator::selection(const Expr& expr) {
  const bool is_bare = is_test(expr);
  const Expr& selector = is_bare ? expr : expr.operand(0);
  const auto found = selectors_.find(selector);
  const Condition chosen = found != selectors_.end() ? found->second : condition(selector);
  selectors_.try_emplace(selector, chosen);
  if (is_bare) return terms_.select(chosen, 1, 0);
  const Linear then_value = value(expr.operand(1));
  return terms_.select(chosen, then_value, value(expr.operand(2)));
}

Linear Translator::conversion(const Expr& expr) {
  const DType from = expr.operand(0).dtype();
  const DType to = expr.dtype();
  if (!is_analysable(from)) return leaf(expr, AtomKind::unknown);
  if (to == boolean) return terms_.select(condition(expr.operand(0)), 1, 0);
  const Linear x = value(expr.operand(0));
  if (from == u64 && is_signed(to)) return wrap(x, to == DType::index ? i64 : to);
  return values_of(to).contains(values_of(from)) ? x : wrap(x, to);
}

Linear Translator::division(const Expr& expr) {
  const Linear a = value(expr.operand(0));
  const Linear b = value(expr.operand(1));
  const bool is_quotient = expr.op() == Op::floordiv || expr.op() == Op::truncdiv;
  const AtomKind kind = is_quotient ? AtomKind::quotient : AtomKind::remainder;
  Linear result;
  if (expr.op() == Op::floordiv || expr.op() == Op::floormod || is_unsigned(expr.dtype())) {
    result = terms_.divide(kind, a, b);
  } else {
    // Rounding toward zero is odd in a and, for the quotient, in b; where signs agree it is floor.
    const Condition agree = terms_.either(terms_.both(terms_.at_most(0, a), terms_.at_most(0, b)),
                                          terms_.both(terms_.below(a, 0), terms_.below(b, 0)));
    const Linear floored = terms_.divide(kind, a, b);
    result = terms_.select(agree, floored, -terms_.divide(kind, -a, b));
  }
  // Only the least value over -1 leaves the type.
  const bool may_wrap = is_quotient && is_signed(expr.dtype()) && (!b.is_constant() || b == -1);
  return may_wrap ? wrap(result, expr.dtype()) : result;
}

Linear Translator::bits(const Expr& expr) {
  const Op op = expr.op();
  const DType type = expr.dtype();
  if (op == Op::popcount || op == Op::clz) {
    return Linear::of(terms_.leaf(expr, AtomKind::unknown, {0, bits_of(type)}));
  }
  if (op == Op::bit_not) return wrap(-value(expr.operand(0)) - 1, type);
  if (op != Op::shl && op != Op::shr && op_info(op).group != OpClass::bitwise) throw GiveUp{};
  const Linear a = value(expr.operand(0));
  const Linear b = value(expr.operand(1));
  if (op == Op::shl || op == Op::shr) {
    const int64_t count = mod_down(b.constant(), bits_of(type));
    if (!b.is_constant() || count > 62) throw GiveUp{};
    const int64_t scale = int64_t{1} << count;
    return op == Op::shl ? wrap(a * scale, type) : terms_.quotient(a, scale);
  }
  if (op == Op::bit_and && (a.is_constant() || b.is_constant())) {
    const std::optional<Linear> field =
        b.is_constant() ? bit_field(terms_, a, b.constant()) : bit_field(terms_, b, a.constant());
    if (field) return *field;
  }
  return terms_.bitwise(op == Op::bit_and  ? AtomKind::bit_and
                        : op == Op::bit_or ? AtomKind::bit_or
                                           : AtomKind::bit_xor,
                        a, b);
}

Condition Translator::condition(const Expr& expr) {
  try {
    if (is_test(expr)) return test(expr);
    return !terms_.within(value(expr), Span::point(0));
  } catch (const GiveUp&) {
    return !terms_.within(leaf(expr, AtomKind::unknown), Span::point(0));
  }
}

Condition Translator::test(const Expr& expr) {
  switch (expr.op()) {
    case Op::logical_not:
    case Op::bit_not:
      return !condition(expr.operand(0));
    case Op::logical_and:
    case Op::bit_and: {
      const Condition first = condition(expr.operand(0));
      return terms_.both(first, condition(expr.operand(1)));
    }
    case Op::logical_or:
    case Op::bit_or: {
      const Condition first = condition(expr.operand(0));
      return terms_.either(first, condition(expr.operand(1)));
    }
    default:
      break;
  }
  Linear difference = value(expr.operand(0));
  difference.add(value(expr.operand(1)), -1);
  switch (expr.op()) {
    case Op::lt:
      return terms_.within(difference, Span::at_most(-1));
    case Op::le:
      return terms_.within(difference, Span::at_most(0));
    case Op::gt:
      return terms_.within(difference, Span::at_least(1));
    case Op::ge:
      return terms_.within(difference, Span::at_least(0));
    case Op::eq:
      return terms_.within(difference, Span::point(0));
    default:  // ne, and xor of bools.
      return !terms_.within(difference, Span::point(0));
  }
}

}  // namespace loopwright::arith
