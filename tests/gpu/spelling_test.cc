// `auto` gives a GPU the same kernels for a computation, however it is spelled.

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "auto/auto_schedule.h"
#include "codegen/arguments.h"
#include "codegen/reference.h"
#include "gpu/gpu_test.h"
#include "ir/equal.h"

namespace loopwright {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

/// The value of `name` at each point of `axes`, as "i:4 j:8", or its sum over `reduced`.
struct Formula {
  std::string name;
  std::string axes;
  std::string reduced;
  std::string value;
  std::string type = "float32";
};

/// An input is written `X = 4, 8: float16`, and a conversion `f32(x)`. The last stage is the
/// output.
Function from_formulas(const std::vector<std::string>& inputs, const std::vector<Formula>& stages) {
  std::vector<std::string> params;
  for (const std::string& input : inputs)
    params.push_back(absl::StrReplaceAll(input, {{" = ", ": T.Buffer(("}, {": ", ",), '"}}) + "')");
  std::string body;
  for (const auto& [name, axes, reduced, value, type] : stages) {
    std::vector<std::string> vars, extents;
    const auto add_axes = [&](const std::string& list) {
      for (const auto axis : absl::StrSplit(list, ' ', absl::SkipEmpty())) {
        vars.emplace_back(axis.substr(0, axis.find(':')));
        extents.emplace_back(axis.substr(axis.find(':') + 1));
      }
    };
    add_axes(axes);
    const std::string element = fmt::format("{}[{}]", name, absl::StrJoin(vars, ", "));
    const std::string shape = fmt::format("(({},), '{}')", absl::StrJoin(extents, ", "), type);
    std::string kinds(vars.size(), 'S');
    add_axes(reduced);
    kinds.resize(vars.size(), 'R');
    if (name == stages.back().name) {
      params.push_back(fmt::format("{}: T.Buffer{}", name, shape));
    } else {
      body.insert(0, fmt::format("\n    {} = T.alloc_buffer{}", name, shape));
    }
    body += fmt::format(R"(
    for {0}_ in T.grid({1}):
        with T.block("{2}"):
            {3} = T.axis.remap("{4}", [{0}_]))",
                        absl::StrJoin(vars, "_, "), absl::StrJoin(extents, ", "), name,
                        absl::StrJoin(vars, ", "), kinds);
    if (!reduced.empty())
      body +=
          fmt::format("\n            with T.init():\n                {} = T.{}(0)", element, type);
    body += fmt::format("\n            {} {} {}", element, reduced.empty() ? "=" : "+=", value);
  }
  return program(
      absl::StrReplaceAll(fmt::format("\ndef f({}):{}\n", absl::StrJoin(params, ", "), body),
                          {{"f32(", "T.Cast('float32', "},
                           {"i32(", "T.Cast('int32', "},
                           {"i16(", "T.Cast('int16', "}}));
}

class Respelled : public GpuTest {
 protected:
  /// Schedules the function, replays the trace, and checks the result.
  void plan(const Function& function, const GpuMachine& machine = {}) {
    Schedule schedule(function);
    explanation_ = to_text(auto_schedule(schedule, machine));
    EXPECT_TRUE(
        structural_equal(scheduled(function, to_text(schedule.trace())), schedule.function()));
    source_ = cuda_source(schedule.function());
    const Kernel kernel = compile(schedule.function(), target());
    EXPECT_NO_THROW(Reference(function, make_arguments(function)).check(kernel)) << explanation_;
    counts_ = {};
    if (!is_simulated()) return;
    for (const KernelProfile& profile : kernel.simulator()->profiles()) counts_ += profile.total;
  }

  int kernels() const { return occurrences(source_, "__global__"); }

  void expect_tensor_cores(int in_kernels = 1) const {
    EXPECT_THAT(source_, HasSubstr("mma.sync")) << explanation_;
    EXPECT_THAT(explanation_, Not(HasSubstr("gave up")));
    EXPECT_EQ(kernels(), in_kernels) << explanation_;
  }

  void expect_no_stack_frame() const {
    const std::string log =
        compile_cuda(source_, {.cubin = true, .flags = {"--ptxas-options=-v"}}).log;
    EXPECT_EQ(occurrences(log, " 0 bytes stack frame"), kernels()) << log;
  }

