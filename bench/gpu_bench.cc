// The automatic schedule for a GPU: what can be counted without one, and where one answers, times
// beside cuBLAS, cuDNN or a copy. Arguments select the workloads whose names contain them.

#include <fmt/core.h>
#include <loopwright/loopwright.h>

#include <algorithm>

#include "cublas.h"
#include "cudnn.h"
#include "exit_status.h"
#include "machine_code.h"
#include "runtime/cuda/cuda_context.h"
#include "support/gpu_workloads.h"

namespace loopwright::bench {
namespace {

constexpr double kMinUsedShare = 0.95;
constexpr double kMinFfmaShare = 0.85;

struct Workload {
  std::string name;
  Function function;
  Sizes sizes;
  /// What the simulator runs instead, with the same trace and the same remainders.
  Sizes small;
  /// The (batch, m, n, k) of the matmul that cuBLAS is timed on. Empty to time a copy instead.
  std::vector<int64_t> product = {};
  std::vector<std::string> symbolic = {};  ///< The sizes that are only hints.
  bool aligned = true;                     ///< Whether each row starts a sector.
  /// Set for attention, which is timed beside cuDNN's: whether it is causal.
  std::optional<bool> causal = {};

  DType type() const { return function.params[0].buffer.dtype(); }

  Sizes small_sizes() const {
    Sizes all = small;
    all.insert(sizes.begin(), sizes.end());
    return all;
  }

  Function at(Sizes values) const {
    for (const std::string& size : symbolic) values.erase(size);
    return specialize(function, values);
  }

