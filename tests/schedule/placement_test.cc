#include "schedule/programs.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

const char* const kGuarded =
    "T.if_then_else(vi >= 2, B[vi - 2], 0) + T.if_then_else(vi + 1 < n, B[vi + 1], 0)";

TEST(ComputeAt, ComputesTheTileThatIsRead) {
  EXPECT_THAT(accepted(two_stages("B[vi]"), kPlaceB, lengths()), HasSubstr("for ax0 in range(4):"));
  EXPECT_THAT(accepted(two_stages(kClamped), kPlaceB, lengths()),
              HasSubstr("for ax0 in range(6):"));
  EXPECT_THAT(accepted(two_stages(kGuarded), kPlaceB, lengths()),
              HasSubstr("for ax0 in range(7):"));
  EXPECT_THAT(accepted(two_stages("B[vi // 2]"), kPlaceB, lengths()),
              HasSubstr("for ax0 in range(2):"));
  accepted(two_stages("B[n - 1 - vi]"), kPlaceB, lengths());
  accepted(two_stages("B[vi * 3 % n]"), kPlaceB, lengths());
  EXPECT_THAT(accepted(two_stages("B[A[vi] % n]"), kPlaceB, lengths()),
              HasSubstr("for ax0 in range(n):"));
}

TEST(ComputeAt, LeavesNothingThatTheFactsDecide) {
  const std::string steps = "sch.compute_at('B', sch.get_loops('C')[0], preserve_unit_loops={})";
  const std::string kept =
      accepted(two_planes(), fmt::format(fmt::runtime(steps), "True"), plane_sizes());
  EXPECT_THAT(kept, HasSubstr("for ax0, ax1 in T.grid(1, n):"));
  const std::string plain =
      accepted(two_planes(), fmt::format(fmt::runtime(steps), "False"), plane_sizes());
  EXPECT_THAT(plain, HasSubstr("for ax0 in range(n):"));
  const std::string tiled = accepted(specialize(two_stages("B[vi]"), {{"n", 16}}), kPlaceB);
  for (const char* needless : {"T.where", "T.min", "T.max"}) {
    EXPECT_THAT(kept + plain + tiled, Not(HasSubstr(needless)));
  }
}

TEST(ComputeAt, FusedThenSplitConsumers) {
  const Function fixed = specialize(two_planes(), {{"m", 7}, {"n", 6}});
  const auto steps = [](int factor) {
    return fmt::format(
        "o, _ = sch.split(sch.fuse(*sch.get_loops('C')), [None, {}])\nsch.compute_at('B', o)",
        factor);
  };
  EXPECT_THAT(accepted(fixed, steps(3)), HasSubstr("for ax0 in range(3):"));
  EXPECT_THAT(accepted(fixed, steps(4)), HasSubstr("T.grid(2, 6)"));
  accepted(two_planes(), steps(4), plane_sizes());
}

TEST(ComputeAt, StridedUse) {
  accepted(two_stages("B[vi]"), kTileC + "sch.reorder(ii, io)\nsch.compute_at('B', ii)", lengths());
}

TEST(ComputeAt, MovesAgainAndAfterTiling) {
  accepted(two_stages(kClamped), kPlaceB + "\nsch.compute_at('B', ii)", lengths());
  accepted(two_stages(kClamped), kTileB + kPlaceB, lengths());
  accepted(two_planes(), "sch.split(sch.fuse(*sch.get_loops('B')), [None, 4])\n" + kPlaceB,
           plane_sizes());
}

TEST(ComputeAt, ReductionsRunWhole) {
  accepted(rows_program(), kPlaceB, plane_sizes());
  accepted(rows_program(),
           "x, k = sch.get_loops('B')\nko, ki = sch.split(k, [None, 2])\nsch.reorder(ki, x, ko)\n" +
               kPlaceB,
           plane_sizes());
  accepted(rows_program(), kPlaceC, plane_sizes());
}

