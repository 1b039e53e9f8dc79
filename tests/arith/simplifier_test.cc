#include <gtest/gtest.h>

#include "arith/scene.h"
#include "arith/simplifier/division_rules.h"
#include "arith/terms/raise.h"
#include "ir/traverse.h"
#include "support/random_queries.h"

namespace loopwright {
namespace {

using Rewrites = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// An empty right side means that the expression stays as it is.
void expect_rewrites(Scene& scene, Rewrites rewrites) {
  for (const auto& [from, to] : rewrites) {
    const std::string expected = to_string(scene(to.empty() ? from : to));
    EXPECT_EQ(scene.simplify(from), expected) << "from " << from;
    EXPECT_EQ(scene.simplify(expected), expected) << "again, from " << from;
  }
}

TEST(Simplifier, OrdersTermsAsTheirLoopsNest) {
  expect_rewrites(Scene().loop("o", "8").loop("i", "16").loop("j", "n"),
                  {{"i + 16 * o", "o * 16 + i"},
                   {"3 + j + n * i - 1", "i * n + j + 2"},
                   {"(o + 1) * 16 - o * 16 + i", "i + 16"},
                   {"0 - i + 7", "7 - i"},
                   {"0 - o * 16 + n", "n - o * 16"},
                   {"(o * 16 + i) * n + j", ""},
                   {"(i + 1) * n - n * i", "n"},
                   {"m * n", ""}});
}

TEST(Simplifier, RemovesDivisionsThatFactsDecide) {
  expect_rewrites(Scene().loop("o", "8").loop("i", "4").loop("f", "1000").assume("n % 16 == 0"),
                  {{"(o * 4 + i) // 4", "o"},
                   {"(o * 4 + i) % 4", "i"},
                   {"(o * 4 + i) // 12", "o // 3"},
                   {"(o * 4 + i) % 12", "o % 3 * 4 + i"},
                   {"(o * 8 + f) // 4", "o * 2 + f // 4"},
                   {"f // 4 // 5", "f // 20"},
                   {"f % 12 % 4", "f % 4"},
                   {"f % 12 // 4 % 3", "f % 12 // 4"},
                   {"(n + 15) // 16", "n // 16"},
                   {"(n + 15) // 16 * 16", "n"},
                   {"(o * n + i) % 4", "i"},
                   {"(m + 15) // 16", ""},
                   {"T.truncdiv(o * 4 + i, 4)", "o"},
                   {"T.truncdiv(f, 3)", ""},
                   {"T.truncdiv(12 * q + 7, 4)", "T.truncdiv(q * 12 + 7, 4)"}});
  expect_rewrites(Scene().loop("o", "8").loop("i", "5").assume("o * 5 + i < 32"),
                  {{"(o * 5 + i) // 32", "0"}, {"(o * 5 + i) % 32", "o * 5 + i"}});
}

TEST(Simplifier, PutsDigitsTogether) {
  expect_rewrites(Scene().loop("f", "1000").loop("i", "9"),
                  {{"f // 8 * 8 + f % 8", "f"},
                   {"f // 12 * 12 + f % 12 // 4 * 4 + f % 4 + i", "f + i"},
                   {"f // 4 // 3 * 24 + f // 4 % 3 * 8 + f % 4 * 2", "f * 2"},
                   {"f // 4 % 3 * 4 + f % 4", "f % 12"},
                   {"f - f // 8 * 8", "f % 8"},
                   {"f // 8 * 9 + f % 8", "f + f // 8"}});
}

TEST(Simplifier, HandlesSymbolicDivisors) {
  expect_rewrites(Scene().loop("i", "m").loop("j", "n").loop("k", "p"),
                  {{"(i * n + j) // n", "i"},
                   {"(i * n + j) % n", "j"},
                   {"((i * n + j) * p + k) // p % n", "j"},
                   {"((i * n + j) * p + k) // (n * p)", "i"},
                   {"j % n + n // n", "j + 1"},
                   {"i * n + j < m * n", "True"}});
  expect_rewrites(Scene().loop("f", "m * n * p"),
                  {{"f // p * p + f % p", "f"},
                   {"(f // p // n * n + f // p % n) * p + f % p", "f"},
                   {"f // (n * p) * (n * p) + f % (n * p) // p * p + f % p", "f"},
                   {"f // p // n % m", "f // p // n"}});
  // With n = 0 both parts are 0.
  expect_rewrites(Scene().loop("f", "10"), {{"f // n * n + f % n", ""}, {"n // n", ""}});
}

TEST(Simplifier, RemovesExtremaThatFactsDecide) {
  expect_rewrites(Scene().loop("t", "(n + 7) // 8").loop("i", "m"),
                  {{"T.min(1, m - i)", "1"},
                   {"T.max(0, t * 8)", "t * 8"},
                   {"T.min(n, t * 8 + 8) - t * 8", "T.min(n - t * 8, 8)"},
                   {"T.min(T.min(i, 8), 4)", "T.min(i, 4)"},
                   {"T.max(T.min(i, 8), 8)", "8"},
                   {"T.min(8, n - t * 8)", ""}});
}

TEST(Simplifier, KeepsTheShapeOfComparisons) {
  expect_rewrites(Scene().loop("o", "100").loop("i", "16"),
                  {{"o * 16 + i < n", ""},
                   {"n > i", ""},
                   {"0 <= o * 16 + i - 1", "1 <= o * 16 + i"},
                   {"i + o + 3 < n + o + 1", "i + 2 < n"},
                   {"i + 1 < 9", "i < 8"},
                   {"o * 16 + i < 96", "o < 6"},
                   {"o * 16 + i < 97", ""},
                   {"o * 2 == i * 4 + 1", "False"},
                   {"not i < n", "i >= n"},
                   {"i < 16 and o < n", "o < n"},
                   {"i < 8 and i < 4", "i < 4"},
                   {"i < 4 or i >= 4", "True"},
                   {"flag and flag", "flag"}});
}

TEST(Simplifier, KeepsTheTruthOfAComparisonWithAQuotient) {
  Query query;
  const Var a("a");
  const Var t("t");
  query.variables = {{a, -2, 2}, {t, 0, 47}};
  const Expr simple = query.analyzer().simplify(6 * a < t % 24 / 4);
  int count = 0;
  for_each_point(query, [&](const Point& point) { count += holds_at(simple, point) ? 1 : 0; });
  EXPECT_EQ(count, 136);
}

TEST(Simplifier, KeepsLoadsInBounds) {
  expect_rewrites(
      Scene().loop("i", "200"),
      {{"T.if_then_else(i < 100, A[T.min(i, 99)], x)", "T.if_then_else(i < 100, A[i], x)"},
       {"T.Select(i < 100, A[T.min(i, 99)], x)", ""},
       {"T.Select(i < 100, T.min(i, 99), 0)", "T.Select(i < 100, i, 0)"},
       {"T.if_then_else(i < 200, A[i % 100], x)", "A[i % 100]"},
       {"i < 100 and (I[i] > 0 and i < 50)", ""}});
}

TEST(Simplifier, LeavesFloatsDataAndEffectsAlone) {
  Scene scene;
  expect_rewrites(scene.loop("i", "8"), {{"x * 0.0", ""},
                                         {"x - x", ""},
                                         {"not x < 1.0", ""},
                                         {"(z + 1500000000) + 1200000000", ""},
                                         {"z + 1 > z", ""},
                                         {"A[i + 0] + A[i * 2 // 2]", "A[i] + A[i]"},
                                         {"T.max(B[i], T.uint8(0))", "B[i]"}});
  const Expr call = to_index(call_extern(i32, "next", {}));
  const Expr twice = make_op(Op::sub, {call, call});
  EXPECT_TRUE(scene.analyzer.simplify(twice).same_as(twice));
  EXPECT_TRUE(scene.analyzer.simplify(to_index(cast(i8, scene("i")))).same_as(scene("i")));
}

TEST(Simplifier, KeepsVariablesAndUnchangedNodes) {
  Scene scene;
  scene.loop("i", "1").loop("j", "8").analyzer.define(scene.var("v"), scene("j + 1"));
  expect_rewrites(scene, {{"i * 8 + j", ""}, {"T.max(v, 1)", "v"}});
  const Expr simple = scene("A[j * 4 + v]");
  EXPECT_TRUE(scene.analyzer.simplify(simple).same_as(simple));
}

// Tries one rule alone on a random division; returns whether it applied.
bool check_rule(const arith::DivisionRule& rule, uint64_t seed) {
  QueryGenerator random(Family::digits, seed);
  Query query = random.small();
  const Expr divisor = rule.symbolic ? random.value(0) : Expr(random.pick(2, 8));
  const Expr shapes[] = {random.value(1), random.value(0) * divisor + random.value(0),
                         random.value(0) / random.pick(2, 4), random.value(0) % (divisor * 2)};
  const Expr dividend = shapes[seed % 4];
  const bool is_quotient = random.pick(0, 1) == 0;

  arith::Knowledge knowledge;
  for (const auto& [var, lo, hi] : query.variables) knowledge.bind(var, {*lo, *hi - *lo + 1});
  for (const Expr& fact : query.facts) knowledge.assume(knowledge.condition(fact));
  const arith::Division division{
      is_quotient ? arith::AtomKind::quotient : arith::AtomKind::remainder,
      knowledge.value(dividend), knowledge.value(divisor)};
  bool printable = division.b.is_constant() != rule.symbolic;
  walk(dividend, [&](const Expr& node) { printable &= node.op() < Op::truncdiv; });
  const auto result = printable ? rule.apply(knowledge, division) : std::nullopt;
  if (!result) return false;
  const Expr before = make_op(is_quotient ? Op::floordiv : Op::floormod, {dividend, divisor});
  const Expr after = arith::raise(knowledge, *result);
  for_each_point(query, [&](const Point& point) {
    ASSERT_EQ(evaluate_at(before, point), evaluate_at(after, point))
        << rule.name << ": " << to_string(before) << " is not " << to_string(after);
  });
  return true;
}

TEST(Simplifier, EachDivisionRuleAppliesAndKeepsTheValue) {
  for (const arith::DivisionRule& rule : arith::division_rules()) {
    int applied = 0;
    for (uint64_t seed = 0; seed < 2000 && applied < 60; ++seed)
      applied += check_rule(rule, seed) ? 1 : 0;
    EXPECT_GE(applied, 20) << rule.name;
  }
}

}  // namespace
}  // namespace loopwright
