// rfactor on a top-k, and on choices that are spelled with branches.

#include <fmt/core.h>

#include "schedule/harness.h"

namespace loopwright {
namespace {

/// `lines` update the best three of `x`, which has many ties, and their places.
Function keeping_three(std::string_view lines) {
  return program(fmt::format(R"(
def f(X: T.Buffer((6, "n"), "int32"), V: T.Buffer((6, 3), "int32"), I: T.Buffer((6, 3), "int32")):
    T.assume(n < 1000)
    for a, b in T.grid(6, n):
        with T.block("top"):
            i, k = T.axis.remap("SR", [a, b])
            with T.init():
                for s in range(3):
                    V[i, s] = 0
                    I[i, s] = -1
            x = X[i, k] % 5
            {}
)",
                             lines));
}

std::string shifting(std::string_view test, std::string_view place = "k") {
  return fmt::format(R"(for r in range(3):
                s = 2 - r
                if {}:
                    if s < 2:
                        V[i, s + 1] = V[i, s]
                        I[i, s + 1] = I[i, s]
                    V[i, s] = x
                    I[i, s] = {})",
                     test, place);
}

constexpr std::string_view kFactorRuns =
    "sch.rfactor(sch.split(sch.get_loops('top')[1], [3, None])[0], -1)";
constexpr std::string_view kFactorTurns =
    "sch.rfactor(sch.split(sch.get_loops('top')[1], [None, 4])[1], -1)";
const std::vector<Sizes> kRankedLengths = {{{"n", 0}}, {{"n", 2}}, {{"n", 7}}, {{"n", 29}}};

TEST(Ranking, MergesSortedListsWithTheFirstOfEqualKeysFirst) {
  accepted(keeping_three(shifting("x > V[i, s]")), kFactorRuns, kRankedLengths);
  accepted(keeping_three(shifting("V[i, s] < x")), kFactorTurns, kRankedLengths);
  const Function labelled = keeping_three(shifting("x > V[i, s]", "X[i, k]"));
  accepted(labelled, kFactorRuns, kRankedLengths);
  EXPECT_TRUE(refused(labelled, kFactorTurns, {"order of equal candidates"}));
}

TEST(Ranking, RefusesOtherInsertions) {
  for (const char* test :
       {"x >= V[i, s]", "x > V[i, 0]", "x > V[i, s] + 1", "k > I[i, s] and x > V[i, s]"}) {
    EXPECT_TRUE(refused(keeping_three(shifting(test)), kFactorRuns, {"finds no reduction"}))
        << test;
  }
}

TEST(Ranking, TakesItsInitFromALoopOverItsEntries) {
  accepted(program(R"(
def f(X: T.Buffer((4, 9), "float32"), V: T.Buffer((4, 2), "float32")):
    for i in range(4):
        for s in range(2):
            V[i, s] = T.float32("inf")
        for k in range(9):
            with T.block("least"):
                V[i, 1] = T.min(V[i, 1], T.max(V[i, 0], X[i, k]))
                V[i, 0] = T.min(V[i, 0], X[i, k])
)"),
           R"(
first, least = sch.distribute(sch.get_loops("least")[0])
sch.compose_reduction(first, least)
sch.rfactor(sch.split(sch.get_loops(least)[1], [None, 4])[1], -1)
)");
}

}  // namespace
}  // namespace loopwright
