// Pipelines, swizzles and tensor cores, by hand and by the automatic rule.

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "auto/gpu/gpu_rules.h"
#include "codegen/arguments.h"
#include "codegen/reference.h"
#include "gpu/gpu_test.h"
#include "ir/equal.h"
#include "ir/instructions/intrinsic.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

LOOPWRIGHT_GPU_SUITE(TensorCores);

struct Product {
  std::string m = "32";
  std::string n = "32";
  std::string k = "96";
  std::string type = "float16";
  bool lhs_transposed = false;
  bool rhs_transposed = false;
  int batch = 1;
  /// What is stored, in terms of S[vp, vi, vj], and its type.
  std::string epilogue = "S[vp, vi, vj]";
  std::string result;
};

Function function_of(const Product& p) {
  const std::string sum = p.type == "int8" ? "int32" : "float32";
  const auto pair = [](const std::string& a, const std::string& b, bool swapped) {
    return swapped ? b + ", " + a : a + ", " + b;
  };
  std::string sizes;
  for (const std::string& size : {p.m, p.n, p.k}) {
    if (size[0] > '9') sizes += fmt::format("    {} = T.int32()\n", size);
  }
  return program(absl::StrReplaceAll(
      R"(
def product(a: T.handle, b: T.handle, bias: T.handle, y: T.handle):
$sizes    A = T.match_buffer(a, ($p, $A), "$type")
    B = T.match_buffer(b, ($p, $B), "$type")
    Bias = T.match_buffer(bias, ($n,), "$sum")
    Y = T.match_buffer(y, ($p, $m, $n), "$result")
    S = T.alloc_buffer(($p, $m, $n), "$sum")
    for p, i, j, r in T.grid($p, $m, $n, $k):
        with T.block("S"):
            vp, vi, vj, vr = T.axis.remap("SSSR", [p, i, j, r])
            with T.init():
                S[vp, vi, vj] = T.$sum(0)
            S[vp, vi, vj] += T.Cast("$sum", A[vp, $a]) * T.Cast("$sum", B[vp, $b])
    for p, i, j in T.grid($p, $m, $n):
        with T.block("Y"):
            vp, vi, vj = T.axis.remap("SSS", [p, i, j])
            Y[vp, vi, vj] = T.Cast("$result", $epilogue)
)",
      {{"$sizes", sizes},
       {"$m", p.m},
       {"$n", p.n},
       {"$k", p.k},
       {"$p", std::to_string(p.batch)},
       {"$A", pair(p.m, p.k, p.lhs_transposed)},
       {"$a", pair("vi", "vr", p.lhs_transposed)},
       {"$B", pair(p.k, p.n, p.rhs_transposed)},
       {"$b", pair("vr", "vj", p.rhs_transposed)},
       {"$type", p.type},
       {"$sum", sum},
       {"$result", p.result.empty() ? sum : p.result},
       {"$epilogue", p.epilogue}}));
}

bool takes_tensor_cores(Schedule& schedule, const char* block, const GpuMachine& machine) {
  const Sizes hints;
  Explanation explanation;
  const automatic::Gpu gpu = {{schedule, hints, explanation, "product"}, machine};
  const automatic::Pattern pattern = gpu.classify(block);
  return pattern.contraction && automatic::multiply_on_tensor_cores(gpu, pattern);
}

/// With one multiprocessor, small sizes get the tiles that large ones do.
Function by_rule(const Function& function, int multiprocessors = 1) {
  Schedule schedule(function);
  EXPECT_TRUE(takes_tensor_cores(schedule, "S", {.multiprocessors = multiprocessors}));
  EXPECT_TRUE(
      structural_equal(scheduled(function, to_text(schedule.trace())), schedule.function()));
  return schedule.function();
}

void expect_right(const Function& function, const Kernel& kernel, const Sizes& sizes = {}) {
  EXPECT_NO_THROW(Reference(function, make_arguments(function, {sizes})).check(kernel));
}

