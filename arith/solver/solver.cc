#include "arith/solver/solver.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <tuple>

#include "arith/solver/lattice.h"

namespace loopwright::arith {
namespace {

using Vector = absl::InlinedVector<int64_t, 32>;
using Slices = System::Slices;

constexpr int kMaxDepth = 1000;
// An elimination that adds more inequalities than this is the start of an explosion.
constexpr int kCheapGrowth = 2;

Wide dot(std::span<const int64_t> a, const std::vector<int64_t>& b) {
  Wide sum = 0;
  for (size_t j = 0; j < a.size(); ++j) {
    if (a[j] != 0 && __builtin_add_overflow(sum, Wide{a[j]} * b[j], &sum)) throw GiveUp{};
  }
  return sum;
}

// The column with the smallest nonzero coefficient, or -1. Among equals the one with the loosest
// box wins, since a shear turns that box into a row.
int smallest_entry(std::span<const int64_t> row, const System& system) {
  int best = -1;
  for (int j = 0; j < system.columns(); ++j) {
    if (row[j] == 0) continue;
    if (best < 0 || std::abs(row[j]) < std::abs(row[best]) ||
        (std::abs(row[j]) == std::abs(row[best]) &&
         system.box(j).width() > system.box(best).width())) {
      best = j;
    }
  }
  return best;
}

bool some_row_resists(const System& system, int column, int64_t direction) {
  for (int i = 0; i < system.rows(); ++i) {
    const int64_t coefficient = system.row(i)[column];
    if (coefficient == 0) continue;
    const bool rises = (coefficient > 0) == (direction > 0);
    if (rises ? system.limits(i).has_hi() : system.limits(i).has_lo()) return true;
  }
  return false;
}

// The row or column that takes the fewest values.
Slices thinnest(const System& system) {
  Slices best{0, {}};
  for (int i = 0; i < system.rows(); ++i) {
    const Span values = meet(system.limits(i), system.activity(system.row(i)));
    if (values.width() < best.values.width()) best = {i, values};
    for (int j = 0; j < system.columns(); ++j) {
      if (system.row(i)[j] != 0 && system.box(j).width() < best.values.width()) {
        best = {-1 - j, system.box(j)};
      }
    }
  }
  return best;
}

Wide count(const std::vector<Slices>& all) {
  Wide sum = 0;
  for (const Slices& slices : all) sum += Wide{slices.values.width()} + 1;
  return sum;
}

class Omega {
 public:
  Omega(int columns, Budget& budget) : budget_(budget), point_(columns) {}

  // Consumes the system. On success point_ holds an optimal point, in the system's coordinates.
  bool run(System& system, Vector& objective) {
    if (++depth_ > kMaxDepth) throw GiveUp{};
    const bool found = step(system, objective);
    --depth_;
    return found;
  }

  bool unbounded() const { return unbounded_; }
  std::vector<int64_t> take_point() { return std::move(point_); }

 private:
  bool step(System& system, Vector& objective) {
    do {
      if (!system.normalize(budget_)) return false;
    } while (settle_objective(system, objective));
    if (corner_fits(system, objective)) return true;

    int equality = -1;
    int pivot = -1;
    for (int i = 0; i < system.rows(); ++i) {
      if (!system.limits(i).is_point()) continue;
      const int j = smallest_entry(system.row(i), system);
      if (pivot < 0 || std::abs(system.row(i)[j]) < std::abs(system.row(equality)[pivot])) {
        equality = i;
        pivot = j;
      }
    }
    if (equality >= 0) return reduce(system, objective, system.row(equality), pivot);

    // The objective becomes a single column, which is eliminated last.
    const int target = smallest_entry(objective, system);
    if (std::count(objective.begin(), objective.end(), 0) < system.columns() - 1) {
      return reduce(system, objective, objective, target);
    }
    return eliminate_one(system, objective, target);
  }

  // Fixes each column that can move to its best end without harming a row; true if it fixed any.
  bool settle_objective(System& system, Vector& objective) {
    bool fixed = false;
    for (int j = 0; j < system.columns() && !unbounded_; ++j) {
      if (objective[j] == 0) continue;
      Span& box = system.box(j);
      if (!box.is_point()) {
        if (some_row_resists(system, j, -objective[j])) continue;
        const int64_t end = objective[j] > 0 ? box.lo : box.hi;
        // Every system met here lies in a projection of the first, so that one has this ray too,
        // and a polyhedron with a ray and one integer point has integer points all along it.
        unbounded_ = !is_finite(end);
        if (unbounded_) break;
        box = Span::point(end);
        fixed = true;
      }
      objective[j] = 0;
    }
    if (unbounded_) std::fill(objective.begin(), objective.end(), 0);
    return fixed;
  }

  // Tries the best corner of the box, which succeeds at the latest when no row is left.
  bool corner_fits(const System& system, const Vector& objective) {
    for (int j = 0; j < system.columns(); ++j) {
      const Span& box = system.box(j);
      point_[j] = objective[j] == 0 ? box.nearest_zero() : objective[j] > 0 ? box.lo : box.hi;
      if (!is_finite(point_[j])) return false;
    }
    for (int i = 0; i < system.rows(); ++i) {
      if (!system.limits(i).contains(dot(system.row(i), point_))) return false;
    }
    return true;
  }