TEST(ComputeAt, SeveralConsumersAndTheIndex) {
  const Function f = program(R"(
def fork(A: T.Buffer((12,), "int32"), C: T.Buffer((10,), "int32"), D: T.Buffer((10,), "int32")):
    B = T.alloc_buffer((12,), "int32")
    for x in range(12):
        with T.block("B"):
            v = T.axis.remap("S", [x])
            B[v] = A[v] * 2
    for i in range(10):
        with T.block("zero"):
            v = T.axis.remap("S", [i])
            C[v] = 0
        with T.block("C"):
            v = T.axis.remap("S", [i])
            C[v] = C[v] + B[v]
    for j in range(10):
        with T.block("D"):
            v = T.axis.remap("S", [j])
            D[v] = B[v + 2]
)");
  EXPECT_TRUE(refused(f, "sch.compute_at('B', sch.get_loops('C')[0])", {"block \"D\" is not"}));
  const std::string merged = "i = sch.merge(*sch.get_loops('C'), *sch.get_loops('D'))\n";
  const std::string late = accepted(f, merged + "sch.compute_at('B', i)");
  EXPECT_THAT(late, HasSubstr("for ax0 in range(3):"));
  EXPECT_LT(late.find("\"zero\""), late.find("\"B\""));
  const std::string early = accepted(f, merged + "sch.compute_at('B', i, index=-2)");
  EXPECT_GT(early.find("\"zero\""), early.find("\"B\""));
  EXPECT_TRUE(refused(f, merged + "sch.compute_at('B', i, index=2)", {"from 0 to 1"},
                      ErrorCode::invalid_argument));
}

TEST(ComputeAt, KeepsAPartialProducerPartial) {
  const Function f = program(R"(
def triangle(A: T.Buffer((21,), "int32"), C: T.Buffer((6, 6), "int32")):
    B = T.alloc_buffer((6, 6), "int32")
    for x in range(6):
        for y in range(x + 1):
            with T.block("B"):
                vx = T.axis.spatial(6, x)
                vy = T.axis.spatial(6, y)
                B[vx, vy] = A[20 - (vx - vy) * 4]
    for i in range(6):
        for j in range(i + 1):
            with T.block("C"):
                vi = T.axis.spatial(6, i)
                vj = T.axis.spatial(6, j)
                C[vi, vj] = B[vi, vj]
)");
  accepted(f, kPlaceB);
  accepted(f, kPlaceC);
  accepted(f, "sch.cache_write('B', 0, 'local')\nsch.cache_write('C', 0, 'local')");
  accepted(f, "sch.reverse_compute_inline('C')");
}

TEST(ComputeAt, RefusesWhatCannotBeRecomputed) {
  EXPECT_TRUE(refused(two_stages("B[vi]", "A[vi] + T.if_then_else(vi > 0, B[vi - 1], 0)"), kPlaceB,
                      {"compute_at(\"B\", i_0)"}));
  EXPECT_TRUE(refused(two_stages("B[vi]", "C[0]"), kPlaceB, {"writes C[0]"}));
  EXPECT_TRUE(
      refused(two_stages("B[vi]"), kTileB + "sch.compute_at('C', xo)", {"the caller sees"}));
  EXPECT_TRUE(refused(two_stages("B[vi]"), kTileB + "sch.compute_at('B', xo)", {"not in already"}));
  accepted(two_stages("B[vi]", "C[vi]"), kPlaceB, lengths());
}

