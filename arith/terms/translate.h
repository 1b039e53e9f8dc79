#pragma once

#include <absl/container/flat_hash_map.h>

#include "arith/terms/terms.h"
#include "ir/expr.h"

namespace loopwright::arith {

/// Whether the analyzer reasons about values of this type.
constexpr bool is_analysable(DType type) { return is_integer(type) || type == boolean; }

/// Turns expressions into terms, wrapping data as its type does. It never fails: what overflows or
/// is not modelled becomes an unknown atom. A vector stands for its value in an arbitrary lane.
class Translator {
 public:
  explicit Translator(Terms& terms) : terms_(terms) {}

  /// `expr` is an integer, or a bool, which counts as 0 or 1.
  Linear value(const Expr& expr);
  /// Whether `expr`, an integer or a bool, is not zero.
  Condition condition(const Expr& expr);

 private:
  void accumulate(const Expr& expr, int64_t factor, Linear& sum);
  Linear unwrapped(const Expr& expr);
  Linear other(const Expr& expr);
  Linear division(const Expr& expr);
  Linear bits(const Expr& expr);
  Linear conversion(const Expr& expr);
  Linear selection(const Expr& expr);
  Condition test(const Expr& expr);
  Linear wrap(const Linear& value, DType type);
  Linear leaf(const Expr& expr, AtomKind kind);

  Terms& terms_;
  // Conditions are not interned, so this is what makes equal selections one atom.
  absl::flat_hash_map<Expr, Condition, std::hash<Expr>, std::equal_to<Expr>> selectors_;
};

}  // namespace loopwright::arith
