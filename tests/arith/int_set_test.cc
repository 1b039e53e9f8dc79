#include "arith/int_set.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "arith/scene.h"
#include "support/errors.h"
#include "support/random_queries.h"

namespace loopwright {
namespace {

std::string box_of(const IntSet& set, Scene& scene) {
  std::string text;
  for (const auto& [lo, hi, exact] : set.bounding_box(scene.analyzer)) {
    text += (exact ? "[" : "~[") + (lo.defined() ? to_string(lo) : "none") + ", " +
            (hi.defined() ? to_string(hi) : "none") + "]";
  }
  return text;
}

std::string eliminated(Scene& scene, std::string_view condition) {
  const Var hidden[] = {scene.var("o"), scene.var("j")};
  const std::optional<Expr> result = eliminate(scene.analyzer, hidden, scene(condition));
  return result ? to_string(*result) : "none";
}

TEST(Eliminate, GivesReadableConditions) {
  Scene scene;
  EXPECT_EQ(eliminated(scene, "i < j and j < n"), "i < n - 1");
  EXPECT_EQ(eliminated(scene, "i == o * 4"), "i % 4 == 0");
  EXPECT_EQ(eliminated(scene, "i == o * 16 + j and 0 <= j and j < 4"), "i % 16 <= 3");
  EXPECT_EQ(eliminated(scene, "i == o * 4 + j and 0 <= j and j < 4 and 0 <= o and o < 8"),
            "0 <= i and i < 32");
  EXPECT_EQ(eliminated(scene, "i == j and j < m * n"), "i < m * n");
  EXPECT_EQ(eliminated(scene, "i == o * n"), "none");
  EXPECT_EQ(eliminated(scene, "i == I[j]"), "none");
}

TEST(IntSet, BoundsTilesWithSymbolicSizes) {
  Scene scene;
  scene.loop("t", "(n + 15) // 16");
  const Var i = scene.var("i");
  const Var k = scene.var("k");
  const IntSet tile = IntSet::box({{scene("t * 16"), 16}}) & IntSet::box({{0, scene("n")}});
  EXPECT_EQ(box_of(tile, scene), "[t * 16, T.min(t * 16 + 15, n - 1)]");
  const IntSet taps({i, k}, tile.contains({i}) && -1 <= k && k <= 1);
  EXPECT_EQ(box_of(taps.image({i, k}, {i + k}), scene), "[t * 16 - 1, T.min(n, t * 16 + 16)]");
  EXPECT_EQ(box_of(IntSet::box({{0, scene("n")}}).image({i}, {i * 3 + 1, i / 4}), scene),
            "[1, n * 3 - 2][0, (n - 1) // 4]");
  EXPECT_EQ(box_of(IntSet({i}, i >= 3), scene), "[3, none]");
  EXPECT_EQ(box_of(IntSet::box({{0, 4}}).image({i}, {i * scene("n")}), scene), "~[0, none]");
}

TEST(IntSet, ComparesUnderFactsAndGivesCounterexamples) {
  Scene scene;
  const Var o = scene.var("o");
  const Var i = scene.var("i");
  const IntSet all = IntSet::box({{0, scene("n")}});
  const IntSet tiles = IntSet::box({{0, scene("n // 4")}, {0, 4}}).image({o, i}, {o * 4 + i});
  EXPECT_EQ(tiles.is_subset_of(all, scene.analyzer).answer, Answer::yes);
  const Verdict verdict = all.equals(tiles, scene.analyzer);
  ASSERT_EQ(verdict.answer, Answer::no);
  const int64_t n = evaluate_at(scene("n"), verdict.point).as_int();
  EXPECT_TRUE(n / 4 * 4 <= verdict.point[0].second && verdict.point[0].second < n);
  EXPECT_EQ(all.equals(tiles, scene.assume("n % 4 == 0").analyzer).answer, Answer::yes);
  EXPECT_EQ((all - tiles).is_empty(scene.analyzer).answer, Answer::yes);
}

TEST(IntSet, SaysWhatItCannotDo) {
  Scene scene;
  const Var i = scene.var("i");
  const IntSet line = IntSet::box({{0, 4}});
  const IntSet scaled = line.image({i}, {i * scene("n")});
  EXPECT_EQ(line.is_subset_of(scaled, scene.analyzer).answer, Answer::unknown);
  EXPECT_EQ(scaled.is_subset_of(IntSet::box({{0, scene("3 * n + 1")}}), scene.analyzer).answer,
            Answer::yes);
  EXPECT_TRUE(throws([&] { line - scaled; }, ErrorCode::unsupported));
  EXPECT_TRUE(throws([&] { line | IntSet::empty(2); }, ErrorCode::invalid_argument, {"rank"}));
  EXPECT_TRUE(throws([&] { line.project({1}); }, ErrorCode::invalid_argument, {"dimension 1"}));
  EXPECT_TRUE(throws([&] { IntSet({i, i}, i < 1); }, ErrorCode::invalid_argument, {"\"i\""}));
}

// Two random sets of pairs in a square, and a random map, all with one parameter.
struct RandomSets {
  static constexpr int kSide = 5;

