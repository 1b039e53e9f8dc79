#include "schedule/programs.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string kMatmulLoops = "i, j, r = sch.get_loops('C')\n";
const std::string kStepLoops = "i, j = sch.get_loops('S')\n";

TEST(Split, GuardsOnlyWhatOverhangs) {
  const Function f = specialize(matmul_program(), mnk(8, 10, 6));
  const std::string text =
      accepted(f, kMatmulLoops + "sch.split(i, [None, 4])\nsch.split(j, [None, 2, 2])");
  EXPECT_THAT(text, HasSubstr("for i_0, i_1, j_0, j_1, j_2, r in T.grid(2, 4, 3, 2, 2, 6):"));
  EXPECT_THAT(text, HasSubstr("T.where(j_0 * 4 + j_1 * 2 + j_2 < 10)"));
}

TEST(Split, KeepsTheInitOfAnEmptyReduction) {
  for (const char* factors : {"[None, 4]", "[4, None]", "[2, None, 2]"}) {
    accepted(matmul_program(),
             fmt::format("{0}sch.split(r, {1})\nsch.split(j, {1})", kMatmulLoops, factors),
             matmul_sizes());
  }
  Function bounded = matmul_program();
  bounded.facts.push_back(bounded.sizes[2] <= 8);
  EXPECT_TRUE(refused(bounded, kMatmulLoops + "sch.split(r, [2, 4])", {"lose the init"}));
}

TEST(Split, ChecksItsFactors) {
  const Function f = one_statement("B[vi, vj] = A[vi, vj]");
  EXPECT_TRUE(refused(f, kStepLoops + "sch.split(i, [2, 2])", {"split(i)", "4 iterations"}));
  for (const char* factors : {"[None, None]", "[0, None]", "[]", "['a']", "4"}) {
    EXPECT_TRUE(refused(f, kStepLoops + "sch.split(i, " + factors + ")", {"split(i)", "steps.py:2"},
                        ErrorCode::invalid_argument));
  }
  EXPECT_TRUE(
      refused(f, kStepLoops + "sch.split(i, [1000000000, 1000000000])", {}, ErrorCode::limit));
}

TEST(Split, WithoutPredicationStatesAFact) {
  const std::string steps = "sch.split(sch.get_loops('C')[0], [None, 4], disable_predication=True)";
  const std::string text = accepted(two_stages("B[vi]"), steps, {{{"n", 8}}});
  EXPECT_THAT(text, HasSubstr("T.assume(n % 4 == 0)"));
  EXPECT_THAT(text, Not(HasSubstr("T.where")));
  EXPECT_TRUE(refused(specialize(two_stages("B[vi]"), {{"n", 6}}), steps, {"needs a guard"}));
}

TEST(Split, GuardsStatementsAndRangesThatReadData) {
  const Function f = program(R"(
def rows(L: T.Buffer((5,), "int32"), B: T.Buffer((5, 9), "int32")):
    for i in range(5):
        for j in range(1, L[i] % 8 + 2):
            with T.block("S"):
                vi = T.axis.spatial(5, i)
                vj = T.axis.spatial(9, j)
                B[vi, vj] = vi + vj
                L[vi] = 0
)");
  accepted(f, kStepLoops + "sch.split(i, [None, 4])\nsch.split(j, [None, 3])");
  EXPECT_TRUE(refused(f, kStepLoops + "sch.fuse(i, j)", {"one extent"}));
  EXPECT_TRUE(refused(f, kStepLoops + "sch.reorder(j, i)", {"read from data"}));
}

TEST(Fuse, ThenSplitsSymbolicLoops) {
  const std::string text = accepted(two_planes(), R"(
outer, inner = sch.split(sch.fuse(*sch.get_loops("C")), [None, 4])
sch.parallel(outer)
sch.vectorize(inner)
)",
                                    plane_sizes());
  EXPECT_THAT(text, HasSubstr("i_j_fused_1 in T.vectorized(4)"));
}