  std::string explanation_;
  std::string source_;
  SimCounters counts_;
};
INSTANTIATE_TEST_SUITE_P(Gpu, Respelled, testing::Values("sim", "cuda"),
                         [](const auto& test) { return std::string(test.param); });

const std::string kRows = "X = 64, 128: float16";
const std::string kWeights = "W = 64, 128: float16";

Formula sums_of(const std::string& term, const std::string& type = "float32") {
  return {"S", "i:64 j:64", "k:128", term, type};
}

TEST_P(Respelled, AProductKeepsItsTensorCoresAndItsCounts) {
  plan(from_formulas({kRows, kWeights}, {sums_of("f32(X[i, k]) * f32(W[j, k])")}));
  const SimCounters plain = counts_;
  const Function spellings[] = {
      from_formulas({kRows}, {sums_of("f32(X[i, k]) * f32(X[j, k])")}),
      from_formulas({"X = 64, 2, 128: float16"}, {sums_of("f32(X[j, 1, k]) * f32(X[i, 0, k])")}),
      from_formulas({kRows, "W = 2, 2, 32, 64: float16"},
                    {sums_of("f32(X[i, k]) * f32(W[j // 32, k // 64, j % 32, k % 64])")}),
      from_formulas({"X = 32, 2, 128: float16", kWeights},
                    {{"S", "b:32 i:2 j:64", "k:128", "f32(X[b, i, k]) * f32(W[j, k])"}}),
      from_formulas({kRows, kWeights, "R = 64: uint8"},
                    {sums_of("f32(X[R[i] % 64, k]) * f32(W[j, k])")}),
  };
  for (const Function& function : spellings) {
    plan(function);
    expect_tensor_cores();
    EXPECT_LE(10 * counts_.instructions, 13 * plain.instructions) << to_text(function);
    EXPECT_LE(10 * counts_.global_loads.sectors, 13 * plain.global_loads.sectors);
  }
}

