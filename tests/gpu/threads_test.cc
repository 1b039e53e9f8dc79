// Loops that a schedule binds: their meaning, their barriers, and what is refused.

#include <fmt/core.h>

#include "gpu/gpu_test.h"

namespace loopwright {
namespace {

LOOPWRIGHT_GPU_SUITE(Threads);

/// Tiles of 16 by 16, in which each thread has 2 by 2 elements.
constexpr std::string_view kSharedTiles = R"(
C = sch.get_block("C")
C_local = sch.cache_write(C, 0, "local")
i, j, r = sch.get_loops(C)
bi, ti, ii = sch.split(i, [None, 8, 2])
bj, tj, jj = sch.split(j, [None, 8, 2])
ro, ri = sch.split(r, [None, 8])
sch.reorder(bi, bj, ti, tj, ro, ri, ii, jj)
sch.reverse_compute_at(C_local, tj)
sch.bind(bi, "blockIdx.y")
sch.bind(bj, "blockIdx.x")
sch.bind(ti, "threadIdx.y")
sch.bind(tj, "threadIdx.x")
A_shared = sch.cache_read(C, 0, "shared")
B_shared = sch.cache_read(C, 1, "shared")
sch.compute_at(A_shared, ro)
sch.compute_at(B_shared, ro)
_, ay, ax = sch.split(sch.fuse(*sch.get_loops(A_shared)[-2:]), [None, 8, 8])
_, by, bx = sch.split(sch.fuse(*sch.get_loops(B_shared)[-2:]), [None, 8, 8])
sch.bind(ay, "threadIdx.y")
sch.bind(ax, "threadIdx.x")
sch.bind(by, "threadIdx.y")
sch.bind(bx, "threadIdx.x")
sch.decompose_reduction(C, ro)
)";

int barrier_count(const Function& function) {
  return occurrences(cuda_source(function), "__syncthreads");
}

TEST_P(Threads, TiledMatmulOfAnySize) {
  EXPECT_TRUE(agrees(program(kMatmul), kSharedTiles,
                     {{{"m", 32}, {"k", 16}, {"n", 16}},
                      {{"m", 17}, {"k", 19}, {"n", 37}},
                      {{"m", 1}, {"k", 1}, {"n", 1}},
                      {{"m", 3}, {"k", 0}, {"n", 5}},
                      {{"m", 0}, {"k", 3}, {"n", 5}}}));
}

/// Takes out the barrier of that number.
Pass remove_barrier(int number) {
  return {"remove_barrier", [number](const Function& function, PassContext&) {
            int seen = 0;
            return function.with_body(rewrite(function.body(), [&](const Stmt& stmt) {
              return stmt.kind() == StmtKind::evaluate && seen++ == number ? Body{} : Body{stmt};
            }));
          }};
}

TEST_P(Threads, EveryBarrierOfTheTiledMatmulIsNeeded) {
  if (!is_simulated()) GTEST_SKIP() << "only the simulator finds races";
  const Function tiled =
      scheduled(specialize(program(kMatmul), {{"m", 16}, {"n", 16}, {"k", 24}}), kSharedTiles);
  ASSERT_EQ(barrier_count(tiled), 2);
  for (int number = 0; number < 2; ++number) {
    const Kernel kernel =
        build(tiled, {.pipeline = Pipeline::lowering(target()).append(remove_barrier(number))});
    EXPECT_TRUE(throws([&] { run(kernel); }, ErrorCode::fault)) << number;
  }
}

TEST_P(Threads, VirtualThreadsShareOneFetch) {
  const std::string_view steps = R"(
C = sch.get_block("C")
C_local = sch.cache_write(C, 0, "local")
i, j, r = sch.get_loops(C)
bi, vi, ti = sch.split(i, [None, 2, 4])
bj, vj, tj = sch.split(j, [None, 2, 8])
ro, ri = sch.split(r, [None, 4])
sch.reorder(bi, bj, vi, vj, ti, tj, ro, ri)
sch.reverse_compute_at(C_local, tj)
sch.bind(sch.fuse(bi, bj), "blockIdx.x")
sch.bind(sch.fuse(vi, vj), "vthread.x")
t = sch.fuse(ti, tj)
sch.bind(t, "threadIdx.x")
A_shared = sch.cache_read(C, 0, "shared")
sch.compute_at(A_shared, ro)
sch.bind(sch.split(sch.fuse(*sch.get_loops(A_shared)[-2:]), [None, 32])[1], "threadIdx.x")
)";
  const Function matmul = specialize(program(kMatmul), {{"m", 13}, {"n", 32}, {"k", 10}});
  EXPECT_TRUE(agrees(matmul, steps));
  EXPECT_EQ(gpu_remarks(scheduled(matmul, steps)), "");
}

