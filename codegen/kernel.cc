#include "codegen/kernel.h"

#include "codegen/call/kernel_state.h"

namespace loopwright {

std::vector<Tensor> Kernel::call(ParamValues arguments, const CallOptions& options) const {
  return state_->call(arguments, options, nullptr);
}

Timing Kernel::time(ParamValues arguments, const TimingOptions& timing,
                    const CallOptions& options) const {
  if (cuda_device() == nullptr) {
    const Statistics calls = measure([&] { call(arguments, options); }, timing);
    return {calls, calls, {}};
  }
  std::vector<double> kernels;
  std::vector<double> transfers;
  int runs = 0;
  const Statistics calls = measure(
      [&] {
        DeviceTimes times;
        state_->call(arguments, options, &times);
        if (++runs <= timing.warmup) return;
        kernels.push_back(times.kernels);
        transfers.push_back(times.transfers);
      },
      timing);
  return {calls, Statistics::of(std::move(kernels)), Statistics::of(std::move(transfers))};
}

const Function& Kernel::function() const { return state_->function; }
const Target& Kernel::target() const { return state_->target; }
const std::vector<Remark>& Kernel::remarks() const { return state_->remarks(); }
bool Kernel::writes(size_t param) const { return state_->signature().is_written(param); }
std::string Kernel::device_name() const { return state_->processor.name; }

const CudaDevice* Kernel::cuda_device() const {
  const std::optional<CudaDevice>& device = state_->processor.device;
  return device ? &*device : nullptr;
}

const Simulator* Kernel::simulator() const {
  const std::optional<Simulator>& simulator = state_->processor.simulator;
  return simulator ? &*simulator : nullptr;
}

}  // namespace loopwright
