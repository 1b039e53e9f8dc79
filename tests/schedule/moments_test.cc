// rfactor on Welford's update.

#include <fmt/core.h>

#include "schedule/harness.h"

namespace loopwright {
namespace {

/// A step takes `x`, whose mean is far from zero, into M and Q. It may count in N.
Function with_moments(std::string_view count_type, std::string_view lines,
                      std::string_view iterator = "b") {
  return program(fmt::format(R"(
def f(X: T.Buffer((3, "n"), "float32"), M: T.Buffer((3,), "float32"), Q: T.Buffer((3,), "float32")):
    N = T.alloc_buffer((3,), "{}")
    for a, b in T.grid(3, n):
        with T.block("W"):
            i = T.axis.spatial(3, a)
            k = T.axis.reduce(2 * n, {})
            with T.init():
                M[i] = 0
                Q[i] = 0
                {}
            x = X[i, k % n] + 100
            d = x - M[i]
            {}
)",
                             count_type, iterator,
                             lines.find("N[i]") != lines.npos ? "N[i] = 0" : "pass", lines));
}

constexpr std::string_view kFactorTwice = R"(
sch.rfactor(sch.split(sch.get_loops("W")[1], [6, None])[0], -1)
sch.rfactor(sch.split(sch.get_loops("W")[1], [None, 4])[1], -1)
)";
const std::vector<Sizes> kMomentLengths = {{{"n", 0}}, {{"n", 1}}, {{"n", 4}}, {{"n", 41}}};

TEST(Moments, CombineWhateverCountsTheSteps) {
  for (const char* type : {"float32", "int32"}) {
    accepted(with_moments(type, R"(N[i] += 1
            M[i] += d / N[i]
            Q[i] += d * (x - M[i]))"),
             kFactorTwice, kMomentLengths);
  }
  accepted(with_moments("float32", R"(Q[i] += d * d * N[i] / (N[i] + 1)
            M[i] = (M[i] * N[i] + x) / (N[i] + 1)
            N[i] += 1)"),
           kFactorTwice, kMomentLengths);
}

TEST(Moments, CountByTheIterator) {
  const char* lines = R"(M[i] += d / T.Cast("float32", k + 1)
            Q[i] += d * (x - M[i]))";
  accepted(with_moments("int32", lines), "sch.rfactor(sch.get_loops('W')[1], -1)", kMomentLengths);
  EXPECT_TRUE(refused(with_moments("int32", lines, "2 * b"),
                      "sch.rfactor(sch.get_loops('W')[1], -1)", {"counts the steps"}));
}

TEST(Moments, AreNotConfusedWithOtherUpdates) {
  for (const char* lines :
       {"N[i] += 1\n            M[i] += d / N[i]\n            Q[i] += d * d",
        "N[i] += 2\n            M[i] += d / N[i]\n            Q[i] += d * (x - M[i])",
        "M[i] += d / 8\n            Q[i] += d * (x - M[i])"}) {
    EXPECT_TRUE(refused(with_moments("float32", lines), kFactorTwice, {"finds no reduction"}));
  }
}

}  // namespace
}  // namespace loopwright