TEST(Fuse, TwoNegativeExtentsRunNothing) {
  const Function f = program(R"(
def inner(b: T.handle):
    n = T.int32()
    B = T.match_buffer(b, (n, n), "int32")
    for i, j in T.grid(n - 2, n - 2):
        with T.block("S"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi + 1, vj + 1] = vi - vj
)");
  accepted(f, kStepLoops + "sch.fuse(i, j)", lengths());
}

TEST(Fuse, KeepsTheInitOfAnEmptyReduction) {
  EXPECT_TRUE(refused(matmul_program(), kMatmulLoops + "sch.fuse(j, r)", {"fuse(j, r)", "init"}));
  accepted(matmul_program(), kMatmulLoops + "sch.fuse(i, j)\nsch.fuse(*sch.split(r, [None, 3]))",
           matmul_sizes());
  accepted(specialize(matmul_program(), {{"k", 3}}), kMatmulLoops + "sch.fuse(j, r)",
           plane_sizes());
  accepted(specialize(matmul_program(), mnk(2, 3, 0)),
           kMatmulLoops + "sch.fuse(*sch.split(r, [None, 3]))");
}

TEST(Fuse, NeedsAPerfectNest) {
  EXPECT_TRUE(
      refused(matmul_program(), kMatmulLoops + "sch.fuse(i, r)", {"all that loop i holds"}));
  EXPECT_TRUE(refused(matmul_program(), kMatmulLoops + "sch.bind(i, 'blockIdx.x')\nsch.fuse(i, j)",
                      {"blockIdx.x"}));
}

TEST(Reorder, TilesASymbolicMatmul) {
  accepted(matmul_program(), kMatmulLoops + R"(
i0, i1 = sch.split(i, [None, 4])
j0, j1 = sch.split(j, [None, 8])
r0, r1 = sch.split(r, [None, 2])
sch.reorder(r1, j0, i0, r0, i1, j1)
sch.vectorize(j1)
)",
           matmul_sizes());
}

TEST(Reorder, RefusesWithTwoIterations) {
  EXPECT_TRUE(
      refused(one_statement("B[vi + 1, vj] = B[vi, vj + 1] + 1"), kStepLoops + "sch.reorder(j, i)",
              {"error: reorder(j, i) would change the result of block \"S\"\n  --> steps.py:2\n",
               "iteration (i=0, j=1) writes B[1, 1], and iteration (i=1, j=0) reads it; after "
               "the reorder the read comes first\n  help: keep i outside j"}));
}

TEST(Reorder, FollowsDependencesAndNotLabels) {
  const std::string swap = kStepLoops + "sch.reorder(j, i)";
  accepted(one_statement("B[vi + 1, vj + 1] = B[vi, vj] + 1"), swap);
  accepted(one_statement("B[0, 0] = B[0, 0] + A[vi, vj]"), swap);
  EXPECT_TRUE(refused(one_statement("B[0, 0] = B[0, 0] * 3 + A[vi, vj]"), swap, {}));
  EXPECT_TRUE(refused(one_statement("B[0, (vi + vj) % 8] = A[vi, vj]"), swap, {"second write"}));
  EXPECT_TRUE(refused(one_statement("B[0, A[vi, vj] % 8] = vi"), swap, {"could not be proved"}));
}

TEST(Reorder, KeepsALoopInsideWhatItsRangeUses) {
  const Function f = program(R"(
def triangle(B: T.Buffer((5, 5), "int32")):
    for i in range(5):
        for j in range(i):
            with T.block("S"):
                vi = T.axis.spatial(5, i)
                vj = T.axis.spatial(5, j)
                B[vi, vj] = 1
)");
  EXPECT_TRUE(refused(f, kStepLoops + "sch.reorder(j, i)", {"keep i outside j"}));
  accepted(f, kStepLoops + "sch.split(j, [None, 2])\nsch.split(i, [None, 2])");
}

