// Folding a block that only permutes or reshapes into the reduction that it reads.

#include "schedule/harness.h"

namespace loopwright {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// Sums of shape (n, 6), then `between`, and a block "D" over `grid` with the statement `move`.
Function sums_then(const std::string& shape, const std::string& grid, const std::string& move,
                   const std::string& between = "", const std::string& after = "") {
  return program(R"(
def f(x: T.handle, d: T.handle, E: T.Buffer((1,), "int32")):
    n, m = T.int32(), T.int32()
    X = T.match_buffer(x, (n, 6, m), "int32")
    D = T.match_buffer(d, ()" +
                 shape + R"(), "int32")
    S = T.alloc_buffer((n, 6), "int32")
    for r, c, k in T.grid(n, 6, m):
        with T.block("S"):
            vr, vc, vk = T.axis.remap("SSR", [r, c, k])
            with T.init():
                S[vr, vc] = vc
            S[vr, vc] = S[vr, vc] * 3 + X[vr, vc, vk]
    )" + between +
                 R"(
    for p, q in T.grid()" +
                 grid + R"():
        with T.block("D"):
            a, b = T.axis.remap("SS", [p, q])
            )" + move +
                 "\n    " + after + "\n");
}

const std::vector<Sizes> kSumSizes = {
    {{"n", 0}, {"m", 2}}, {{"n", 3}, {"m", 0}}, {{"n", 1}, {"m", 1}}, {{"n", 5}, {"m", 3}}};
const std::string kFold = "sch.reverse_compute_inline('D')";

Function transposed_sums() { return sums_then("6, n", "6, n", "D[a, b] = S[b, a]"); }

TEST(FoldMove, TheReductionWorksInTheDestination) {
  for (const std::string& step : {kFold, std::string("sch.fuse_reduction_epilogue('S', 'D')")}) {
    EXPECT_THAT(accepted(transposed_sums(), step, kSumSizes),
                AllOf(HasSubstr("D[vc, vr] = D[vc, vr] * "), Not(HasSubstr("alloc_buffer"))));
  }
}

TEST(FoldMove, AxesMayBeSplitFusedAndReversed) {
  const std::string moves[][3] = {
      {"6, n", "n, 6", "D[b, a] = S[a, b]"},
      {"n, 6", "n, 6", "D[a, b] = S[n - 1 - a, 5 - b]"},
      {"n, 2, 3", "n, 6", "D[a, b // 3, b % 3] = S[a, b]"},
      {"n * 6,", "n, 6", "D[b * n + a] = S[a, b]"},
      {"n * 6,", "n * 6, 1", "D[a] = S[a // 6, a % 6]"},
      {"n * 6,", "n * 6, 1", "D[a] = S[a % n, a // n]"},
      {"6, n", "6, n", "D[a, b] = S[(a * n + b) // 6, (a * n + b) % 6]"},
      {"n * 2, 3", "n * 2, 3", "D[a, b] = S[(a * 3 + b) // 6, (a * 3 + b) % 6]"},
      {"3, n * 2", "3, n * 2", "D[a, b] = S[b // 2, b % 2 * 3 + a]"},
      {"n, 6", "n, 6", "D[a, b] = S[a, (b + 2) % 6]"},
      {"n, 6", "n, 6", "D[a, b] = S[a, (a + b) % 6]"},
      {"n, 6", "n, 6", "D[a, b] = S[a, b ^ 1]"},
      {"n + 1, 8", "n, 6", "D[a + 1, b + 2] = T.Cast('int32', S[a, b])"}};
  for (const auto& [shape, grid, move] : moves) {
    SCOPED_TRACE(move);
    EXPECT_THAT(accepted(sums_then(shape, grid, move), kFold, kSumSizes),
                Not(HasSubstr("alloc_buffer")));
  }
}

TEST(FoldMove, EitherBlockMayBeScheduledFirst) {
  const std::string tile = R"(
r, c, k = sch.get_loops('S')
ro, ri = sch.split(r, [None, 2])
co, ci = sch.split(c, [None, 4])
sch.reorder(ro, co, ri, ci)
)";
  for (const char* steps :
       {"", "sch.decompose_reduction('S', ri)\n", "sch.parallel(ro)\n",
        "sch.reverse_compute_at('D', co)\n", "sch.blockize(ri)\n",
        "sch.split(sch.get_loops('D')[1], [None, 4])\n", "sch.fuse(*sch.get_loops('D'))\n"}) {
    accepted(transposed_sums(), tile + steps + kFold, kSumSizes);
  }
}

