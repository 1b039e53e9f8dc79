#include <numeric>

#include "gpu/gpu_test.h"
#include "support/gathers.h"

namespace loopwright {
namespace {

LOOPWRIGHT_GPU_SUITE(GpuBounds);

constexpr std::string_view kRowsToThreads = R"(
t, j = sch.get_loops(sch.get_block("Out"))
j0, j1 = sch.split(j, [None, 4])
sch.bind(t, "blockIdx.x")
sch.bind(j0, "threadIdx.x")
sch.vectorize(j1)
)";

TEST_P(GpuBounds, ACallWithHostTensorsFailsAndTheNextSucceeds) {
  const Tensor table = Tensor::random(f32, {6, 16}, 1);
  for (const std::string_view steps : {std::string_view(), kRowsToThreads}) {
    const Kernel kernel = build(scheduled(look_up_rows(), steps));
    const Tensor out = Tensor::zeros(f32, {4, 16});
    EXPECT_TRUE(throws(
        [&] {
          kernel(table, Tensor::of<int64_t>({4}, {0, -7, 1, 2}), out);
        },
        ErrorCode::fault, {"read of Table", "index is -7", "rows.py:7"}));
    kernel(table, Tensor::of<int64_t>({4}, {0, 5, 1, 2}), out);
    EXPECT_EQ(out.get(16 + 9), table.get(5 * 16 + 9));
  }
}

TEST_P(GpuBounds, AStatementThatAStepMadeNamesTheUsersLine) {
  const Function sums = parse_function(R"(
@T.prim_func
def sums(Table: T.Buffer((6, 16), "float32"), From: T.Buffer((4,), "int64"), Out: T.Buffer((4,), "float32")):
    for t, j in T.grid(4, 16):
        with T.block("Out"):
            vt, vj = T.axis.remap("SR", [t, j])
            with T.init():
                Out[vt] = 0.0
            Out[vt] += Table[From[vt], vj]
)",
                                       "sums.py");
  const Kernel kernel = build(scheduled(sums, "t, j = sch.get_loops('Out')\nsch.rfactor(j, 0)"));
  EXPECT_TRUE(throws(
      [&] {
        kernel(Tensor::random(f32, {6, 16}, 1), Tensor::of<int64_t>({4}, {0, -7, 1, 2}),
               Tensor::zeros(f32, {4}));
      },
      ErrorCode::fault, {"read of Table", "sums.py:9"}));
}

TEST_P(GpuBounds, SkipsTheAccessAndReportsAtTheNextSynchronization) {
  const Kernel kernel = build(move_rows());
  const CudaDevice& gpu = *kernel.cuda_device();
  const Tensor table = Tensor::random(f32, {6, 16}, 1);
  const Tensor rows = gpu.upload(table);
  const Tensor from = gpu.upload(Tensor::of<int64_t>({4}, {1, 2, 3, 4}));
  const Tensor bad = gpu.upload(Tensor::of<int32_t>({4}, {1, 5, 2, 3}));
  const Tensor good = gpu.upload(Tensor::of<int32_t>({4}, {1, 1, 2, 3}));
  const Tensor out = gpu.upload(Tensor::zeros(f32, {5, 16}));
  kernel(rows, from, bad, out);
  kernel(rows, from, good, out);
  EXPECT_TRUE(throws([&] { gpu.synchronize(); }, ErrorCode::fault, {"write of Out", "index is 5"}));
  const Tensor result = gpu.download(out);
  for (int j = 0; j < 16; ++j) {
    EXPECT_EQ(result.get(j).as_float(), 0);
    EXPECT_EQ(result.get(3 * 16 + j), table.get(4 * 16 + j));
    EXPECT_EQ(result.get(4 * 16 + j).as_float(), 0);
  }
}

TEST_P(GpuBounds, ACheckedRowIsStillReadInVectors) {
  const std::string source = cuda_source(scheduled(look_up_rows(), kRowsToThreads));
  EXPECT_EQ(occurrences(source, "lw_in_bounds(lw_faults"), 1) << source;
  EXPECT_EQ(occurrences(source, "x4*)&Table["), 1) << source;
}

TEST_P(GpuBounds, ACheckedFetchIsStillPipelined) {
  const Function pipelined =
      scheduled(program(R"(
def f(X: T.Buffer((9, 32), "float32"), I: T.Buffer((4,), "int32"), Y: T.Buffer((4,), "float32")):
    rows = T.alloc_buffer((4, 32), "float32", scope="shared")
    for k in range(4):
        for t in T.thread_binding(4, thread="threadIdx.x"):
            for j in T.vectorized(8):
                rows[t, k * 8 + j] = X[I[t], k * 8 + j]
        for t in T.thread_binding(4, thread="threadIdx.x"):
            for j in range(8):
                Y[t] = Y[t] + rows[3 - t, k * 8 + j]
)"),
                "sch.software_pipeline(sch.get_child_loops(\"root\")[0], 3)");
  EXPECT_GT(occurrences(cuda_source(pipelined), "lw_copy_async<16>("), 1) << gpu_remarks(pipelined);
  const Kernel kernel = build(pipelined);
  const Tensor x = Tensor::of<float>({9, 32}, std::vector<float>(9 * 32, 1));
  const Tensor y = Tensor::zeros(f32, {4});
  kernel(x, Tensor::of<int32_t>({4}, {8, 0, 3, 3}), y);
  EXPECT_EQ(y.to_vector<float>(), std::vector<float>(4, 32));
  EXPECT_TRUE(throws(
      [&] {
        kernel(x, Tensor::of<int32_t>({4}, {8, 9, 3, 3}), y);
      },
      ErrorCode::fault, {"read of X", "index is 9"}));
}

TEST_P(GpuBounds, ATemporaryReadsZeros) {
  const Tensor out = Tensor::empty(f32, {8192});
  build(mark_places())(Tensor::of<int32_t>({2}, {4, 4000}), out);
  const std::vector<float> values = out.to_vector<float>();
  EXPECT_EQ(values[4000], 3);
  EXPECT_EQ(std::accumulate(values.begin(), values.end(), 0.0), 6);
}

}  // namespace
}  // namespace loopwright
