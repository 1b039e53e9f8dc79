// `auto` gives threads to work whose points depend on each other: scans, scatters, and reductions
// of several values. It also joins a norm to the sum before it, and RoPE to the product before it.

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "auto/auto_schedule.h"
#include "codegen/arguments.h"
#include "codegen/reference.h"
#include "gpu/gpu_test.h"
#include "ir/equal.h"

namespace loopwright {
namespace {

class DependentPoints : public GpuTest {
 protected:
  /// Schedules the function, replays the trace, and compares the result with the interpreter's.
  /// `f32[8]` in the text stands for a buffer's type.
  void plan(const std::string& text, const Sizes& sizes = {}) {
    function_ =
        program(absl::StrReplaceAll(text, {{": f32[", ": T.Buffer(dtype='float32', shape=["},
                                           {": i32[", ": T.Buffer(dtype='int32', shape=["},
                                           {": u16[", ": T.Buffer(dtype='uint16', shape=["},
                                           {": i64[", ": T.Buffer(dtype='int64', shape=["},
                                           {"];", "]),"}}));
    const Schedule schedule = auto_schedule(function_, Target::cuda("sm_80"), sizes);
    EXPECT_TRUE(
        structural_equal(scheduled(function_, to_text(schedule.trace())), schedule.function()));
    kernel_ = build(schedule.function());
    check(make_arguments(function_, {.sizes = sizes}));
    source_ = cuda_source(schedule.function());
    const std::string log =
        compile_cuda(source_, {.cubin = true, .flags = {"--ptxas-options=-v"}}).log;
    EXPECT_EQ(occurrences(log, " 0 bytes stack frame"), occurrences(log, "stack frame")) << log;
    kernels_ = 0;
    threads_ = 0;
    walk(lower(specialize(schedule.function(), sizes), Target::cuda("sm_80")).root,
         [&](const Stmt& stmt) {
           const Launch* launch = stmt.as<Launch>();
           if (launch == nullptr) return;
           int64_t threads = 1;
           for (const LaunchAxis& axis : launch->axes) threads *= axis.extent.as_int().value_or(1);
           threads_ = std::max(threads_, threads);
           ++kernels_;
         });
  }

  void check(const std::vector<ParamValue>& arguments) const {
    Reference(function_, arguments).check(*kernel_);
  }

  /// Checks on inputs `X` with many ties, and then with NaN among them.
  void check_ties() const {
    const std::vector<ParamValue> arguments = make_arguments(function_, {});
    const Tensor& x = std::get<Tensor>(arguments[0]);
    for (int64_t at = 0; at < x.size(); ++at)
      x.set(at, Scalar::from_float(f32, std::round(x.get(at).as_float() * 3)));
    check(arguments);
    for (int64_t at = 700; at < x.size(); at += 5003) x.set(at, Scalar::from_float(f32, NAN));
    check(arguments);
  }