/// One warp, with its operands in shared memory. `r0` is the loop of the fetches.
constexpr std::string_view kOneWarp = R"(
p, i, j, r = sch.get_loops("S")
i0, i1 = sch.split(i, [None, 16])
j0, j1 = sch.split(j, [None, 16])
r0, r1 = sch.split(r, [None, 16])
sch.reorder(r0, i0, j0, i1, j1, r1)
sch.bind(p, "blockIdx.x")
sch.set_scope("S", 0, "warp")
sch.reverse_compute_at("Y", p)
fetch_a = sch.read_at(r0, "S", 0, "shared")
fetch_b = sch.read_at(r0, "S", 1, "shared")
load_a = sch.read_at(j0, "S", 0, "warp")
load_b = sch.read_at(j0, "S", 1, "warp")
fill = sch.decompose_reduction("S", r0)
)";
constexpr std::string_view kInstructions = R"(
sch.tensorize(sch.get_loops(fill)[-2], "mma_fill")
sch.tensorize(sch.get_loops(load_a)[-2], "ldmatrix")
sch.tensorize(sch.get_loops(load_b)[-2], "ldmatrix")
sch.tensorize(i1, "mma_sync")
)";

std::string one_warp(std::string_view more = "") {
  return fmt::format("{}{}{}", kOneWarp, kInstructions, more);
}

TEST_P(TensorCores, EachTypeWithEitherOperandTransposed) {
  for (const char* type : {"float16", "bfloat16", "int8"}) {
    for (const int form : {0, 1, 2, 3}) {
      SCOPED_TRACE(fmt::format("{} {}", type, form));
      const Function function = function_of(
          {.type = type, .lhs_transposed = form / 2 == 1, .rhs_transposed = form % 2 == 1});
      const Function fast = by_rule(function);
      EXPECT_THAT(cuda_source(fast), HasSubstr(fmt::format("lw_mma_{}(&", type)));
      EXPECT_EQ(gpu_remarks(fast), "");
      expect_right(function, build(fast));
    }
  }
}

TEST_P(TensorCores, FullTilesHaveNoConflictAndWasteNoBytes) {
  for (const bool transposed : {false, true}) {
    const int columns = transposed ? 64 : 128;
    const Function function = function_of({.m = "128",
                                           .n = std::to_string(columns),
                                           .k = "192",
                                           .lhs_transposed = transposed,
                                           .rhs_transposed = transposed,
                                           .result = transposed ? "float16" : "float32"});
    const Kernel kernel = build(by_rule(function));
    expect_right(function, kernel);
    if (!is_simulated()) continue;
    const SimCounters counts = kernel.simulator()->profiles().at(0).total;
    EXPECT_EQ(counts.bank_conflicts, 0);
    EXPECT_EQ(counts.global_loads.efficiency(), 1);
    EXPECT_EQ(counts.global_stores.efficiency(), 1);
    EXPECT_EQ(counts.global_loads.bytes_used, (128 + columns) * 192 * 2);
  }
}

TEST_P(TensorCores, EpilogueAndTailsAreOneKernel) {
  const Function function = function_of({.m = "m",
                                         .n = "40",
                                         .k = "72",
                                         .rhs_transposed = true,
                                         .batch = 2,
                                         .epilogue = "T.max(S[vp, vi, vj] + Bias[vj], 0.0)",
                                         .result = "float16"});
  const Function fast = by_rule(function);
  const std::string source = cuda_source(fast);
  EXPECT_THAT(source, HasSubstr("lw_mma_float16(&"));
  EXPECT_THAT(source, HasSubstr("lw_copy_async<16>(&"));
  const Kernel kernel = build(fast);
  for (const int64_t m : {0, 1, 131}) expect_right(function, kernel, {{"m", m}});
  if (is_simulated()) {
    EXPECT_EQ(kernel.simulator()->profiles().size(), 1);
  }
}

TEST_P(TensorCores, RowsOfAnyAlignment) {
  const Function odd =
      function_of({.m = "19", .n = "21", .k = "35", .epilogue = "S[vp, vi, vj] + Y[vp, vi, vj]"});
  expect_right(odd, build(by_rule(odd)));
  const Function symbolic = function_of({.m = "16", .n = "16", .k = "k"});
  const Kernel kernel = build(by_rule(symbolic));
  for (const int64_t k : {0, 5, 32, 170}) expect_right(symbolic, kernel, {{"k", k}});
}

