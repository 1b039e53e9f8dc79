// Reductions whose loops are bound to threads.

#include <fmt/core.h>

#include "gpu/gpu_test.h"

namespace loopwright {
namespace {

LOOPWRIGHT_GPU_SUITE(Reductions);

Function fold_rows(std::string_view type, std::string_view start, std::string_view update) {
  return program(fmt::format(R"(
def fold(a: T.handle, b: T.handle):
    m = T.int32()
    n = T.int32()
    A = T.match_buffer(a, (m, n), "{0}")
    B = T.match_buffer(b, (m,), "{0}")
    for i, r in T.grid(m, n):
        with T.block("B"):
            vi, vr = T.axis.remap("SR", [i, r])
            with T.init():
                B[vi] = T.{0}({1})
            B[vi] = {2}
)",
                             type, start, update));
}

Function row_sums() { return fold_rows("int32", "5", "B[vi] + A[vi, vr]"); }

/// Blocks of `rows` rows, each reduced by `width` threads.
std::string teams(int rows, int width, std::string_view row_axis = "y",
                  std::string_view reduce_axis = "x") {
  return fmt::format(R"(
i, r = sch.get_loops("B")
io, ii = sch.split(i, [None, {}])
sch.bind(io, "blockIdx.x")
sch.bind(sch.split(r, [None, {}])[1], "threadIdx.{}")
sch.bind(ii, "threadIdx.{}")
)",
                     rows, width, reduce_axis, row_axis);
}

const std::vector<Sizes> kShapes = {
    {{"m", 7}, {"n", 203}}, {{"m", 2}, {"n", 3}}, {{"m", 2}, {"n", 0}}};

TEST_P(Reductions, AnyNumberOfThreads) {
  for (const auto& [rows, width] :
       {std::pair(1, 1), {1, 13}, {3, 8}, {1, 32}, {5, 13}, {3, 50}, {2, 96}, {1, 1024}}) {
    EXPECT_TRUE(agrees(row_sums(), teams(rows, width), kShapes)) << rows << " by " << width;
  }
}

TEST_P(Reductions, AcrossTheSlowerAxis) {
  EXPECT_TRUE(agrees(row_sums(), teams(6, 5, "x", "y"), kShapes));
}

TEST_P(Reductions, AcrossTwoAxesAndASymbolicCount) {
  EXPECT_TRUE(agrees(row_sums(), R"(
i, r = sch.get_loops("B")
ry, rx = sch.split(r, [None, 10])
sch.bind(i, "blockIdx.x")
sch.bind(ry, "threadIdx.y")
sch.bind(rx, "threadIdx.x")
)",
                     kShapes));
}

TEST_P(Reductions, WithinAWarpNeedsNoSharedMemory) {
  const std::string source = cuda_source(scheduled(row_sums(), teams(4, 32)));
  EXPECT_EQ(occurrences(source, "__shfl"), 5);
  EXPECT_EQ(occurrences(source, "__shared__") + occurrences(source, "__syncthreads"), 0);
}

TEST_P(Reductions, IdleThreadsAddNothing) {
  const std::string steps = teams(1, 40);
  EXPECT_TRUE(agrees(fold_rows("int8", "-128", "T.max(B[vi], T.min(A[vi, vr], T.int8(-3)))"), steps,
                     kShapes));
  EXPECT_TRUE(agrees(fold_rows("uint64", "1", "B[vi] * T.bitwise_or(A[vi, vr], T.uint64(1))"),
                     steps, kShapes));
  EXPECT_TRUE(agrees(fold_rows("float16", "\"inf\"", "T.min(B[vi], A[vi, vr] + T.float16(9))"),
                     steps, kShapes));
  EXPECT_TRUE(agrees(fold_rows("float64", "0", "B[vi] + A[vi, vr]"), steps, kShapes));
}

TEST_P(Reductions, UnderAConditionOnData) {
  EXPECT_TRUE(agrees(program(R"(
def some(A: T.Buffer((4, 50), "int32"), B: T.Buffer((3, 2), "int32")):
    for i in T.thread_binding(4, thread="threadIdx.y"):
        for t in T.thread_binding(50, thread="threadIdx.x"):
            if A[i, t] % 3 == 0 and i < 3 and t > 4:
                for j in range(2):
                    B[i, j] = B[i, j] + A[i, t] * j
)")));
}

TEST_P(Reductions, EveryThreadJoinsTheShufflesOfABool) {
  EXPECT_TRUE(agrees(program(R"(
def any(A: T.Buffer((3, 40), "int32"), B: T.Buffer((3,), "bool")):
    for i in T.thread_binding(3, thread="blockIdx.x"):
        B[i] = False
        for t in T.thread_binding(40, thread="threadIdx.x"):
            B[i] = B[i] or (t < 20 * i and A[i, t] % 2 == 0)
)")));
}

TEST_P(Reductions, OfNothingButZerosAreNoRace) {
  EXPECT_TRUE(agrees(program(R"(
def f(X: T.Buffer((32,), "int32"), Y: T.Buffer((1,), "int32")):
    for k in range(32):
        with T.block("Y"):
            v = T.axis.reduce(32, k)
            Y[0] = Y[0] + X[v] * 0
)"),
                     "sch.bind(sch.get_loops('Y')[0], 'threadIdx.x')"));
}

TEST_P(Reductions, SoftmaxInOneKernel) {
  for (const char* scope : {"shared", "local", "global"}) {
    const std::string steps = fmt::format(R"(
i, j = sch.get_loops("Y")
sch.compute_at("mass", i)
sch.compute_at("peak", i)
sch.set_scope("mass", 0, "{0}")
sch.set_scope("peak", 0, "{0}")
sch.bind(i, "blockIdx.x")
sch.bind(sch.split(j, [None, 64])[1], "threadIdx.x")
sch.bind(sch.split(sch.get_loops("mass")[-1], [None, 64])[1], "threadIdx.x")
sch.bind(sch.split(sch.get_loops("peak")[-1], [None, 48])[1], "threadIdx.x")
)",
                                          scope);
    EXPECT_TRUE(agrees(program(kSoftmax), steps, kShapes)) << scope;
    EXPECT_EQ(occurrences(cuda_source(scheduled(program(kSoftmax), steps)), "__global__"), 1);
  }
}

}  // namespace
}  // namespace loopwright