  Function function_;
  std::optional<Kernel> kernel_;
  std::string source_;
  int kernels_ = 0;
  int64_t threads_ = 0;  ///< Of the largest launch.
};
INSTANTIATE_TEST_SUITE_P(Gpu, DependentPoints, testing::Values("sim", "cuda"),
                         [](const auto& test) { return std::string(test.param); });

TEST_P(DependentPoints, AShortScanIsOneKernel) {
  plan(R"(
def f(X: f32[5, 700]; Y: f32[5, 700];):
    for i, k in T.grid(5, 700):
        Y[i, k] = T.if_then_else(k == 0, T.float32(0), Y[i, k - 1]) + X[i, k]
)");
  EXPECT_EQ(kernels_, 1);
  EXPECT_GE(threads_, 5 * 700 / 4);
}

// The compiler reads its odd number of sums in whole words.
TEST_P(DependentPoints, AScanOfNarrowIntegers) {
  plan(R"(
def f(X: u16[1024]; Y: u16[1024];):
    for k in range(1024):
        Y[k] = T.if_then_else(k > 0, Y[k - 1] + X[k], X[k])
)");
  EXPECT_GE(threads_, 128);
}

TEST_P(DependentPoints, AScanOfAnyLengthWithARunningValue) {
  plan(R"(
def f(X: i32["n"]; Y: i64["n"]; S: i64[1];):
    S[0] = 3
    for k in range(n):
        Y[k] = S[0]
        S[0] += X[k]
)",
       {{"n", 40001}});
  EXPECT_GE(threads_, 10000);
  for (const int64_t n : {0, 1, 1025}) check(make_arguments(function_, {.sizes = {{"n", n}}}));
}

TEST_P(DependentPoints, AScanDownFewColumns) {
  plan(R"(
def f(X: i32[1000, 12];):
    for k in range(1, 1000):
        for j in range(12):
            X[k, j] = X[k, j] + X[k - 1, j]
)");
  EXPECT_GE(threads_, 12 * 16);
}

TEST_P(DependentPoints, HistogramsOfEachTypeAndOperator) {
  plan(R"(
def f(Id: i32[3000]; W: f32[3000]; A: u16[7]; B: f32[7]; C: f32[7]; D: i64[4000]; E: i32[7];):
    for t in range(3000):
        A[Id[t] % 7] += T.uint16(1)
        B[Id[t] % 7] += W[t]
        C[Id[t] % 7] = T.max(C[Id[t] % 7], W[t])
        D[Id[t]] = T.min(D[Id[t]], T.Cast("int64", -t))
        E[Id[t] % 7] = E[Id[t] % 7] ^ Id[t]
)");
  EXPECT_EQ(kernels_, 5);
  EXPECT_EQ(occurrences(source_, "__shared__"), 4);
  EXPECT_GE(threads_, 3000);
}

TEST_P(DependentPoints, AnAtomicSumIsReducedInEachBlockFirst) {
  const Function sum = program(R"(
def f(X: T.Buffer((1000,), "int32"), S: T.Buffer((1,), "int32")):
    for k in range(1000):
        with T.block("S"):
            v = T.axis.reduce(1000, k)
            S[0] += X[v]
)");
  const char* steps = R"(
sch.atomic("S")
block, thread = sch.split(sch.get_loops("S")[0], [None, 64])
sch.bind(block, "blockIdx.x")
sch.bind(thread, "threadIdx.x")
)";
  EXPECT_TRUE(agrees(sum, steps));
  EXPECT_THAT(cuda_source(scheduled(sum, steps)), testing::HasSubstr("__shfl"));
}

TEST_P(DependentPoints, OfSeveralWritesTheLastStands) {
  plan(R"(
def f(X: f32[200, 64]; Id: i32[200]; Y: f32[30, 64];):
    for t, j in T.grid(200, 64):
        if Id[t] >= 0:
            Y[Id[t], j] = X[t, j]
)");
  EXPECT_GE(threads_, 200 * 64 / 4);
}

TEST_P(DependentPoints, AUniqueScatterIsOneKernelAndCheckingFindsAFalseOne) {
  plan(R"(
def f(X: f32[200, 64]; Id: i32[200]; Y: f32[200, 64];):
    for t, j in T.grid(200, 64):
        with T.unique():
            Y[Id[t], j] += X[t, j]
)");
  EXPECT_EQ(kernels_, 1);
  EXPECT_GE(threads_, 200 * 64 / 4);
  const KnownArguments zeros = {.values = {{"Id", Tensor::zeros(i32, {200})}}};
  EXPECT_TRUE(throws([&] { check(make_arguments(function_, zeros)); }, ErrorCode::fault,
                     {"the write of Y[0, 0] is declared unique"}));
}

TEST_P(DependentPoints, AnArgmaxOfOneLongRow) {
  plan(R"(
def f(X: f32[9000]; I: i32[1]; M: f32[1];):
    for r in range(9000):
        with T.block("I"):
            k = T.axis.reduce(9000, r)
            with T.init():
                I[0] = -1
                M[0] = T.float32("-inf")
            at = T.Select(M[0] >= X[k], I[0], T.Cast("int32", k))
            M[0] = T.Select(M[0] >= X[k], M[0], X[k])
            I[0] = at
)");
  EXPECT_EQ(kernels_, 2);
  EXPECT_GE(threads_, 256);
  check_ties();
}

TEST_P(DependentPoints, AnArgminWithABranchAndNoBlock) {
  plan(R"(
def f(X: f32[9, 700]; I: i64[9]; M: f32[9];):
    for i in range(9):
        I[i] = -1
        M[i] = T.float32("inf")
        for k in range(700):
            if X[i, k] < M[i]:
                M[i] = X[i, k]
                I[i] = k
)");
  EXPECT_EQ(kernels_, 1);
  EXPECT_GE(threads_, 9 * 32);
  check_ties();
}