TEST_P(TensorCores, TailOfASymbolicMultipleIsZeroFilledByTheCopy) {
  Function function = function_of({.k = "k"});
  function.facts.push_back(function.sizes[0] % 8 == 0);
  const Function fast = by_rule(function);
  EXPECT_THAT(cuda_source(fast), Not(testing::ContainsRegex("_shared\\[[^]]*\\] = ")));
  expect_right(function, build(fast), {{"k", 136}});
}

TEST_P(TensorCores, LongReductionIsSplitOverIdleMultiprocessors) {
  const Function function = function_of({.m = "16", .n = "24", .k = "2100"});
  const Function fast = by_rule(function, 100);
  EXPECT_THAT(to_text(fast), HasSubstr("_rf"));
  EXPECT_THAT(cuda_source(fast), HasSubstr("lw_mma_float16(&"));
  expect_right(function, build(fast));
}

TEST(TensorCoreRule, LeavesOtherBlocksAlone) {
  const auto applies = [](const Function& function, const char* block, int capability) {
    Schedule schedule(function);
    const bool applied = takes_tensor_cores(schedule, block, {.compute_capability = capability});
    return applied || !schedule.trace().steps.empty();
  };
  EXPECT_TRUE(applies(function_of({}), "S", 80));
  EXPECT_TRUE(applies(function_of({}), "S", 75));
  EXPECT_FALSE(applies(function_of({}), "S", 70));
  EXPECT_FALSE(applies(function_of({}), "Y", 80));
  EXPECT_TRUE(applies(function_of({.m = "2"}), "S", 80));
  EXPECT_FALSE(applies(function_of({.m = "1"}), "S", 80));
  EXPECT_FALSE(applies(function_of({.m = "4", .n = "4"}), "S", 80));
  EXPECT_FALSE(applies(program(kMatmul), "C", 80));
}

/// C = A * B', with sizes that no tile divides.
Function product_of(const IntrinsicInfo::Product& tiles) {
  return program(fmt::format(R"(
def product(A: T.Buffer((40, 96), "{0}"), B: T.Buffer((24, 96), "{2}"), C: T.Buffer((40, 24), "{1}")):
    for i, j, r in T.grid(40, 24, 96):
        with T.block("S"):
            vi, vj, vr = T.axis.remap("SSR", [i, j, r])
            with T.init():
                C[vi, vj] = T.{1}(0)
            C[vi, vj] += T.Cast("{1}", A[vi, vr]) * T.Cast("{1}", B[vj, vr])
)",
                             to_string(tiles.a.dtype), to_string(tiles.c.dtype),
                             to_string(tiles.b.dtype)));
}

Target simulated(int capability) { return Target::sim(fmt::format("sm_{}", capability)); }

