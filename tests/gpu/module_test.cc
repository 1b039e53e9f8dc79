// Calls and constants, from the schedule to every target.

#include "ir/module.h"

#include <gmock/gmock.h>

#include "auto/auto_schedule.h"
#include "codegen/export.h"
#include "ir/builder.h"
#include "ir/equal.h"
#include "runtime/nvrtc.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "support/errors.h"
#include "support/modules.h"
#include "support/run.h"
#include "transforms/memory.h"

namespace loopwright {
namespace {

using testing::HasSubstr;

std::vector<Target> module_targets() {
  std::vector<Target> targets = {Target::interp(), Target::cpu()};
  if (nvrtc_available()) targets.push_back(Target::sim());
  return targets;
}

testing::AssertionResult agrees(const Kernel& kernel, const Function& reference,
                                const Sizes& sizes = {}) {
  const std::vector<ParamValue> arguments = seeded_arguments(reference, sizes);
  return same_outputs(run_seeded(reference, sizes),
                      outputs_of(reference, arguments, kernel.call(arguments)))
         << " on " << to_string(kernel.target());
}

Buffer times_weights(FunctionBuilder& f, const std::string& name, const Buffer& x,
                     const Buffer& w) {
  const ReduceAxis k = reduce_axis("k", w.shape()[0]);
  return f.compute(name, {x.shape()[0], w.shape()[1]},
                   [&](const Expr& i, const Expr& j) { return sum(x(i, k) * w(k, j), k); });
}

/// Two calls of a layer that has a constant of its own, and a product with what they give.
Function small_network(const Tensor& weights = Tensor::random(f32, {32, 32}, 3)) {
  FunctionBuilder layer("layer");
  const Var n = layer.size("n");
  const Buffer input = layer.input("X", f32, {n, 32});
  const Buffer product = times_weights(layer, "P", input, layer.input("K", f32, {32, 32}));
  const Buffer bias = layer.constant(Constant::copy_of("bias", Tensor::random(f32, {32}, 4)));
  layer.output(layer.compute(
      "Y", {n, 32}, [&](const Expr& i, const Expr& j) { return tanh(product(i, j) + bias(j)); }));

  FunctionBuilder f("net");
  const Var rows = f.size("rows");
  const Buffer x = f.input("X", f32, {rows, 32});
  const Buffer w = f.constant(Constant::over("W", weights));
  const Buffer first = f.temporary("H1", f32, {rows, 32});
  const Buffer second = f.temporary("H2", f32, {rows, 32});
  f.call(layer.build(), {x, w, first});
  f.call(layer.build(), {first, f.transpose("Wt", w), second});
  const Buffer last = f.constant(Constant::over("V", Tensor::random(f32, {32, 30}, 5)));
  f.result(times_weights(f, "Z", second, last));
  return f.build();
}

TEST(Modules, RunOnEveryTargetWithAndWithoutAuto) {
  for (const auto& [function, sizes] :
       {std::pair(small_network(), Sizes{{"rows", 37}}), {varied_calls(), Sizes{{"m", 5}}}}) {
    for (const Target& target : module_targets()) {
      EXPECT_TRUE(agrees(compile(function, target), function, sizes));
      const Schedule schedule = auto_schedule(function, target, sizes);
      EXPECT_TRUE(agrees(compile(schedule.module(), target), schedule.reference(), sizes));
    }
  }
}

TEST(Modules, AutoSchedulesEachCalleeOnceAndItsTraceReplays) {
  const Function net = small_network();
  for (const Target& target : {Target::cpu(), Target::sim()}) {
    const Schedule schedule = auto_schedule(net, target, {{"rows", 256}});
    ASSERT_EQ(schedule.module().functions.size(), 2U);
    EXPECT_EQ(schedule.function().name, "net");
    for (const Function& function : schedule.module().functions)
      EXPECT_THAT(to_text(function.root),
                  HasSubstr(target.is_gpu() ? "scope=\"shared" : "T.vectorized"));
    Schedule again(net);
    again.apply_text(to_text(schedule.trace()));
    EXPECT_TRUE(structural_equal(again.function(), schedule.function()));
  }
}

TEST(Modules, SpecializedCopiesOfAFunctionKeepTheirOwnSchedules) {
  const Function twice = link({{varied_calls()}}).functions.back();
  FunctionBuilder f("f");
  for (const int n : {4, 6}) {
    const std::string suffix = std::to_string(n);
    f.call(specialize(twice, {{"n", n}}),
           {f.input("X" + suffix, f32, {n}), f.output("Y" + suffix, f32, {n})});
  }
  Schedule schedule(f.build());
  schedule.split(schedule.get_loops(schedule.get_block("Y", "twice_1"))[0], {2, 3});
  EXPECT_THAT(to_text(schedule.module().functions[1]), HasSubstr("range(4)"));
  EXPECT_THAT(to_text(schedule.module().functions[2]), HasSubstr("T.grid(2, 3)"));
  EXPECT_TRUE(same_results(schedule.reference(), schedule.function()));
}

TEST(Modules, StepsAroundACallKeepItsDependences) {
  Schedule rows(varied_calls());
  rows.parallel(rows.get_loops("row")[0]);
  rows.split(rows.get_loops(rows.get_block("Y", "twice"))[0], {{}, 3});
  EXPECT_THAT(to_text(inline_calls(rows.function())), HasSubstr("i_1"));
  EXPECT_TRUE(same_results(rows.reference(), rows.function(), {{"m", 4}}));
  EXPECT_TRUE(agrees(compile(rows.function(), Target::cpu()), rows.reference(), {{"m", 9}}));
  const std::string steps = rows.describe_steps();
  EXPECT_EQ(steps.find("sch.split"), steps.rfind("sch.split"));
  rows.work_on("twice");
  EXPECT_TRUE(throws(
      [&] { rows.apply_text("sch.transform_layout('Y', ('write', 0), lambda i: (i + 1,))"); },
      ErrorCode::refused, {"four_times calls twice"}));

  Schedule chain(
      with_callees("A: T.Buffer((5, 4)), Y: T.Buffer((4,))", R"(H = T.sblock_alloc_buffer((4,))
for i in range(4):
    with T.sblock("H"):
        vi = T.axis.remap("S", [i])
        H[vi] = Y[vi] + 1
Module.twice(H, A[0, 0:4])
for i in range(4):
    with T.sblock("next"):
        vi = T.axis.remap("S", [i])
        Module.twice(A[vi, 0:4], A[vi + 1, 0:4])
Module.add_ramp(H, 2)
for i in range(4):
    with T.sblock("Y"):
        vi = T.axis.remap("S", [i])
        Y[vi] = H[vi])"));
  for (const char* step :
       {"sch.parallel(sch.get_loops('next')[0])", "sch.compute_inline('H')",
        "sch.compute_at('H', sch.get_loops('Y')[0])",
        "sch.reverse_compute_at('Y', sch.get_loops('H')[0])", "sch.reverse_compute_inline('Y')",
        "sch.transform_layout('H', ('write', 0), lambda i: (3 - i,))"}) {
    EXPECT_TRUE(throws([&] { chain.apply_text(step); }, ErrorCode::refused)) << step;
  }
  chain.apply_text("sch.cache_write('H', 0, 'global')\nsch.cache_read('Y', 0, 'global')");
  EXPECT_TRUE(same_results(chain.reference(), chain.function()));
}

TEST(Modules, ALayoutStepMovesAConstantsElements) {
  const Function net = small_network();
  Schedule schedule(net);
  schedule.apply_text(
      "sch.transform_layout('Z', 'V', lambda k, j: (j // 8, k, j % 8), pad_value=7)");
  const Tensor packed = schedule.function().constants[1].data();
  ASSERT_EQ(packed.shape(), (Tensor::Shape{4, 32, 8}));
  EXPECT_EQ(packed.at<const float>(1, 5, 2), net.constants[1].data().at<const float>(5, 10));
  EXPECT_EQ(packed.at<const float>(3, 0, 7), 7);
  EXPECT_TRUE(agrees(compile(schedule.function(), Target::cpu()), net, {{"rows", 3}}));
}

TEST(Modules, WhatACalleeNeedsIsProvedCheckedOrRefused) {
  const Tensor four = Tensor::zeros(f32, {4});
  const Tensor one = Tensor::zeros(f32, {1});
  const char* const unrelated = "X: T.Buffer(('p',)), Y: T.Buffer(('q',))";
  const char* const indexed = "X: T.Buffer((8,)), I: T.Buffer((1,), 'int32'), Y: T.Buffer((1,))";
  for (const Target& target : module_targets()) {
    const Kernel kernel = compile(with_callees(unrelated, "Module.four_times(X, Y)"), target);
    EXPECT_NO_THROW(kernel(four, four.clone()));
    EXPECT_TRUE(throws([&] { kernel(four, one); }, ErrorCode::invalid_argument,
                       {"argument Y of four_times has the wrong shape", "m.py:5", "q = 1"}));
    EXPECT_NO_THROW(
        compile(with_callees(unrelated, "if p == q:\n    Module.twice(X, Y)"), target)(four, one));

    // The index stays inside X, and leaves the window.
    const Kernel take = compile(with_callees(indexed, "Module.take(X[0:4], I[0], Y)"), target);
    EXPECT_NO_THROW(take(Tensor::zeros(f32, {8}), Tensor::of<int32_t>({1}, {3}), one));
    EXPECT_TRUE(throws([&] { take(Tensor::zeros(f32, {8}), Tensor::of<int32_t>({1}, {5}), one); },
                       ErrorCode::fault, {"X_window", "out of bounds"}));
  }
  for (const auto& [lines, problem] :
       {std::pair("for i in range(3):\n    Module.twice(X[i:i + 2], X[3:5])", "at i = 2"),
        {"k = T.Cast('index', I[0]); Module.twice(X[k:k + 2], X[3:5])", "cannot be ruled out"},
        {"for i in range(8):\n    Module.twice(X[i + 1], Y)", "out of bounds"},
        {"H = T.alloc_buffer((1,)); Module.twice(H, Y)", "H"}}) {
    EXPECT_TRUE(throws([&, own = lines] { compile(with_callees(indexed, own), Target::cpu()); },
                       ErrorCode::refused, {problem}))
        << lines;
  }
}

TEST(Modules, ARequirementIsNotMetByOverflow) {
  const Function function = parse_function(R"(
@I.ir_module
class Module:
    @T.prim_func
    def put(Y: T.Buffer((4,), "float32"), at: T.int64):
        T.assume(0 <= T.Cast("index", at) * 4 and T.Cast("index", at) * 4 < 4)
        Y[0] = 1.0

    @T.prim_func
    def main(Y: T.Buffer((4,), "float32"), at: T.int64):
        Module.put(Y, at)
)");
  const Kernel kernel = compile(function, Target::cpu());
  const Tensor y = Tensor::zeros(f32, {4});
  EXPECT_NO_THROW(kernel(y, int64_t{0}));
  EXPECT_TRUE(throws([&] { kernel(y, int64_t{1} << 62); }, ErrorCode::invalid_argument, {"put"}));
}

TEST(Modules, AnArgumentCannotOverwriteAConstant) {
  const Tensor weights = Tensor::zeros(f32, {4});
  FunctionBuilder f("f");
  f.copy_into(f.output("Y", f32, {4}), f.constant(Constant::over("W", weights)));
  EXPECT_TRUE(throws([&] { compile(f.build(), Target::cpu())(weights); },
                     ErrorCode::invalid_argument, {"overlaps the constant \"W\""}));
}

TEST(Modules, AGpuGetsTheConstantsOnce) {
  if (!nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  const Tensor weights = Tensor::random(f32, {32, 32}, 3);
  const Kernel kernel = compile(small_network(weights), Target::sim());
  // Only another upload could bring these to the device.
  weights.copy_from(Tensor::zeros(f32, {32, 32}));
  EXPECT_TRUE(agrees(kernel, small_network(), {{"rows", 2}}));
  const Tensor x = Tensor::random(f32, {2, 32});
  const CudaDevice& device = *kernel.cuda_device();
  EXPECT_TRUE(same_tensor(kernel(x)[0], device.download(kernel(device.upload(x))[0])));
}

TEST(Modules, ASavedKernelHoldsItsConstantsOnce) {
  const TemporaryFolder folder;
  const Function net = small_network();
  const std::string weights(static_cast<const char*>(net.constants[0].data().raw_data()), 4096);
  for (const Target& target : module_targets()) {
    save_kernel(folder / "net", compile(net, target));
    const Kernel loaded = load_kernel(folder / "net");
    EXPECT_TRUE(agrees(loaded, net, {{"rows", 3}}));
    EXPECT_TRUE(structural_equal(loaded.function(), net));
    EXPECT_EQ(to_text(loaded.function()), to_text(net));
    const std::string bytes = read_file(folder / "net");
    EXPECT_NE(bytes.find(weights), std::string::npos);
    EXPECT_EQ(bytes.find(weights), bytes.rfind(weights));
  }
}

TEST(Modules, ExportedSourceHoldsItsConstants) {
  const TemporaryFolder folder;
  const Function function =
      with_callees("Y: T.Buffer(('m', 4))", R"(K = T.allocate_const([1, 2.5, -3, 4], "float32", [4])
for i in range(m):
    Module.four_times(K, Y[i, 0:4]))");
  write_file(folder / "main.c", R"(#include <stdio.h>
#include "net.h"
int main(void) {
  float y[8];
  if (net(y, 2) || net(y, 2)) return 1;
  printf("%g %g", y[1], y[6]);
})");
  for (const Target& target : {Target::cpu(), Target::cuda("sm_80")}) {
    for (const ExportedFile& file : export_source(function, target, "net"))
      write_file(folder / file.name, file.text);
  }
  const ProcessResult built =
      run_process({*find_program("cc"), "-O2", "-Wall", "-Werror", folder / "main.c",
                   folder / "net.c", "-pthread", "-o", folder / "main"});
  ASSERT_TRUE(built.succeeded) << built.output;
  EXPECT_EQ(run_process({folder / "main"}).output, "10 -12");
  const std::optional<std::string> nvcc =
      find_program("nvcc") ? find_program("nvcc") : find_program("/usr/local/cuda/bin/nvcc");
  if (!nvcc) return;
  const ProcessResult linked = run_process(
      {*nvcc, "-arch=sm_80", folder / "main.c", folder / "net.cu", "-o", folder / "main"});
  ASSERT_TRUE(linked.succeeded);
  EXPECT_EQ(linked.output, "");
  if (CudaDevice::available()) {
    EXPECT_EQ(run_process({folder / "main"}).output, "10 -12");
  }
}

TEST(Modules, MemoryIsPlannedAcrossCalls) {
  const Function net = specialize(small_network(), {{"rows", 8}});
  const MemoryReport report = memory_report(net);
  std::vector<std::string> names;
  for (const BufferMemory& buffer : report.buffers) names.push_back(buffer.declared.name());
  EXPECT_THAT(names, testing::UnorderedElementsAre("H1", "H2", "Z", "layer.P", "layer.P"));
  EXPECT_EQ(report.peak_bytes().as_int(), 2 * 8 * 32 * 4);
  EXPECT_TRUE(same_results(net, lower(net, Target::cpu())));
}

}  // namespace
}  // namespace loopwright
