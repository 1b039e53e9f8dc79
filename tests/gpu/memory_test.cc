// What is allocated on the device, and what is copied there and back.

#include <fmt/core.h>

#include "gpu/gpu_test.h"

namespace loopwright {
namespace {

LOOPWRIGHT_GPU_SUITE(Memory);

/// The copies of the lowered function, as "up A, down B, ".
std::string transfers(const Function& function) {
  std::string text;
  walk(lower(function, Target::cuda("sm_80")).root, [&](const Stmt& stmt) {
    const Copy* copy = stmt.as<Copy>();
    if (copy == nullptr) return;
    text += fmt::format("{} {}, ", function.is_param(copy->source) ? "up" : "down",
                        copy->source.name());
  });
  return text;
}

TEST_P(Memory, DataMovesOnlyWhereNeeded) {
  EXPECT_EQ(transfers(program(kMatmul)), "up A, up B, down C, ");
  const Function mixed = program(R"(
def mixed(A: T.Buffer((8,), "int32"), Unused: T.Buffer((8,), "int32"), Part: T.Buffer((8,), "int32"), Whole: T.Buffer((8,), "int32")):
    for i in range(7):
        Part[i] = A[i]
    for i in range(8):
        Whole[i] = A[i]
    for i in range(8):
        Whole[i] = Whole[i] + Part[7 - i]
)");
  EXPECT_EQ(transfers(mixed), "up A, up Part, down Part, down Whole, ");
  EXPECT_TRUE(agrees(mixed));
}

TEST_P(Memory, AWidenedLoadStaysInsideSharedMemory) {
  EXPECT_TRUE(agrees(program(R"(
def least(A: T.Buffer((10, 7), "int32"), C: T.Buffer((8, 7), "int32")):
    for i, j, r in T.grid(8, 7, 3):
        with T.block("C"):
            vi, vj, vr = T.axis.remap("SSR", [i, j, r])
            with T.init():
                C[vi, vj] = vi
            C[vi, vj] = T.min(A[vi + vr, vj], C[vi, vj])
)"),
                     "sch.read_at(sch.get_loops('C')[1], 'C', 0, 'shared')"));
}

TEST_P(Memory, ParametersWithStrides) {
  EXPECT_TRUE(agrees(program(R"(
def padded(a: T.handle, b: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n, 3), "int32", strides=[5, 1])
    B = T.match_buffer(b, (n, 3), "int32", strides=[8, 2])
    for i, j in T.grid(n, 3):
        B[i, j] = A[i, j] + 1
)"),
                     "", {{{"n", 7}}, {{"n", 0}}}));
}

TEST_P(Memory, ChainPeaksAtTwoTemporaries) {
  std::string text = R"(
def chain(A: T.Buffer((1024,), "float32"), B: T.Buffer((1024,), "float32")):
)";
  for (int step = 0; step < 8; ++step) {
    const std::string from = step == 0 ? "A" : fmt::format("t{}", step);
    const std::string to = step == 7 ? "B" : fmt::format("t{}", step + 1);
    if (step < 7) text += fmt::format("    {} = T.alloc_buffer((1024,), \"float32\")\n", to);
    text += fmt::format(
        "    for i in range(1024):\n        {0}[i] = {1}[i] - {1}[1023 - i] * T.float32(0.5)\n", to,
        from);
  }
  EXPECT_TRUE(agrees(program(text)));
  if (!is_simulated()) return;
  const Kernel kernel = build(program(text));
  run(kernel);
  EXPECT_EQ(kernel.simulator()->peak_bytes(), 2 * 4096);
}

constexpr std::string_view kReturnsViews = R"(
def doubled(A: T.Buffer((2, 3), "int32")):
    twice = T.alloc_buffer((2, 3), "int32")
    for i, j in T.grid(2, 3):
        twice[i, j] = A[i, j] * 2
    flat = T.decl_buffer((6,), "int32", data=twice.data)
    same = T.decl_buffer((3, 2), "int32", data=A.data)
    return flat, twice, same
)";

TEST_P(Memory, ResultsReachTheHost) { EXPECT_TRUE(agrees(program(kReturnsViews))); }

TEST_P(Memory, DeviceTensorsAreUsedInPlace) {
  const Kernel kernel = build(program(kReturnsViews));
  const Tensor a = Tensor::random(i32, {2, 3}, 1);
  const std::vector<Tensor> results = kernel(kernel.cuda_device()->upload(a));
  EXPECT_TRUE(same_tensor(kernel(a)[0], kernel.cuda_device()->download(results[0])));
}

}  // namespace
}  // namespace loopwright
