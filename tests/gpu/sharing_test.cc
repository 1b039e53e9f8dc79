// Equal nests share one kernel, or one C function.

#include <fmt/core.h>

#include "auto/auto_schedule.h"
#include "codegen/export.h"
#include "codegen/source/sharing.h"
#include "ir/module.h"
#include "runtime/nvrtc.h"
#include "support/errors.h"
#include "support/run.h"

namespace loopwright {
namespace {

std::vector<Target> sharing_targets() {
  std::vector<Target> targets = {Target::cpu()};
  if (nvrtc_available()) targets.push_back(Target::sim());
  return targets;
}

int count_in(std::string_view text, std::string_view part) {
  int count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; ++at) ++count;
  return count;
}

/// The kernels, or the C functions that hold a nest.
int definitions_in(const std::string& source) {
  return count_in(source, "__global__ void") + count_in(source, "static int lw_loop_") +
         count_in(source, "static int lw_nest_");
}

void expect_results(const Function& reference, const Function& scheduled, const Target& target,
                    const Sizes& sizes = {}) {
  const std::vector<ParamValue> arguments = seeded_arguments(reference, sizes);
  EXPECT_TRUE(
      same_outputs(run_seeded(reference, sizes),
                   outputs_of(reference, arguments, compile(scheduled, target).call(arguments))))
      << to_string(target);
}

/// Each layer has names of its own, even for its loops.
Function stack_of_layers(int count, bool are_calls) {
  constexpr std::string_view kLayer = R"(
    P{0} = T.alloc_buffer((32, 64), "float32")
    for i{0}, j, k{0} in T.grid(32, 64, 64):
        with T.block("P{0}"):
            a, b, c = T.axis.remap("SSR", [i{0}, j, k{0}])
            with T.init():
                P{0}[a, b] = T.float32(0)
            P{0}[a, b] = P{0}[a, b] + H{0}[a, c] * W{0}[c, b]
    for {2}, j in T.grid(32, 64):
        with T.block("H{1}"):
            a, b = T.axis.remap("SS", [{2}, j])
            H{1}[a, b] = T.tanh(P{0}[a, b] * T.float32(0.25))
)";
  const auto layer = [&](int at) {
    return fmt::format(kLayer, at, at + 1, at % 2 == 0 ? fmt::format("i{}", at) : "row");
  };
  const std::string rows = R"(T.Buffer((32, 64), "float32"))";
  const std::string weights = R"(T.Buffer((64, 64), "float32"))";
  std::string params = fmt::format("H0: {0}, H{1}: {0}", rows, count);
  std::string body;
  for (int at = 0; at < count; ++at) {
    params += fmt::format(", W{}: {}", at, weights);
    if (at + 1 < count) body += fmt::format("    H{} = T.alloc_buffer((32, 64))\n", at + 1);
    body += are_calls ? fmt::format("    layer(H{0}, W{0}, H{1})\n", at, at + 1) : layer(at);
  }
  const std::string callee = fmt::format("@T.prim_func\ndef layer(H0: {0}, W0: {1}, H1: {0}):{2}\n",
                                         rows, weights, layer(0));
  return find_function(parse_module(
      fmt::format("{}@T.prim_func\ndef main({}):\n{}", are_calls ? callee : "", params, body)));
}

TEST(Sharing, TwelveLayersHaveTheCodeOfTwo) {
  for (const Target& target : sharing_targets()) {
    for (const bool are_calls : {false, true}) {
      const Function twelve = stack_of_layers(12, are_calls);
      EXPECT_EQ(definitions_in(emit(twelve, target)), 2);
      expect_results(twelve, twelve, target);

      const Function scheduled = auto_schedule(twelve, target).function();
      const Function two = auto_schedule(stack_of_layers(2, are_calls), target).function();
      const int count = definitions_in(emit(scheduled, target));
      EXPECT_GE(count, 1);
      EXPECT_EQ(count, definitions_in(emit(two, target)));
      EXPECT_EQ(count, definitions_in(export_source(scheduled, target).back().text));
      expect_results(twelve, scheduled, target);
    }
  }
}

TEST(Sharing, ANestWithNoEqualStaysInPlace) {
  EXPECT_EQ(definitions_in(emit(stack_of_layers(1, false), Target::cpu())), 0);
}