TEST_P(DependentPoints, TheTopFourAndTheirPlaces) {
  plan(R"(
def f(X: f32[2, 4500]; V: f32[2, 4]; I: i32[2, 4];):
    for a, b in T.grid(2, 4500):
        with T.block("top"):
            i, k = T.axis.remap("SR", [a, b])
            with T.init():
                for s in range(4):
                    V[i, s] = T.float32("-inf")
                    I[i, s] = -1
            for r in range(4):
                s = 3 - r
                if X[i, k] > V[i, s]:
                    if s < 3:
                        V[i, s + 1] = V[i, s]
                        I[i, s + 1] = I[i, s]
                    V[i, s] = X[i, k]
                    I[i, s] = k
)");
  EXPECT_GE(threads_, 256);
  check_ties();
}

TEST_P(DependentPoints, AMeanWithItsVarianceJoinsTheNorm) {
  plan(R"(
def f(X: f32[3, 2048]; Y: f32[3, 2048]; S: f32[3];):
    Q = T.alloc_buffer((3,), "float32")
    for a, b in T.grid(3, 2048):
        with T.block("S"):
            i, k = T.axis.remap("SR", [a, b])
            with T.init():
                S[i] = 0
                Q[i] = 0
            total = S[i] + X[i, k]
            squares = Q[i] + X[i, k] * X[i, k]
            S[i] = total
            Q[i] = squares
    for i, j in T.grid(3, 2048):
        Y[i, j] = (X[i, j] - S[i] / 2048) * T.rsqrt(Q[i] / 2048 - S[i] * S[i] / 4194304)
)");
  EXPECT_EQ(kernels_, 1);
  EXPECT_GE(threads_, 3 * 128);
}

TEST_P(DependentPoints, SoDoesWelfordsUpdate) {
  plan(R"(
def f(X: f32[3, 2000]; Y: f32[3, 2000];):
    M = T.alloc_buffer((3,), "float32")
    Q = T.alloc_buffer((3,), "float32")
    for i in range(3):
        M[i] = 0
        Q[i] = 0
        for k in range(2000):
            d = X[i, k] - M[i]
            M[i] += d / (k + 1)
            Q[i] += d * (X[i, k] - M[i])
    for i, j in T.grid(3, 2000):
        Y[i, j] = (X[i, j] - M[i]) * T.rsqrt(Q[i] / 2000)
)");
  EXPECT_EQ(kernels_, 1);
  EXPECT_GE(threads_, 3 * 128);
}

TEST_P(DependentPoints, ANormJoinsTheSumOfPartsAndTheResidual) {
  plan(R"(
def f(A: f32[4, 512]; W: f32[64, 512]; H: f32[4, 64]; X: f32[4, 64]; Y: f32[4, 64];):
    O = T.alloc_buffer((4, 64), "float32")
    S = T.alloc_buffer((4,), "float32")
    for i, j in T.grid(4, 64):
        O[i, j] = 0
        for k in range(512):
            O[i, j] += A[i, k] * W[j, k]
    for i, j in T.grid(4, 64):
        H[i, j] = X[i, j] + O[i, j]
    for i in range(4):
        S[i] = 0
        for k in range(64):
            S[i] += H[i, k] * H[i, k]
    for i, j in T.grid(4, 64):
        Y[i, j] = H[i, j] * T.rsqrt(S[i])
)");
  EXPECT_EQ(kernels_, 2);
}

TEST_P(DependentPoints, RotatingAndAppendingAKeyJoinsItsProduct) {
  for (const char* turned : {"T.if_then_else(d < 8, -K[h * 16 + d + 8], K[h * 16 + d - 8])",
                             "T.if_then_else(d % 2 == 0, -K[h * 16 + d + 1], K[h * 16 + d - 1])"}) {
    plan(fmt::format(R"(
def f(X: f32[128]; W: f32[64, 128]; At: i32[1]; Sin: f32[5, 16]; Cache: f32[4, 5, 16];):
    S = T.alloc_buffer((1,), "float32")
    A = T.alloc_buffer((128,), "float32")
    K = T.alloc_buffer((64,), "float32")
    for i in range(1):
        S[i] = 0
        for k in range(128):
            S[i] += X[k] * X[k]
    for k in range(128):
        A[k] = X[k] * T.rsqrt(S[0])
    for j in range(64):
        K[j] = 0
        for k in range(128):
            K[j] += A[k] * W[j, k]
    for h, d in T.grid(4, 16):
        Cache[h, At[0], d] = K[h * 16 + d] + {} * Sin[At[0], d]
)",
                     turned));
    EXPECT_EQ(kernels_, 1) << turned;
  }
}

}  // namespace
}  // namespace loopwright
