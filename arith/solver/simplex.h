#pragma once

// An exact rational simplex over variables with two-sided limits.
//
// The variables are the n columns of a matrix, which start free, and then its rows. At any time n
// of them are nonbasic and have integer values within their limits. Each of the others is basic:
// `denominator * basic[i] = sum of cell(i, j) * nonbasic[j]`. Every cell is a minor of the matrix,
// so pivots divide exactly and no number grows with the limits. Bland's rule ensures an end.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "arith/solver/checked.h"
#include "arith/solver/span.h"
#include "arith/solver/system.h"

namespace loopwright::arith {

/// Everything here may throw GiveUp.
class Simplex {
 public:
  /// Takes the system's rows and ignores its box.
  Simplex(const System& system, Budget& budget);

  const Span& limits(int variable) const { return limits_[variable]; }
  /// The limits are not empty.
  void set_limits(int variable, Span limits);

  /// Moves to a point within all limits; false if there is none.
  bool make_feasible();
  /// From such a point, minimizes a row that has no limits; false if it has no least value.
  bool minimize(int row);

  /// The variable's value is numerator() / denominator(), and the latter is positive.
  Wide numerator(int variable) const;
  int64_t denominator() const { return denominator_; }

 private:
  int64_t& cell(int i, int j) { return cells_[i * columns_ + j]; }
  int64_t cell(int i, int j) const { return cells_[i * columns_ + j]; }
  Wide row_value(int i) const;
  std::optional<int> entering(int row, int direction) const;
  bool advance(int column, int direction);
  void pivot(int row, int column, int64_t value);

  Budget& budget_;
  int columns_;
  int64_t denominator_ = 1;
  std::vector<int64_t> cells_;
  std::vector<Span> limits_;
  std::vector<int> place_;  // Of each variable: its row, or -1 - its column.
  std::vector<int> basic_;
  std::vector<int> nonbasic_;
  std::vector<int64_t> values_;  // Of the nonbasic variables.
};

}  // namespace loopwright::arith