TEST(Sharing, NestsOverDifferentSizesShare) {
  const Function function = parse_function(R"(
@T.prim_func
def f(a: T.handle, b: T.handle, c: T.handle, d: T.handle):
    n, m = T.int64(), T.int64()
    A = T.match_buffer(a, (n,), "float32")
    B = T.match_buffer(b, (n,), "float32")
    C = T.match_buffer(c, (m,), "float32")
    D = T.match_buffer(d, (m,), "float32")
    for i in T.parallel(n):
        B[i] = A[i] + T.float32(1)
    for j in T.parallel(m):
        D[j] = C[j] + T.float32(1)
)");
  for (const Target& target : sharing_targets()) {
    EXPECT_EQ(definitions_in(emit(function, target)), 1);
    expect_results(function, function, target, {{"n", 5}, {"m", 300}});
  }
}

TEST(Sharing, ANestWhoseBuffersOverlapTakesNoRestrictPointers) {
  const Function function = parse_function(R"(
@T.prim_func
def f(A: T.Buffer((64,), "int32"), B: T.Buffer((64,), "int32"), C: T.Buffer((64,), "int32"),
      D: T.Buffer((65,), "int32")):
    Low = T.match_buffer(D[0:64], (64,), "int32")
    High = T.match_buffer(D[1:65], (64,), "int32")
    for i in range(64):
        B[i] = A[i] + 1
    for i in range(64):
        High[i] = Low[i] + 1
    for i in range(64):
        C[i] = B[i] + 1
)");
  EXPECT_EQ(count_in(emit(function, Target::cpu()), "if (lw_nest_0("), 2);
  for (const Target& target : sharing_targets()) expect_results(function, function, target);
}

TEST(Sharing, AFailedCheckNamesTheNestThatRan) {
  for (const std::string_view kind : {"serial", "parallel"}) {
    const Function function = parse_function(fmt::format(R"(
@T.prim_func
def f(A: T.Buffer((8,), "float32"), I: T.Buffer((4,), "int64"), X: T.Buffer((4,), "float32"),
      B: T.Buffer((8,), "float32"), J: T.Buffer((4,), "int64"), Y: T.Buffer((4,), "float32")):
    for i in T.{0}(4):
        X[i] = A[I[i]]
    for i in T.{0}(4):
        Y[i] = B[J[i]]
)",
                                                         kind),
                                             "two.py");
    const Tensor table = Tensor::random(f32, {8}, 1);
    const Tensor good = Tensor::of<int64_t>({4}, {0, 7, 1, 2});
    const Tensor bad = Tensor::of<int64_t>({4}, {0, 8, 1, 2});
    const Tensor x = Tensor::zeros(f32, {4});
    const Tensor y = Tensor::zeros(f32, {4});
    for (const Target& target : sharing_targets()) {
      EXPECT_EQ(definitions_in(emit(function, target)), 1);
      const Kernel kernel = compile(function, target);
      EXPECT_TRUE(throws([&] { kernel(table, bad, x, table, good, y); }, ErrorCode::fault,
                         {"read of A", "two.py:6"}));
      EXPECT_TRUE(throws([&] { kernel(table, good, x, table, bad, y); }, ErrorCode::fault,
                         {"read of B", "two.py:8"}));
    }
  }
}

TEST(Sharing, OnlyDeclaredNamesDoNotCount) {
  const auto code = [](std::string_view body) {
    return code_without_names({"float* x", "float* y"}, body);
  };
  EXPECT_EQ(code("{ int i = 0; x[i] = 1; } { int i = 1; y[i] = 1; }"),
            code("{ int j = 0; x[j] = 1; } { int k = 1; y[k] = 1; }"));
  EXPECT_NE(code("x[0] = y[0];"), code("y[0] = x[0];"));
  EXPECT_NE(code("return x;"), code("return y;"));
  EXPECT_NE(code("x[0] = expf(1);"), code("x[0] = logf(1);"));
  EXPECT_NE(code_without_names({"int x"}, "f(threadIdx.x, \"x\");"),
            code_without_names({"int y"}, "f(threadIdx.y, \"x\");"));
  EXPECT_NE(code_without_names({"int x"}, "f(\"x\");"), code_without_names({"int y"}, "f(\"y\");"));
  EXPECT_NE(code_without_names({"float* __restrict x"}, ""), code_without_names({"float* x"}, ""));
}

}  // namespace
}  // namespace loopwright
