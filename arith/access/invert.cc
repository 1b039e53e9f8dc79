// invert_indices() of coverage.h. An index is read as a number in mixed radix, whose digits are
// loops, or quotients and remainders of a fused loop. A digit may also be rotated, as (i + j) % n
// is, or masked, as j ^ i is: that is undone once the other operand is known.

#include <algorithm>
#include <numeric>

#include "arith/access/bit_fields.h"
#include "arith/access/coverage.h"
#include "arith/access/footprint.h"
#include "arith/access/own_terms.h"
#include "arith/terms/domains.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

/// Each mask that is undone can double the size of a guess.
constexpr int kMaxMasks = 6;

/// Shifts and masks as arithmetic. An `|` is guessed to join fields that do not overlap.
Expr in_digits(const Expr& index) {
  return rewrite(index, [](const Expr& node) {
    const bool joins = node.op() == Op::bit_or && node.dtype() == DType::index;
    return joins ? node.operand(0) + node.operand(1) : as_arithmetic(node);
  });
}

class Inverter {
 public:
  Inverter(Analyzer& analyzer, const Access& access)
      : analyzer_(analyzer), access_(access), own_(access) {
    for_each_loop([&](const AccessLoop& loop) {
      if (loop.range.extent.is_constant(1)) assign(loop.var, loop.range.min);
    });
  }

  Substitution invert(std::span<const Expr> element) {
    // An index with fewer terms is less ambiguous, and settles variables for the others.
    std::vector<std::pair<size_t, size_t>> order;
    std::vector<Expr> indices;
    for (size_t at = 0; at < element.size(); ++at) {
      indices.push_back(in_digits(access_.indices[at]));
      order.emplace_back(own_.split(indices[at]).terms.size(), at);
    }
    std::sort(order.begin(), order.end());
    for (const auto& [terms, at] : order) solve(indices[at], element[at]);
    for (const Expr& condition : access_.conditions) {
      if (condition.op() == Op::eq && condition.operand(0).dtype() == DType::index) {
        solve(condition.operand(0) - condition.operand(1), 0);
      }
    }
    return finish();
  }

 private:
  /// An expression of which some digits are known, and what they add up to.
  struct Fused {
    Expr base;
    Expr value;
    std::vector<Expr> digits;
    Expr period;  ///< The digits give the base modulo this; undefined if they give all of it.
  };

  /// `payload ^ mask` is known to be `value`.
  struct Masked {
    Expr payload;
    Expr mask;
    Expr value;
  };

  struct Digit {
    Expr atom;
    Expr weight;  ///< Positive.
    bool reversed;
    Range range;  ///< The extent is undefined if it is not known.
  };

  Substitution finish() {
    while (!masked_.empty() || !fused_.empty()) {
      if (masked_.empty()) {
        solve_fused();
      } else {
        solve_masked();
      }
    }
    for_each_loop([&](const AccessLoop& loop) {
      if (!is_assigned(loop.var)) assign(loop.var, loop.range.min);
    });
    return std::move(values_);
  }

  void for_each_loop(Callback<void(const AccessLoop&)> visit) const {
    for (const AccessLoop& loop : access_.loops) visit(loop);
    for (const AccessLoop& loop : access_.elements) visit(loop);
  }

  bool is_assigned(const Var& var) const {
    return std::any_of(values_.begin(), values_.end(),
                       [&](const auto& value) { return value.first.same_as(var); });
  }

  void assign(const Var& var, const Expr& value) {
    const Expr resolved = substitute(value, values_);
    for (auto& earlier : values_) {
      if (uses(earlier.second, var)) earlier.second = substitute(earlier.second, {{var, resolved}});
    }
    values_.emplace_back(var, resolved);
  }

  Digit digit_of(const OwnTerms::Term& term) const {
    const bool reversed = term.factor.as_int().value_or(0) < 0;
    Digit digit = {term.atom, reversed ? -term.factor : term.factor, reversed, {0, {}}};
    if (const AccessLoop* loop = own_.find(term.atom)) {
      const Range range = {substitute(loop->range.min, values_),
                           substitute(loop->range.extent, values_)};
      if (!own_.occur_in(range.min)) digit.range.min = range.min;
      if (!own_.occur_in(range.min) && !own_.occur_in(range.extent)) digit.range = range;
    } else if (term.atom.op() == Op::floormod && !own_.occur_in(term.atom.operand(1))) {
      digit.range.extent = term.atom.operand(1);
    }
    return digit;
  }