TEST(Reorder, SeesThroughViews) {
  const Function f = program(R"(
def flat(B: T.Buffer((4, 4), "int32")):
    V = T.decl_buffer((16,), "int32", data=B.data)
    for i, j in T.grid(4, 4):
        with T.block("S"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = V[vj * 4 + vi] + 1
)");
  EXPECT_TRUE(refused(f, kStepLoops + "sch.reorder(j, i)", {"B["}));
}

TEST(Reorder, IgnoresWhatIsPrivateToAnIteration) {
  accepted(specialize(two_planes(), {{"m", 4}, {"n", 5}}),
           "i, j = sch.get_loops('C')\nsch.compute_at('B', j)\nsch.reorder(j, i)\nsch.parallel(j)");
}

TEST(LoopKinds, AReductionLoopTakesLanesAndThreadsOnly) {
  accepted(matmul_program(), kMatmulLoops + "sch.vectorize(r)", matmul_sizes());
  accepted(matmul_program(), kMatmulLoops + "sch.bind(r, 'threadIdx.x')\nsch.bind(i, 'blockIdx.x')",
           matmul_sizes());
  EXPECT_TRUE(
      refused(matmul_program(), kMatmulLoops + "sch.parallel(r)", {"parallel(r)", "rfactor"}));
  EXPECT_TRUE(refused(matmul_program(), kMatmulLoops + "sch.bind(r, 'blockIdx.x')", {"bind(r)"}));
  EXPECT_TRUE(refused(matmul_program(), kMatmulLoops + "sch.bind(r, 'vthread.x')", {"bind(r)"}));
  EXPECT_TRUE(refused(matmul_program(), kMatmulLoops + "sch.bind(r, 'lane')", {"no thread axis"},
                      ErrorCode::invalid_argument));
}

TEST(LoopKinds, AScanStaysSerial) {
  const Function scan = one_statement("B[vi, vj + 1] = B[vi, vj] + A[vi, vj]");
  accepted(scan, kStepLoops + "sch.parallel(i)\nsch.unroll(j)");
  for (const char* step : {"sch.parallel(j)", "sch.vectorize(j)", "sch.bind(j, 'threadIdx.x')"}) {
    EXPECT_TRUE(refused(scan, kStepLoops + step, {"at the same time"}));
  }
}

TEST(Merge, InterleavesWhatDoesNotOvertake) {
  const std::string steps = "sch.merge(sch.get_loops('B')[-1], sch.get_loops('C')[-1])";
  EXPECT_THAT(accepted(two_planes(), steps, plane_sizes()),
              HasSubstr("for x_m, y_m in T.grid(m, n):"));
  accepted(two_stages("B[T.max(vi - 1, 0)]"), steps, lengths());
  EXPECT_TRUE(refused(two_stages("B[n - 1 - vi]"), steps, {"merge(x, i)", "the read comes first"}));
  EXPECT_TRUE(refused(two_planes(), "sch.merge(sch.get_loops('B')[0], sch.get_loops('C')[1])",
                      {"equally deep"}));
}

TEST(LoopPartition, CutsSymbolicLoops) {
  for (const char* factors : {"[2, 3]", "[None, 3]", "[2, None, 3]"}) {
    const std::string text =
        accepted(two_stages("B[vi] + C[vi]"),
                 fmt::format("sch.loop_partition(sch.get_loops('C')[0], {})", factors), lengths());
    EXPECT_THAT(text, HasSubstr("\"C_i1_partition\""));
  }
  const std::string steps = kMatmulLoops + "sch.loop_partition(r, [2])";
  accepted(specialize(matmul_program(), mnk(2, 3, 5)), steps);
  EXPECT_TRUE(refused(matmul_program(), steps, {"init"}));
}

TEST(AddUnitLoop, WrapsALoopOrABlock) {
  EXPECT_THAT(
      accepted(matmul_program(), kMatmulLoops + "sch.add_unit_loop('C')\nsch.add_unit_loop(j)",
               matmul_sizes()),
      HasSubstr("T.grid(m, 1, n, k, 1)"));
}

}  // namespace
}  // namespace loopwright