TEST(ComputeAt, ServesAnInitOverAnEmptyReduction) {
  const Function f = program(R"(
def biased(a: T.handle, Z: T.Buffer((3,), "int32"), C: T.Buffer((3,), "int32")):
    n = T.int32()
    A = T.match_buffer(a, (3, n), "int32")
    for i, k in T.grid(3, n):
        with T.block("C"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                C[vi] = Z[vi]
            C[vi] = C[vi] + A[vi, vk]
)");
  const std::string steps = "i, k = sch.get_loops('C')\nz = sch.cache_read('C', 'Z', 'local')\n";
  accepted(f, steps + "sch.compute_at(z, i)", lengths());
  EXPECT_TRUE(refused(f, steps + "sch.compute_at(z, k)", {"even when loop k is empty"}));
  EXPECT_TRUE(
      refused(f, steps + "sch.compute_at(z, i)\nsch.decompose_reduction('C', i)", {"Z_local"}));
}

TEST(ComputeAt, OpaqueBlocksMoveByTheirDeclaredRegions) {
  const Function f = program(R"(
def external(a: T.handle, c: T.handle):
    m, n = T.int32(), T.int32()
    A = T.match_buffer(a, (m, n), "int32")
    C = T.match_buffer(c, (m, n), "int32")
    B = T.alloc_buffer((m, n), "int32")
    for x in range(m):
        with T.block("B"):
            vx = T.axis.spatial(m, x)
            T.reads(A[vx, 0:n])
            T.writes(B[vx, 0:n])
            T.evaluate(T.call_extern("int32", "fill_row", A.access_ptr("r", offset=vx * n), B.access_ptr("w", offset=vx * n)))
    for i, j in T.grid(m, n):
        with T.block("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = B[vi, vj] + 1
)");
  const std::string consumer =
      to_text(scheduled(f, "sch.reverse_compute_at('C', sch.get_loops('B')[0], True)").function());
  EXPECT_THAT(consumer, HasSubstr("for ax0, ax1 in T.grid(1, n):"));
  const std::string producer =
      to_text(scheduled(f, "sch.compute_at('B', sch.get_loops('C')[0], True)").function());
  EXPECT_THAT(producer, HasSubstr("for ax0 in range(1):"));
  EXPECT_THAT(consumer + producer, Not(HasSubstr("T.where")));
  EXPECT_TRUE(refused(f, "sch.compute_inline('B')", {"one plain assignment"}));
}

TEST(ReverseComputeAt, CoversTheWholeOutput) {
  accepted(two_stages("B[vi]"), kPlaceC, lengths());
  accepted(two_stages("B[vi]"), kTileB + "sch.reverse_compute_at('C', sch.split(xo, [None, 3])[1])",
           lengths());
  accepted(two_stages("B[vi] + C[vi]"), kPlaceC, lengths());
  accepted(two_stages("B[n - 1 - vi]"), kPlaceC, lengths());
}

TEST(ReverseComputeAt, AnEmptyTileDoesNotRestartAReduction) {
  const Function f = program(R"(
def main(A: T.Buffer((6, 4), "int32"), C: T.Buffer((6,), "int32")):
    B = T.alloc_buffer((6, 4), "int32")
    for i, j in T.grid(6, 4):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * 2
    for i, j in T.grid(6, 4):
        with T.block("C"):
            vi, vj = T.axis.remap("SR", [i, j])
            with T.init():
                C[vi] = 0
            C[vi] = C[vi] + B[vi, 3 - vj]
)");
  const auto steps = [](const std::string& factors) {
    return "sch.reverse_compute_at('C', sch.split(sch.get_loops('B')[1], " + factors + ")[0])";
  };
  accepted(f, steps("[1, 4]"));
  // The first of the three tiles holds the whole row.
  accepted(f, steps("[3, 4]"));
}

TEST(ReverseComputeAt, TilesThatAreNoBoxes) {
  accepted(two_stages("B[vi]"), kTileB + "sch.reorder(xi, xo)\nsch.reverse_compute_at('C', xi)",
           lengths());
  const std::string fused =
      "o, _ = sch.split(sch.fuse(*sch.get_loops('B')), [None, 4])\nsch.reverse_compute_at('C', o)";
  accepted(specialize(two_planes(), {{"m", 7}, {"n", 6}}), fused);
  accepted(two_planes(), fused, plane_sizes());
}

TEST(ReverseComputeAt, AConsumerThatSkipsElementsRunsEachPointOnce) {
  const Function f = program(R"(
def main(A: T.Buffer((12, 12), "int32"), C: T.Buffer((4,), "int32")):
    B = T.alloc_buffer((12, 12), "int32")
    for i, j in T.grid(12, 12):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * 2
    for i in range(4):
        with T.block("C"):
            vi = T.axis.spatial(4, i)
            C[vi] = C[vi] + B[vi * 3 + 1, vi]
)");
  accepted(f, R"(
outer, inner = sch.split(sch.get_loops("B")[0], [None, 5])
sch.reverse_compute_at("C", outer)
sch.parallel(outer))");
}

TEST(ReverseComputeAt, TakesAlongTheViewsThatItReadsThrough) {
  const auto reading_from = [](const std::string& start) {
    return program(R"(
def main(A: T.Buffer((4, 6), "int32"), C: T.Buffer((18,), "int32")):
    B = T.alloc_buffer((4, 6), "int32")
    for i, j in T.grid(4, 6):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * 2
    flat = T.decl_buffer((24,), "int32", data=B.data)
    part = T.match_buffer(flat[)" +
                   start + ":" + start + R"( + 18], (18,), "int32")
    for i in range(18):
        with T.block("C"):
            vi = T.axis.spatial(18, i)
            C[vi] = part[vi]
)");
  };
  constexpr std::string_view kStep = R"(sch.reverse_compute_at("C", sch.get_loops("B")[0]))";
  accepted(reading_from("3"), kStep);
  EXPECT_TRUE(refused(reading_from("B[3, 5] % 2"), kStep, {"before the declaration of part"}));
}

TEST(ReverseComputeAt, FollowsAFusedLoopOfSymbolicExtents) {
  for (const std::string shape : {"n, m, n", "n, m, 4", "m, n, 64"}) {
    const Function f = program(R"(
def main(a: T.handle, c: T.handle):
    n = T.int32()
    m = T.int32()
    A = T.match_buffer(a, ()" + shape +
                               R"(), "int32")
    C = T.match_buffer(c, ()" + shape +
                               R"(), "int32")
    for i, j, k in T.grid()" + shape +
                               R"():
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSS", [i, j, k])
            C[vi, vj, vk] = A[vi, vj, vk] * 2
)");
    const std::string text = accepted(f, R"(
outer, inner = sch.split(sch.fuse(*sch.get_loops("C")), [None, 32])
sch.reverse_compute_at(sch.cache_write("C", 0, "local"), inner)
sch.parallel(outer))",
                                      {{{"n", 3}, {"m", 5}}});
    EXPECT_THAT(text, testing::Not(testing::HasSubstr("C_local_in"))) << shape;
  }
}

TEST(ReverseComputeAt, AConsumerWithAHaloWaitsForItsLastElement) {
  for (const char* value : {kClamped, kGuarded}) {
    EXPECT_THAT(accepted(two_stages(value), kPlaceC, lengths()), HasSubstr("for ax0 in range(5):"));
  }
  accepted(two_stages("B[vi // 2]"), kPlaceC, lengths());
  accepted(two_stages("T.if_then_else(vi * 2 < n, B[vi * 2], 0)"), kPlaceB, lengths());
}

TEST(ReverseComputeAt, RefusesToOvertakeARead) {
  EXPECT_TRUE(
      refused(two_stages("B[vi]", "C[vi] - C[0]"), kPlaceC, {"reverse_compute_at", "writes C[0]"}));
  accepted(two_stages("B[vi]", "C[vi] * 2"), kPlaceC, lengths());
}

TEST(ReverseComputeAt, RefusesAnUnfinishedReduction) {
  EXPECT_TRUE(refused(matmul_program(), R"(
i, j, r = sch.get_loops("C")
sch.reorder(r, i, j)
sch.reverse_compute_at(sch.cache_write("C", 0, "local"), i)
)",
                      {"reverse_compute_at(\"C_local\", i)"}));
}

TEST(Inline, SubstitutesTheProducer) {
  const std::string text = accepted(two_stages(kClamped), "sch.compute_inline('B')", lengths());
  EXPECT_THAT(text, Not(HasSubstr("B")));
  accepted(two_stages("B[A[vi] % n]", "vi * 2"), "sch.compute_inline('B')", lengths());
  accepted(two_stages("B[vi]", "C[vi] * 2"), "sch.compute_inline('B')", lengths());
  accepted(two_stages(kClamped), kPlaceB + "\nsch.compute_inline('B')", lengths());
}

TEST(Inline, RefusesWhenAnInputChanges) {
  EXPECT_TRUE(refused(two_stages("B[vi]", "C[vi] - C[0]"), "sch.compute_inline('B')",
                      {"compute_inline", "C[0]"}));
  EXPECT_TRUE(
      refused(two_stages("B[vi]", "C[vi] - C[0]"), "sch.reverse_compute_inline('C')", {"C[0]"}));
  EXPECT_TRUE(refused(rows_program(), "sch.compute_inline('B')", {"reduction"}));
}

TEST(Inline, KeepsWhatTheCallerSees) {
  const Function f = program(R"(
def pair(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32"), C: T.Buffer((4,), "int32")):
    for x in range(4):
        with T.block("B"):
            v = T.axis.remap("S", [x])
            B[v] = A[v] + 1
    for i in range(4):
        with T.block("C"):
            v = T.axis.remap("S", [i])
            C[v] = B[v] * B[v]
)");
  EXPECT_TRUE(refused(f, "sch.compute_inline('B')", {"compute_inline", "the caller sees"}));
  EXPECT_TRUE(
      refused(f, "sch.reverse_compute_inline('C')", {"reverse_compute_inline", "the caller sees"}));
}

TEST(ReverseInline, KeepsTheProducersGuard) {
  const std::string text =
      accepted(two_stages("B[vi] * B[vi]"), kTileB + "sch.reverse_compute_inline('C')", lengths());
  EXPECT_THAT(text, HasSubstr("T.where(x_0 * 4 + x_1 < n)"));
  accepted(two_stages("B[n - 1 - vi] + vi"), "sch.reverse_compute_inline('C')", lengths());
  EXPECT_TRUE(refused(two_stages(kClamped), "sch.reverse_compute_inline('C')", {"one element"}));
  EXPECT_TRUE(
      refused(two_stages("B[vi // 2]"), "sch.reverse_compute_inline('C')", {"cannot tell"}));
  EXPECT_TRUE(refused(two_stages("T.if_then_else(vi + 1 < n, B[vi + 1], 0)"),
                      "sch.reverse_compute_inline('C')", {"every run"}));
}

const char* const kGpuMatmul = R"(
i, j, r = sch.get_loops("C")
back = sch.cache_write("C", 0, "local")
bi, vi, ti, ii = sch.split(i, [None, 2, 2, 2])
bj, tj, jj = sch.split(j, [None, 4, 2])
r0, r1 = sch.split(r, [None, 4])
sch.reorder(bi, bj, vi, ti, tj, r0, r1, ii, jj)
threads = sch.fuse(ti, tj)
sch.bind(sch.fuse(bi, bj), "blockIdx.x")
sch.bind(vi, "vthread.x")
sch.bind(threads, "threadIdx.x")
sch.reverse_compute_at(back, threads, preserve_unit_loops=True)
a = sch.cache_read("C", 0, "shared")
b = sch.cache_read("C", 1, "shared")
sch.compute_at(sch.cache_read("C", 0, "local"), r1)
sch.compute_at(a, r0, preserve_unit_loops=True)
sch.compute_at(b, r0, preserve_unit_loops=True)
_, t, v = sch.split(sch.fuse(*sch.get_loops(a)[-2:]), [None, 8, 2])
sch.bind(t, "threadIdx.x")
sch.vectorize(v)
sch.decompose_reduction("C", r0)
)";

TEST(Tutorials, GpuMatmulWithCooperativeFetch) {
  const std::string text = accepted(matmul_program(), kGpuMatmul, matmul_sizes());
  EXPECT_THAT(text, HasSubstr("for ax0, ax1 in T.grid(4, 8):"));  // The block's tile of B.
  EXPECT_THAT(text, HasSubstr("for ax0 in range(2):"));           // One thread's part of A.
  EXPECT_THAT(accepted(specialize(matmul_program(), mnk(16, 16, 8)), kGpuMatmul),
              Not(HasSubstr("T.where")));
}

TEST(Tutorials, CpuMatmulWithAPackedPanel) {
  accepted(matmul_program(), R"(
i, j, r = sch.get_loops("C")
packed = sch.cache_read("C", 1, "global")
sch.transform_layout(packed, ("write", 0), lambda k, j: (j // 4, k, j % 4))
i0, i1 = sch.split(i, [None, 3])
j0, j1 = sch.split(j, [None, 4])
sch.reorder(j0, i0, r, i1, j1)
sch.reverse_compute_at(sch.cache_write("C", 0, "local"), i0)
sch.compute_at(packed, j0)
sch.parallel(j0)
sch.vectorize(j1)
sch.unroll(i1)
sch.decompose_reduction("C", r)
)",
           matmul_sizes());
}

}  // namespace
}  // namespace loopwright
