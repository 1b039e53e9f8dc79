#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "loopwright/arith/internal/terms.h"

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
    if (atom >= std::ssize(column_of_)) column_of_.resize(2 * atom + 32, -1);
    column_of_[atom] = static_cast<int>(atoms_.size());
    atoms_.push_back(atom);
  }
  bool has(AtomId atom) const { return atom < std::ssize(column_of_) && column_of_[atom] >= 0; }
  bool has(const Linear& value) const {
    return std::all_of(value.terms().begin(), value.terms().end(),
                       [&](const Term& term) { return has(term.atom); });
  }
  int column(AtomId atom) const { return column_of_[atom]; }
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
  std::vector<int> column_of_;
  std::vector<int64_t> point_;
};

}  // namespace loopwright::arith
