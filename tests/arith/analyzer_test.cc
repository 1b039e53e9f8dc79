#include "arith/analyzer.h"

#include <gtest/gtest.h>

#include "arith/scene.h"
#include "support/errors.h"
#include "support/random_queries.h"

namespace loopwright {
namespace {

TEST(Proofs, JoinDigitsAndFollowAlignment) {
  Scene scene;
  scene.loop("i", "64").loop("j", "64");
  scene.analyzer.define(scene.var("a"), scene("i * 8 + j * 12"));
  EXPECT_TRUE(scene.proves("j // 32 * 32 + (i // 8 * 4 + j % 32 // 8) % 4 * 8 + j % 8 == j"));
  EXPECT_FALSE(scene.proves("j // 32 * 32 + (i // 8 * 2 + j % 32 // 8) % 4 * 8 + j % 8 == j"));
  EXPECT_TRUE(scene.proves("(a + 6) % 4 == 2"));
  EXPECT_FALSE(scene.proves("a % 8 == 0"));
}

TEST(Bounds, AreExactWhereNoCornerReachesThem) {
  EXPECT_EQ(Scene().loop("i", "10").bounds("i % 4 - i // 4"), "[-2, 3]");
  EXPECT_EQ(Scene().loop("i", "10").loop("j", "10").assume("i + j > 2").bounds("i // 2 + j"),
            "[1, 13]");
}

TEST(Bounds, AreExactForTilesHalosAndGuards) {
  EXPECT_EQ(Scene().loop("t", "4").bounds("T.min(130, t * 40 + 43) - T.max(0, t * 40 - 1)"),
            "[11, 44]");
  EXPECT_EQ(Scene()
                .loop("t", "9")
                .loop("i", "12")
                .assume("0 <= t * 8 + i - 2")
                .assume("t * 8 + i - 2 < 70")
                .bounds("t * 8 + i - 2 - T.max(0, t * 8 - 2)"),
            "[0, 11]");
  EXPECT_EQ(Scene()
                .loop("t", "1000000000000")
                .loop("i", "17")
                .bounds("(t * 17 + i) // 11 - t * 17 // 11"),
            "[0, 2]");
}

TEST(Bounds, UseFactsAboutSizes) {
  EXPECT_EQ(Scene().loop("i", "n").bounds("T.min(1, n - i)"), "[1, 1]");
  EXPECT_EQ(Scene().loop("t", "(n + 7) // 8").bounds("T.min(8, n - t * 8)"), "[1, 8]");
  EXPECT_EQ(Scene().assume("n % 8 == 0").loop("t", "(n + 7) // 8").bounds("T.min(8, n - t * 8)"),
            "[8, 8]");
  EXPECT_EQ(Scene().loop("i", "n").bounds("n - i"), "[1, none]");
  EXPECT_EQ(Scene().loop("i", "n").bounds("i < n"), "[1, 1]");
}

TEST(Bounds, ReportContradictionsAmongOtherVariables) {
  EXPECT_EQ(Scene().loop("i", "0").bounds("j"), "empty");
  EXPECT_EQ(Scene().loop("k", "4").assume("i < j and j < i").bounds("k"), "empty");
  EXPECT_EQ(Scene().assume("i * 2 == j * 4 + 1").bounds("3"), "empty");
  EXPECT_TRUE(Scene().assume("i < j and j < i").proves("False"));
}

TEST(Bounds, OfDeeplyNestedExtremaAreSoundAndInexact) {
  Query query;
  for (const char* name : {"i", "j", "k"}) query.variables.push_back({Var(name), -4, 4});
  query.value = query.variables[0].var;
  for (int level = 0; level < 40; ++level) {
    const Expr other =
        query.variables[level % 3].var * (level % 7 - 3) + query.variables[(level + 1) % 3].var;
    query.value = level % 2 == 0 ? min(query.value + 1, other + 9) : max(query.value - 2, other);
  }
  query.condition = query.value < 5;
  const Answers answers(query);
  EXPECT_FALSE(answers.bounds.exact);
  EXPECT_TRUE(answers.bounds.min && answers.bounds.max);
  EXPECT_EQ(unsoundness(query, answers), "");
}

TEST(Bounds, OfDivisionsAvoidWellKnownFaults) {
  Scene scene;
  scene.loop("a", "108").loop("g", "16").assume("q == -1");
  EXPECT_EQ(scene.bounds("((a % 36) // 3 * 3) % 6"), "[0, 3]");
  EXPECT_TRUE(scene.proves("((a % 36) // 3 * 3) % 6 % 3 == 0"));
  EXPECT_EQ(scene.simplify("((a % 36) // 3 * 3) % 6"), "a % 36 // 3 % 2 * 3");
  EXPECT_EQ(scene.bounds("T.truncdiv(12 * q + 7, 4)"), "[-1, -1]");
  EXPECT_EQ(scene.bounds("(n * 72 + 47) % 48"), "[23, 47]");
  EXPECT_EQ(scene.bounds("6 * g + 101 < 99"), "[0, 0]");
  EXPECT_EQ(scene.bounds("a // 0 + a % 0"), "[0, 0]");
}

TEST(Bounds, OfDataWrap) {
  EXPECT_EQ(Scene().assume("1 <= u and u <= 3").bounds("u * 1500000000 + 900000000"),
            "[1105032704, 3900000000]");
  EXPECT_EQ(
      Scene().assume("100 <= w and w <= 160").bounds("T.max(T.Cast(\"int8\", w), T.int8(20))"),
      "[20, 127]");
  EXPECT_EQ(Scene().assume("z == -2147483648").bounds("(z + 6) // 7"), "[-306783378, -306783378]");
  EXPECT_EQ(Scene().assume("z == -2000000000").bounds("(z + 1500000000) + 1200000000"),
            "[700000000, 700000000]");
  EXPECT_EQ(Scene().loop("i", "70000").loop("j", "40000").bounds("i * 40000 + j"),
            "[0, 2799999999]");
  EXPECT_FALSE(Scene().proves("z + 1 > z"));
  EXPECT_FALSE(Scene().proves("big + 1 > big"));
  EXPECT_EQ(Scene().bounds("B[i]"), "[0, 255]");
  EXPECT_EQ(Scene().bounds("I[i] - I[i]"), "[0, 0]");
}

TEST(Bounds, SurviveNumbersThatOverflow) {
  EXPECT_EQ(Scene().loop("i", "4611686018427387904").bounds("i * 4"), "~[0, none]");
  EXPECT_EQ(Scene().loop("i", "4").bounds("i * 4611686018427387904 * 4"), "~[none, none]");
}

TEST(Proofs, GiveCounterexamples) {
  Scene scene;
  scene.loop("t", "10");
  const Expr contiguous = scene("(t * 6 + 3) % 10 == t * 6 % 10 + 3");
  for (const int64_t expected : {3, 8}) {
    const Verdict verdict = scene.analyzer.prove(contiguous);
    ASSERT_EQ(verdict.answer, Answer::no);
    const int64_t t = evaluate_at(scene("t"), verdict.point).as_int();
    EXPECT_EQ(t % 5, expected % 5);
    scene.analyzer.assume(scene("t") != t);
  }
  EXPECT_EQ(scene.analyzer.prove(contiguous).answer, Answer::yes);
}

TEST(Proofs, SayUnknownOfWhatIsNotModelled) {
  Scene scene;
  EXPECT_EQ(scene.analyzer.satisfy(scene("x < x")).answer, Answer::unknown);
  EXPECT_EQ(scene.analyzer.prove(scene("x == x")).answer, Answer::unknown);
  EXPECT_TRUE(scene.assume("x < 1.0").proves("x < 1.0"));
}

TEST(Facts, EndWithTheirFrame) {
  Scene scene;
  {
    const Analyzer::Frame frame(scene.analyzer);
    scene.loop("i", "n").assume("n % 4 == 0").analyzer.define(scene.var("v"), scene("i * 2"));
    EXPECT_TRUE(scene.proves("v < 2 * n - 1 and n >= 4"));
  }
  EXPECT_EQ(scene.bounds("n"), "[0, none]");
  EXPECT_EQ(scene.bounds("v - i * 2"), "[none, none]");
  EXPECT_EQ(scene.analyzer.congruence(scene("n")).modulus, 1);
}

TEST(Facts, GiveCongruences) {
  Scene scene;
  scene.assume("n % 4 == 0 and n % 6 == 0").analyzer.define(scene.var("v"), scene("i * n + 5"));
  const Congruence known = scene.analyzer.congruence(scene("v + j * 36"));
  EXPECT_EQ(known.modulus, 12);
  EXPECT_EQ(known.remainder, 5);
  EXPECT_TRUE(scene.proves("(i * n + j * 8) % 4 == 0"));
}

TEST(Facts, MustBeIntegers) {
  Scene scene;
  EXPECT_TRUE(throws([&] { scene.bounds("x"); }, ErrorCode::invalid_argument, {"float32"}));
  EXPECT_TRUE(throws([&] { scene.analyzer.assume(Expr()); }, ErrorCode::invalid_argument));
}

TEST(Vectors, StandForEveryLane) {
  Scene scene;
  scene.loop("i", "8");
  const Expr lanes = ramp(scene("i * 4"), 1, 4);
  EXPECT_EQ(scene.analyzer.bounds(lanes).max, 31);
  EXPECT_TRUE(scene.analyzer.proves(lanes / 4 == scene("i")));
  EXPECT_FALSE(scene.analyzer.proves(lanes < 31));
}

TEST(Products, SufficeToFuseTwoLoops) {
  Scene scene;
  scene.loop("f", "m * n").loop("g", "m * n");
  EXPECT_TRUE(scene.proves("0 <= f // n and f // n < m and 0 <= f % n and f % n < n"));
  EXPECT_TRUE(scene.proves("f // n != g // n or f % n != g % n or f == g"));
  EXPECT_TRUE(scene.proves("f // n * n + f % n == f"));
  EXPECT_TRUE(scene.proves("f >= g or f // n < g // n or (f // n == g // n and f % n < g % n)"));
  EXPECT_EQ(scene.bounds("f // n - m"), "~[none, -1]");
  const Expr wrong = scene("f // n != g // n or f == g");
  const Verdict verdict = scene.analyzer.prove(wrong);
  ASSERT_EQ(verdict.answer, Answer::no);
  EXPECT_FALSE(holds_at(wrong, verdict.point));
}

TEST(Products, SufficeToFuseThreeLoops) {
  Scene scene;
  scene.loop("f", "m * n * p").loop("g", "m * n * p");
  EXPECT_TRUE(scene.proves("0 <= f // p // n and f // p // n < m"));
  EXPECT_TRUE(scene.proves("f // (n * p) < m and f % (n * p) // p < n"));
  EXPECT_TRUE(scene.proves(
      "f // p // n != g // p // n or f // p % n != g // p % n or f % p != g % p or f == g"));
  EXPECT_TRUE(
      scene.proves("f // (n * p) != g // (n * p) or f % (n * p) // p != g % (n * p) // p or f % p "
                   "!= g % p or f == g"));
  EXPECT_TRUE(scene.proves("(f // p // n * n + f // p % n) * p + f % p == f"));
}

TEST(Products, SufficeToFuseLoopsWhoseExtentsAreSums) {
  Scene scene;
  scene.assume("m >= 2 and n >= 2").loop("f", "(m - 2) * (n - 2)").loop("g", "(m - 2) * (n - 2)");
  EXPECT_TRUE(scene.proves("f // (n - 2) + 2 < m and f % (n - 2) + 2 < n"));
  EXPECT_TRUE(scene.proves("f // (n - 2) != g // (n - 2) or f % (n - 2) != g % (n - 2) or f == g"));
}

TEST(Products, SufficeToFuseConstantExtentsWithSizes) {
  Scene scene;
  scene.loop("f", "9 * n").loop("g", "2 * m * n");
  EXPECT_TRUE(scene.proves("f // n // 3 < 3"));
  EXPECT_FALSE(scene.proves("f // n < 8"));
  EXPECT_TRUE(scene.proves("g // n // m < 2"));
  EXPECT_FALSE(scene.proves("g // n < m"));
}

TEST(Products, SufficeToFlatten) {
  Scene scene;
  scene.loop("i", "m").loop("j", "n").loop("k", "p").loop("a", "m").loop("b", "n").loop("r", "p");
  EXPECT_TRUE(scene.proves("(i * n + j) // n == i and (i * n + j) % n == j"));
  EXPECT_TRUE(scene.proves("i * n + j != a * n + b or (i == a and j == b)"));
  EXPECT_TRUE(scene.proves("0 <= i * n + j and i * n + j < m * n"));
  EXPECT_TRUE(scene.proves("(i * n + j) * p + k < m * n * p"));
  EXPECT_TRUE(
      scene.proves("(i * n + j) * p + k != (a * n + b) * p + r or (i == a and j == b and k == r)"));
  EXPECT_FALSE(scene.proves("i * n + j < m * n - 1"));
  EXPECT_FALSE(scene.proves("i * m + j != a * m + b or i == a"));
}

TEST(Products, SufficeToSplitByASymbolicFactor) {
  Scene scene;
  scene.loop("o", "4").loop("i", "(n + 3) // 4").loop("a", "4").loop("b", "(n + 3) // 4");
  EXPECT_TRUE(scene.proves("o * ((n + 3) // 4) + i < n + 3"));
  EXPECT_FALSE(scene.proves("o * ((n + 3) // 4) + i < n + 2"));
  EXPECT_TRUE(
      scene.proves("o * ((n + 3) // 4) + i != a * ((n + 3) // 4) + b or (o == a and i == b)"));
  EXPECT_TRUE(scene.proves("o >= a or o * ((n + 3) // 4) + i < a * ((n + 3) // 4) + b"));
  EXPECT_TRUE(scene.assume("n % 4 == 0").proves("o * ((n + 3) // 4) + i < n"));
}

TEST(Products, SufficeToSplitWhatWasFused) {
  Scene scene;
  scene.loop("o", "(m * n + 255) // 256").loop("i", "256").assume("o * 256 + i < m * n");
  scene.loop("a", "(m * n + 255) // 256").loop("b", "256").assume("a * 256 + b < m * n");
  EXPECT_TRUE(scene.proves("(o * 256 + i) // n < m"));
  EXPECT_TRUE(
      scene.proves("(o * 256 + i) // n != (a * 256 + b) // n or (o * 256 + i) % n != (a * 256 + b) "
                   "% n or (o == a and i == b)"));
}

}  // namespace
}  // namespace loopwright
