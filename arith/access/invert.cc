// invert_indices() of coverage.h. An index is read as a number in mixed radix, whose digits are
// loops, or quotients and remainders of a fused loop.

#include <algorithm>

#include "arith/access/coverage.h"
#include "arith/access/own_terms.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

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
    for (size_t at = 0; at < element.size(); ++at) {
      order.emplace_back(own_.split(access_.indices[at]).terms.size(), at);
    }
    std::sort(order.begin(), order.end());
    for (const auto& [terms, at] : order) solve(access_.indices[at], element[at]);
    for (const Expr& condition : access_.conditions) {
      if (condition.op() == Op::eq && condition.operand(0).dtype() == DType::index) {
        solve(condition.operand(0) - condition.operand(1), 0);
      }
    }
    while (!fused_.empty()) {
      const Fused next = fused_.front();
      fused_.erase(fused_.begin());
      solve(next.base, next.value);
    }
    for_each_loop([&](const AccessLoop& loop) {
      if (!is_assigned(loop.var)) assign(loop.var, loop.range.min);
    });
    return std::move(values_);
  }

 private:
  /// An expression of which some digits are known, and what they add up to.
  struct Fused {
    Expr base;
    Expr value;
    std::vector<Expr> digits;
  };

  struct Digit {
    Expr atom;
    Expr weight;  ///< Positive.
    bool reversed;
    Range range;  ///< The extent is undefined if it is not known.
  };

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

  static bool heavier(const Digit& a, const Digit& b) {
    const auto key = [](const Digit& digit) {
      const std::optional<int64_t> weight = digit.weight.as_int();
      return std::pair(weight ? 0 : digit.weight.tree_size(), weight.value_or(0));
    };
    return key(a) > key(b);
  }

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
    }
  }

  void add_fused_digit(const Expr& atom, Expr value) {
    Expr base = atom;
    for (; base.op() == Op::floordiv || base.op() == Op::floormod; base = Expr(base.operand(0))) {
      if (own_.occur_in(base.operand(1))) return;
      if (base.op() == Op::floordiv) value = value * base.operand(1);
    }
    auto fused = std::find_if(fused_.begin(), fused_.end(),
                              [&](const Fused& other) { return identical(other.base, base); });
    if (fused == fused_.end()) fused = fused_.insert(fused, {base, 0});
    const auto same = [&](const Expr& digit) { return identical(digit, atom); };
    if (std::any_of(fused->digits.begin(), fused->digits.end(), same)) return;
    fused->digits.push_back(atom);
    fused->value = fused->value + value;
  }

  Analyzer& analyzer_;
  const Access& access_;
  OwnVars own_;
  Substitution values_;
  std::vector<Fused> fused_;
};

}  // namespace

Substitution invert_indices(Analyzer& analyzer, const Access& access,
                            std::span<const Expr> element) {
  if (access.loops.empty() && access.elements.empty()) return {};
  return Inverter(analyzer, access).invert(element);
}

}  // namespace loopwright