TEST(Instructions, EachProductIsUsedFromItsFirstArchitectureOn) {
  if (!nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  for (const IntrinsicInfo& row : all_intrinsics()) {
    if (!row.product) continue;
    SCOPED_TRACE(row.name);
    const Function function = product_of(*row.product);
    const Target first = simulated(row.first_capability);
    const Function fast = auto_schedule(function, first).function();
    const std::string call = fmt::format("lw_{}(&", row.name);
    const std::string source = emit(fast, first);
    EXPECT_THAT(source, HasSubstr(call));
    EXPECT_NO_THROW(
        compile_cuda(source, {.compute_capability = row.first_capability, .cubin = true}));
    expect_right(function, compile(fast, first));

    std::vector<Remark> remarks;
    EXPECT_THAT(emit(fast, simulated(row.first_capability - 1), {}, &remarks),
                Not(HasSubstr(call)));
    EXPECT_THAT(remarks, testing::Contains(testing::Field(
                             &Remark::message, HasSubstr(fmt::format("{} needs sm_{}", row.name,
                                                                     row.first_capability)))));
  }
}

TEST(Instructions, ALoweredProgramIsRefusedByAGpuThatLacksOne) {
  const std::string text = to_text(lower(by_rule(function_of({})), Target::cuda("sm_80")));
  const Function stored = parse_function(text, "stored.py");
  EXPECT_THAT(emit(stored, Target::cuda("sm_86")), HasSubstr("lw_mma_float16(&"));
  EXPECT_TRUE(throws([&] { emit(stored, Target::cuda("sm_75")); }, ErrorCode::unsupported,
                     {"copy_async needs sm_80 or later, and the target is sm_75", "stored.py:"}));
}

TEST(Instructions, TheRowsThatCompleteOneAreWhereItIs) {
  for (const IntrinsicInfo& row : all_intrinsics()) {
    EXPECT_EQ(find_intrinsic(row.name), &row) << "two rows are named " << row.name;
    if (!row.completion) continue;
    for (const std::string_view name : {row.completion->commit, row.completion->wait}) {
      ASSERT_NE(find_intrinsic(name), nullptr) << name;
      EXPECT_LE(find_intrinsic(name)->first_capability, row.first_capability);
    }
  }
}

TEST_P(TensorCores, TensorizedFunctionRunsOnEveryTarget) {
  const Function function = function_of({});
  const Function fast = scheduled(
      function, one_warp("sch.swizzle(fetch_b, 0, 2, 3, 3)\nsch.software_pipeline(r0, 3)"));
  EXPECT_THAT(cuda_source(fast), HasSubstr("lw_ldmatrix<1>(&"));
  EXPECT_TRUE(same_results(function, fast));
  expect_right(function, build(fast));
  expect_right(function, compile(fast, Target::cpu()));
  EXPECT_THAT(emit(fast, Target::cuda("sm_70")), Not(HasSubstr("asm volatile")));
  EXPECT_THAT(emit(fast, Target::cuda("sm_75")), HasSubstr("lw_mma_float16(&"));
  if (is_simulated()) expect_right(function, compile(fast, Target::sim("sm_75")));
}

TEST_P(TensorCores, WhatTheInstructionsCannotDoIsRemarkedAndStaysRight) {
  const Function function = function_of({.k = "32"});
  for (const auto& [steps, remark] : std::initializer_list<std::pair<const char*, const char*>>{
           {"sch.storage_align(fetch_a, 0, 1, 8, 2)", "read with plain loads"},
           {"sch.swizzle(fetch_b, 0, 2, 1, 3)", "read with plain loads"},
           {"y = sch.get_loops('Y')\nsch.fuse(y[-2], y[-1])", "outside unbound loops"},
           {"sch.bind(sch.get_loops('Y')[-1], 'threadIdx.x')", "without tensor cores"}}) {
    const Function fast = scheduled(function, one_warp(steps));
    EXPECT_THAT(gpu_remarks(fast), HasSubstr(remark)) << steps;
    expect_right(function, build(fast));
  }
}

TEST(Tensorize, KernelOfPartialWarpsIsRefused) {
  const Function function = program(R"(
def wide(A: T.Buffer((16, 16), "float16"), Z: T.Buffer((48,), "float32")):
    S = T.alloc_buffer((16, 16), "float32", scope="shared")
    for warp in T.thread_binding(1, thread="threadIdx.y"):
        with T.block("warp"):
            L = T.alloc_buffer((16, 16), "float16", scope="warp")
            R = T.alloc_buffer((16, 16), "float16", scope="warp")
            C = T.alloc_buffer((16, 16), "float32", scope="warp")
            for i, j in T.grid(16, 16):
                L[i, j] = A[i, j]
                R[i, j] = A[j, i]
                C[i, j] = T.float32(0)
            for i, j, r in T.grid(16, 16, 16):
                with T.block("C"):
                    C[i, j] += T.Cast("float32", L[i, r]) * T.Cast("float32", R[j, r])
            for i, j in T.grid(16, 16):
                S[i, j] = C[i, j]
    for t in T.thread_binding(48, thread="threadIdx.x"):
        Z[t] = S[t // 16, t % 16]
)");
  const Function marked = scheduled(function, "sch.tensorize(sch.get_loops('C')[0], 'mma_sync')");
  EXPECT_TRUE(throws([&] { cuda_source(marked); }, ErrorCode::refused, {"needs whole warps"}));
}

TEST(Tensorize, BuiltInsSayWhatDiffers) {
  const auto refuses = [](const Product& product, std::string_view step, std::string_view why) {
    return throws([&] { scheduled(function_of(product), fmt::format("{}{}", kOneWarp, step)); },
                  ErrorCode::refused, {why});
  };
  const char* product = "sch.tensorize(i1, 'mma_sync')";
  EXPECT_TRUE(refuses({.k = "40"}, product, "pad_einsum"));
  EXPECT_TRUE(refuses({.type = "int8"}, product, "has 16 iterations, not 32"));
  EXPECT_TRUE(refuses({.type = "int16"}, product, "the store must be"));
  EXPECT_TRUE(refuses({}, "sch.tensorize(j1, 'mma_sync')", "it has 2 loops, not 3"));
  EXPECT_TRUE(refuses({}, "sch.set_scope(load_a, 0, 'local')\nsch.tensorize(i1, 'mma_sync')",
                      "not \"warp\""));
  EXPECT_TRUE(refuses({}, "sch.tensorize(sch.get_loops(fill)[-2], 'ldmatrix')", "it stores"));
  EXPECT_TRUE(refuses({}, "sch.tensorize(sch.get_loops(load_a)[-2], 'mma_fill')", "it stores"));
}

/// Threads that read each other's part of a window of A, at each step.
constexpr std::string_view kWindows = R"(
def windows(a: T.handle, B: T.Buffer((32,), "int32")):
    n = T.int32()
    A = T.match_buffer(a, (n, 32), "int32")
    S = T.alloc_buffer((n, 32), "int32", scope="shared")
    for block in T.thread_binding(1, thread="blockIdx.x"):
        for k in range(n):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                with T.block("fetch"):
                    S[k, t] = FETCHED
            for t in T.thread_binding(32, thread="threadIdx.x"):
                with T.block("use"):
                    B[t] = B[t] * 3 + S[k, 31 - t]
)";

Function windows(const std::string& fetched) {
  return program(absl::StrReplaceAll(std::string(kWindows), {{"FETCHED", fetched}}));
}

std::string in_stages(int stages) {
  return fmt::format("sch.software_pipeline(sch.get_loops('use')[1], {})", stages);
}

TEST_P(TensorCores, PipelineOfAnyLength) {
  for (const int stages : {2, 3, 5}) {
    EXPECT_TRUE(
        agrees(windows("A[k, t]"), in_stages(stages), {{{"n", 0}}, {{"n", 1}}, {{"n", 7}}}));
  }
}

TEST_P(TensorCores, OnlyPlainAndZeroPaddedFetchesAreAsynchronous) {
  for (const auto& [fetched, is_async] : std::initializer_list<std::pair<const char*, bool>>{
           {"T.if_then_else(t < 30, A[k, t + 2], 0)", true},
           {"T.if_then_else(t < 30, A[k, t + 2], 7)", false},
           {"A[k, t] + 1", false}}) {
    const std::string source = cuda_source(scheduled(windows(fetched), in_stages(3)));
    EXPECT_EQ(occurrences(source, "lw_copy_async<4>(&") > 0, is_async) << source;
    EXPECT_TRUE(agrees(windows(fetched), in_stages(3), {{{"n", 6}}}));
  }
}

/// Tiles are skipped by data, up to a count that is data too, and the fetch does not come first.
constexpr std::string_view kSkippedTiles = R"(
def skipped(A: T.Buffer((9, 32), "int32"), N: T.Buffer((3,), "int32"), B: T.Buffer((3, 32), "int32")):
    S = T.alloc_buffer((9, 32), "int32", scope="shared")
    for b in T.thread_binding(3, thread="blockIdx.x"):
        for k in range(b, N[b] % 3 + 7):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                B[b, t] = B[b, t] + 1
            for t in T.thread_binding(32, thread="threadIdx.x"):
                if A[k, 0] % 3 != 0:
                    S[k, t] = A[k, t]
            for t in T.thread_binding(32, thread="threadIdx.x"):
                with T.block("use"):
                    if A[k, 0] % 3 != 0:
                        B[b, t] = B[b, t] * 3 + S[k, 31 - t]
        for k in range(9):
            if A[k, 1] % 2 == 0:
                for t in T.thread_binding(32, thread="threadIdx.x"):
                    S[k, t] = A[8 - k, t]
                for t in T.thread_binding(32, thread="threadIdx.x"):
                    with T.block("again"):
                        B[b, t] = B[b, t] * 5 + S[k, (t + 1) % 32]
)";

