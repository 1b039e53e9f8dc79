#include "arith/solver/solver.h"

#include <gtest/gtest.h>

#include <functional>
#include <numeric>
#include <optional>
#include <random>
#include <set>

#include "arith/solver/projection.h"

namespace loopwright::arith {
namespace {

using Point = std::vector<int64_t>;
using Status = Solution::Status;

int64_t dot(std::span<const int64_t> a, const Point& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), int64_t{0});
}

bool holds(const System& system, const Point& point, const std::vector<bool>& ignored = {}) {
  for (size_t j = 0; j < point.size(); ++j) {
    if ((j >= ignored.size() || !ignored[j]) && !system.box(j).contains(point[j])) return false;
  }
  for (int i = 0; i < system.rows(); ++i) {
    if (!system.limits(i).contains(dot(system.row(i), point))) return false;
  }
  return true;
}

void for_each_point(const System& system, const std::function<void(const Point&)>& visit,
                    Point point = {}) {
  if (std::ssize(point) == system.columns()) return visit(point);
  const Span box = system.box(point.size());
  for (point.push_back(box.lo); point.back() <= box.hi; ++point.back()) {
    for_each_point(system, visit, point);
  }
}

System random_system(std::mt19937& random, int64_t largest) {
  const auto pick = [&](int64_t lo, int64_t hi) {
    return lo + static_cast<int64_t>(random() % (hi - lo + 1));
  };
  System system(pick(2, 4));
  for (int j = 0; j < system.columns(); ++j) system.box(j) = {pick(-4, 0), pick(0, 4)};
  for (int64_t rows = pick(1, 4); rows > 0; --rows) {
    const int64_t lo = pick(-2 * largest, largest);
    const Span choices[] = {Span::at_least(lo),
                            Span::at_most(-lo),
                            Span::point(lo),
                            {lo, lo + pick(1, 2 * largest)},
                            {lo, lo + pick(1, largest)}};
    for (int64_t& cell : system.add_row(choices[pick(0, 4)])) {
      cell = pick(0, 3) == 0 ? 0 : pick(-largest, largest);
    }
  }
  return system;
}

System make(std::vector<Span> box, const std::vector<std::pair<Point, Span>>& rows) {
  System system(box.size());
  for (size_t j = 0; j < box.size(); ++j) system.box(j) = box[j];
  for (const auto& [cells, limits] : rows) system.add_row(cells, limits);
  return system;
}

Solution run(const System& system, const Point& objective = {}, int64_t steps = 100000) {
  Budget budget(steps);
  return solve(system, budget, objective);
}

TEST(Solver, FindsTheOptimumThatEnumerationFinds) {
  std::mt19937 random(1);
  int feasible = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const System system = random_system(random, trial % 2 == 0 ? 4 : 13);
    Point objective(system.columns());
    for (int64_t& cell : objective) cell = static_cast<int64_t>(random() % 11) - 5;
    std::optional<int64_t> least;
    for_each_point(system, [&](const Point& point) {
      if (holds(system, point)) least = std::min(least.value_or(kInfinity), dot(objective, point));
    });
    const Solution solution = run(system, objective);
    ASSERT_EQ(solution.status, least ? Status::found : Status::empty) << trial;
    if (!least) continue;
    ++feasible;
    ASSERT_TRUE(holds(system, solution.point)) << trial;
    ASSERT_EQ(dot(objective, solution.point), *least) << trial;
  }
  EXPECT_GT(feasible, 1000);
}

TEST(Solver, ProjectsExactly) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 500; ++trial) {
    System system = random_system(random, 5);
    std::vector<bool> hidden(system.columns());
    for (int j = 1; j < system.columns(); ++j) hidden[j] = j == 1 || random() % 2 == 0;
    std::set<Point> image;
    for_each_point(system, [&](Point point) {
      if (!holds(system, point)) return;
      for (size_t j = 0; j < point.size(); ++j) point[j] = hidden[j] ? 0 : point[j];
      image.insert(point);
    });
    Budget budget(1000000);
    const std::vector<Piece> pieces = project(system, hidden, budget);
    for (int j = 0; j < system.columns(); ++j) system.box(j) = hidden[j] ? Span{0, 0} : Span{-5, 5};
    for_each_point(system, [&](const Point& point) {
      const bool inside = std::any_of(pieces.begin(), pieces.end(), [&](const Piece& piece) {
        Point full = point;
        for (const Quotient& q : piece.quotients) {
          full.push_back(div_down(dot(q.numerator, full) + q.constant, q.divisor));
        }
        return holds(piece.system, full, hidden);
      });
      ASSERT_EQ(inside, image.contains(point)) << trial;
    });
  }
}

TEST(Solver, TellsIntegersFromRationals) {
  // A parallelogram with area, and no integer point.
  EXPECT_EQ(run(make({{}, {}}, {{{11, 13}, {27, 45}}, {{7, -9}, {-10, 4}}})).status, Status::empty);
  // An unbounded prism with none.
  EXPECT_EQ(run(make({{}, {}, {}}, {{{11, 13, -24}, {27, 45}}, {{7, -9, 2}, {-10, 4}}}), {0, 0, 1})
                .status,
            Status::empty);
}

TEST(Solver, ReportsUnboundedObjectives) {
  const System system = make({Span::at_least(0), {}}, {{{3, -5}, {1, 1}}});
  const Solution solution = run(system, {0, -1});
  EXPECT_EQ(solution.status, Status::unbounded);
  EXPECT_TRUE(holds(system, solution.point));
  EXPECT_EQ(run(system, {0, 1}).point, (Point{2, 1}));
}

TEST(Solver, TakesTheSameStepsForAnyExtent) {
  const auto steps = [](int64_t tiles) {
    // The greatest (19 t + i) // 13 - 19 t // 13.
    const System system = make({{0, tiles}, {0, 18}, {}, {}},
                               {{{19, 1, -13, 0}, {0, 12}}, {{19, 0, 0, -13}, {0, 12}}});
    const Point objective = {0, 0, -1, 1};
    Budget budget(1000);
    EXPECT_EQ(dot(objective, solve(system, budget, objective).point), -2);
    return 1000 - budget.left();
  };
  EXPECT_LE(steps(1'000'000'000'000), 2 * steps(10));
}

TEST(Solver, GivesUpOnOverflowAndOnItsBudget) {
  const int64_t big = int64_t{1} << 62;
  const System huge = make({Span::at_least(big), {}}, {{{4, -1}, Span::at_most(0)}});
  EXPECT_EQ(run(huge).status, Status::unknown);
  const System hard = make({{}, {}}, {{{11, 13}, {27, 45}}, {{7, -9}, {-10, 4}}});
  EXPECT_EQ(run(hard, {}, 3).status, Status::unknown);
}

}  // namespace
}  // namespace loopwright::arith
