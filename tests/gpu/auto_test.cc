#include "auto/auto_schedule.h"
#include "codegen/arguments.h"
#include "codegen/reference.h"
#include "gpu_test.h"
#include "support/gpu_workloads.h"

namespace loopwright {
namespace {

/// With one processor, small sizes get the tiles that large ones get on a real GPU.
constexpr GpuMachine kOneProcessor = {.multiprocessors = 1};

/// What the simulator saw of one call.
struct Seen {
  std::vector<std::string> kernels;
  SimCounters counts;
};

class AutoSchedule : public GpuTest {
 protected:
  /// Schedules `function`, replays the text of the trace, and compiles the result.
  void prepare(const Function& function, const GpuMachine& machine = kOneProcessor) {
    Schedule schedule(function);
    auto_schedule(schedule, machine);
    original_ = function;
    trace_ = to_text(schedule.trace());
    kernel_ = build(scheduled(function, trace_));
  }

  /// Throws if the result is wrong, or on a fault.
  Seen check(const Sizes& sizes = {}) {
    if (is_simulated()) Simulator(*kernel_->simulator()).reset_counters();
    Reference(original_, make_arguments(original_, {.sizes = sizes})).check(*kernel_);
    Seen seen;
    if (!is_simulated()) return seen;
    for (const KernelProfile& profile : kernel_->simulator()->profiles()) {
      seen.kernels.push_back(profile.kernel);
      seen.counts += profile.total;
    }
    return seen;
  }

  /// One kernel, with no bank conflict, that uses what it fetches.
  static void expect_tidy(const Seen& seen) {
    if (!is_simulated()) return;
    EXPECT_EQ(seen.kernels.size(), 1);
    EXPECT_EQ(seen.counts.bank_conflicts, 0);
    EXPECT_GE(seen.counts.global_loads.efficiency(), 0.95);
    EXPECT_GE(seen.counts.global_stores.efficiency(), 0.95);
  }

  static void expect_loads(const Seen& seen, uint64_t floats) {
    if (!is_simulated()) return;
    EXPECT_EQ(seen.kernels.size(), 1);
    EXPECT_EQ(seen.counts.global_loads.bytes_used, 4 * floats);
  }

  bool took(std::string_view step) const { return occurrences(trace_, step) > 0; }

