#include "auto/auto_schedule.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "auto/analysis/graph.h"
#include "codegen/arguments.h"
#include "codegen/reference.h"
#include "ir/equal.h"
#include "ir/text.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "support/workloads.h"

namespace loopwright {
namespace {

using automatic::Kind;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr CpuMachine kAvx512 = {.vector_bytes = 64, .vector_registers = 32, .threads = 2};
constexpr CpuMachine kAvx2 = {.vector_bytes = 32, .vector_registers = 16, .threads = 2};
/// Its cache is so small that every long reduction is sliced.
constexpr CpuMachine kTiny = {
    .vector_bytes = 16, .vector_registers = 32, .l2_bytes = 4096, .threads = 64};

Schedule scheduled(const Function& function, const CpuMachine& machine, const Sizes& hints = {}) {
  Schedule schedule(function);
  auto_schedule(schedule, machine, hints);
  return schedule;
}

std::string steps_of(const Function& function, const Sizes& hints = {}) {
  return to_text(scheduled(function, kAvx512, hints).trace());
}

/// The function's sizes take `values` in turn.
Sizes sizes_from(const Function& function, const std::vector<int64_t>& values) {
  Sizes sizes;
  for (const Var& size : function.sizes) sizes.emplace(size.name(), values[sizes.size()]);
  return sizes;
}

void expect_same_results(const Function& function, const CpuMachine& machine,
                         const std::vector<Sizes>& calls) {
  const Schedule schedule = scheduled(function, machine);
  SCOPED_TRACE(to_text(schedule.trace()));
  // GCC takes minutes to emulate vectors of bytes that are wider than the processor's.
  const bool is_slow = function.params[0].buffer.dtype() == i8 &&
                       machine.vector_bytes > Target::cpu().vector_bytes();
  const Target target =
      is_slow ? Target::cpu() : Target::cpu().with_vector_bytes(machine.vector_bytes);
  const Kernel kernel = compile(schedule.function(), target, {.threads = 2});
  EXPECT_TRUE(kernel.remarks().empty()) << kernel.remarks().front().message;
  for (const Sizes& sizes : calls) {
    const std::vector<ParamValue> arguments = make_arguments(function, {.sizes = sizes});
    EXPECT_NO_THROW(Reference(function, arguments).check(kernel)) << testing::PrintToString(sizes);
  }
}

std::vector<Kind> kinds_of(const Function& function) {
  const Schedule schedule(function);
  std::vector<Kind> kinds;
  for (const BlockRef& block : automatic::top_blocks(schedule)) {
    kinds.push_back(automatic::classify(schedule, block, {}).kind);
  }
  return kinds;
}

TEST(Patterns, FollowFromTheAccesses) {
  EXPECT_THAT(kinds_of(workloads::dense_relu()),
              ElementsAre(Kind::contraction, Kind::elementwise, Kind::elementwise));
  EXPECT_THAT(kinds_of(workloads::softmax()),
              ElementsAre(Kind::reduction, Kind::elementwise, Kind::reduction, Kind::elementwise));
  EXPECT_THAT(kinds_of(workloads::blur()), ElementsAre(Kind::stencil, Kind::stencil));
  EXPECT_THAT(kinds_of(workloads::transpose()), ElementsAre(Kind::transpose));
}

TEST(Patterns, GiveTheRolesOfAConvolution) {
  const automatic::Contraction roles =
      automatic::classify(Schedule(workloads::convolution()), "Y", {}).contraction.value();
  EXPECT_EQ(roles.lhs.buffer.name(), "W");
  EXPECT_THAT(roles.m, ElementsAre(0));
  EXPECT_THAT(roles.n, ElementsAre(1, 2));
  EXPECT_THAT(roles.k, ElementsAre(3, 4, 5));
  EXPECT_TRUE(roles.sliding);
}

class Workloads : public testing::TestWithParam<Function> {};

TEST_P(Workloads, KeepTheirResultsAtEverySize) {
  std::vector<Sizes> calls;
  for (const std::vector<int64_t>& values : std::vector<std::vector<int64_t>>{{0, 3, 2, 1},
                                                                              {3, 0, 2, 1},
                                                                              {2, 3, 0, 0},
                                                                              {1, 1, 1, 1},
                                                                              {19, 131, 3, 2},
                                                                              {2, 7, 2, 67}}) {
    calls.push_back(sizes_from(GetParam(), values));
  }
  expect_same_results(GetParam(), kAvx512, calls);
  expect_same_results(GetParam(), kAvx2, calls);
}

TEST_P(Workloads, KeepTheirResultsAtFixedSizes) {
  const bool is_image = GetParam().sizes.size() == 4;
  const Sizes sizes = sizes_from(GetParam(), is_image ? std::vector<int64_t>{5, 11, 7, 37}
                                                      : std::vector<int64_t>{23, 83, 101});
  for (const CpuMachine& machine : {kAvx512, kTiny}) {
    expect_same_results(specialize(GetParam(), sizes), machine, {{}});
  }
}

TEST_P(Workloads, GiveATraceThatReplays) {
  const Schedule schedule = scheduled(GetParam(), kAvx2);
  const std::string text = to_text(schedule.trace());
  for (const char* step : {"sample_categorical", "vectorize", "parallel"}) {
    EXPECT_THAT(text, HasSubstr(step));
  }
  Schedule again(GetParam());
  again.apply_text(text);
  EXPECT_TRUE(structural_equal(again.function(), schedule.function()));
}

TEST_P(Workloads, CompileForOtherProcessors) {
  const std::optional<std::string> clang = find_program("clang");
  if (!clang) GTEST_SKIP() << "cross-compiling needs Clang";
  const TemporaryFolder folder;
  const auto compile_as = [&](const std::string& triple, const std::string& source) {
    write_file(folder / "kernel.c", source);
    return run_process(
        {*clang, "--target=" + triple, "-S", "-o", folder / "kernel.s", folder / "kernel.c"});
  };
  if (!compile_as("aarch64-linux-gnu", "int x;").succeeded) GTEST_SKIP() << "Clang lacks AArch64";
  // The vectors of AVX-512 bring in every helper that has a form for x86.
  const ProcessResult result = compile_as(
      "aarch64-linux-gnu",
      emit(scheduled(GetParam(), kAvx512).function(), Target::cpu().with_vector_bytes(64)));
  EXPECT_TRUE(result.succeeded) << result.output;
}

INSTANTIATE_TEST_SUITE_P(AutoSchedule, Workloads,
                         testing::Values(workloads::matmul(), workloads::dense_relu(),
                                         workloads::softmax(), workloads::layer_norm(),
                                         workloads::blur(), workloads::transpose(),
                                         workloads::convolution(), workloads::int8_convolution()),
                         [](const auto& test) { return test.param.name; });

TEST(AutoSchedule, SlicesALongReductionOfAnyLength) {
  EXPECT_THAT(steps_of(workloads::matmul(), {{"k", 100000}}), HasSubstr("rfactor"));
  expect_same_results(workloads::dense_relu(), kTiny,
                      {{{"m", 7}, {"n", 19}, {"k", 0}}, {{"m", 7}, {"n", 19}, {"k", 101}}});
}

TEST(AutoSchedule, StreamsTheMatrixOfAVectorTimesAMatrix) {
  const Function matmul = workloads::matmul();
  const Sizes sizes = {{"m", 1}, {"n", 1030}, {"k", 259}};
  const Schedule schedule = scheduled(matmul, kAvx512, sizes);
  EXPECT_THAT(to_text(schedule.trace()), Not(HasSubstr("cache_write")));
  const Kernel kernel = compile(schedule.function(), Target::cpu(), {.threads = 2});
  for (const Sizes& call :
       {sizes, sizes_from(matmul, {3, 17, 0}), sizes_from(matmul, {2, 600, 5})}) {
    const std::vector<ParamValue> arguments = make_arguments(matmul, {.sizes = call});
    EXPECT_NO_THROW(Reference(matmul, arguments).check(kernel));
  }
}

TEST(AutoSchedule, PacksFiltersInSquares) {
  const auto convolution = [](int64_t channels) {
    return specialize(workloads::convolution(), {{"m", 7}, {"n", 7}, {"k", channels}, {"c", 64}});
  };
  const Target cpu = Target::cpu().with_vector_bytes(64);
  EXPECT_THAT(emit(scheduled(convolution(37), kAvx512).function(), cpu), HasSubstr("lw_transpose"));
  expect_same_results(convolution(37), kAvx512, {{}});
  // With so few channels, it is the image that is packed.
  expect_same_results(convolution(5), kAvx512, {{}});
}

TEST(AutoSchedule, PrefetchesOnlyWhatOutgrowsTheCache) {
  const auto prefetches = [](const Function& function, const std::vector<int64_t>& values) {
    const Schedule schedule = scheduled(function, kAvx512, sizes_from(function, values));
    return emit(schedule.function(), Target::cpu()).find("prefetch") != std::string::npos;
  };
  EXPECT_TRUE(prefetches(workloads::softmax(), {4096, 1024}));
  EXPECT_TRUE(prefetches(workloads::layer_norm(), {100000, 100}));
  EXPECT_TRUE(prefetches(workloads::matmul(), {64, 4096, 4096}));
  EXPECT_FALSE(prefetches(workloads::softmax(), {64, 1024}));
  EXPECT_FALSE(prefetches(workloads::matmul(), {512, 512, 512}));
}

TEST(AutoSchedule, VectorizesAReductionOfSeveralValuesOfAnyLength) {
  const Function moments = parse_function(R"(
m = TypeVar("m")
n = TypeVar("n")
@T.prim_func
def moments(X: T.Buffer((m, n), "float32"), S: T.Buffer((m,), "float32"), Q: T.Buffer((m,), "float32")):
    for i, j in T.grid(m, n):
        with T.block("moments"):
            row, at = T.axis.remap("SR", [i, j])
            with T.init():
                S[row] = T.float32(0)
                Q[row] = T.float32(0)
            s: T.float32 = S[row] + X[row, at]
            q: T.float32 = Q[row] + X[row, at] * X[row, at]
            S[row] = s
            Q[row] = q
)");
  const Function ragged = specialize(moments, {{"m", 1}, {"n", 101}});
  EXPECT_THAT(steps_of(moments), HasSubstr("vectorize"));
  EXPECT_THAT(steps_of(ragged), HasSubstr("vectorize"));
  expect_same_results(ragged, kAvx512, {{}});
  for (const CpuMachine& machine : {kAvx512, kAvx2}) {
    expect_same_results(moments, machine,
                        {{{"m", 3}, {"n", 0}}, {{"m", 3}, {"n", 5}}, {{"m", 2}, {"n", 101}}});
  }
}

TEST(AutoSchedule, TransposesNarrowMatricesInHalfSquares) {
  const Function narrow = specialize(workloads::transpose(), {{"m", 67}, {"n", 9}});
  EXPECT_THAT(emit(scheduled(narrow, kAvx512).function(), Target::cpu().with_vector_bytes(64)),
              HasSubstr("lw_transpose_f32x8"));
  expect_same_results(narrow, kAvx512, {{}});
}

TEST(AutoSchedule, KeepsAChainOverRowsInOneLoop) {
  for (const Function& chain : {workloads::softmax(), workloads::layer_norm()}) {
    for (const int64_t length : {10, 1024, 5000}) {
      const std::string steps = steps_of(chain, {{"m", 100000}, {"n", length}});
      EXPECT_THAT(steps, HasSubstr("parallel"));
      EXPECT_EQ(steps.find("parallel"), steps.rfind("parallel")) << steps;
    }
  }
}

TEST(AutoSchedule, HoldsTheVectorsThatATilesRowsShare) {
  const Function matmul = specialize(workloads::matmul(), {{"m", 120}, {"n", 512}, {"k", 40}});
  for (const CpuMachine& machine : {kAvx512, kAvx2}) {
    const Target cpu = Target::cpu().with_vector_bytes(machine.vector_bytes);
    EXPECT_THAT(emit(scheduled(matmul, machine).function(), cpu), HasSubstr("]), B_global_held"));
    expect_same_results(matmul, machine, {{}});
  }
}

TEST(AutoSchedule, TilesOtherTypes) {
  for (const DType type : {f64, i32, f16}) {
    expect_same_results(workloads::matmul(type), kAvx2, {{{"m", 9}, {"n", 35}, {"k", 5}}});
  }
}

TEST(AutoSchedule, FollowsTheHints) {
  EXPECT_THAT(steps_of(workloads::dense_relu()), HasSubstr("transform_layout"));
  EXPECT_THAT(steps_of(workloads::dense_relu(), {{"m", 1}}), Not(HasSubstr("transform_layout")));
  EXPECT_THAT(steps_of(workloads::softmax(), {{"m", 4}, {"n", 9}}), Not(HasSubstr("parallel")));
}

TEST(AutoSchedule, SharesOneSumBetweenThreads) {
  FunctionBuilder f("total");
  const Var n = f.size("n");
  const Buffer x = f.input("X", i32, {n});
  const ReduceAxis r = reduce_axis("r", n);
  f.output(f.compute("Y", {1}, [&](Expr /*i*/) { return sum(x(r), r); }));
  const Function total = f.build();
  EXPECT_THAT(steps_of(total, {{"n", 1 << 20}}), HasSubstr("parallel"));
  expect_same_results(specialize(total, {{"n", 100003}}), kAvx2, {{}});
}

TEST(AutoSchedule, LeavesWhatIsScheduledOrSequential) {
  Schedule schedule = scheduled(workloads::matmul(), kAvx2);
  const Function once = schedule.function();
  auto_schedule(schedule, kAvx512);
  EXPECT_TRUE(structural_equal(schedule.function(), once));

  FunctionBuilder f("scan");
  const Var n = f.size("n");
  const Buffer x = f.output("X", i32, {n + 1});
  f.loop("i", n, [&](const Var& i) {
    f.block("X", [&](BlockBuilder& block) {
      const Var at = block.spatial("at", n, i);
      f.store(x, {at + 1}, x(at + 1) + x(at));
    });
  });
  expect_same_results(f.build(), kAvx2, {{{"n", 100}}});
}

TEST(AutoSchedule, RefusesAnImpossibleMachine) {
  EXPECT_THROW(scheduled(workloads::matmul(), {.threads = 0}), Error);
}

}  // namespace
}  // namespace loopwright