TEST_P(TensorCores, GuardedFetchesOfTwoLoopsOverOneBufferRunAhead) {
  const std::string steps = in_stages(3) + "\nsch.software_pipeline(sch.get_loops('again')[1], 2)";
  const Function function = program(kSkippedTiles);
  EXPECT_EQ(gpu_remarks(scheduled(function, steps)), "");
  EXPECT_EQ(occurrences(cuda_source(scheduled(function, steps)), "lw_copy_async<4>(&"), 5);
  EXPECT_TRUE(agrees(function, steps));
}

TEST_P(TensorCores, FetchesIntoRegistersRunAhead) {
  const Function function = program(R"(
def own(A: T.Buffer((7, 32), "int32"), B: T.Buffer((32,), "int32")):
    L = T.alloc_buffer((7, 32), "int32", scope="local")
    for t in T.thread_binding(32, thread="threadIdx.x"):
        for k in range(7):
            L[k, t] = A[k, 31 - t]
            with T.block("use"):
                B[t] = B[t] * 3 + L[k, t]
)");
  EXPECT_THAT(cuda_source(scheduled(function, in_stages(3))), HasSubstr("k_early"));
  EXPECT_TRUE(agrees(function, in_stages(3)));
}

TEST(SoftwarePipeline, KeepsABufferThatHandsValuesOn) {
  for (const auto& [from, to] : {std::pair("S[k, (t + 1) % 32]", "S[8 - k, t]"),
                                 std::pair("if A[k, 0] % 3 != 0:\n                    S",
                                           "if A[k, 2] % 3 != 0:\n                    S")}) {
    const Function function =
        program(absl::StrReplaceAll(std::string(kSkippedTiles), {{from, to}}));
    EXPECT_TRUE(
        throws([&] { scheduled(function, in_stages(2)); }, ErrorCode::refused, {"can run ahead"}));
  }
}

