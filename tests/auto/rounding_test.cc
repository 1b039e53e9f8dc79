// A value is rounded once, however many uses a schedule copies it to.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "auto/auto_schedule.h"
#include "codegen/compile.h"
#include "runtime/nvrtc.h"
#include "support/run.h"

namespace loopwright {
namespace {

/// How far each V, which is {1} of X, is below the greatest of its row.
constexpr std::string_view kBelowPeak = R"(
@T.prim_func
def below(X: T.Buffer((3, 43), "{0}"), Y: T.Buffer((3, 43), "{0}")):
    V = T.alloc_buffer((3, 43), "{0}")
    peak = T.alloc_buffer((3,), "{0}")
    for i, j in T.grid(3, 43):
        with T.sblock("V"):
            vi, vj = T.axis.remap("SS", [i, j])
            V[vi, vj] = {1}
    for i, j in T.grid(3, 43):
        with T.sblock("peak"):
            vi, vj = T.axis.remap("SR", [i, j])
            with T.init():
                peak[vi] = T.{0}("-inf")
            peak[vi] = T.max(peak[vi], V[vi, vj])
    for i, j in T.grid(3, 43):
        with T.sblock("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = peak[vi] - V[vi, vj]
)";

class RoundedOnce : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (target().is_gpu() && !nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  }
  static Target target() { return Target::parse(GetParam()); }

  /// Every element of a row is its peak, so each difference must be zero.
  static void expect_zeros(const Function& function, DType type, double scale) {
    const Kernel kernel = compile(function, target());
    for (int seed = 0; seed < 20; ++seed) {
      const Tensor rows = Tensor::random(f64, {3}, seed);
      const Tensor x = Tensor::empty(type, {3, 43});
      for (int64_t at = 0; at < x.size(); ++at)
        x.set(at, Scalar::from_float(type, scale * std::abs(rows.get(at / 43).as_float())));
      const Tensor y = Tensor::random(type, x.shape(), 1);
      kernel(x, y);
      for (int64_t at = 0; at < y.size(); ++at) ASSERT_EQ(y.get(at).as_float(), 0) << at;
    }
  }
};

TEST_P(RoundedOnce, AnInlinedProduct) {
  for (const DType type : {f16, f32, f64}) {
    Schedule schedule(parse_function(fmt::format(
        kBelowPeak, to_string(type), fmt::format("X[vi, vj] * T.{}(0.7)", to_string(type)))));
    schedule.compute_inline("V");
    auto_schedule(schedule, target());
    expect_zeros(schedule.function(), type, 6e4);
  }
}

TEST_P(RoundedOnce, AMathFunctionInVectorsAndInScalars) {
  for (const char* name : {"exp", "log", "tanh", "erf", "sigmoid"}) {
    Schedule schedule(
        parse_function(fmt::format(kBelowPeak, "float32", fmt::format("T.{}(X[vi, vj])", name))));
    schedule.compute_inline("V");
    schedule.vectorize(schedule.loops<2>("Y")[1]);
    expect_zeros(schedule.function(), f32, 2);
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, RoundedOnce, testing::Values("cpu", "sim"),
                         [](const auto& given) { return std::string(given.param); });

bool has_mul_add(std::string_view body) {
  const Function function = parse_function(
      "@T.prim_func\ndef f(A: T.Buffer((64,), \"float32\"), B: T.Buffer((64,), \"float32\"), "
      "S: T.Buffer((64,), \"float32\")):" +
      std::string(body));
  const Function lowered = lower(function, Target::cpu());
  EXPECT_TRUE(same_results(function, lowered));
  return to_text(lowered).find("T.mul_add(") != std::string::npos;
}

TEST(MultiplyAdds, FuseInSums) {
  EXPECT_TRUE(has_mul_add("\n  for k in range(64):\n    S[0] = S[0] + A[k] * B[k]"));
  EXPECT_TRUE(has_mul_add("\n  for k in range(64):\n    S[0] = A[k] * B[k] + S[0]"));
  EXPECT_TRUE(has_mul_add("\n  for k in range(64):\n    S[0] = S[0] - A[k] * B[k] + A[k]"));
  EXPECT_TRUE(has_mul_add("\n  for k in T.vectorized(64):\n    S[0] += A[k] * B[k]"));
  EXPECT_TRUE(has_mul_add("\n  for k in range(64):\n    S[k // 8] += A[k] * B[k]"));
}

TEST(MultiplyAdds, StayApartInElementwiseUpdates) {
  EXPECT_FALSE(has_mul_add("\n  for k in range(64):\n    S[k] += A[k] * B[k]"));
  EXPECT_FALSE(has_mul_add("\n  for k in range(64):\n    S[k % 8 * 8 + k // 8] += A[k] * B[k]"));
  EXPECT_FALSE(has_mul_add(R"(
  t = T.alloc_buffer((64,), "float32")
  for k in range(64):
    t[k] = A[k]
    t[k] = t[k] + A[k] * B[k]
    S[k] = t[k])"));
}

TEST(MultiplyAdds, StayApartWhereTheProductHasAnotherUse) {
  EXPECT_FALSE(has_mul_add(R"(
  copy = T.alloc_buffer((64,), "float32")
  for k in range(64):
    copy[k] = A[k]
  for k in range(64):
    S[0] += copy[k] * T.float32(0.3)
  for k in range(64):
    B[k] = A[k] * T.float32(0.3) - S[0])"));
}

TEST(MultiplyAdds, AreTheOnlyOnesInPtx) {
  if (!nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  const std::string ptx = compile_cuda(emit(parse_function(R"(
@T.prim_func
def f(A: T.Buffer((64, 3), "float32"), S: T.Buffer((64,), "float32"), D: T.Buffer((64,), "float64")):
  for i, k in T.grid(64, 3):
    S[i] += A[i, k] * A[i, k]
  for i in range(64):
    D[i] = D[i] * D[i] - T.float64(1)
)"),
                                            Target::cuda("sm_80")))
                              .image;
  EXPECT_THAT(ptx, testing::HasSubstr("fma.rn.f32"));
  // ptxas fuses a product and a sum unless they name their rounding.
  EXPECT_THAT(ptx, testing::HasSubstr("mul.rn.f64"));
  EXPECT_THAT(ptx, testing::Not(testing::ContainsRegex("(fma.rn|mul|add|sub).f64")));
}

}  // namespace
}  // namespace loopwright
