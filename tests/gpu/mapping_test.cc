// Functions with no schedule, or with part of one.

#include "gpu/gpu_test.h"

namespace loopwright {
namespace {

LOOPWRIGHT_GPU_SUITE(Mapping);

int kernel_count(const Function& function) {
  return occurrences(cuda_source(function), "__global__");
}

TEST_P(Mapping, MatmulOfAnySize) {
  EXPECT_TRUE(agrees(program(kMatmul), "",
                     {{{"m", 4}, {"k", 2}, {"n", 3}},
                      {{"m", 0}, {"k", 2}, {"n", 3}},
                      {{"m", 4}, {"k", 0}, {"n", 3}},
                      {{"m", 19}, {"k", 7}, {"n", 31}}}));
  EXPECT_EQ(kernel_count(program(kMatmul)), 1);
}

TEST_P(Mapping, ReductionLoopOutermost) {
  const std::string_view steps = "i, j, r = sch.get_loops('C')\nsch.reorder(r, j, i)";
  EXPECT_TRUE(agrees(program(kMatmul), steps,
                     {{{"m", 9}, {"k", 5}, {"n", 33}}, {{"m", 2}, {"k", 0}, {"n", 2}}}));
}

TEST_P(Mapping, Softmax) {
  EXPECT_TRUE(agrees(
      program(kSoftmax), "",
      {{{"m", 3}, {"n", 301}}, {{"m", 5}, {"n", 1}}, {{"m", 2}, {"n", 0}}, {{"m", 0}, {"n", 4}}}));
}

TEST_P(Mapping, AccessesAreCoalesced) {
  if (!is_simulated()) GTEST_SKIP() << "only the simulator counts sectors";
  const Function columns_first = program(R"(
def scale(A: T.Buffer((64, 128), "float32"), B: T.Buffer((64, 128), "float32"), S: T.Buffer((64,), "float32")):
    for j, i in T.grid(128, 64):
        B[i, j] = A[i, j] * T.float32(2)
    for i, j in T.grid(64, 128):
        S[i] = S[i] + A[i, j]
)");
  EXPECT_TRUE(agrees(columns_first));
  const Kernel kernel = build(columns_first);
  run(kernel);
  const std::vector<KernelProfile> profiles = kernel.simulator()->profiles();
  ASSERT_EQ(profiles.size(), 2);
  EXPECT_EQ(profiles[0].total.global_stores.efficiency(), 1);
  for (const KernelProfile& profile : profiles)
    EXPECT_GT(profile.total.global_loads.efficiency(), 0.9);
}

TEST_P(Mapping, CarriedDependencesStaySerial) {
  EXPECT_TRUE(agrees(program(R"(
def scans(a: T.handle, b: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n,), "int32")
    B = T.match_buffer(b, (n, 40), "int32")
    for i in range(1, n):
        A[i] = A[i - 1] * 3 + A[i]
    for i in range(1, n):
        for j in range(40):
            B[i, j] = B[i - 1, j] + B[i, j]
    for i in range(1, n):
        for j in range(1, 39):
            B[i, j] = B[i - 1, j - 1] - B[i - 1, j + 1]
)"),
                     "", {{{"n", 0}}, {{"n", 1}}, {{"n", 23}}}));
}

TEST_P(Mapping, StatementsOutsideLoopsShareAKernel) {
  const Function swap = program(R"(
def order(A: T.Buffer((3,), "int32")):
    A[2] = T.min(A[0], A[1])
    if A[0] > A[1]:
        A[1] = A[0]
    A[0] = A[2]
)");
  EXPECT_TRUE(agrees(swap));
  EXPECT_EQ(kernel_count(swap), 1);
}

TEST_P(Mapping, TimeStepsAreAHostLoop) {
  const Function heat = program(R"(
def heat(u: T.handle):
    n = T.int32()
    U = T.match_buffer(u, (n,), "int32")
    V = T.alloc_buffer((n,), "int32")
    for step in range(3):
        for i in range(n):
            V[i] = U[(i + 1) % n] + U[i] + step
        for i in range(n):
            U[i] = V[i]
)");
  EXPECT_TRUE(agrees(heat, "", {{{"n", 300}}, {{"n", 0}}}));
  EXPECT_EQ(kernel_count(heat), 2);
}

TEST_P(Mapping, ControlFlowThatDependsOnData) {
  EXPECT_TRUE(agrees(program(R"(
def steer(K: T.Buffer((3,), "int32"), A: T.Buffer((2000,), "int32"), H: T.Buffer((8,), "int32")):
    shift = K[2] % 5
    for round in range(K[0] % 3 + 1):
        if (K[1] + round) % 2 == 0:
            for i in range(2000):
                A[i] = A[i] + shift
        else:
            for i in range(K[1] % 7 + 1500):
                A[i] = A[i] * 2
        K[1] = K[1] + A[7] * 2
    for i in range(2000):
        H[A[i] % 8] = H[A[i] % 8] + 1
)")));
}

TEST_P(Mapping, TemporariesOfOneIteration) {
  EXPECT_TRUE(agrees(program(R"(
def prefix(a: T.handle, b: T.handle):
    m = T.int32()
    n = T.int32()
    A = T.match_buffer(a, (m, n), "int32")
    B = T.match_buffer(b, (m, n), "int32")
    row = T.alloc_buffer((n,), "int32")
    last = T.alloc_buffer((1,), "int32")
    for i in range(m):
        last[0] = 0
        for j in range(n):
            last[0] = last[0] * 2 + A[i, j]
            row[j] = last[0]
        for j in range(n):
            B[i, j] = row[n - 1 - j]
)"),
                     "", {{{"m", 3}, {"n", 150}}, {{"m", 131}, {"n", 2}}, {{"m", 2}, {"n", 0}}}));
}

TEST_P(Mapping, SharedTemporaryThatNoKernelHolds) {
  const Function across = program(R"(
def flip(A: T.Buffer((2000,), "int32"), B: T.Buffer((2000,), "int32")):
    S = T.alloc_buffer((2000,), "int32", scope="shared")
    for i in range(2000):
        with T.block("S"):
            v = T.axis.remap("S", [i])
            S[v] = A[v] + 1
    for i in range(2000):
        with T.block("B"):
            v = T.axis.remap("S", [i])
            B[v] = S[1999 - v]
)");
  EXPECT_TRUE(agrees(across));
  EXPECT_EQ(occurrences(gpu_remarks(across), "\"S\" (8000 bytes) is global"), 1);

  constexpr std::string_view kTwoKernels = R"(
for_s = sch.split(sch.get_loops("S")[0], [None, 100])
for_b = sch.split(sch.get_loops("B")[0], [None, 100])
sch.bind(for_s[0], "blockIdx.x")
sch.bind(for_s[1], "threadIdx.x")
sch.bind(for_b[0], "blockIdx.x")
sch.bind(for_b[1], "threadIdx.x")
)";
  EXPECT_TRUE(throws([&] { scheduled(across, kTwoKernels); }, ErrorCode::refused,
                     {"bind", "S in \"shared\"", "later kernel"}));

  const Function huge = program(R"(
def flip(A: T.Buffer((2, 50000), "int32"), B: T.Buffer((2, 50000), "int32")):
    S = T.alloc_buffer((50000,), "int32", scope="shared")
    for i in range(2):
        for j in range(50000):
            S[j] = A[i, j]
        for j in range(50000):
            B[i, j] = S[49999 - j]
)");
  EXPECT_TRUE(agrees(huge));
  EXPECT_EQ(occurrences(gpu_remarks(huge), "\"S\" (200000 bytes) is global"), 1);
}

TEST_P(Mapping, UnboundLoopsAroundThreadsBecomeBlocks) {
  const Function matmul = specialize(program(kMatmul), {{"n", 40}, {"k", 3}});
  const std::string_view steps = "sch.bind(sch.get_loops('C')[1], 'threadIdx.x')";
  EXPECT_TRUE(agrees(matmul, steps, {{{"m", 5}}, {{"m", 0}}}));
  EXPECT_EQ(occurrences(cuda_source(scheduled(matmul, steps)), "blockIdx.x"), 1);
}

TEST_P(Mapping, ExternCallsNeedADeviceDefinition) {
  const Function calls = program(R"(
def rows(A: T.Buffer((5, 4), "float32"), B: T.Buffer((5, 4), "float32")):
    for i in range(5):
        with T.block("row"):
            v = T.axis.remap("S", [i])
            T.reads(A[v, 0:4])
            T.writes(B[v, 0:4])
            T.evaluate(T.call_extern("void", "negate", T.address_of(B[v, 0]), T.address_of(A[v, 0]), 4))
)");
  EXPECT_TRUE(throws([&] { build(calls); }, ErrorCode::unsupported, {"\"negate\""}));
  CompileOptions options;
  options.externs.link_source(
      "__device__ void negate(float* to, const float* from, int n) { while (n--) to[n] = -from[n]; "
      "}",
      "negate.cu");
  const Outputs outputs = run(build(calls, options));
  for (int at = 0; at < 20; ++at)
    EXPECT_EQ(outputs["B"].get(at).as_float(), -outputs["A"].get(at).as_float());
  EXPECT_EQ(occurrences(emit(calls, target(), options), "threadIdx.x"), 1);

  CompileOptions wider;
  wider.externs.link_source("__device__ void negate(void* to, const double* from, int n) {}",
                            "negate.cu");
  EXPECT_TRUE(throws([&] { build(calls, wider); }, ErrorCode::compile,
                     {"another type", "Element=float", "Declared=const double"}));
}

}  // namespace
}  // namespace loopwright
