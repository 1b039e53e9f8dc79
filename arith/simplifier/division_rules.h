#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "arith/terms/knowledge.h"

// The simplifier's rules for // and %. Everything here may throw GiveUp.

namespace loopwright::arith {

/// a // b or a % b.
struct Division {
  AtomKind kind;
  Linear a;
  Linear b;

  bool is_quotient() const { return kind == AtomKind::quotient; }
};

struct DivisionRule {
  std::string_view name;
  /// Whether it is for divisors that are not constant; the others are for constants above 1.
  bool symbolic;
  /// A simpler form with the same value under the facts, if the rule applies.
  std::optional<Linear> (*apply)(Knowledge& knowledge, const Division& division);
};

/// In the order in which they are tried.
std::span<const DivisionRule> division_rules();

/// Applies the first rule that fits, and so on in its result.
Linear simplify_division(Knowledge& knowledge, const Division& division);

/// value = factor * whole + rest, where the rest lies in [0, factor).
struct Digits {
  int64_t factor;
  Linear whole;
  Linear rest;
};
/// Such a split, by the greatest factor above 1 that divides `multiple` (which may be 0) and a term
/// of `value`, and for which intervals show it.
std::optional<Digits> split_digits(Knowledge& knowledge, const Linear& value, int64_t multiple);

}  // namespace loopwright::arith