TEST_P(Threads, FetchThatNoLoopSharesIsLeftToOneThread) {
  EXPECT_TRUE(agrees(specialize(program(kMatmul), {{"m", 3}, {"n", 20}, {"k", 6}}), R"(
i, j, r = sch.get_loops("C")
ro, ri = sch.split(r, [None, 4])
sch.bind(i, "blockIdx.x")
sch.bind(j, "threadIdx.x")
sch.compute_at(sch.cache_read("C", 0, "shared"), ro)
)"));
}

TEST_P(Threads, SiblingLoopsAndStatementsOutsideThem) {
  const Function siblings = program(R"(
def siblings(A: T.Buffer((3, 70), "int32"), B: T.Buffer((3, 33), "int32"), N: T.Buffer((3,), "int32")):
    S = T.alloc_buffer((70,), "int32", scope="shared")
    L = T.alloc_buffer((1,), "int32", scope="local")
    for b in T.thread_binding(3, thread="blockIdx.x"):
        N[b] = N[b] + 1
        L[0] = N[b] * 2
        for t in T.thread_binding(70, thread="threadIdx.x"):
            S[t] = A[b, t] + L[0]
        for y in T.thread_binding(3, thread="threadIdx.y"):
            for t in T.thread_binding(11, thread="threadIdx.x"):
                B[b, y * 11 + t] = S[69 - y * 11 - t]
        N[b] = N[b] + B[b, 32]
)");
  EXPECT_TRUE(agrees(siblings));
  EXPECT_EQ(barrier_count(siblings), 3);
}

TEST_P(Threads, ALocalHoldsOnlyItsThreadsPart) {
  const Function sums = program(R"(
def sums(A: T.Buffer((5, 128, 2), "int32"), B: T.Buffer((128, 2), "int32")):
    L = T.alloc_buffer((128, 2), "int32", scope="local")
    for b in T.thread_binding(1, thread="blockIdx.x"):
        for t in T.thread_binding(128, thread="threadIdx.x"):
            for j in range(2):
                L[t, j] = 0
        for r in range(5):
            for t in T.thread_binding(128, thread="threadIdx.x"):
                for j in range(2):
                    L[t, j] = L[t, j] + A[r, t, j]
        for t in T.thread_binding(128, thread="threadIdx.x"):
            for j in range(2):
                B[t, j] = L[t, j]
)");
  EXPECT_TRUE(agrees(sums));
  EXPECT_EQ(occurrences(cuda_source(sums), "int32_t L[2];"), 1);
}

TEST_P(Threads, BarriersLeaveGuardsThatDifferBetweenThreads) {
  EXPECT_TRUE(agrees(program(R"(
def rows(A: T.Buffer((4, 24), "int32"), B: T.Buffer((4, 24), "int32")):
    S = T.alloc_buffer((4, 24), "int32", scope="shared")
    for y in T.thread_binding(6, thread="threadIdx.y"):
        if y < 4:
            if A[y, 0] % 2 == 0:
                for round in range(y + 1):
                    for t in T.thread_binding(24, thread="threadIdx.x"):
                        S[y, t] = B[y, t] + A[y, t]
                    for t in T.thread_binding(24, thread="threadIdx.x"):
                        B[y, t] = S[y, 23 - t]
            else:
                for t in T.thread_binding(24, thread="threadIdx.x"):
                    B[y, t] = 7
)")));
}

TEST_P(Threads, BuffersThatShareStorageGetBarriers) {
  const Function relay = program(R"(
def relay(A: T.Buffer((64,), "int32"), B: T.Buffer((64,), "int32"), C: T.Buffer((64,), "int16")):
    first = T.alloc_buffer((64,), "int32", scope="shared")
    second = T.alloc_buffer((64,), "int16", scope="shared")
    for t in T.thread_binding(64, thread="threadIdx.x"):
        first[t] = A[t]
    for t in T.thread_binding(64, thread="threadIdx.x"):
        second[t] = T.Cast("int16", first[63 - t])
    for t in T.thread_binding(64, thread="threadIdx.x"):
        B[t] = T.Cast("int32", second[(t + 40) % 64])
    third = T.alloc_buffer((64,), "int32", scope="shared")
    for t in T.thread_binding(64, thread="threadIdx.x"):
        third[t] = B[t] + T.Cast("int32", second[t])
    for t in T.thread_binding(64, thread="threadIdx.x"):
        C[t] = T.Cast("int16", third[(t + 1) % 64])
)");
  EXPECT_TRUE(agrees(relay));
  EXPECT_EQ(occurrences(cuda_source(relay), "shared_arena[384]"), 1);
}

TEST_P(Threads, SharedMemoryAbove48KB) {
  const auto flip = [](int n) {
    return program(fmt::format(R"(
def flip(A: T.Buffer(({0}, 128), "int32"), B: T.Buffer(({0}, 128), "int32")):
    S = T.alloc_buffer(({0}, 128), "int32", scope="shared")
    for b in T.thread_binding(1, thread="blockIdx.x"):
        for i in range({0}):
            for t in T.thread_binding(128, thread="threadIdx.x"):
                S[i, t] = A[i, t]
        for i in range({0}):
            for t in T.thread_binding(128, thread="threadIdx.x"):
                B[i, t] = S[{0} - 1 - i, 127 - t]
)",
                               n));
  };
  EXPECT_TRUE(agrees(flip(120)));
  EXPECT_TRUE(throws([&] { build(flip(1000)); }, ErrorCode::limit, {"S: 512000 bytes"}));
}

TEST_P(Threads, GridsPastTheLimitOfY) {
  EXPECT_TRUE(agrees(program(R"(
def count(a: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n,), "int32")
    for i in T.thread_binding(n, thread="blockIdx.y"):
        A[i] = A[i] + i
)"),
                     "", {{{"n", 65540}}, {{"n", 0}}}));
}

TEST_P(Threads, GridsWhoseYAndZAreBothSymbolic) {
  EXPECT_TRUE(agrees(program(R"(
def count(a: T.handle):
    m = T.int32()
    n = T.int32()
    A = T.match_buffer(a, (m, n), "int32")
    for i in T.thread_binding(m, thread="blockIdx.z"):
        for j in T.thread_binding(n, thread="blockIdx.y"):
            A[i, j] = i - j
)"),
                     "", {{{"m", 65536}, {"n", 1}}, {{"m", 3}, {"n", 2}}}));
}

TEST_P(Threads, TooManyThreads) {
  const Function fill = program(R"(
def fill(a: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n,), "int32")
    for i in T.thread_binding(n, thread="threadIdx.x"):
        A[i] = i
)");
  EXPECT_TRUE(agrees(fill, "", {{{"n", 1024}}, {{"n", 0}}}));
  EXPECT_TRUE(throws(
      [&] {
        build(specialize(fill, {{"n", 1025}}));
      },
      ErrorCode::limit, {"1025", "1024"}));
  EXPECT_THROW(run(build(fill), {{"n", 1025}}), Error);
}