  static bool looks_greater(const Expr& a, const Expr& b) {
    const auto key = [](const Expr& weight) {
      const std::optional<int64_t> number = weight.as_int();
      return std::pair(number ? 0 : weight.tree_size(), number.value_or(0));
    };
    return key(a) > key(b);
  }

  static bool heavier(const Digit& a, const Digit& b) { return looks_greater(a.weight, b.weight); }

  /// Whether the digits after the first reach past its weight, as the taps of a stencil do.
  static bool overlaps(std::span<const Digit> digits) {
    Expr reach = 0;
    for (const Digit& digit : digits.subspan(1)) {
      if (digit.range.extent.defined()) reach = reach + (digit.range.extent - 1) * digit.weight;
    }
    return (reach >= digits[0].weight).is_constant(1) ||
           (digits[0].weight.as_int() && !reach.as_int());
  }

  void solve(const Expr& index, const Expr& target) {
    const OwnTerms sum = own_.split(substitute(index, values_));
    std::vector<Digit> digits;
    Expr rest = target - sum.rest;
    for (const OwnTerms::Term& term : sum.terms) {
      const Digit& digit = digits.emplace_back(digit_of(term));
      rest = rest - origin(digit) * term.factor;
    }
    std::stable_sort(digits.begin(), digits.end(), heavier);
    for (size_t at = 0; at < digits.size(); ++at) {
      const Digit& digit = digits[at];
      Expr count = rest / digit.weight;
      if (digit.range.extent.defined() && overlaps(std::span(digits).subspan(at))) {
        count = min(count, digit.range.extent - 1);
        rest = rest - count * digit.weight;
      } else {
        rest = rest % digit.weight;
      }
      settle(digit.atom,
             analyzer_.simplify(digit.reversed ? origin(digit) - count : origin(digit) + count));
    }
  }

  /// The value of the atom that adds least to the index.
  static Expr origin(const Digit& digit) {
    const Range& range = digit.range;
    return digit.reversed && range.extent.defined() ? range.min + range.extent - 1 : range.min;
  }

  void settle(const Expr& atom, const Expr& value) {
    if (const AccessLoop* loop = own_.find(atom)) {
      if (!is_assigned(loop->var)) assign(loop->var, value);
    } else if (atom.op() == Op::min || atom.op() == Op::max) {
      solve(atom.operand(own_.occur_in(atom.operand(0)) ? 0 : 1), value);
    } else if (atom.op() == Op::floordiv || atom.op() == Op::floormod) {
      add_fused_digit(atom, value);
    } else if (atom.op() == Op::bit_xor) {
      // A mask that is made of the payload's own bits is the larger expression.
      const bool first = atom.operand(0).tree_size() <= atom.operand(1).tree_size();
      masked_.push_back({atom.operand(first ? 0 : 1), atom.operand(first ? 1 : 0), value});
    }
  }

  void add_fused_digit(const Expr& atom, Expr value) {
    Expr base = atom;
    Expr period;
    for (; base.op() == Op::floordiv || base.op() == Op::floormod; base = Expr(base.operand(0))) {
      if (own_.occur_in(base.operand(1))) return;
      if (base.op() == Op::floordiv) value = value * base.operand(1);
      if (base.op() == Op::floordiv && period.defined()) period = period * base.operand(1);
      if (base.op() == Op::floormod && !period.defined()) period = base.operand(1);
    }
    auto fused = std::find_if(fused_.begin(), fused_.end(),
                              [&](const Fused& other) { return identical(other.base, base); });
    if (fused == fused_.end()) fused = fused_.insert(fused, {base, 0, {}, period});
    if (fused->period.defined() && (!period.defined() || looks_greater(period, fused->period))) {
      fused->period = period;
    }
    const auto same = [&](const Expr& digit) { return identical(digit, atom); };
    if (std::any_of(fused->digits.begin(), fused->digits.end(), same)) return;
    fused->digits.push_back(atom);
    fused->value = fused->value + value;
  }

