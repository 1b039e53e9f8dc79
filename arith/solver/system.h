#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "arith/solver/checked.h"
#include "arith/solver/span.h"

namespace loopwright::arith {

/// The integer points x with `x[j] in box(j)` for each column j and `row(i) . x in limits(i)` for
/// each row i. Rows are dense and two-sided: a tile's `0 <= 16 * o + i < n` or an equality is one.
///
/// These are the steps that deciding (solver.h) and projecting (projection.h) share. All may throw
/// GiveUp.
class System {
 public:
  explicit System(int columns = 0) : columns_(columns), box_(columns) {}

  int columns() const { return columns_; }
  int rows() const { return static_cast<int>(limits_.size()); }
  Span& box(int column) { return box_[column]; }
  const Span& box(int column) const { return box_[column]; }
  Span& limits(int i) { return limits_[i]; }
  const Span& limits(int i) const { return limits_[i]; }
  std::span<int64_t> row(int i) { return {cells_.data() + offset(i), box_.size()}; }
  std::span<const int64_t> row(int i) const { return {cells_.data() + offset(i), box_.size()}; }

  void reserve(int rows);
  /// Appends a row of zeros to be filled in. Earlier results of row() become invalid.
  std::span<int64_t> add_row(Span limits);
  /// Appends a copy of `coefficients`, which must not point into this system.
  void add_row(std::span<const int64_t> coefficients, Span limits);
  /// Moves the last row into the place of row `i`.
  void remove_row(int i);
  /// Appends an unbounded column and returns its number.
  int add_column();

  /// Keeps the set of points, and returns false if it sees that there is none. Afterwards no row
  /// mentions a fixed column or only one column, each has coprime coefficients of which the first
  /// is positive, no two are parallel, and the box implies no side of any. With `tighten`, rows
  /// also narrow the box.
  bool normalize(Budget& budget, bool tighten = true);

  /// Changes variables so that the old x[pivot] is `x[pivot] - steps . x`, which maps integer
  /// points one to one. steps[pivot] is 0. The pivot's box becomes a row.
  void shear(int pivot, std::span<const int64_t> steps);

  /// What eliminating a column would do.
  struct Elimination {
    int rows = 0;         ///< How many mention the column.
    int growth = 0;       ///< The inequalities made, less those removed.
    bool exact = true;    ///< Whether the real shadow has only points that extend to the column.
    int64_t largest = 0;  ///< The greatest magnitude among its coefficients.
  };
  Elimination preview(int column) const;

  /// The real shadow contains the projection of the integer points, and that contains the dark one.
  enum class Shadow { real, dark };
  /// Fourier-Motzkin elimination. Afterwards the column is fixed at 0 and unused.
  void eliminate(int column, Shadow shadow, Budget& budget);

  /// The hyperplanes `row(row) . x = v` for each v in `values`; row -1 - j stands for column j.
  struct Slices {
    int row;
    Span values;
  };
  /// Hyperplanes that hold every integer point whose projection misses the column's dark shadow.
  std::vector<Slices> splinters(int column) const;
  /// This system cut down to one hyperplane.
  System slice(int row, int64_t value) const;

  /// The values of `coefficients . x` over the box.
  Span activity(std::span<const int64_t> coefficients) const;

 private:
  enum class Verdict { keep, drop, empty };

  size_t offset(int i) const { return static_cast<size_t>(i) * box_.size(); }
  Verdict normalize_row(int i, bool tighten, bool& changed);
  bool merge_parallel_rows();
  void combine(int a, int b, int column, Shadow shadow);

  int columns_;
  std::vector<Span> box_;
  std::vector<Span> limits_;
  std::vector<int64_t> cells_;
};

/// Fills `steps` for the shear that leaves each of `coefficients` at most half the pivot's.
void reduction_steps(std::span<const int64_t> coefficients, int pivot, std::span<int64_t> steps);

}  // namespace loopwright::arith
