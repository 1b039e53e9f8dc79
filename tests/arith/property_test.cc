#include <gtest/gtest.h>

#include "support/isl_oracle.h"
#include "support/random_queries.h"

namespace loopwright {
namespace {

// Returns how many queries were answered exactly.
int check_by_enumeration(Family family, int count) {
  int complete = 0;
  for (int seed = 0; seed < count; ++seed) {
    const Query query = QueryGenerator(family, seed).small();
    const Answers answers(query);
    EXPECT_EQ(unsoundness(query, answers), "") << "seed " << seed << "\n" << query.describe();
    complete += answers.complete() ? 1 : 0;
  }
  return complete;
}

TEST(SmallDomains, QuasiAffineAnswersAreExact) {
  EXPECT_EQ(check_by_enumeration(Family::quasi_affine, 500), 500);
  EXPECT_EQ(check_by_enumeration(Family::digits, 300), 300);
}

TEST(SmallDomains, OtherAnswersAreSound) {
  EXPECT_GT(check_by_enumeration(Family::nonlinear, 300), 240);
  EXPECT_GT(check_by_enumeration(Family::data, 500), 200);
}

// Returns false if isl gave up.
bool check_by_isl(IslOracle& isl, const Query& query) {
  const Answers said(query);
  const std::optional<Bounds> bounds = isl.bounds(query, query.value);
  const std::optional<bool> holds = isl.satisfiable(query, query.condition);
  const std::optional<bool> fails = isl.satisfiable(query, !query.condition);
  const std::optional<bool> changes = isl.satisfiable(query, query.value != said.simple_value);
  if (!bounds || !holds || !fails || !changes) return false;
  EXPECT_TRUE(said.complete());
  EXPECT_EQ(std::tie(said.bounds.empty, said.bounds.min, said.bounds.max),
            std::tie(bounds->empty, bounds->min, bounds->max));
  EXPECT_EQ(said.solution.answer, *holds ? Answer::yes : Answer::no);
  EXPECT_EQ(said.proof.answer, *fails ? Answer::no : Answer::yes);
  EXPECT_EQ(said.proved, !*fails);
  EXPECT_TRUE(!*holds || is_witness(query, said.solution.point, true));
  EXPECT_TRUE(!*fails || is_witness(query, said.proof.point, false));
  EXPECT_FALSE(*changes) << to_string(said.simple_value);
  return true;
}

TEST(LargeDomains, AnswersAgreeWithIsl) {
  IslOracle isl(30000);
  int compared = 0;
  for (int seed = 0; seed < 400; ++seed) {
    const Query query =
        QueryGenerator(seed % 2 == 0 ? Family::quasi_affine : Family::digits, seed).large();
    SCOPED_TRACE(query.describe());
    compared += check_by_isl(isl, query) ? 1 : 0;
  }
  EXPECT_GT(compared, 300);
}

}  // namespace
}  // namespace loopwright