  // One round of Euclid's algorithm on `row`.
  bool reduce(System& system, Vector& objective, std::span<const int64_t> row, int pivot) {
    Vector steps(row.size());
    reduction_steps(row, pivot, steps);
    system.shear(pivot, steps);
    if (objective[pivot] != 0) {
      for (size_t j = 0; j < steps.size(); ++j) {
        objective[j] = checked_mul_add(objective[j], -objective[pivot], steps[j]);
      }
    }
    if (!run(system, objective)) return false;
    point_[pivot] = narrow(point_[pivot] - dot(steps, point_));
    return true;
  }

  bool eliminate_one(System& system, Vector& objective, int target) {
    int column = -1;
    System::Elimination best;
    const auto rank = [](const System::Elimination& e) {
      return std::tuple(!e.exact, e.exact ? e.growth : e.largest, e.exact ? e.largest : e.growth);
    };
    for (int j = 0; j < system.columns(); ++j) {
      if (j == target || system.box(j).is_point()) continue;
      const System::Elimination candidate = system.preview(j);
      if (candidate.rows > 0 && (column < 0 || rank(candidate) < rank(best))) {
        column = j;
        best = candidate;
      }
    }
    if (!best.exact || best.growth > kCheapGrowth) {
      if (const std::optional<bool> found = by_branching(system, objective, target)) return *found;
    }
    if (best.exact) return through_shadow(system, objective, column, System::Shadow::real).extended;

    System shadow = system;
    Vector goal = objective;
    const Attempt relaxed = through_shadow(shadow, goal, column, System::Shadow::real);
    if (!relaxed.found || relaxed.extended) return relaxed.extended;
    return split(system, objective, column, target);
  }

  // It gets half of the steps, and only one failure.
  std::optional<bool> by_branching(const System& system, const Vector& objective, int target) {
    if (branching_failed_) return std::nullopt;
    const int64_t steps = budget_.left() / 2;
    Budget share(steps);
    const int sign = target >= 0 && objective[target] < 0 ? -1 : 1;
    Solution solution = branch_and_bound(system, target, sign, share);
    budget_.spend(steps - share.left());
    branching_failed_ = solution.status == Solution::Status::unknown;
    if (branching_failed_) return std::nullopt;
    if (solution.status == Solution::Status::empty) return false;
    unbounded_ |= solution.status == Solution::Status::unbounded;
    point_ = std::move(solution.point);
    return true;
  }

  struct Attempt {
    bool found = false;
    bool extended = false;
  };
  Attempt through_shadow(System& system, Vector& objective, int column, System::Shadow shadow) {
    const size_t start = trail_.size();
    for (int i = 0; i < system.rows(); ++i) {
      const std::span<const int64_t> row = system.row(i);
      if (row[column] == 0) continue;
      trail_.insert(trail_.end(), {system.limits(i).lo, system.limits(i).hi});
      trail_.insert(trail_.end(), row.begin(), row.end());
    }
    Span values = system.box(column);
    system.eliminate(column, shadow, budget_);
    const bool found = run(system, objective);
    for (size_t at = start; found && at < trail_.size(); at += point_.size() + 2) {
      const std::span<const int64_t> row(&trail_[at + 2], point_.size());
      const Span rest = shift({trail_[at], trail_[at + 1]}, -dot(row, point_));
      values = meet(values, unscale(rest, row[column]));
    }
    trail_.resize(start);
    if (!found || values.is_empty()) return {found, false};
    point_[column] = values.nearest_zero();
    return {true, true};
  }

  // Searches the dark shadow and the splinters, or the slices of a thin direction if they are
  // fewer. On entry point_ is the optimum of the real shadow, which no piece can beat.
  bool split(System& system, const Vector& objective, int column, int target) {
    const int64_t ideal = target >= 0 ? point_[target] : 0;
    std::optional<std::vector<int64_t>> best;
    // Records point_, and asks later pieces for a better one. True if there can be none.
    const auto accept = [&] {
      best = point_;
      if (target < 0 || unbounded_ || point_[target] == ideal) return true;
      Span& box = system.box(target);
      box =
          objective[target] > 0 ? Span{ideal, point_[target] - 1} : Span{point_[target] + 1, ideal};
      return false;
    };

    std::vector<Slices> pieces = system.splinters(column);
    const Slices thin = thinnest(system);
    if (thin.values.width() > 2) {
      System dark = system;
      Vector goal = objective;
      if (through_shadow(dark, goal, column, System::Shadow::dark).extended && accept())
        return true;
    }
    if (thin.values.width() <= 2 || thin.values.width() < count(pieces)) pieces = {thin};
    if (best && system.box(target).width() < count(pieces)) {
      pieces = {{-1 - target, system.box(target)}};
    }
    for (const auto& [row, values] : pieces) {
      for (int64_t value = values.lo; value <= values.hi; ++value) {
        budget_.spend(1);
        System piece = system.slice(row, value);
        Vector goal = objective;
        if (run(piece, goal) && accept()) return true;
      }
    }
    if (best) point_ = *best;
    return best.has_value();
  }

  Budget& budget_;
  std::vector<int64_t> point_;
  std::vector<int64_t> trail_;  // The rows of eliminated columns: lo, hi, coefficients.
  bool unbounded_ = false;
  bool branching_failed_ = false;
  int depth_ = 0;
};

}  // namespace

Solution solve(System system, Budget& budget, std::span<const int64_t> objective) {
  Vector goal(objective.begin(), objective.end());
  goal.resize(system.columns());
  Omega search(system.columns(), budget);
  try {
    if (!search.run(system, goal)) return {Solution::Status::empty};
  } catch (const GiveUp&) {
    return {Solution::Status::unknown};
  }
  return {search.unbounded() ? Solution::Status::unbounded : Solution::Status::found,
          search.take_point()};
}

}  // namespace loopwright::arith