TEST(SoftwarePipeline, RefusesWhatCannotRunAhead) {
  EXPECT_TRUE(throws([] { scheduled(windows("A[k, t] + B[t]"), in_stages(2)); }, ErrorCode::refused,
                     {"can run ahead"}));
  EXPECT_TRUE(throws([] { scheduled(windows("A[k, t]"), in_stages(0)); },
                     ErrorCode::invalid_argument, {"from 1 to 16"}));
  EXPECT_TRUE(throws(
      [] { scheduled(windows("A[k, t]"), "sch.software_pipeline(sch.get_loops('use')[2], 2)"); },
      ErrorCode::refused, {"in order"}));
}

TEST(SoftwarePipeline, LaterStepThatUndoesItIsRemarked) {
  const Function inlined = scheduled(
      function_of({}), fmt::format("{}sch.software_pipeline(r0, 2)\nsch.compute_inline(fetch_a)\n"
                                   "sch.compute_inline(fetch_b)",
                                   kOneWarp));
  EXPECT_THAT(gpu_remarks(inlined), HasSubstr("is not pipelined"));
}

TEST(Swizzle, RefusesBadBitsAndParameters) {
  const Function function = windows("A[k, t]");
  EXPECT_TRUE(throws([&] { scheduled(function, "sch.swizzle('fetch', 0, 3, 0, 2)"); },
                     ErrorCode::invalid_argument, {"bits <= shift"}));
  EXPECT_TRUE(throws([&] { scheduled(function, "sch.swizzle('use', 0, 1, 0, 2)"); },
                     ErrorCode::refused, {"the caller sees"}));
}

}  // namespace
}  // namespace loopwright
