#include "arith/access/index_interval.h"

#include <algorithm>
#include <bit>

#include "arith/access/bit_fields.h"
#include "arith/access/own_terms.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

using Term = OwnTerms::Term;
using Terms = std::vector<Term>;
using Interval = std::optional<IndexInterval>;

/// Data of a 16-bit type or wider spans this much, which says nothing about an index.
constexpr int64_t kUselessSpan = 65535;

/// The sum of `terms` is at most `limit`.
struct Guard {
  Terms terms;
  Expr limit;
};

/// The sum of a guard's terms, times `numerator` / `denominator`, is part of a sum.
struct Ratio {
  int64_t numerator;
  int64_t denominator;  ///< Positive.
};

const Term* find_term(const Terms& terms, const Expr& atom) {
  const auto found = std::find_if(terms.begin(), terms.end(),
                                  [&](const Term& term) { return identical(term.atom, atom); });
  return found == terms.end() ? nullptr : &*found;
}

std::optional<Ratio> ratio_in(const Guard& guard, const Terms& terms) {
  std::optional<Ratio> ratio;
  for (const Term& part : guard.terms) {
    const Term* whole = find_term(terms, part.atom);
    if (whole == nullptr) return std::nullopt;
    const auto top = whole->factor.as_int();
    const auto bottom = part.factor.as_int();
    Ratio own = {1, 1};
    if (top && bottom && std::max(std::abs(*top), std::abs(*bottom)) <= INT32_MAX) {
      own = *bottom < 0 ? Ratio{-*top, -*bottom} : Ratio{*top, *bottom};
    } else if (!identical(whole->factor, part.factor)) {
      return std::nullopt;
    }
    if (ratio && ratio->numerator * own.denominator != own.numerator * ratio->denominator) {
      return std::nullopt;
    }
    ratio = own;
  }
  return ratio;
}

class Evaluator {
 public:
  /// With `tight` false it gives the interior.
  Evaluator(Analyzer& analyzer, const Access& access, bool tight)
      : analyzer_(analyzer), own_(access), tight_(tight) {
    for (const Expr& condition : access.conditions) add_guards(condition, true);
  }

  Interval of(const Expr& index) {
    if (index.op() == Op::constant) return IndexInterval{index, index};
    const OwnTerms sum = own_.split(index);
    const Interval terms = of_terms(sum.terms);
    if (!terms) return std::nullopt;
    return IndexInterval{sum.rest + terms->lower, sum.rest + terms->upper};
  }

  bool rounded() const { return rounded_; }
  /// Whether it met a guard, a clamp or a wrap that the interior leaves out.
  bool met_edge() const { return met_edge_; }

 private:
  void add_guards(const Expr& condition, bool holds) {
    const Op op = condition.op();
    if (op == Op::logical_not) return add_guards(condition.operand(0), !holds);
    if (op == (holds ? Op::logical_and : Op::logical_or)) {
      for (const Expr& operand : condition.operands()) add_guards(operand, holds);
      return;
    }
    if (op < Op::eq || op > Op::ge || condition.operand(0).dtype() != DType::index) return;
    const Expr& a = condition.operand(0);
    const Expr& b = condition.operand(1);
    if (op == Op::eq || op == Op::ne) {
      if (holds != (op == Op::eq)) return;
      add_guard(a - b, 0);
      add_guard(b - a, 0);
      return;
    }
    const bool less = (op == Op::lt || op == Op::le) == holds;
    const bool strict = (op == Op::lt || op == Op::gt) == holds;
    add_guard(less ? a - b : b - a, strict ? -1 : 0);
  }

  void add_guard(const Expr& value, int limit) {
    OwnTerms sum = own_.split(value);
    // A guard that does not move with the outer variables shapes the interior too.
    if (sum.terms.empty() || (!tight_ && !sum.rest.as_int())) return;
    met_edge_ = met_edge_ || !sum.rest.as_int();
    guards_.push_back({std::move(sum.terms), limit - sum.rest});
  }

  /// Splitting a loop leaves guards on nested parts of a sum, so bound the largest guarded part
  /// first, then the remainder, and clamp the whole by the guards that are on all of it.
  Interval of_terms(const Terms& terms) {
    if (terms.empty() || guards_.empty()) return of_each(terms);
    Interval sum = terms.size() == 1 ? of_term(terms[0]) : of_parts(terms);
    if (!sum) return std::nullopt;
    for (const Guard& guard : guards_) {
      const auto ratio = guard.terms.size() == terms.size() ? ratio_in(guard, terms) : std::nullopt;
      if (!ratio) continue;
      const Expr scaled = guard.limit * std::abs(ratio->numerator) / ratio->denominator;
      if (ratio->numerator > 0) {
        sum->upper = min(sum->upper, scaled);
      } else {
        sum->lower = max(sum->lower, -scaled);
      }
    }
    return sum;
  }

  Interval of_each(const Terms& terms) {
    IndexInterval sum = {0, 0};
    for (const Term& term : terms) {
      const Interval part = of_term(term);
      if (!part) return std::nullopt;
      sum = {sum.lower + part->lower, sum.upper + part->upper};
    }
    return sum;
  }

  Interval of_parts(const Terms& terms) {
    Terms chosen = {terms[0]};
    for (const Guard& guard : guards_) {
      const size_t size = guard.terms.size();
      if (size > chosen.size() && size < terms.size() && ratio_in(guard, terms))
        chosen = guard.terms;
    }
    Terms inside, outside;
    for (const Term& term : terms)
      (find_term(chosen, term.atom) ? inside : outside).push_back(term);
    const Interval a = of_terms(inside);
    const Interval b = of_terms(outside);
    if (!a || !b) return std::nullopt;
    return IndexInterval{a->lower + b->lower, a->upper + b->upper};
  }

