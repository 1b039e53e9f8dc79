#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "codegen/compile.h"
#include "runtime/nvrtc.h"
#include "schedule/schedule.h"
#include "support/errors.h"
#include "support/run.h"

// The tests of this folder read no file, so their binary also runs on another machine.

namespace loopwright {

inline Function program(std::string_view text) {
  return parse_function("@T.prim_func" + std::string(text));
}

inline Function scheduled(const Function& function, std::string_view steps) {
  Schedule schedule(function);
  schedule.apply_text(steps);
  return schedule.function();
}

inline int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

inline std::string cuda_source(const Function& function) {
  return emit(function, Target::cuda("sm_80"));
}

/// The remarks of lowering for a GPU, one on each line.
inline std::string gpu_remarks(const Function& function) {
  PassContext context(Target::cuda("sm_80"));
  Pipeline::lowering(context.target).run(function, context);
  std::string text;
  for (const Remark& remark : context.remarks) text += remark.message + "\n";
  return text;
}

/// A test that runs on the simulator, and on the GPU if there is one.
class GpuTest : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
    if (!is_simulated() && !CudaDevice::available()) GTEST_SKIP() << "no GPU answers";
  }

  static bool is_simulated() { return std::string_view(GetParam()) == "sim"; }
  static Target target() { return is_simulated() ? Target::sim() : default_target(); }

  static Kernel build(const Function& function, CompileOptions options = {}) {
    if (!options.pipeline) options.pipeline = Pipeline::lowering(target()).verify_each();
    return compile(function, target(), options);
  }

  static Outputs run(const Kernel& kernel, const Sizes& sizes = {}) {
    const std::vector<ParamValue> arguments = seeded_arguments(kernel.function(), sizes);
    return outputs_of(kernel.function(), arguments, kernel.call(arguments));
  }

  /// Whether, for each of the sizes, the kernels give what the interpreter does for the function
  /// before `steps`; and whether their source compiles with no warning.
  static testing::AssertionResult agrees(const Function& function, std::string_view steps = "",
                                         const std::vector<Sizes>& all_sizes = {{}}) {
    std::string source;
    try {
      const Function tested = scheduled(function, steps);
      source = emit(tested, target());
      const std::string warnings = compile_cuda(source).log;
      if (!warnings.empty()) return testing::AssertionFailure() << warnings << source;
      const Kernel kernel = build(tested);
      for (const Sizes& sizes : all_sizes) {
        testing::AssertionResult same =
            same_outputs(run_seeded(function, sizes), run(kernel, sizes));
        if (!same) return same << " for " << testing::PrintToString(sizes) << "\n" << source;
      }
    } catch (const Error& error) {
      return testing::AssertionFailure() << error.what() << "\n" << source;
    }
    return testing::AssertionSuccess();
  }
};

#define LOOPWRIGHT_GPU_SUITE(Name)                                    \
  class Name : public GpuTest {};                                     \
  INSTANTIATE_TEST_SUITE_P(Gpu, Name, testing::Values("sim", "cuda"), \
                           [](const auto& test) { return std::string(test.param); })

inline constexpr std::string_view kMatmul = R"(
def matmul(a: T.handle, b: T.handle, c: T.handle):
    m = T.int32()
    n = T.int32()
    k = T.int32()
    A = T.match_buffer(a, (m, k), "float32")
    B = T.match_buffer(b, (k, n), "float32")
    C = T.match_buffer(c, (m, n), "float32")
    for i, j, r in T.grid(m, n, k):
        with T.block("C"):
            vi, vj, vr = T.axis.remap("SSR", [i, j, r])
            with T.init():
                C[vi, vj] = T.float32(0)
            C[vi, vj] = C[vi, vj] + A[vi, vr] * B[vr, vj]
)";

inline constexpr std::string_view kSoftmax = R"(
def softmax(x: T.handle, y: T.handle):
    m = T.int32()
    n = T.int32()
    X = T.match_buffer(x, (m, n), "float32")
    Y = T.match_buffer(y, (m, n), "float32")
    peak = T.alloc_buffer((m,), "float32")
    mass = T.alloc_buffer((m,), "float32")
    for i, r in T.grid(m, n):
        with T.block("peak"):
            vi, vr = T.axis.remap("SR", [i, r])
            with T.init():
                peak[vi] = T.float32("-inf")
            peak[vi] = T.max(peak[vi], X[vi, vr])
    for i, r in T.grid(m, n):
        with T.block("mass"):
            vi, vr = T.axis.remap("SR", [i, r])
            with T.init():
                mass[vi] = T.float32(0)
            mass[vi] = mass[vi] + T.exp(X[vi, vr] - peak[vi])
    for i, j in T.grid(m, n):
        with T.block("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = T.exp(X[vi, vj] - peak[vi]) / mass[vi]
)";

}  // namespace loopwright