  void solve_fused() {
    const auto terms_of = [&](const Fused& one) {
      return own_.split(substitute(one.base, values_));
    };
    // A rotation waits for the others, which may settle what it rotates by.
    auto next = std::find_if(fused_.begin(), fused_.end(), [&](const Fused& one) {
      return !one.period.defined() || terms_of(one).terms.size() < 2;
    });
    if (next == fused_.end()) next = fused_.begin();
    const Fused fused = *next;
    fused_.erase(next);
    solve(fused.base, fused.period.defined() ? unwrapped(fused, terms_of(fused)) : fused.value);
  }

  /// The first value that the base takes, from its least on, with the known remainder.
  Expr unwrapped(const Fused& fused, const OwnTerms& sum) {
    Expr least = sum.rest;
    for (const OwnTerms::Term& term : sum.terms)
      least = least + origin(digit_of(term)) * term.factor;
    const int64_t period = fused.period.as_int().value_or(0);
    int64_t step = sum.terms.size() == 1 ? digit_of(sum.terms[0]).weight.as_int().value_or(1) : 1;
    if (period <= 1 || step < 1 || std::gcd(step, period) != 1) step = 1;
    if (least.is_constant(0) && step == 1) return fused.value;
    {
      const Analyzer::Frame frame(analyzer_);
      enter_access(analyzer_, access_);
      if (analyzer_.proves(in_range(fused.base, {0, fused.period}))) return fused.value;
    }
    const int64_t inverse = step == 1 ? 1 : arith::unscale(Congruence{period, 1}, step).remainder;
    return least + (fused.value - least) * inverse % fused.period * step;
  }

  /// Whether the variables and the digits that are known so far leave `expr` one value.
  bool is_settled(const Expr& expr) {
    const Expr open = substitute(expr, values_);
    if (!own_.occur_in(open)) return true;
    if (fused_.empty()) return false;
    Substitution other;
    for_each_loop([&](const AccessLoop& loop) { other.emplace_back(loop.var, Var("other")); });
    const auto is_same = [&](const Expr& part) { return part == substitute(part, other); };
    const Analyzer::Frame frame(analyzer_);
    for (const Fused& fused : fused_) {
      for (const Expr& digit : fused.digits) analyzer_.assume(is_same(substitute(digit, values_)));
    }
    return analyzer_.proves(is_same(open));
  }

  /// Moves to the front a masked digit whose mask is settled, if there is one.
  bool find_settled_mask() {
    for (Masked& masked : masked_) {
      if (!is_settled(masked.mask)) {
        if (!is_settled(masked.payload)) continue;
        std::swap(masked.payload, masked.mask);
      }
      std::swap(masked, masked_.front());
      return true;
    }
    return false;
  }

  // The mask's value comes from a trial that guesses all else. A mask that nothing settles is taken
  // to come from bits of the payload that it leaves alone, as in x ^ x // 8 % 8.
  void solve_masked() {
    const bool undoes = masks_left_-- > 0;
    const bool settled = undoes && find_settled_mask();
    const Masked masked = masked_.front();
    masked_.erase(masked_.begin());
    if (!undoes) return solve(masked.payload, masked.value);
    Inverter trial = *this;
    trial.masks_left_ = 0;
    trial.masked_.clear();
    if (!settled) trial.solve(masked.payload, masked.value);
    const Expr mask = analyzer_.simplify(substitute(masked.mask, trial.finish()));
    for (size_t at = 0; at < 2 && masked.value.op() == Op::bit_xor; ++at) {
      if (!identical(masked.value.operand(at), mask)) continue;
      return solve(masked.payload, masked.value.operand(1 - at));
    }
    solve(masked.payload, masked.value ^ mask);
  }

  Analyzer& analyzer_;
  const Access& access_;
  OwnVars own_;
  Substitution values_;
  std::vector<Fused> fused_;
  std::vector<Masked> masked_;
  int masks_left_ = kMaxMasks;
};

}  // namespace

Substitution invert_indices(Analyzer& analyzer, const Access& access,
                            std::span<const Expr> element) {
  if (access.loops.empty() && access.elements.empty()) return {};
  return Inverter(analyzer, access).invert(element);
}

}  // namespace loopwright
