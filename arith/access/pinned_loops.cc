// Two indices that are equal often have terms in common. If the heaviest of those outweighs all
// that the other terms can differ by, it has one value in both runs: where 16 * o + i equals 16 * o
// + j, with i and j in [0, 16), o is pinned. The next heaviest is then tried. A fused loop is
// pinned once its quotients and remainders are.

#include "arith/access/pinned_loops.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cstdlib>

#include "arith/access/own_terms.h"
#include "arith/terms/domains.h"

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
      learn(first_.indices[at], second_.indices[at]);
    }
    return pinned_;
  }

 private:
  struct Term {
    const Expr* atom;
    int64_t factor;
  };
  using Terms = absl::InlinedVector<Term, 8>;

  /// `a` in the first run equals `b` in the second.
  void learn(const Expr& a, const Expr& b) {
    Terms mine;
    Terms theirs;
    add_terms(a, 1, mine);
    add_terms(b, 1, theirs);
    Terms shared;
    Span rest = Span::point(0);  // The other terms of `a`, less those of `b`.
    for (const Term& term : mine) {
      auto* twin = std::find_if(theirs.begin(), theirs.end(), [&](const Term& other) {
        return other.factor == term.factor && identical(*other.atom, *term.atom);
      });
      if (twin == theirs.end()) {
        rest = rest + values_of(*term.atom, own_first_) * term.factor;
        continue;
      }
      theirs.erase(twin);
      if (may_differ(*term.atom)) shared.push_back({term.atom, std::abs(term.factor)});
    }
    for (const Term& term : theirs) rest = rest - values_of(*term.atom, own_second_) * term.factor;

    std::sort(shared.begin(), shared.end(),
              [](const Term& x, const Term& y) { return x.factor > y.factor; });
    absl::InlinedVector<Wide, 8> slack(shared.size(), std::max(-rest.lo, rest.hi));
    for (size_t at = shared.size(); at-- > 1;) {
      const Wide reach = Wide{shared[at].factor} * spread_of(*shared[at].atom);
      slack[at - 1] = std::min<Wide>(slack[at] + reach, kInfinity);
    }
    for (size_t at = 0; at < shared.size() && shared[at].factor > slack[at]; ++at) {
      settle(*shared[at].atom);
    }
  }

  static void add_terms(const Expr& expr, int64_t factor, Terms& terms) {
    const Op op = expr.op();
    if (op == Op::neg) return add_terms(expr.operand(0), -factor, terms);
    if (op == Op::add || op == Op::sub) {
      add_terms(expr.operand(0), factor, terms);
      return add_terms(expr.operand(1), op == Op::add ? factor : -factor, terms);
    }
    for (size_t at = 0; op == Op::mul && std::abs(factor) <= kMaxConstant && at < 2; ++at) {
      if (const std::optional<int64_t> scale = small_constant(expr.operand(at))) {
        return add_terms(expr.operand(1 - at), factor * *scale, terms);
      }
    }
    if (factor != 0) terms.push_back({&expr, factor});
  }

  bool may_differ(const Expr& atom) const {
    const size_t loop = position_of(atom);
    return loop < count_ ? !pinned_[loop] : own_first_.occur_in(atom) || own_second_.occur_in(atom);
  }

  void settle(const Expr& atom) {
    if (const size_t loop = position_of(atom); loop < count_) pinned_[loop] = true;
    if (divisor_of(atom) == 0) return;
    const Digit digit = digit_of(atom);
    digits_.push_back(digit);
    if (is_determined(*digit.base)) learn(*digit.base, *digit.base);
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
    return spread_of(base) < modulus;
  }

  /// The most that `expr` can differ by between the runs.
  int64_t spread_of(const Expr& expr) const {
    return join(values_of(expr, own_first_), values_of(expr, own_second_)).width();
  }

  static Span values_of(const Expr& expr, const OwnVars& own) {
    if (const std::optional<int64_t> value = small_constant(expr)) return Span::point(*value);
    const Op op = expr.op();
    if (op == Op::var) {
      const AccessLoop* loop = own.find(expr);
      return loop != nullptr ? span_of(loop->range) : Span{};
    }
    if (op != Op::add && op != Op::sub && op != Op::mul && divisor_of(expr) == 0) return {};
    const Span a = values_of(expr.operand(0), own);
    const Span b = values_of(expr.operand(1), own);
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