  explicit RandomSets(uint64_t seed) {
    QueryGenerator random(Family::quasi_affine, seed);
    while (query.variables.size() != 3) query = random.small();
    for (Variable& variable : query.variables) variable = {variable.var, 0, kSide - 1};
    query.facts.clear();
    dimensions = {query.variables[0].var, query.variables[1].var};
    first = random.condition(1);
    second = random.condition(1);
    map = random.value(2);
  }
  IntSet set(const Expr& condition) const {
    return IntSet(dimensions, condition) & IntSet::box({{0, kSide}, {0, kSide}});
  }
  const Var& parameter() const { return query.variables[2].var; }

  Query query;
  std::vector<Var> dimensions;
  Expr first;
  Expr second;
  Expr map;
};

TEST(IntSet, AlgebraAgreesWithEnumeration) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const RandomSets s(seed);
    const IntSet a = s.set(s.first);
    const IntSet b = s.set(s.second);
    const std::vector<Expr> at = {s.dimensions[0], s.dimensions[1]};
    const Expr in[] = {(a | b).contains(at), (a & b).contains(at), (a - b).contains(at),
                       a.project({1, 0}).preimage(s.dimensions, {at[1], at[0]}).contains(at)};
    bool subset = true;
    for_each_point(s.query, [&](const Point& point) {
      const bool x = holds_at(s.first, point);
      const bool y = holds_at(s.second, point);
      const bool expected[] = {x || y, x && y, x && !y, x};
      for (int k = 0; k < 4; ++k) ASSERT_EQ(holds_at(in[k], point), expected[k]) << seed;
      subset &= !x || y;
    });
    Analyzer analyzer;
    analyzer.bind(s.parameter(), {0, RandomSets::kSide});
    EXPECT_EQ(a.is_subset_of(b, analyzer).answer, subset ? Answer::yes : Answer::no) << seed;
  }
}

TEST(IntSet, ImagesAndTheirBoxesAgreeWithEnumeration) {
  int exact_boxes = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const RandomSets s(seed);
    std::map<int64_t, std::set<int64_t>> images;  // By the parameter.
    for_each_point(s.query, [&](const Point& point) {
      if (holds_at(s.first, point))
        images[point[2].second].insert(evaluate_at(s.map, point).as_int());
    });
    const IntSet image = s.set(s.first).image(s.dimensions, {s.map});
    const Var y("y");
    const Expr inside = image.contains({y});
    Analyzer analyzer;
    analyzer.bind(s.parameter(), {0, RandomSets::kSide});
    const Extremes box = image.bounding_box(analyzer)[0];
    exact_boxes += box.exact ? 1 : 0;
    for (const auto& [parameter, values] : images) {
      const int64_t lo = evaluate_at(box.min, {{s.parameter(), parameter}}).as_int();
      const int64_t hi = evaluate_at(box.max, {{s.parameter(), parameter}}).as_int();
      EXPECT_TRUE(lo <= *values.begin() && *values.rbegin() <= hi);
      EXPECT_TRUE(!box.exact || (lo == *values.begin() && hi == *values.rbegin()));
      for (int64_t value = *values.begin() - 2; value <= *values.rbegin() + 2; ++value) {
        ASSERT_EQ(holds_at(inside, {{s.parameter(), parameter}, {y, value}}),
                  values.contains(value));
      }
    }
  }
  EXPECT_GE(exact_boxes, 50);
}

}  // namespace
}  // namespace loopwright