  std::vector<ParamValue> arguments(const Sizes& values) const {
    return make_arguments(specialize(function, values));
  }
};

std::vector<Workload> all_workloads() {
  const auto cube = [](int64_t n) { return Sizes{{"m", n}, {"n", n}, {"k", n}}; };
  std::vector<Workload> all;
  for (const DType type : {f32, f16}) {
    const std::string name = fmt::format("{} matmul ", to_string(type));
    const Function matmul = type == f16 ? workloads::half_matmul() : workloads::matmul();
    all.push_back({name + "4096^3", matmul, cube(4096), cube(256), {1, 4096, 4096, 4096}});
    all.push_back(
        {name + "1000^3", matmul, cube(1000), cube(232), {1, 1000, 1000, 1000}, {}, type == f32});
    all.push_back({name + "symbolic m",
                   matmul,
                   {{"m", 4001}, {"n", 4096}, {"k", 4096}},
                   {{"m", 161}, {"n", 256}, {"k", 256}},
                   {1, 4001, 4096, 4096},
                   {"m"}});
  }
  all.push_back({"batched matmul",
                 workloads::batched_matmul(),
                 {{"b", 32}, {"m", 512}, {"n", 512}, {"k", 512}},
                 {{"b", 2}, {"m", 128}, {"n", 128}},
                 {32, 512, 512, 512}});
  all.push_back(
      {"dense, bias, ReLU", workloads::dense_relu(), cube(4096), cube(256), {1, 4096, 4096, 4096}});
  const Sizes images = {{"b", 64}, {"h", 32}, {"c", 128}, {"f", 128}};
  all.push_back({"3x3 convolution, NHWC",
                 workloads::batched_convolution(true),
                 images,
                 {{"b", 1}},
                 {1, 64 * 32 * 32, 128, 9 * 128}});
  all.push_back({"3x3 convolution, NCHW",
                 workloads::batched_convolution(false),
                 images,
                 {{"b", 1}},
                 {1, 128, 64 * 32 * 32, 9 * 128},
                 {},
                 false});
  const Sizes rows = {{"m", 16384}, {"n", 4096}};
  all.push_back({"matrix-vector", workloads::matrix_vector(), rows, {{"m", 8}}});
  all.push_back({"softmax", workloads::softmax(), rows, {{"m", 8}}});
  all.push_back({"softmax, symbolic", workloads::softmax(), rows, {{"m", 8}}, {}, {"m", "n"}});
  all.push_back({"layer norm", workloads::layer_norm(), rows, {{"m", 8}}});
  all.push_back({"transpose", workloads::transpose(), rows, {{"m", 64}, {"n", 96}}});
  const auto attend = [&](const char* name, DType type, int64_t depth, bool causal, Sizes sizes) {
    const int64_t group = sizes.at("m") == 1 ? 4 : 1;
    all.push_back({.name = name,
                   .function = workloads::gpu_attention(type, depth, causal, group),
                   .sizes = std::move(sizes),
                   .small = {{"b", 2}, {"h", 2}, {"m", group == 1 ? 256 : 1}, {"n", 256}},
                   .causal = causal});
  };
  const Sizes prefill = {{"b", 4}, {"h", 32}, {"m", 4096}, {"n", 4096}};
  attend("float16 attention, causal", f16, 128, true, prefill);
  attend("bfloat16 attention, d 64", bf16, 64, false, prefill);
  attend("float16 decoding, grouped", f16, 128, false,
         {{"b", 4}, {"h", 8}, {"m", 1}, {"n", 32768}});
  return all;
}

/// Runs the same trace at the small sizes, and throws if the result is wrong.
Kernel check_small(const Workload& workload, const Trace& trace, const Target& target) {
  const Function function = workload.at(workload.small_sizes());
  Schedule schedule(function);
  schedule.apply_text(to_text(trace));
  Kernel kernel = compile(schedule.function(), target);
  Reference(function, workload.arguments(workload.small_sizes())).check(kernel);
  return kernel;
}

/// Prints the static figures, and says whether they meet their targets.
bool print_counts(const Workload& workload) {
  const Function function = workload.at(workload.sizes);
  const Schedule schedule = auto_schedule(function, Target::cuda("sm_80"), workload.sizes);
  const MachineCode ampere(emit(schedule.function(), Target::cuda("sm_80")), 80);
  const Target sm_90 = Target::cuda("sm_90");
  const MachineCode hopper(emit(auto_schedule(function, sm_90, workload.sizes).function(), sm_90),
                           90);
  const std::vector<KernelProfile> profiles =
      check_small(workload, schedule.trace(), Target::sim()).simulator()->profiles();
  SimCounters counts;
  for (const KernelProfile& profile : profiles) counts += profile.total;

  const std::string& kernel = profiles.front().kernel;
  const bool has_ffma = !workload.product.empty() && workload.type() == f32;
  const double ffma = has_ffma ? ampere.main_loop_share(kernel, "FFMA").value_or(0) : 1;
  const double used = counts.global_loads.efficiency();
  fmt::print("{:<26}{:>8}{:>10}{:>8}{:>8}{:>10}{:>7.1f}%{:>8}", workload.name, profiles.size(),
             ampere.registers(kernel), ampere.local_bytes(), hopper.local_bytes(),
             counts.bank_conflicts, 100 * used,
             has_ffma ? fmt::format("{:.1f}%", 100 * ffma) : "-");
  return ampere.local_bytes() + hopper.local_bytes() == 0 && counts.bank_conflicts == 0 &&
         (used >= kMinUsedShare || !workload.aligned) && ffma >= kMinFfmaShare;
}

/// The median seconds of each, by the device's clock, in alternating rounds.
std::array<double, 2> device_seconds(const CudaDevice& device, Callback<void()> ours,
                                     Callback<void()> peer) {
  constexpr int kRounds = 9, kCalls = 20;
  std::array<std::vector<double>, 2> seconds;
  for (int round = 0; round < 2 * kRounds; ++round) {
    const Callback<void()> work = round % 2 == 0 ? ours : peer;
    work();
    const auto start = CudaContext::of(device).record(nullptr);
    for (int call = 0; call < kCalls; ++call) work();
    const auto end = CudaContext::of(device).record(nullptr);
    seconds[round % 2].push_back(CudaContext::of(device).seconds_between(start.get(), end.get()) /
                                 kCalls);
  }
  return {Statistics::of(seconds[0]).median, Statistics::of(seconds[1]).median};
}

std::array<double, 2> beside_cublas(const Workload& workload, const CudaDevice& device,
                                    Callback<void()> ours) {
  const Cublas cublas;
  const int64_t batch = workload.product[0], m = workload.product[1], n = workload.product[2],
                k = workload.product[3];
  const Tensor a = device.upload(Tensor::random(workload.type(), {batch, m, k}, 1));
  const Tensor b = device.upload(Tensor::random(workload.type(), {batch, k, n}, 2));
  const Tensor c = device.empty(workload.type(), {batch, m, n});
  return device_seconds(device, ours, [&] { cublas.matmul(a, b, c); });
}

std::array<double, 2> beside_cudnn(const Workload& workload, const CudaDevice& device,
                                   std::span<const ParamValue> arguments, Callback<void()> ours) {
  std::array<Tensor, 4> tensors;
  for (size_t at = 0; at < tensors.size(); ++at) tensors[at] = std::get<Tensor>(arguments[at]);
  const CudnnAttention cudnn(device, tensors, *workload.causal);
  return device_seconds(device, ours, [&] { cudnn.run(); });
}

/// The copy reads and writes `traffic` bytes in all.
std::array<double, 2> beside_copy(size_t traffic, const CudaDevice& device, Callback<void()> ours) {
  const Tensor from = device.upload(Tensor::zeros(u8, {static_cast<int64_t>(traffic / 2)}));
  const Tensor to = device.empty(u8, from.shape());
  return device_seconds(device, ours, [&] {
    CudaContext::of(device).copy_on_device(device_address(to.raw_data()),
                                           device_address(from.raw_data()), from.bytes(), nullptr);
  });
}

/// Checks the result on the GPU, prints the times, and says whether they meet their target.
bool print_times(const Workload& workload) {
  const Target target = default_target();
  const Schedule schedule = auto_schedule(workload.at(workload.sizes), target, workload.sizes);
  check_small(workload, schedule.trace(), target);
  const Kernel kernel = compile(schedule.function(), target);
  const CudaDevice& device = *kernel.cuda_device();
  std::vector<ParamValue> arguments = workload.arguments(workload.sizes);
  size_t traffic = 0;
  for (ParamValue& argument : arguments) {
    traffic += std::get<Tensor>(argument).bytes();
    argument = device.upload(std::get<Tensor>(argument));
  }
  const auto call = [&] { kernel.call(arguments); };
  const bool attends = workload.causal.has_value();
  const bool copies = workload.product.empty() && !attends;
  const auto [ours, peer] = attends  ? beside_cudnn(workload, device, arguments, call)
                            : copies ? beside_copy(traffic, device, call)
                                     : beside_cublas(workload, device, call);
  // From sm_90 on, the peers multiply 16-bit floats with wgmma.
  const double goal = copies                                                        ? 0.85
                      : workload.type() != f32 && device.compute_capability() >= 90 ? 0.6
                                                                                    : 0.9;
  fmt::print("{:>11}{:>11} {:<7}{:>6.2f}{:>7.2f}", format_seconds(ours), format_seconds(peer),
             attends  ? "cuDNN"
             : copies ? "copy"
                      : "cuBLAS",
             peer / ours, goal);
  return peer / ours >= goal;
}

void run(const std::vector<std::string>& filters) {
  const bool timed = CudaDevice::available();
  fmt::print("{}\n\n", timed ? "Times are from " + CudaDevice::open().name() + "."
                             : "No GPU answers, so nothing is timed.");
  fmt::print("{:<26}{:>8}{:>10}{:>16}{:>10}{:>8}{:>8}\n", "", "", "", "spilled bytes", "bank",
             "bytes", "");
  fmt::print("{:<26}{:>8}{:>10}{:>8}{:>8}{:>10}{:>8}{:>8}", "workload", "kernels", "registers",
             "sm_80", "sm_90", "conflicts", "used", "FFMA");
  if (timed) fmt::print("{:>11}{:>11} {:<7}{:>6}{:>7}", "ours", "peer", "", "ratio", "target");
  fmt::print("\n");
  for (const Workload& workload : all_workloads()) {
    const auto selects = [&](const std::string& part) {
      return workload.name.find(part) != std::string::npos;
    };
    if (!filters.empty() && std::none_of(filters.begin(), filters.end(), selects)) continue;
    const bool counts_hold = print_counts(workload);
    const bool times_hold = !timed || print_times(workload);
    fmt::print("{}\n", counts_hold && times_hold ? "" : "  misses a target");
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace loopwright::bench

int main(int argc, char** argv) {
  if (!loopwright::nvrtc_available()) {
    fmt::print("skipped: NVRTC is not installed\n");
    return 0;
  }
  return loopwright::bench::exit_status([&] { loopwright::bench::run({argv + 1, argv + argc}); });
}
