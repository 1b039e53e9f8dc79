#include "arith/solver/projection.h"

#include <cstdlib>
#include <optional>
#include <tuple>
#include <utility>

namespace loopwright::arith {
namespace {

constexpr size_t kMaxPieces = 256;

class Projector {
 public:
  Projector(std::vector<bool> hidden, Budget& budget)
      : hidden_(std::move(hidden)), budget_(budget) {}

  // The box is not tightened: bounds that the rows imply would only clutter the result.
  void run(Piece piece) {
    while (piece.system.normalize(budget_, /*tighten=*/false)) {
      if (reduce_equality(piece)) continue;
      const std::optional<int> column = cheapest_column(piece.system);
      if (!column) {
        if (pieces_.size() == kMaxPieces) throw GiveUp{};
        pieces_.push_back(std::move(piece));
        return;
      }
      if (!piece.system.preview(*column).exact && is_alone(piece.system, *column)) {
        round_upper_bounds(piece, *column);
      }
      if (piece.system.preview(*column).exact) {
        piece.system.eliminate(*column, System::Shadow::real, budget_);
        continue;
      }
      for (const auto& [row, values] : piece.system.splinters(*column)) {
        for (int64_t value = values.lo; value <= values.hi; ++value) {
          run({piece.system.slice(row, value), piece.quotients});
        }
      }
      piece.system.eliminate(*column, System::Shadow::dark, budget_);
    }
  }

  std::vector<Piece> take_pieces() { return std::move(pieces_); }

 private:
  int original_columns() const { return static_cast<int>(hidden_.size()); }

  int hidden_count(std::span<const int64_t> row) const {
    int count = 0;
    for (int j = 0; j < original_columns(); ++j) count += hidden_[j] && row[j] != 0;
    return count;
  }

  // Takes a step toward removing a hidden column through an equality; false if there is none.
  bool reduce_equality(Piece& piece) {
    System& system = piece.system;
    int row = -1;
    int pivot = -1;
    for (int i = 0; i < system.rows(); ++i) {
      for (int j = 0; system.limits(i).is_point() && j < original_columns(); ++j) {
        const int64_t size = std::abs(system.row(i)[j]);
        if (hidden_[j] && size != 0 && (row < 0 || size < std::abs(system.row(row)[pivot]))) {
          row = i;
          pivot = j;
        }
      }
    }
    if (row < 0) return false;
    if (std::abs(system.row(row)[pivot]) > 1 && hidden_count(system.row(row)) == 1) {
      substitute_multiple(piece, row, pivot);
      return true;
    }
    std::vector<int64_t> steps(system.columns());
    reduction_steps(system.row(row), pivot, steps);
    system.shear(pivot, steps);
    return true;
  }

  // For a * x + e = c, with e visible: the other rows get (c - e) / a for x, and a quotient takes
  // the place of x in this one, where it says that a divides c - e.
  void substitute_multiple(Piece& piece, int row, int pivot) {
    System& system = piece.system;
    if (!system.box(pivot).is_everything()) system.add_row(system.box(pivot))[pivot] = 1;
    system.box(pivot) = Span::point(0);
    const int64_t sign = system.row(row)[pivot] > 0 ? 1 : -1;
    const int64_t size = sign * system.row(row)[pivot];
    for (int i = 0; i < system.rows(); ++i) {
      const int64_t factor = sign * system.row(i)[pivot];
      if (i == row || factor == 0) continue;
      for (int j = 0; j < system.columns(); ++j) {
        int64_t& cell = system.row(i)[j];
        cell = narrow(Wide{cell} * size - Wide{factor} * system.row(row)[j]);
      }
      Span& limits = system.limits(i);
      const Wide offset = Wide{factor} * system.limits(row).lo;
      if (limits.has_lo()) limits.lo = narrow(Wide{limits.lo} * size - offset);
      if (limits.has_hi()) limits.hi = narrow(Wide{limits.hi} * size - offset);
    }
    const int quotient = add_upper_quotient(piece, row, pivot);
    std::swap(system.row(row)[pivot], system.row(row)[quotient]);
  }

  // Adds the column that is the greatest value of `column` which the row allows.
  static int add_upper_quotient(Piece& piece, int row, int column) {
    const std::span<const int64_t> cells = piece.system.row(row);
    const bool positive = cells[column] > 0;
    const Span& limits = piece.system.limits(row);
    Quotient quotient{{}, positive ? limits.hi : -limits.lo, std::abs(cells[column])};
    for (int64_t cell : cells) quotient.numerator.push_back(positive ? -cell : cell);
    quotient.numerator[column] = 0;
    piece.quotients.push_back(std::move(quotient));
    return piece.system.add_column();
  }

  // Whether each row where the column has a coefficient above 1 has no other hidden column.
  bool is_alone(const System& system, int column) const {
    for (int i = 0; i < system.rows(); ++i) {
      if (std::abs(system.row(i)[column]) > 1 && hidden_count(system.row(i)) > 1) return false;
    }
    return true;
  }

  // Rewrites each a * x <= e as x <= e // a, after which eliminating x is exact.
  static void round_upper_bounds(Piece& piece, int column) {
    System& system = piece.system;
    for (int i = 0, rows = system.rows(); i < rows; ++i) {
      const int64_t coefficient = system.row(i)[column];
      const Span limits = system.limits(i);
      if (std::abs(coefficient) <= 1 || !(coefficient > 0 ? limits.has_hi() : limits.has_lo())) {
        continue;
      }
      const int quotient = add_upper_quotient(piece, i, column);
      system.limits(i) = coefficient > 0 ? Span::at_least(limits.lo) : Span::at_most(limits.hi);
      const std::span<int64_t> bound = system.add_row(Span::at_most(0));
      bound[column] = 1;
      bound[quotient] = -1;
    }
  }

  std::optional<int> cheapest_column(const System& system) const {
    std::optional<int> best;
    std::tuple<int, int64_t, int> best_rank;
    for (int j = 0; j < original_columns(); ++j) {
      const System::Elimination e = hidden_[j] ? system.preview(j) : System::Elimination{};
      if (e.rows == 0) continue;
      const int effort = e.exact ? 0 : is_alone(system, j) ? 1 : 2;
      const std::tuple<int, int64_t, int> rank(effort, e.largest, e.growth);
      if (!best || rank < best_rank) {
        best = j;
        best_rank = rank;
      }
    }
    return best;
  }

  std::vector<bool> hidden_;
  Budget& budget_;
  std::vector<Piece> pieces_;
};

}  // namespace

std::vector<Piece> project(System system, std::vector<bool> hidden, Budget& budget) {
  Projector projector(std::move(hidden), budget);
  projector.run({std::move(system), {}});
  return projector.take_pieces();
}

}  // namespace loopwright::arith
