#include "arith/solver/lattice.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "arith/solver/simplex.h"

namespace loopwright::arith {
namespace {

// Wider rows count as this wide, which keeps the weights within the precision of a double.
constexpr int64_t kWidest = int64_t{1} << 24;
constexpr int kPatience = 6;
constexpr int kMaxBranchDepth = 400;

// Floats only choose the column operations. Those are exact, so rounding cannot cause an error.
class BasisReduction {
 public:
  BasisReduction(System& system, std::vector<double> weights)
      : system_(system),
        weights_(std::move(weights)),
        orthogonal_(weights_.size() * system.columns()),
        norms_(system.columns()) {}

  void run(Budget& budget) {
    for (int k = 0; k < system_.columns();) {
      budget.spend(1);
      const double overlap = reduce_column(k);
      if (k == 0 || norms_[k] >= (0.75 - overlap * overlap) * norms_[k - 1]) {
        ++k;
        continue;
      }
      for (int i = 0; i < system_.rows(); ++i) std::swap(system_.row(i)[k], system_.row(i)[k - 1]);
      --k;
    }
  }

 private:
  double* orthogonal(int j) { return &orthogonal_[j * weights_.size()]; }

  // Shortens column k by the earlier ones and orthogonalizes it. Returns its share of column k - 1.
  double reduce_column(int k) {
    const int rows = system_.rows();
    double* const own = orthogonal(k);
    const auto load = [&] {
      for (int i = 0; i < rows; ++i) own[i] = static_cast<double>(system_.row(i)[k]) * weights_[i];
    };
    const auto share = [&](int j) {
      return std::inner_product(own, own + rows, orthogonal(j), 0.0) / norms_[j];
    };
    load();
    for (int j = k - 1; j >= 0; --j) {
      const double exact = share(j);
      if (!(std::abs(exact) < 1e18)) throw GiveUp{};
      if (std::abs(exact) < 0.51) continue;
      const int64_t times = std::llround(exact);
      for (int i = 0; i < rows; ++i) {
        system_.row(i)[k] = checked_mul_add(system_.row(i)[k], -times, system_.row(i)[j]);
      }
      load();
    }
    double last = 0;
    for (int j = 0; j < k; ++j) {
      last = share(j);
      for (int i = 0; i < rows; ++i) own[i] -= last * orthogonal(j)[i];
    }
    norms_[k] = std::inner_product(own, own + rows, own, 0.0);
    return last;
  }

  System& system_;
  std::vector<double> weights_;
  std::vector<double> orthogonal_;
  std::vector<double> norms_;
};

// The system over `columns` alone, in a reduced basis. Its first rows are those columns, and its
// last is the objective.
System reduced(const System& system, std::span<const int> columns, int target, int sign,
               Budget& budget) {
  System result(static_cast<int>(columns.size()));
  result.reserve(result.columns() + system.rows() + 1);
  std::vector<double> weights;
  const auto add_row = [&](const Span& limits, const Span& reach) {
    const int64_t width = std::clamp<int64_t>(meet(limits, reach).width(), 0, kWidest);
    weights.push_back(1 / static_cast<double>(1 + width));
    return result.add_row(limits);
  };
  for (size_t k = 0; k < columns.size(); ++k) add_row(system.box(columns[k]), {})[k] = 1;
  for (int i = 0; i < system.rows(); ++i) {
    const std::span<int64_t> cells = add_row(system.limits(i), system.activity(system.row(i)));
    for (size_t k = 0; k < columns.size(); ++k) cells[k] = system.row(i)[columns[k]];
  }
  const std::span<int64_t> objective = add_row({}, {});
  for (size_t k = 0; k < columns.size(); ++k) objective[k] = columns[k] == target ? sign : 0;
  BasisReduction(result, std::move(weights)).run(budget);
  return result;
}

class Branching {
 public:
  // `target` is the place of the objective's column among the first rows, or -1.
  Branching(const System& system, int target, int sign, Budget& budget)
      : simplex_(system, budget),
        budget_(budget),
        columns_(system.columns()),
        objective_row_(system.rows() - 1),
        target_(target),
        sign_(sign) {}

  void explore(int depth) {
    budget_.spend(1);
    if (depth > kMaxBranchDepth) throw GiveUp{};
    if (finished_ || !simplex_.make_feasible()) return;
    if (target_ >= 0 && !unbounded_) unbounded_ = !simplex_.minimize(objective_row_);
    // The last columns of a reduced basis are the thinnest directions.
    int column = columns_ - 1;
    while (column >= 0 && simplex_.numerator(column) % simplex_.denominator() == 0) --column;
    if (column < 0) return accept();
    // A long chain of branches is walking along a thick direction: fix the thinner ones first.
    for (int j = columns_ - 1; depth > kPatience && j > column; --j) {
      if (!simplex_.limits(j).is_point()) return split(j, depth);
    }
    split(column, depth);
  }

  bool unbounded() const { return unbounded_; }
  const std::vector<int64_t>& best() const { return best_; }

 private:
  void split(int column, int depth) {
    const int64_t scale = simplex_.denominator();
    const Wide value = simplex_.numerator(column);
    const int64_t below = narrow(div_down(value, scale));
    const Wide excess = value - Wide{below} * scale;
    Span parts[] = {excess == 0 ? Span::point(below) : Span::none(),
                    Span::at_most(checked_add(below, excess == 0 ? -1 : 0)),
                    Span::at_least(checked_add(below, 1))};
    if (2 * excess > scale) std::swap(parts[1], parts[2]);
    const Span all = simplex_.limits(column);
    for (const Span& part : parts) {
      if (meet(all, part).is_empty()) continue;
      simplex_.set_limits(column, meet(all, part));
      explore(depth + 1);
    }
    simplex_.set_limits(column, all);
  }

  // Keeps the point, and asks for a better one from now on.
  void accept() {
    best_.resize(columns_);
    for (int k = 0; k < columns_; ++k) {
      best_[k] = narrow(simplex_.numerator(columns_ + k) / simplex_.denominator());
    }
    finished_ = target_ < 0 || unbounded_;
    if (finished_) return;
    const int64_t next = checked_add(best_[target_], -sign_);
    const Span better = meet(simplex_.limits(columns_ + target_),
                             sign_ > 0 ? Span::at_most(next) : Span::at_least(next));
    finished_ = better.is_empty();
    if (!finished_) simplex_.set_limits(columns_ + target_, better);
  }

  Simplex simplex_;
  Budget& budget_;
  int columns_;
  int objective_row_;
  int target_;
  int sign_;
  bool unbounded_ = false;
  bool finished_ = false;
  std::vector<int64_t> best_;
};

}  // namespace

Solution branch_and_bound(const System& system, int target, int sign, Budget& budget) {
  std::vector<int> columns;
  int place = -1;
  Solution solution;
  for (int j = 0; j < system.columns(); ++j) {
    solution.point.push_back(system.box(j).nearest_zero());
    if (j == target) place = static_cast<int>(columns.size());
    if (j == target || system.preview(j).rows > 0) columns.push_back(j);
  }
  try {
    Branching search(reduced(system, columns, target, sign, budget), place, sign, budget);
    search.explore(0);
    if (search.best().empty()) return {Solution::Status::empty};
    for (size_t k = 0; k < columns.size(); ++k) solution.point[columns[k]] = search.best()[k];
    solution.status = search.unbounded() ? Solution::Status::unbounded : Solution::Status::found;
  } catch (const GiveUp&) {
    return {Solution::Status::unknown};
  }
  return solution;
}

}  // namespace loopwright::arith