TEST_P(Respelled, ProductsShareAnInputAndNameTheirFactors) {
  plan(program(R"(
def two(X: T.Buffer((40, 64), "float16"), W: T.Buffer((72, 64), "float16"), B: T.Buffer((72,)),
        Y: T.Buffer((40, 72)), Z: T.Buffer((40, 72))):
    for i_, j_, k_ in T.grid(40, 72, 64):
        with T.block("Y"):
            i, j, k = T.axis.remap("SSR", [i_, j_, k_])
            with T.init():
                Y[i, j] = B[j]
            x = T.Cast("float32", X[i, k])
            Y[i, j] += x * T.Cast("float32", W[j, k])
    for j, i in T.grid(72, 40):
        Z[i, j] = 0.0
        for k in range(64):
            Z[i, j] += T.Cast("float32", W[j, k]) * T.Cast("float32", X[i, k])
)"));
  expect_tensor_cores(2);
  EXPECT_EQ(occurrences(explanation_, "tensor cores"), 2) << explanation_;
}

TEST_P(Respelled, OperandsAreConvertedOnTheWayIn) {
  const std::string nibble = "f32((W[j, k // 2] >> T.Cast('uint8', k % 2 * 4)) & T.uint8(15))";
  const Function spellings[] = {
      from_formulas({kRows, "W = 64, 128: int8"}, {sums_of("f32(X[i, k]) * f32(W[j, k])")}),
      from_formulas({kRows, "W = 64, 64: uint8"},
                    {sums_of("f32(X[i, k]) * (" + nibble + " - 8.0)")}),
      from_formulas({kRows, "W = 64, 64: uint8", "Scale = 64, 2: float16"},
                    {{"D", "j:64 k:128", "",
                      "T.Cast('float16', " + nibble + ") * Scale[j, k // 64]", "float16"},
                     sums_of("f32(X[i, k]) * f32(D[j, k])")}),
      from_formulas({"X = 64, 128: uint8", "W = 64, 128: int4"},
                    {sums_of("i32(i16(i32(X[i, k]) - 128) * i16(W[j, k]))", "int32")}),
  };
  for (const Function& function : spellings) {
    plan(function);
    expect_tensor_cores();
    EXPECT_EQ(counts_.bank_conflicts, 0);
    EXPECT_GE(counts_.global_loads.efficiency(), 0.8) << to_text(function);
  }
}

TEST_P(Respelled, WhatTensorCoresWouldRoundDifferentlyIsExplained) {
  const std::array<const char*, 3> cases[] = {
      {"float16", "f32(X[i, k] * W[j, k])", "convert each factor instead"},
      {"bfloat16", "f32(X[i, k]) * (f32(W[j, k]) * 0.1)", "holds the factor"},
      {"int8", "f32(X[i, k]) * f32(W[j, k]) * f32(W[j, 0])", "apply any scale to the sum"},
      {"int8", "i32(X[i, k] * W[j, k])", "wraps"},
  };
  for (const auto& [type, term, reason] : cases) {
    plan(from_formulas({fmt::format("X = 16, 32: {}", type), fmt::format("W = 32, 32: {}", type)},
                       {{"S", "i:16 j:32", "k:32", term, term[0] == 'i' ? "int32" : "float32"}}));
    EXPECT_THAT(source_, Not(HasSubstr("mma.sync")));
    EXPECT_THAT(explanation_, ContainsRegex(fmt::format("gave up tensor cores: .*{}", reason)));
    EXPECT_THAT(explanation_, HasSubstr("\n  register tiles"));
  }
}

TEST_P(Respelled, ConvolutionsInEitherLayout) {
  const std::string padded =
      "T.if_then_else(1 <= y and y < 8 and 1 <= x and x < 8, X[{}], T.float16(0))";
  plan(from_formulas({"X = 2, 7, 7, 32: float16", "W = 3, 3, 32, 32: float16"},
                     {{"P", "b:2 y:9 x:9 c:32", "",
                       fmt::format(fmt::runtime(padded), "b, y - 1, x - 1, c"), "float16"},
                      {"Y", "b:2 y:7 x:7 o:32", "u:3 v:3 c:32",
                       "f32(P[b, y + u, x + v, c]) * f32(W[u, v, c, o])"}}));
  expect_tensor_cores();
  EXPECT_THAT(source_, Not(ContainsRegex("_shared[a-z_]*\\[[^]]*\\] = ")));
  plan(from_formulas(
      {"X = 32, 9, 9: float16", "W = 40, 32, 3, 3: float16"},
      {{"Y", "o:40 y:7 x:7", "c:32 u:3 v:3", "f32(X[c, y + u, x + v]) * f32(W[o, c, u, v])"}}));
  expect_tensor_cores(3);
  EXPECT_THAT(explanation_, HasSubstr("a copy of X that is contiguous along c"));
}

TEST_P(Respelled, RowsThatAreFetchedOftenAreAlignedFirst) {
  plan(from_formulas({"X = 16, 35: float16", "W = 250, 35: float16"},
                     {{"S", "i:16 j:250", "k:35", "f32(X[i, k]) * f32(W[j, k])"}}));
  expect_tensor_cores(2);
}

TEST_P(Respelled, CopiesOfAnOperandTakeFewInstructions) {
  plan(from_formulas({"W = 128, 192: int8"}, {{"Y", "j:192 k:128", "", "W[k, j]", "int8"}}));
  EXPECT_LE(counts_.instructions * 32, 4 * 128 * 192);
  EXPECT_EQ(counts_.bank_conflicts, 0);
  plan(from_formulas({"W = 64, 511: float16"},
                     {{"Y", "j:64 k:512", "", "T.if_then_else(k < 511, W[j, k], 0)", "float16"}}));
  EXPECT_LE(counts_.instructions * 32, 6 * 64 * 512);
}

TEST_P(Respelled, MergedHeadsLeaveTheRegistersWithNoStackFrame) {
  plan(from_formulas({"P = 4, 128, 32: float16", "V = 2, 32, 128: float16"},
                     {{"O", "h:4 i:128 d:128", "j:32", "f32(P[h, i, j]) * f32(V[h // 2, j, d])"},
                      {"Y", "i:128 j:512", "", "O[j // 128, i, j % 128]", "float16"}}),
       {.multiprocessors = 1});
  expect_tensor_cores();
  expect_no_stack_frame();
  EXPECT_TRUE(!is_simulated() || counts_.global_stores.efficiency() == 1);
}

TEST_P(Respelled, ARotaryEmbeddingJoinsItsProjection) {
  for (const std::string type : {"float16", "float32"}) {
    plan(
        from_formulas({"X = 35, 32: " + type, "W = 128, 32: " + type, "C = 35, 32: float32"},
                      {{"S", "i:35 j:128", "k:32", "f32(X[i, k]) * f32(W[j, k])"},
                       {"Q", "h:2 i:35 d:64", "",
                        "S[i, h * 64 + d] + C[i, d % 32] * "
                        "T.if_then_else(d < 32, -S[i, h * 64 + d + 32], S[i, h * 64 + d - 32])"}}));
    EXPECT_EQ(kernels(), 1) << explanation_;
    EXPECT_THAT(explanation_, HasSubstr("joining the kernel of block S"));
  }
}

TEST_P(Respelled, AnEpilogueThatSpansTilesFollowsInAKernelOfItsOwn) {
  plan(from_formulas({"X = 16, 32: float16", "W = 128, 32: float16"},
                     {{"S", "i:16 j:128", "k:32", "f32(X[i, k]) * f32(W[j, k])"},
                      {"Y", "i:16 j:127", "", "S[i, j] - S[i, j + 1]"}}));
  EXPECT_THAT(source_, HasSubstr("mma.sync"));
  EXPECT_EQ(kernels(), 2);
  EXPECT_THAT(explanation_, ContainsRegex("gave up tensor cores.*with block Y"));
}

TEST_P(Respelled, ANormAndAnActivationJoinTheProductsOfAVector) {
  plan(from_formulas(
      {"X = 1, 256: float32", "A = 44, 256: float16", "B = 44, 256: float16", "C = 8, 44: float32"},
      {{"Squares", "i:1", "k:256", "X[i, k] * X[i, k]"},
       {"N", "i:1 j:256", "", "X[i, j] * T.rsqrt(Squares[i])"},
       {"G", "i:1 j:44", "k:256", "N[i, k] * f32(A[j, k])"},
       {"U", "i:1 j:44", "k:256", "N[i, k] * f32(B[j, k])"},
       {"Z", "i:1 j:44", "", "T.max(G[i, j], 0.0) * U[i, j]"},
       {"Y", "i:1 j:8", "k:44", "Z[i, k] * C[j, k]"}}));
  EXPECT_EQ(kernels(), 2) << explanation_;
}

TEST_P(Respelled, DistancesAndGatheredRowsGetRegisterTiles) {
  for (const char* term :
       {"(X[i, k] - X[j, k]) * (X[i, k] - X[j, k])", "X[R[i] % 40, k] * X[j, k]"}) {
    plan(from_formulas({"X = 40, 32: float32", "R = 40: uint8"},
                       {{"S", "i:40 j:40", "k:32", term}}));
    EXPECT_THAT(explanation_, HasSubstr("\n  register tiles"));
    EXPECT_EQ(kernels(), 1);
  }
}

TEST_P(Respelled, AStencilOfAnySizeDividesByNoLength) {
  const Function function = parse_function(R"(
h = TypeVar("h")
w = TypeVar("w")
@T.prim_func
def blur(X: T.Buffer((h + 2, w + 1)), Y: T.Buffer((h, w))):
    for y, x in T.grid(h, w):
        Y[y, x] = 0.0
        for u in range(3):
            Y[y, x] += X[y + u, x + 1]
)");
  Schedule schedule(function);
  EXPECT_THAT(to_text(auto_schedule(schedule, target())), HasSubstr("each column of a few rows"));
  EXPECT_TRUE(agrees(function, to_text(schedule.trace()),
                     {{{"h", 19}, {"w", 45}}, {{"h", 0}, {"w", 3}}, {{"h", 1}, {"w", 1}}}));
}

TEST_P(Respelled, ATableOfRowsIsReadInWholeSectors) {
  plan(from_formulas({"E = 256, 512: float16", "Id = 8: uint8"},
                     {{"Y", "t:8 j:512", "", "E[Id[t], j]", "float16"}}));
  EXPECT_THAT(source_, HasSubstr("lw_f16x8"));
  EXPECT_GE(counts_.global_loads.efficiency(), 0.9);
}

}  // namespace
}  // namespace loopwright