  Function original_;
  std::string trace_;
  std::optional<Kernel> kernel_;
};
INSTANTIATE_TEST_SUITE_P(Gpu, AutoSchedule, testing::Values("sim", "cuda"),
                         [](const auto& test) { return std::string(test.param); });

TEST_P(AutoSchedule, MatmulOfAnySize) {
  prepare(workloads::matmul());
  const Seen aligned = check({{"m", 128}, {"n", 256}, {"k", 48}});
  expect_tidy(aligned);
  expect_loads(aligned, 2 * (128 + 128) * 48);
  const Seen odd = check({{"m", 131}, {"n", 133}, {"k", 21}});
  EXPECT_TRUE(!is_simulated() || odd.kernels != aligned.kernels);
  check({{"m", 132}, {"n", 140}, {"k", 20}});
  check({{"m", 3}, {"n", 4}, {"k", 0}});
  check({{"m", 0}, {"n", 1}, {"k", 1}});
}

TEST_P(AutoSchedule, HalfMatmulWithTails) {
  prepare(specialize(workloads::half_matmul(), {{"n", 136}, {"k", 72}}));
  check({{"m", 131}});
}

TEST_P(AutoSchedule, BatchedMatmulWithTails) {
  prepare(specialize(workloads::batched_matmul(), {{"b", 2}, {"m", 70}, {"n", 40}, {"k", 24}}));
  EXPECT_TRUE(took("software_pipeline"));
  check();
}

TEST_P(AutoSchedule, DenseFusesItsEpilogue) {
  prepare(specialize(workloads::dense_relu(), {{"n", 128}, {"k", 32}}));
  expect_tidy(check({{"m", 128}}));
  check({{"m", 133}});
}

TEST_P(AutoSchedule, ALongSumIsSplitForIdleProcessors) {
  prepare(specialize(workloads::dense_relu(), {{"m", 16}, {"n", 32}, {"k", 1024}}), GpuMachine());
  EXPECT_TRUE(took("rfactor") && took("software_pipeline"));
  EXPECT_EQ(check().kernels.size(), is_simulated() ? 2 : 0);
}

TEST_P(AutoSchedule, AProductIsAddedToWhatItsOutputHolds) {
  prepare(program(R"(
def update(A: T.Buffer((20, 12), "float32"), B: T.Buffer((12, 30), "float32"),
           C: T.Buffer((20, 30), "float32")):
    for i, j, r in T.grid(20, 30, 12):
        with T.block("C"):
            vi, vj, vr = T.axis.remap("SSR", [i, j, r])
            C[vi, vj] = C[vi, vj] + A[vi, vr] * B[vr, vj]
)"));
  EXPECT_TRUE(took("software_pipeline"));
  check();
}

TEST_P(AutoSchedule, ConvolutionsPadAsTheyFetch) {
  prepare(
      specialize(workloads::batched_convolution(true), {{"b", 2}, {"h", 6}, {"c", 16}, {"f", 32}}));
  expect_tidy(check());
  prepare(specialize(workloads::batched_convolution(false),
                     {{"b", 2}, {"h", 7}, {"c", 17}, {"f", 20}}));
  EXPECT_TRUE(took("software_pipeline"));
  EXPECT_EQ(check().kernels.size(), is_simulated() ? 1 : 0);
}

TEST_P(AutoSchedule, MatrixTimesVector) {
  for (const bool transposed : {false, true}) {
    prepare(workloads::matrix_vector(transposed), GpuMachine());
    EXPECT_TRUE(took("threadIdx.y"));
    const Seen seen = check({{"m", 64}, {"n", 512}});
    if (!transposed && is_simulated()) {
      EXPECT_GE(seen.counts.global_loads.efficiency(), 0.95);
    }
    check({{"m", 37}, {"n", 301}});
    check({{"m", 1}, {"n", 0}});
  }
}

TEST_P(AutoSchedule, SoftmaxReadsARowThatFitsOnce) {
  prepare(workloads::softmax());
  expect_tidy(check({{"m", 2}, {"n", 1024}}));
  for (const int64_t n : {1, 77, 1000, 4096}) expect_loads(check({{"m", 3}, {"n", n}}), 3 * n);
  expect_loads(check({{"m", 2}, {"n", 20001}}), 3 * 2 * 20001);
  check({{"m", 2}, {"n", 0}});
}

TEST_P(AutoSchedule, LayerNormReadsItsRowsOnce) {
  for (const int64_t n : {100, 1001, 2048}) {
    prepare(specialize(workloads::layer_norm(), {{"n", n}}));
    expect_loads(check({{"m", 5}}), 3 * 5 * n);  // The gain and the shift too.
  }
}

TEST_P(AutoSchedule, ARowThatIsReadBackwardsIsNotHeld) {
  prepare(program(R"(
def mirror(X: T.Buffer((4, 96), "float32"), Y: T.Buffer((4, 96), "float32")):
    total = T.alloc_buffer((4,), "float32")
    for i, r in T.grid(4, 96):
        with T.block("total"):
            vi, vr = T.axis.remap("SR", [i, r])
            with T.init():
                total[vi] = T.float32(0)
            total[vi] = total[vi] + X[vi, vr]
    for i, j in T.grid(4, 96):
        with T.block("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = X[vi, 95 - vj] - total[vi]
)"));
  EXPECT_FALSE(took("cache_read"));
  expect_loads(check(), 2 * 4 * 96);
}

TEST_P(AutoSchedule, FewLongRowsAreReducedInParts) {
  prepare(specialize(workloads::matrix_vector(), {{"m", 2}, {"n", 70001}}), GpuMachine());
  EXPECT_EQ(check().kernels.size(), is_simulated() ? 2 : 0);
}

TEST_P(AutoSchedule, TransposeHasNoBankConflicts) {
  for (const DType type : {f32, f16}) {
    prepare(workloads::transpose(type));
    expect_tidy(check({{"m", 64}, {"n", 96}}));
    check({{"m", 33}, {"n", 70}});
  }
}

constexpr std::string_view kScale = R"(
def scale(x: T.handle, y: T.handle):
    m = T.int32()
    n = T.int32()
    X = T.match_buffer(x, (m, n), "float32")
    Y = T.match_buffer(y, (m, n), "float32")
    for i, j in T.grid(m, n):
        with T.block("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = X[vi, vj] * T.float32(3)
)";

TEST_P(AutoSchedule, DeviceTensorsGetWideAccessesIfTheyAreAligned) {
  prepare(program(kScale));
  expect_tidy(check({{"m", 24}, {"n", 64}}));
  check({{"m", 7}, {"n", 45}});
  const CudaDevice& device = *kernel_->cuda_device();
  const Tensor host = Tensor::random(f32, {1025});
  const Tensor x = device.upload(host);
  const Tensor y = device.empty(f32, {16, 64});
  for (const int64_t offset : {0, 1}) {
    if (is_simulated()) Simulator(*kernel_->simulator()).reset_counters();
    (*kernel_)(x.view({16, 64}, {64, 1}, offset), y);
    EXPECT_EQ(device.download(y).data<float>()[1023], host.data<float>()[1023 + offset] * 3);
    if (!is_simulated()) continue;
    const double used = kernel_->simulator()->profiles().at(0).total.global_loads.efficiency();
    EXPECT_EQ(used == 1, offset == 0);
  }
}

TEST(KernelVersions, TheCommonCaseHas32BitIndices) {
  Schedule schedule(program(kScale));
  auto_schedule(schedule, GpuMachine());
  const std::string source = cuda_source(schedule.function());
  EXPECT_EQ(occurrences(source, "__global__"), 2);
  EXPECT_LT(source.find("const int32_t"), source.rfind("__global__"));
  EXPECT_GT(source.find("const int64_t"), source.rfind("__global__"));
  EXPECT_EQ(
      occurrences(cuda_source(specialize(schedule.function(), {{"m", 9}, {"n", 9}})), "__global__"),
      1);
}

TEST(KernelVersions, ThePrimitiveNeedsAConditionOnSizes) {
  const Function softmax = program(kSoftmax);
  const Function both = scheduled(softmax, R"(
sch.version(["mass", "Y"], lambda: n <= 8)
sch.split(sch.get_loops("Y")[1], [2, 4]))");
  for (const int64_t n : {8, 9}) EXPECT_TRUE(same_results(softmax, both, {{"m", 2}, {"n", n}}));
  EXPECT_THROW(scheduled(both, R"(sch.split(sch.get_loops("Y_else")[1], [2, 4]))"), Error);
  EXPECT_THROW(scheduled(softmax, R"(sch.version(["Y"], lambda: n))"), Error);
  EXPECT_THROW(scheduled(softmax, R"(sch.version([], lambda: n < 4))"), Error);
  EXPECT_THROW(scheduled(both, R"(sch.version(["peak", "Y"], lambda: n < 4))"), Error);
}

TEST(GpuMachine, IsTheSameToATargetAndToItsSimulator) {
  for (const auto& [capability, shared] : GpuMachine::kArchitectures) {
    if (capability < 75) continue;
    const Target target = Target::sim("sm_" + std::to_string(capability));
    EXPECT_EQ(Simulator({.compute_capability = capability}).device().machine(),
              *target.gpu_machine());
    EXPECT_EQ(target.capacity("shared"), shared << 10);
  }
}

TEST(GpuMachine, OfATargetIsWhatItIsScheduledFor) {
  const Function function = specialize(program(kMatmul), {{"m", 256}, {"n", 256}, {"k", 256}});
  const auto trace_for = [&](const Target& target) {
    return to_text(auto_schedule(function, target).trace());
  };
  const GpuMachine small = {.compute_capability = 86, .multiprocessors = 1};
  Schedule schedule(function);
  auto_schedule(schedule, small);
  EXPECT_EQ(trace_for(Target::cuda("sm_80").with_machine(small)), to_text(schedule.trace()));
  EXPECT_NE(trace_for(Target::cuda("sm_86")), to_text(schedule.trace()));
}

TEST(GpuMachine, MustBePositive) {
  Schedule schedule(program(kScale));
  EXPECT_THROW(auto_schedule(schedule, GpuMachine{.multiprocessors = 0}), Error);
}

}  // namespace
}  // namespace loopwright
