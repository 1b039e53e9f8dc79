#include <fmt/core.h>

#include "schedule/harness.h"

namespace loopwright {
namespace {

/// `lines` are the body of a block over the rows `i` and the steps `k`.
Function over_rows(std::string_view lines, std::string_view kinds = "SS") {
  return program(fmt::format(R"(
def f(X: T.Buffer((3, "n"), "int32"), Y: T.Buffer((3, "n"), "int32"), S: T.Buffer((3,), "int32")):
    for r, c in T.grid(3, n):
        with T.block("Y"):
            i, k = T.axis.remap("{}", [r, c])
            {}
)",
                             kinds, lines));
}

const std::vector<Sizes> kScanLengths = {{{"n", 0}}, {{"n", 1}}, {{"n", 8}}, {{"n", 23}}};
constexpr std::string_view kScanInParallel = R"(
totals, starts = sch.scan(sch.get_loops("Y")[1], 4)
sch.parallel(sch.get_loops("Y")[1])
sch.parallel(sch.get_loops(totals)[1])
sch.scan(sch.get_loops(starts)[1], 2)
sch.scan(sch.get_loops("Y")[2], 3)
)";

TEST(Scan, TakesAResultThatGoesOnFromTheLast) {
  for (const char* line : {
           "Y[i, k] = T.if_then_else(k == 0, 7, Y[i, k - 1]) + X[i, k]",
           "Y[i, k] = T.if_then_else(k > 0, T.max(X[i, k], Y[i, k - 1]), X[i, 0])",
           "Y[i, k] = T.if_then_else(k > 0, Y[i, k - 1] - X[i, k - 1], S[i])",
           "Y[i, k] = T.if_then_else(k > 0, Y[i, k - 1], 1) * Y[i, k]",
           "Y[i, n - 1 - k] = T.if_then_else(k > 0, Y[i, n - k], 0) ^ X[i, k]",
       }) {
    accepted(over_rows(line), kScanInParallel, kScanLengths);
  }
}

TEST(Scan, TakesARunningValue) {
  accepted(over_rows(R"(with T.init():
                S[i] = 5
            Y[i, k] = S[i]
            S[i] += X[i, k])",
                     "SR"),
           kScanInParallel, kScanLengths);
  accepted(over_rows(R"(if X[i, k] > 0:
                next = S[i] + X[i, k]
                S[i] = next
                Y[i, k] = next * 2)"),
           kScanInParallel, kScanLengths);
}

TEST(Scan, RefusesWhatIsNoScan) {
  const char* step = "sch.scan(sch.get_loops('Y')[1], 4)";
  EXPECT_TRUE(refused(over_rows("Y[i, k] = T.if_then_else(k > 0, Y[i, k - 1], 0) * 2 + X[i, k]"),
                      step, {"not known to be associative"}));
  EXPECT_TRUE(refused(over_rows("Y[i, k] = T.if_then_else(k > 1, Y[i, k - 2], 0) + X[i, k]"), step,
                      {"no iteration goes on from the one before"}));
  EXPECT_TRUE(refused(over_rows("Y[i, k] = T.if_then_else(k > 0, Y[i, k - 1], 0) + Y[i, k // 3]"),
                      step, {"finds no scan"}));
  EXPECT_TRUE(refused(over_rows("S[i] += Y[i, 0]\n            Y[i, k] = S[i]"), step,
                      {"its steps read Y, which it writes"}));
  EXPECT_TRUE(refused(over_rows("if S[i] < 9:\n                S[i] += X[i, k]"), step,
                      {"a step that does not depend on it"}));
}

}  // namespace
}  // namespace loopwright