  Interval of_term(const Term& term) {
    if (term.factor.is_constant(1)) return of_atom(term.atom);
    const Interval atom = guards_.empty() ? of_atom(term.atom) : of_terms({{term.atom, 1}});
    if (!atom) return std::nullopt;
    const Expr a = atom->lower * term.factor;
    const Expr b = atom->upper * term.factor;
    if (holds(term.factor >= 0)) return IndexInterval{a, b};
    if (holds(term.factor <= 0)) return IndexInterval{b, a};
    return IndexInterval{min(a, b), max(a, b)};
  }

  Interval of_atom(const Expr& atom) {
    if (const AccessLoop* loop = own_.find(atom)) {
      const Interval first = of(loop->range.min);
      const Interval last = of(loop->range.min + loop->range.extent - 1);
      if (!first || !last) return std::nullopt;
      return IndexInterval{first->lower, last->upper};
    }
    if (const Expr plain = as_arithmetic(atom); !plain.same_as(atom)) return of(plain);
    const Op op = atom.op();
    Interval found;
    if (op == Op::bit_xor || op == Op::bit_or) found = of_mixture(atom);
    if (op == Op::min || op == Op::max) found = of_extremum(atom);
    if (op == Op::select || op == Op::if_then_else) found = of_choice(atom);
    if (op == Op::floordiv || op == Op::floormod) found = of_division(atom);
    return found ? found : constant_bounds(atom);
  }

  Interval of_extremum(const Expr& atom) {
    met_edge_ = true;
    for (size_t at = 0; at < 2 && !tight_; ++at) {
      if (!own_.occur_in(atom.operand(at))) return of(atom.operand(1 - at));
    }
    const Interval a = of(atom.operand(0));
    const Interval b = of(atom.operand(1));
    if (!a || !b) return std::nullopt;
    return IndexInterval{apply_op(atom.op(), {a->lower, b->lower}),
                         apply_op(atom.op(), {a->upper, b->upper})};
  }

  Interval of_choice(const Expr& atom) {
    const Interval a = of(atom.operand(1));
    const Interval b = of(atom.operand(2));
    if (!a || !b) return std::nullopt;
    const Expr& condition = atom.operand(0);
    if (own_.occur_in(condition)) {
      return IndexInterval{min(a->lower, b->lower), max(a->upper, b->upper)};
    }
    return IndexInterval{select(condition, a->lower, b->lower),
                         select(condition, a->upper, b->upper)};
  }

  Interval of_division(const Expr& atom) {
    const Expr& divisor = atom.operand(1);
    if (own_.occur_in(divisor) || !holds(divisor > 0)) return std::nullopt;
    rounded_ = true;
    const Interval x = of(atom.operand(0));
    if (atom.op() == Op::floordiv) {
      return x ? Interval({x->lower / divisor, x->upper / divisor}) : std::nullopt;
    }
    const IndexInterval period = {0, divisor - 1};
    if (!x) return period;
    const Expr unwrapped = x->lower / divisor == x->upper / divisor;
    const IndexInterval within = {x->lower % divisor, x->upper % divisor};
    if (holds(unwrapped)) return within;
    if (!tight_ || !divisor.as_int() || holds(!unwrapped)) return period;
    met_edge_ = true;
    return IndexInterval{select(unwrapped, within.lower, period.lower),
                         select(unwrapped, within.upper, period.upper)};
  }

  /// An operand below a power of two moves the other only within its aligned run of that length.
  Interval of_mixture(const Expr& atom) {
    const Interval ends[] = {of(atom.operand(0)), of(atom.operand(1))};
    if (!ends[0] || !ends[1]) return std::nullopt;
    int64_t period = 0;
    size_t moved = 0;
    for (size_t at = 0; at < 2; ++at) {
      const Bounds mask = analyzer_.bounds(atom.operand(at));
      if (mask.min.value_or(-1) < 0 || mask.max.value_or(INT64_MAX) >= INT32_MAX) continue;
      const auto run = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(*mask.max) + 1));
      if (period != 0 && period <= run) continue;
      period = run;
      moved = 1 - at;
    }
    if (period == 0) {
      if (!holds(atom.operand(0) >= 0 && atom.operand(1) >= 0)) return std::nullopt;
      return IndexInterval{0, ends[0]->upper + ends[1]->upper};
    }
    const IndexInterval runs = {ends[moved]->lower / period * period,
                                ends[moved]->upper / period * period + (period - 1)};
    if (runs.lower.as_int() && runs.upper.as_int()) return constant_bounds(atom).value_or(runs);
    rounded_ = true;
    return runs;
  }

  Interval constant_bounds(const Expr& atom) {
    const Bounds bounds = analyzer_.bounds(atom);
    if (!bounds.min || !bounds.max || *bounds.max / 2 - *bounds.min / 2 >= kUselessSpan / 2) {
      return std::nullopt;
    }
    return IndexInterval{*bounds.min, *bounds.max};
  }

  bool holds(const Expr& condition) {
    return condition.as_int() ? condition.is_constant(1) : analyzer_.proves(condition);
  }

  Analyzer& analyzer_;
  OwnVars own_;
  bool tight_;
  bool rounded_ = false;
  bool met_edge_ = false;
  std::vector<Guard> guards_;
};

}  // namespace

std::optional<IndexIntervals> index_intervals(Analyzer& analyzer, const Access& access,
                                              const Expr& index) {
  Evaluator evaluator(analyzer, access, true);
  const Interval tight = evaluator.of(index);
  if (!tight) return std::nullopt;
  const Interval interior =
      evaluator.met_edge() ? Evaluator(analyzer, access, false).of(index) : tight;
  return IndexIntervals{*tight, interior.value_or(*tight), evaluator.rounded()};
}

}  // namespace loopwright