TEST(FoldMove, OneOfSeveralResultsIntoALaterTemporary) {
  accepted(program(R"(
def f(X: T.Buffer((3, 4, 5)), Where: T.Buffer((4, 3), "int32"), Most: T.Buffer((3, 4))):
    At = T.alloc_buffer((3, 4), "int32")
    for r, c, k in T.grid(3, 4, 5):
        with T.block("best"):
            vr, vc, vk = T.axis.remap("SSR", [r, c, k])
            T.reads(X[vr, vc, vk])
            T.writes(At[vr, vc], Most[vr, vc])
            with T.init():
                At[vr, vc] = -1
                Most[vr, vc] = T.float32("-inf")
            At[vr, vc] = T.Select(X[vr, vc, vk] > Most[vr, vc], vk, At[vr, vc])
            Most[vr, vc] = T.max(Most[vr, vc], X[vr, vc, vk])
    Turned = T.alloc_buffer((4, 3), "int32")
    for c, r in T.grid(4, 3):
        with T.block("D"):
            vc, vr = T.axis.remap("SS", [c, r])
            Turned[vc, vr] = At[vr, vc]
    for c, r in T.grid(4, 3):
        Where[c, r] = Turned[c, r] + 1
)"),
           kFold);
}

TEST(FoldMove, ATemporaryThatEachBatchUsesAgain) {
  const auto batched = [](const std::string& start) {
    return program(R"(
def f(x: T.handle, d: T.handle):
    n, m = T.int32(), T.int32()
    X = T.match_buffer(x, (3, n, m, 2), "int32")
    D = T.match_buffer(d, (m, 3, n), "int32")
    S = T.alloc_buffer((n, m), "int32")
    for t in range(3):
        for r, c, k in T.grid(n, m, 2):
            with T.block("S"):
                vt, vr, vc, vk = T.axis.remap("SSSR", [t, r, c, k])
                with T.init():
                    S[vr, vc] = )" +
                   start + R"(
                S[vr, vc] = S[vr, vc] + X[vt, vr, vc, vk]
        for p, q in T.grid(m, n):
            with T.block("D"):
                vt, a, b = T.axis.remap("SSS", [t, p, q])
                D[a, vt, b] = S[(a * n + b) // m, (a * n + b) % m]
)");
  };
  accepted(batched("vt"), kFold, kSumSizes);
  EXPECT_TRUE(refused(batched("S[vr, vc] if vt > 0 else 0"), kFold, {"written before it is read"}));
}

TEST(FoldMove, RefusesWhatDoesMoreThanMove) {
  const std::string moves[][4] = {
      {"6, n", "6, n", "D[a, b] = T.max(S[b, a], 0)", "does more than move"},
      {"6, n", "6, n", "D[a, b] = T.Cast('int8', S[b, a])", "does more than move"},
      {"n, 12", "n, 12", "D[a, b] = S[a, b // 2]", "one place"},
      {"n, 5", "n, 5", "D[a, b] = S[a, b]", "moves all that is written"},
      {"n, 3", "n, 6", "D[a, b // 2] = S[a, b]", "would be one"},
      {"n, 6", "n, 6", "D[a, E[0] % 6] = S[a, b]", "no data choose"}};
  for (const auto& [shape, grid, move, cause] : moves) {
    EXPECT_TRUE(refused(sums_then(shape, grid, move), kFold, {cause})) << move;
  }
}

TEST(FoldMove, RefusesWhatWouldSeeTheDifference) {
  const auto with = [](const std::string& between, const std::string& after) {
    return sums_then("6, n + 1", "6, n", "D[a, b] = S[b, a]", between, after);
  };
  EXPECT_TRUE(refused(with("E[0] = D[0, 0]", ""), kFold, {"D[0, 0]"}));
  EXPECT_TRUE(refused(with("D[2, 0] = 7", ""), kFold, {"D[2, 0]"}));
  EXPECT_TRUE(refused(with("", "S[0, 0] = 7"), kFold, {"would reach D"}));
  EXPECT_TRUE(refused(with("", "E[0] = S[0, 0]"), kFold, {"still needs"}));
  // The last column is not the block's, and what follows it sees the same.
  accepted(with("D[2, n] = 7", "E[0] = D[0, 0]"), kFold, kSumSizes);
}

TEST(FoldMove, RefusesAnAccumulatorThatNothingStarts) {
  EXPECT_TRUE(refused(program(R"(
def f(X: T.Buffer((4, 5)), D: T.Buffer((4,))):
    S = T.alloc_buffer((4,))
    for r, k in T.grid(4, 5):
        with T.block("S"):
            vr, vk = T.axis.remap("SR", [r, k])
            S[vr] = S[vr] + X[vr, vk]
    for r in range(4):
        with T.block("D"):
            vr = T.axis.remap("S", [r])
            D[vr] = S[3 - vr]
)"),
                      kFold, {"written before it is read"}));
}

}  // namespace
}  // namespace loopwright
