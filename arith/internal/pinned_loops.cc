// An index that both accesses spell alike has one value in both runs. If its heaviest term
// outweighs all that the lighter ones can differ by, that term has one value too, and so has the
// rest: in 16 * o + i with i in [0, 16), both o and i are pinned. A fused loop is pinned once its
// quotients and remainders are.

#include "loopwright/arith/internal/pinned_loops.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cstdlib>

#include "loopwright/arith/internal/domains.h"
#include "loopwright/arith/internal/own_terms.h"

namespace loopwright {
namespace {

using arith::kInfinity;
using arith::Span;
using arith::Wide;

/// Larger constants are not taken apart, so that the product of two cannot overflow.
constexpr int64_t kMaxConstant = INT32_MAX;

std::optional<int64_t> small_constant(const Expr& expr) {
  if (expr.op() != Op::constant || expr.dtype() != DType::index) return std::nullopt;
  const int64_t value = expr.value().as_int();
  return value >= -kMaxConstant && value <= kMaxConstant ? std::optional(value) : std::nullopt;
}

/// The divisor of a quotient or remainder by a positive constant; else 0.
int64_t divisor_of(const Expr& expr) {
  if (expr.op() != Op::floordiv && expr.op() != Op::floormod) return 0;
  return std::max<int64_t>(small_constant(expr.operand(1)).value_or(0), 0);
}

Span span_of(const Range& range) {
  const std::optional<int64_t> min = small_constant(range.min);
  const std::optional<int64_t> extent = small_constant(range.extent);
  return min && extent && *extent > 0 ? Span{*min, *min + *extent - 1} : Span{};
}

/// `base % high // low`, where `low` divides `high`; a `high` of 0 takes no remainder.
struct Digit {
  const Expr* base;
  int64_t low = 1;
  int64_t high = 0;
};

Digit digit_of(const Expr& expr) {
  const int64_t divisor = divisor_of(expr);
  if (divisor == 0) return {&expr};
  Digit digit = digit_of(expr.operand(0));
  if (digit.low > kMaxConstant || digit.high % (digit.low * divisor) != 0) {
    digit = {&expr.operand(0)};
  }
  (expr.op() == Op::floordiv ? digit.low : digit.high) = digit.low * divisor;
  return digit;
}

class Pinner {
 public:
  Pinner(const Access& first, const Access& second)
      : first_(first),
        second_(second),
        own_first_(first),
        own_second_(second),
        count_(std::min(common_loops(first, second), pinned_.size())) {}

  LoopSet run() {
    for (size_t at = 0; at < count_; ++at) pinned_[at] = loop_span(at).is_point();
    for (size_t at = 0; at < first_.indices.size(); ++at) {
      if (identical(first_.indices[at], second_.indices[at])) learn(first_.indices[at]);
    }
    return pinned_;
  }

 private:
  struct Term {
    const Expr* atom;
    int64_t weight;
  };
  using Terms = absl::InlinedVector<Term, 8>;

  /// `expr` has one value in both runs.
  void learn(const Expr& expr) {
    Terms terms;
    add_terms(expr, 1, terms);
    std::sort(terms.begin(), terms.end(),
              [](const Term& a, const Term& b) { return a.weight > b.weight; });
    absl::InlinedVector<Wide, 8> slack(terms.size());
    for (size_t at = terms.size(); at-- > 1;) {
      const Wide reach = Wide{terms[at].weight} * values_of(*terms[at].atom).width();
      slack[at - 1] = std::min<Wide>(slack[at] + reach, kInfinity);
    }
    for (size_t at = 0; at < terms.size() && terms[at].weight > slack[at]; ++at) {
      settle(*terms[at].atom);
    }
  }

  /// Appends the terms that may differ between the runs. Their signs do not matter.
  void add_terms(const Expr& expr, int64_t weight, Terms& terms) const {
    const Op op = expr.op();
    if (op == Op::add || op == Op::sub || op == Op::neg) {
      for (const Expr& operand : expr.operands()) add_terms(operand, weight, terms);
      return;
    }
    for (size_t at = 0; op == Op::mul && weight <= kMaxConstant && at < 2; ++at) {
      if (const std::optional<int64_t> factor = small_constant(expr.operand(at))) {
        return add_terms(expr.operand(1 - at), weight * std::abs(*factor), terms);
      }
    }
    const size_t loop = position_of(expr);
    const bool may_differ =
        loop < count_ ? !pinned_[loop] : own_first_.occur_in(expr) || own_second_.occur_in(expr);
    if (may_differ && weight != 0) terms.push_back({&expr, weight});
  }

  void settle(const Expr& atom) {
    if (const size_t loop = position_of(atom); loop < count_) pinned_[loop] = true;
    if (divisor_of(atom) == 0) return;
    const Digit digit = digit_of(atom);
    digits_.push_back(digit);
    if (is_determined(*digit.base)) learn(*digit.base);
  }

  /// Whether the digits that are known of `base` leave it one value.
  bool is_determined(const Expr& base) const {
    int64_t modulus = 1;  // The base is known modulo this.
    for (bool grew = true; grew;) {
      grew = false;
      for (const Digit& digit : digits_) {
        if (modulus % digit.low != 0 || !identical(*digit.base, base)) continue;
        if (digit.high == 0) return true;
        grew = grew || digit.high > modulus;
        modulus = std::max(modulus, digit.high);
      }
    }
    return values_of(base).width() < modulus;
  }

  /// Holds the value of `expr` in either run.
  Span values_of(const Expr& expr) const {
    if (const std::optional<int64_t> value = small_constant(expr)) return Span::point(*value);
    if (const size_t loop = position_of(expr); loop < count_) return loop_span(loop);
    const Op op = expr.op();
    if (op != Op::add && op != Op::sub && op != Op::mul && divisor_of(expr) == 0) return {};
    const Span a = values_of(expr.operand(0));
    const Span b = values_of(expr.operand(1));
    if (op == Op::add || op == Op::sub) return op == Op::add ? a + b : a - b;
    if (op == Op::mul) return a * b;
    return op == Op::floordiv ? arith::quotients(a, b) : arith::remainders(a, b);
  }

  Span loop_span(size_t at) const {
    return join(span_of(first_.loops[at].range), span_of(second_.loops[at].range));
  }

  /// Among the common loops; count_ if `expr` is none of them.
  size_t position_of(const Expr& expr) const {
    if (expr.op() != Op::var) return count_;
    size_t at = 0;
    while (at < count_ && !first_.loops[at].var.same_as(expr)) ++at;
    return at;
  }

  const Access& first_;
  const Access& second_;
  OwnVars own_first_;
  OwnVars own_second_;
  LoopSet pinned_;
  size_t count_;
  absl::InlinedVector<Digit, 8> digits_;
};

}  // namespace

LoopSet pinned_loops(const Access& first, const Access& second) {
  return Pinner(first, second).run();
}

}  // namespace loopwright
