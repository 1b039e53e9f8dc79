// The automatic schedule on a GPU, one workload at a time. tools/run_gpu_kit.sh runs them all.
//
//   gpu_times device         describes the GPU and the compilers
//   gpu_times list           names the workloads that suit it
//   gpu_times beside NAME    runs one at small sizes on it and on the simulator, and checks both
//   gpu_times time NAME      times one beside cuBLAS, cuDNN or a copy

#include <algorithm>
#include <functional>

#include "cublas.h"
#include "cudnn.h"
#include "exit_status.h"
#include "gpu_table.h"
#include "runtime/cuda/primary_context.h"

namespace loopwright::bench {
namespace {

/// Float8 operands both have their rows along the sum, which is all that tensor cores take.
Function narrow_matmul(DType type) {
  FunctionBuilder f("matmul");
  const Var m = f.size("m"), n = f.size("n"), k = f.size("k");
  const bool is_eighth = size_of(type) == 1;
  const Buffer a = f.input("A", type, {m, k});
  const Buffer b = f.input("B", type, {is_eighth ? n : k, is_eighth ? k : n});
  const ReduceAxis r = reduce_axis("r", k);
  const Buffer sums = f.compute("sums", {m, n}, [&](Expr i, Expr j) {
    return sum(cast(f32, a(i, r)) * cast(f32, is_eighth ? b(j, r) : b(r, j)), r);
  });
  f.output(f.compute("C", {m, n},
                     [&](Expr i, Expr j) { return cast(is_eighth ? bf16 : type, sums(i, j)); }));
  return f.build();
}

std::vector<Workload> workloads_for(const GpuMachine& machine) {
  std::vector<Workload> all;
  for (const auto& [type, n] : {std::pair(f16, 2048),
                                {f16, 8192},
                                {bf16, 2048},
                                {bf16, 4096},
                                {bf16, 8192},
                                {f8e4m3fn, 4096}}) {
    all.push_back({.name = fmt::format("{} matmul {}^3", to_string(type), n),
                   .function = narrow_matmul(type),
                   .sizes = {{"m", n}, {"n", n}, {"k", n}},
                   .small = {{"m", 512}, {"n", 256}, {"k", 512}},
                   .product = {1, n, n, n},
                   .is_peers_result = size_of(type) > 1});
  }
  for (Workload& counted : all_workloads()) all.push_back(std::move(counted));
  std::erase_if(all, [&](const Workload& workload) {
    return workload.type() == bf16 ? machine.compute_capability < 80
                                   : size_of(workload.type()) == 1 && !machine.has_wgmma();
  });
  // If time runs out, tensor cores have been measured.
  std::stable_partition(all.begin(), all.end(),
                        [](const Workload& workload) { return workload.type() != f32; });
  return all;
}

bool is_rehearsal() { return std::getenv("LOOPWRIGHT_STAND_IN") != nullptr; }

void print_device() {
  const CudaDevice device = CudaDevice::open();
  if (!CudaDevice::can_compile())
    throw no_code_choice(CudaContext::of(device).primary().consumer(0), nvrtc_releases());
  fmt::print("{}: {}, {} multiprocessors, driver {}, NVRTC", device.name(), Target::cuda().arch(),
             device.machine().multiprocessors, CudaContext::of(device).primary().driver_version);
  for (const NvrtcRelease& release : nvrtc_releases()) fmt::print(" {}", release.version);
  fmt::print("\n");
}

void run_beside_simulator(const Workload& workload) {
  const Target target = Target::cuda();
  const Function scheduled = workload.small_scheduled(target);
  const std::vector<ParamValue> inputs = workload.arguments(workload.small_sizes());
  const Reference reference(workload.at(workload.small_sizes()), inputs);
  std::vector<Tensor> outputs;
  for (const Target& each : {target, Target::sim().with_machine(target.machine())}) {
    const std::vector<ParamValue> arguments = clone_arguments(inputs);
    fmt::print("on {}\n", to_string(each));
    reference.compare(arguments, compile(scheduled, each).call(arguments));
    outputs.push_back(std::get<Tensor>(arguments.back()));
  }
  int64_t differing = 0;
  for (int64_t at = 0; at < outputs[0].size(); ++at)
    differing += outputs[0].get(at).code() != outputs[1].get(at).code() ? 1 : 0;
  fmt::print("both are right; {} of {} elements differ in a bit\n", differing, outputs[0].size());
}

/// What ours is timed beside.
struct Peer {
  const char* name;
  double goal;  ///< The least share of its speed.
  std::function<void()> run;
  Tensor result = {};
};

Peer cublas_peer(const Workload& workload, const CudaDevice& device,
                 std::span<const Tensor> tensors) {
  const int64_t batch = workload.product[0], m = workload.product[1], n = workload.product[2],
                k = workload.product[3];
  const bool is_eighth = size_of(workload.type()) == 1;
  const DType type = is_eighth ? bf16 : workload.type();
  const auto operand = [&](size_t at, int64_t rows, int64_t columns) {
    const Tensor::Shape shape = {batch, rows, columns};
    return workload.is_peers_result ? tensors[at].view(shape, {rows * columns, columns, 1})
                                    : device.upload(Tensor::random(type, shape, at));
  };
  const Tensor a = operand(0, m, k), b = operand(1, k, n), c = device.empty(type, {batch, m, n});
  const bool is_large = type != f32 && std::min({m, n, k}) >= 2048;
  return {is_eighth ? "cuBLAS in bfloat16" : "cuBLAS",
          is_eighth                                       ? 1
          : is_large && device.compute_capability() == 90 ? 0.95
                                                          : 0.9,
          [=, cublas = std::make_shared<const Cublas>()] { cublas->matmul(a, b, c); }, c};
}

Peer cudnn_peer(const Workload& workload, const CudaDevice& device,
                std::span<const Tensor> tensors) {
  const Tensor result = device.empty(tensors[3].dtype(), tensors[3].shape());
  const auto cudnn = std::make_shared<const CudnnAttention>(
      device, std::array{tensors[0], tensors[1], tensors[2], result}, *workload.causal);
  return {"cuDNN", 0.85, [cudnn] { cudnn->run(); }, result};
}

/// It reads and writes as many bytes as the tensors have.
Peer copy_peer(const CudaDevice& device, std::span<const Tensor> tensors) {
  size_t traffic = 0;
  for (const Tensor& tensor : tensors) traffic += tensor.bytes();
  const Tensor from = device.upload(Tensor::zeros(u8, {static_cast<int64_t>(traffic / 2)}));
  const Tensor to = device.empty(u8, from.shape());
  return {"a copy", 0.85, [=] {
            CudaContext::of(device).copy_on_device(device_address(to.raw_data()),
                                                   device_address(from.raw_data()), from.bytes(),
                                                   nullptr);
          }};
}

/// The median seconds of each, by the device's clock, in alternating rounds.
std::array<double, 2> device_seconds(const CudaDevice& device,
                                     const std::array<Callback<void()>, 2>& work) {
  constexpr double kSecondsInRound = 0.03;
  const CudaContext& context = CudaContext::of(device);
  const auto seconds_of = [&](size_t side, int calls) {
    const auto start = context.record(nullptr);
    for (int call = 0; call < calls; ++call) work[side]();
    return context.seconds_between(start.get(), context.record(nullptr).get()) / calls;
  };
  std::array<std::vector<double>, 2> seconds;
  for (int round = 0; round < (is_rehearsal() ? 1 : 9); ++round) {
    for (const size_t side : {0, 1}) {
      const double calls = is_rehearsal() ? 1 : kSecondsInRound / seconds_of(side, 2);
      seconds[side].push_back(seconds_of(side, static_cast<int>(std::clamp(calls, 1.0, 1000.0))));
    }
  }
  return {Statistics::of(seconds[0]).median, Statistics::of(seconds[1]).median};
}

/// A race shows at full size, where only the peer is quick enough to say what is right.
void check_against(const Peer& peer, const CudaDevice& device, const Tensor& result) {
  const Tensor ours = device.download(result), theirs = device.download(peer.result);
  double squares = 0;
  for (int64_t at = 0; at < theirs.size(); ++at) squares += std::pow(theirs.get(at).as_float(), 2);
  const double typical = std::sqrt(squares / static_cast<double>(theirs.size()));
  const double tolerance = result.dtype() == f32 ? 1e-3 : result.dtype() == f16 ? 1e-2 : 4e-2;
  for (int64_t at = 0; at < theirs.size(); ++at) {
    const double a = ours.get(at).as_float(), b = theirs.get(at).as_float();
    if (std::abs(a - b) <= tolerance * (std::abs(b) + typical)) continue;
    throw Error(ErrorCode::check_failed,
                fmt::format("element {} is {}, and {} from {}", at, a, b, peer.name));
  }
}

void run_timed(const Workload& workload) {
  const Target target = Target::cuda();
  const Kernel kernel =
      compile(is_rehearsal()
                  ? workload.small_scheduled(target)
                  : auto_schedule(workload.at(workload.sizes), target, workload.sizes).function(),
              target);
  const CudaDevice& device = *kernel.cuda_device();
  std::vector<Tensor> tensors;
  for (const ParamValue& argument :
       workload.arguments(is_rehearsal() ? workload.small_sizes() : workload.sizes)) {
    tensors.push_back(device.upload(std::get<Tensor>(argument)));
  }
  const std::vector<ParamValue> arguments(tensors.begin(), tensors.end());
  const auto call = [&] { kernel.call(arguments); };
  call();
  const Peer peer = is_rehearsal()             ? copy_peer(device, tensors)
                    : workload.causal          ? cudnn_peer(workload, device, tensors)
                    : workload.product.empty() ? copy_peer(device, tensors)
                                               : cublas_peer(workload, device, tensors);
  const auto [ours, theirs] = device_seconds(device, {call, peer.run});
  device.synchronize();
  if (is_rehearsal()) return fmt::print("rehearsed; a simulator has no times\n");
  if (workload.is_peers_result) check_against(peer, device, tensors.back());
  const std::string line =
      fmt::format("{}, and {} for {}: {:.3f} of its speed, with a goal of {}", format_seconds(ours),
                  format_seconds(theirs), peer.name, theirs / ours, peer.goal);
  if (theirs / ours < peer.goal) throw std::runtime_error(line);
  fmt::print("{}\n", line);
}

void run(const std::vector<std::string>& arguments) {
  const std::string verb = arguments.empty() ? "" : arguments[0];
  if (verb == "device") return print_device();
  for (const Workload& workload : workloads_for(*Target::cuda().gpu_machine())) {
    if (verb == "list") fmt::print("{}\n", workload.name);
    if (arguments.size() != 2 || arguments[1] != workload.name) continue;
    if (verb == "beside") return run_beside_simulator(workload);
    if (verb == "time") return run_timed(workload);
  }
  if (verb != "list")
    throw std::runtime_error("usage: gpu_times device | list | beside NAME | time NAME");
}

}  // namespace
}  // namespace loopwright::bench

int main(int argc, char** argv) {
  return loopwright::bench::exit_status([&] { loopwright::bench::run({argv + 1, argv + argc}); });
}