TEST_P(Threads, TemporariesOfOneThreadOrBlock) {
  const Function blur = program(R"(
def blur(A: T.Buffer((130,), "int32"), C: T.Buffer((128,), "int32")):
    B = T.alloc_buffer((130,), "int32")
    for i in range(130):
        with T.block("B"):
            v = T.axis.remap("S", [i])
            B[v] = A[v] * 3
    for i in range(128):
        with T.block("C"):
            v = T.axis.remap("S", [i])
            C[v] = B[v] + B[v + 2]
)");
  const std::string split = "b, t = sch.split(sch.get_loops('C')[0], [None, 32])\n";
  const std::string bind = "sch.bind(b, 'blockIdx.x')\nsch.bind(t, 'threadIdx.x')\n";
  EXPECT_TRUE(agrees(blur, split + "sch.compute_at('B', t)\n" + bind));
  EXPECT_TRUE(
      agrees(blur, split + "sch.compute_at('B', t)\nsch.set_scope('B', 0, 'shared')\n" + bind));
  EXPECT_TRUE(agrees(blur, split + "sch.compute_at('B', b)\n" + bind +
                               "sch.bind(sch.get_loops('B')[1], 'threadIdx.x')"));
}

TEST(Refusals, ThreadsThatWouldChangeTheResult) {
  const auto refused = [](std::string_view body, std::initializer_list<std::string_view> parts) {
    const Function function = program(R"(
def f(A: T.Buffer((64,), "int32"), B: T.Buffer((64,), "int32")):
    L = T.alloc_buffer((64,), "int32", scope="local"))" +
                                      std::string(body));
    return throws([&] { cuda_source(function); }, ErrorCode::refused, parts);
  };
  EXPECT_TRUE(refused(R"(
    for t in T.thread_binding(63, thread="threadIdx.x"):
        A[t + 1] = A[t]
)",
                      {"threadIdx.x", "race on \"A\"", "iteration"}));
  EXPECT_TRUE(refused(R"(
    for b in T.thread_binding(64, thread="blockIdx.x"):
        B[0] = B[0] + A[b]
)",
                      {"thread blocks", "race on \"B\""}));
  EXPECT_TRUE(refused(R"(
    for b in T.thread_binding(1, thread="blockIdx.x"):
        for t in T.thread_binding(64, thread="threadIdx.x"):
            L[t] = A[t]
        for t in T.thread_binding(64, thread="threadIdx.x"):
            B[t] = L[63 - t]
)",
                      {"\"L\"", "another thread"}));
  EXPECT_TRUE(refused(R"(
    for t in T.thread_binding(8, thread="threadIdx.x"):
        for u in T.thread_binding(8, thread="threadIdx.x"):
            B[t * 8 + u] = A[t * 8 + u]
)",
                      {"\"u\"", "binds it too"}));
  EXPECT_TRUE(refused(R"(
    for t in T.thread_binding(8, thread="threadIdx.x"):
        for u in T.thread_binding(8, thread="threadIdx.x"):
            B[u] = B[u] * 2 + 1
)",
                      {"binds it too"}));
  EXPECT_TRUE(refused(R"(
    for y in T.thread_binding(1, thread="blockIdx.y"):
        for b in T.thread_binding(64, thread="blockIdx.x"):
            A[b] = b
        for b in T.thread_binding(64, thread="blockIdx.x"):
            B[b] = A[63 - b]
)",
                      {"thread blocks", "race on \"A\""}));
}

}  // namespace
}  // namespace loopwright
