// What the analyzer knows of &, | and ^.

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "arith/analyzer.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

TEST(Bits, XorCancelsAtAnyWidth) {
  const Var a("a"), b("b"), c("c");
  Analyzer analyzer;
  EXPECT_TRUE(analyzer.proves(((a ^ b) ^ b) == a));
  EXPECT_TRUE(analyzer.proves((a ^ c) != (b ^ c) || a == b));
  EXPECT_FALSE(analyzer.proves((a | c) != (b | c) || a == b));
  for (const Var& var : {a, b, c}) analyzer.bind(var, {0, 1000});
  EXPECT_EQ(analyzer.prove((a | c) != (b | c) || a == b).answer, Answer::no);
}

TEST(Bits, ANarrowOperandLeavesTheOtherBitsAlone) {
  const Var tile("tile"), i("i"), j("j");
  Analyzer analyzer;
  analyzer.bind(j, {0, 24});
  EXPECT_EQ(analyzer.bounds(j ^ i % 8).max, 23);
  EXPECT_TRUE(analyzer.proves(((tile * 24 + j) ^ i % 8) / 24 == tile));
  EXPECT_TRUE(analyzer.proves((tile ^ i * 4) % 4 == tile % 4));
  EXPECT_TRUE(analyzer.proves((tile * 32 | j) == tile * 32 + j));
  EXPECT_FALSE(analyzer.proves(((tile * 20 + j % 20) ^ i % 8) / 20 == tile));
}

Expr random_bits(std::mt19937& random, const Var& x, const Var& y, int depth) {
  const auto below = [&](int count) { return static_cast<int>(random() % count); };
  if (depth == 0) return below(5) == 0 ? Expr(below(40) - 12) : Expr(below(2) == 0 ? x : y);
  const Expr a = random_bits(random, x, y, depth - 1);
  const Expr b = random_bits(random, x, y, below(depth));
  const Expr choices[] = {a ^ b,
                          a ^ b,
                          a | b,
                          a & b,
                          a & (below(40) - 12),
                          a + b,
                          a * 4 - b,
                          a >> 1,
                          a % (2 + below(7))};
  return choices[below(std::size(choices))];
}

TEST(Bits, AnswersAgreeWithEnumeration) {
  const Var x("x"), y("y");
  int exact = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const Expr value = random_bits(random, x, y, 3);
    const int first = seed % 3 == 0 ? -5 : static_cast<int>(seed % 7);
    SCOPED_TRACE(to_string(value) + " from " + std::to_string(first));
    std::set<int64_t> values;
    for (int point = 0; point < 11 * 6; ++point) {
      values.insert(*substitute(value, {{x, first + point / 6}, {y, point % 6}}).as_int());
    }
    Analyzer analyzer;
    analyzer.bind(x, {first, 11});
    analyzer.bind(y, {0, 6});
    const Bounds bounds = analyzer.bounds(value);
    EXPECT_LE(bounds.min.value_or(INT64_MIN), *values.begin());
    EXPECT_GE(bounds.max.value_or(INT64_MAX), *values.rbegin());
    EXPECT_TRUE(!bounds.exact || (bounds.min == *values.begin() && bounds.max == *values.rbegin()));
    exact += bounds.exact ? 1 : 0;
    for (const int64_t wanted : {*values.begin() + 1, *values.rbegin() - 2, int64_t{3}}) {
      EXPECT_NE(analyzer.satisfy(value == wanted).answer,
                values.contains(wanted) ? Answer::no : Answer::yes);
    }
  }
  EXPECT_GT(exact, 285);
}

}  // namespace
}  // namespace loopwright
