#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "arith/terms/terms.h"

namespace loopwright::arith {

/// `*value in limits`.
struct Row {
  const Linear* value;
  Span limits;
};
/// The disjuncts of a clause.
using Alternatives = absl::InlinedVector<Condition, 4>;

/// The atoms of one problem, each a column of the solver, and a point of its relaxation. The value
/// of a product there need not be the product of its factors' values.
class Model {
 public:
  /// Gives the atom the next column.
  void add(AtomId atom) {
    atoms_.push_back(atom);
    earlier_.push_back(std::exchange(latest_[atom % kBuckets], static_cast<int>(atoms_.size())));
  }
  bool has(AtomId atom) const { return column(atom) >= 0; }
  bool has(const Linear& value) const {
    return std::all_of(value.terms().begin(), value.terms().end(),
                       [&](const Term& term) { return has(term.atom); });
  }
  /// -1 if the atom has none.
  int column(AtomId atom) const {
    int place = latest_[atom % kBuckets];
    while (place > 0 && atoms_[place - 1] != atom) place = earlier_[place - 1];
    return place - 1;
  }
  std::span<const AtomId> atoms() const { return atoms_; }

  void set_point(std::vector<int64_t> point) { point_ = std::move(point); }
  int64_t value(AtomId atom) const { return point_[column(atom)]; }
  /// May throw GiveUp.
  int64_t value(const Linear& linear) const {
    int64_t sum = linear.constant();
    for (const Term& term : linear.terms())
      sum = checked_mul_add(sum, term.factor, value(term.atom));
    return sum;
  }

 private:
  std::vector<AtomId> atoms_;
  // A chained hash table of columns + 1. A problem has few of the analyzer's atoms, so a table
  // indexed by atom would make each query cost as much as the whole function has variables.
  static constexpr int kBuckets = 64;
  std::array<int, kBuckets> latest_ = {};
  absl::InlinedVector<int, kBuckets> earlier_;
  std::vector<int64_t> point_;
};

}  // namespace loopwright::arith
