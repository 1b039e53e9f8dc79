// Generated C builds with each compiler, for each instruction set, and rounds as the IR says under
// the compilers' own default flags.

#include "support/c_compilers.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "auto/auto_schedule.h"
#include "codegen/export.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "runtime/os/shared_library.h"
#include "support/run.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kAlternatingSums = R"(
@T.prim_func
def pairs(A: T.Buffer((64,), "{0}"), P: T.Buffer((64,), "{0}"), Y: T.Buffer((64,), "{0}"), Z: T.Buffer((64,), "{0}")):
    for i in range(32):
        Y[2 * i] = A[2 * i] * A[2 * i] - P[2 * i]
        Y[2 * i + 1] = A[2 * i + 1] * A[2 * i + 1] + P[2 * i + 1]
    for i in T.vectorized(64):
        Z[i] = A[i] * A[i] - P[i]
)";

constexpr std::string_view kNarrowProduct = R"(
@T.prim_func
def dense(X: T.Buffer((5, 9), "{0}"), W: T.Buffer((9, {1}), "{0}"), Y: T.Buffer((5, {1}), "{0}")):
    for i, j, k in T.grid(5, {1}, 9):
        with T.sblock("Y"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                Y[vi, vj] = T.{0}(0)
            Y[vi, vj] = Y[vi, vj] + X[vi, vk] * W[vk, vj]
)";

/// A transpose, a truncation of more than a register, a polynomial of every width, and a choice
/// between whole vectors.
constexpr std::string_view kShuffles = R"(
@T.prim_func
def shuffles(A: T.Buffer((16, 16), "float32"), B: T.Buffer((16, 16), "float32"), C: T.Buffer((64,), "int32"), D: T.Buffer((64,), "uint8"),
             E: T.Buffer((15,), "float32"), F: T.Buffer((3, 8), "float64"), G: T.Buffer((3, 8), "float64")):
    for i in T.unroll(16):
        for j in T.vectorized(16):
            B[i, j] = A[j, i]
    for i in T.vectorized(64):
        D[i] = T.Cast("uint8", C[i] >> 1)
    for i in T.vectorized(15):
        E[i] = T.exp(A[i, 0]) + T.tanh(A[i, 1])
    for i in range(3):
        for j in T.vectorized(8):
            G[i, j] = T.if_then_else(C[i] > 0, F[i, 7 - j] - F[i, 0], T.float64(0)) + F[i, j]
)";

Function narrow_product(std::string_view type, int columns, const Target& target) {
  return auto_schedule(parse_function(fmt::format(kNarrowProduct, type, columns)), target)
      .function();
}

class EachCompiler : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const std::optional<std::string> found = find_program(GetParam());
    if (!found) GTEST_SKIP() << GetParam() << " is not installed";
    compiler_ = *found;
  }

  /// Builds the exported function as a user would, and returns the path of the output.
  std::string build_exported(const Function& function, const Target& target,
                             std::vector<std::string> flags) {
    const std::string source = folder_ / fmt::format("{}.c", ++builds_);
    write_file(source, export_source(function, target, "exported").at(1).text);
    flags.insert(flags.begin(), {compiler_, "-O2", "-fPIC", source, "-o", source + ".out"});
    const ProcessResult result = run_process(flags);
    EXPECT_TRUE(result.succeeded) << result.output;
    return source + ".out";
  }

  static testing::AssertionResult runs_right(const Function& function, const Target& target) {
    const UsingCompiler chosen(GetParam());
    const std::vector<ParamValue> arguments = seeded_arguments(function);
    compile(function, target).call(arguments);
    return same_outputs(run_seeded(function), outputs_of(function, arguments, {}));
  }

 private:
  std::string compiler_;
  TemporaryFolder folder_;
  int builds_ = 0;
};

TEST_P(EachCompiler, ExportedSourceRoundsEveryProduct) {
  for (const DType type : {f32, f64}) {
    const Function function = parse_function(fmt::format(kAlternatingSums, to_string(type)));
    const SharedLibrary library(build_exported(
        function, Target::cpu(), {"-O3", "-march=native", "-shared", "-lm", "-pthread"}));
    const Tensor a = Tensor::random(type, {64}, 1);
    const Tensor p = Tensor::empty(type, {64});
    for (int i = 0; i < 64; ++i) {
      const double x = a.get(i).as_float();
      p.set(i, Scalar::from_float(type, i % 2 == 0 ? x * x : -x * x));
    }
    const Tensor y = Tensor::random(type, {64}, 2);
    const Tensor z = Tensor::random(type, {64}, 3);
    const auto pairs = library.find<int (*)(void*, void*, void*, void*)>("exported");
    ASSERT_EQ(pairs(a.raw_data(), p.raw_data(), y.raw_data(), z.raw_data()), 0);
    for (int i = 0; i < 64; ++i) {
      EXPECT_EQ(y.get(i).as_float(), 0) << i;
      EXPECT_EQ(z.get(i).as_float(), i % 2 == 0 ? 0 : -2 * p.get(i).as_float()) << i;
    }
  }
}

TEST_P(EachCompiler, NarrowVectorsAndShufflesRun) {
  for (const int bytes : {16, 32}) {
    const Target target = Target::cpu().with_vector_bytes(bytes);
    EXPECT_TRUE(runs_right(parse_function(kShuffles), target));
    EXPECT_TRUE(runs_right(narrow_product("int8", 7, target), target));
  }
}

#ifdef __x86_64__
TEST_P(EachCompiler, SumsFuseWhereTheInstructionExistsAndCallNothingElsewhere) {
  for (const auto& [bytes, machine] : {std::pair(32, "haswell"), {64, "skylake-avx512"}}) {
    const Target target = Target::cpu().with_vector_bytes(bytes);
    for (const auto& [type, instruction] : {std::pair("float32", "ps"), {"float64", "pd"}}) {
      const Function function = narrow_product(type, 32, target);
      const std::string fused =
          read_file(build_exported(function, target, {"-S", fmt::format("-march={}", machine)}));
      EXPECT_THAT(fused, testing::ContainsRegex(fmt::format("vfmadd[123]+{}", instruction)));
      EXPECT_THAT(fused, Not(HasSubstr(fmt::format("vmul{}", instruction))));
      EXPECT_THAT(read_file(build_exported(function, target, {"-S", "-march=x86-64"})),
                  Not(HasSubstr("fma")));
    }
  }
}

TEST_P(EachCompiler, SourceForAvx512BuildsWithAndWithoutIt) {
  for (const char* machine : {"-march=skylake-avx512", "-march=haswell", "-march=x86-64"}) {
    build_exported(parse_function(kShuffles), Target::cpu().with_vector_bytes(64), {"-c", machine});
  }
}
#endif

INSTANTIATE_TEST_SUITE_P(C, EachCompiler, testing::ValuesIn(kCCompilers), [](const auto& given) {
  std::string name = given.param;
  std::erase(name, '-');
  return name;
});

}  // namespace
}  // namespace loopwright
