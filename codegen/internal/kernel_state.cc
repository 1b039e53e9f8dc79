#include "loopwright/codegen/internal/kernel_state.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "loopwright/ir/traverse.h"
#include "loopwright/runtime/host.h"
#include "loopwright/runtime/thread_pool.h"

namespace loopwright {
namespace {

std::optional<Simulator> simulator_for(const Target& target, const CompileOptions& options) {
  if (target.kind() != Target::Kind::sim) return std::nullopt;
  return options.simulator ? *options.simulator
                           : Simulator({.architecture = target.compute_capability()});
}

std::optional<CudaDevice> device_for(const Target& target, const CompileOptions& options,
                                     const std::optional<Simulator>& simulator) {
  if (!target.is_gpu()) return std::nullopt;
  return simulator ? CudaDevice(simulator->driver()) : CudaDevice::open(options.gpu);
}

int checked_threads(int threads, int otherwise) {
  if (threads >= 0 && threads <= ThreadPool::kMaxWorkers) return threads == 0 ? otherwise : threads;
  throw Error(ErrorCode::invalid_argument,
              fmt::format("the number of threads must be from 1 to {}, not {}",
                          ThreadPool::kMaxWorkers, threads));
}

bool is_on_device(const ParamValue& argument) {
  const auto* tensor = std::get_if<Tensor>(&argument);
  return tensor != nullptr && !tensor->device().is_cpu();
}

Function with_params_on_device(Function function, const std::vector<bool>& on_device) {
  for (size_t i = 0; i < on_device.size(); ++i) {
    if (!on_device[i]) continue;
    const Buffer old = function.params[i].buffer;
    BufferInfo info = old.info();
    info.scope = kDeviceScope;
    const Buffer moved(std::move(info));
    function.params[i] = moved;
    function.root = replace_buffer(function.root, old, moved);
    std::replace(function.results.begin(), function.results.end(), old, moved);
  }
  return function;
}

}  // namespace

Kernel::State::State(Function given, Target wanted, CompileOptions chosen)
    : function(std::move(given)),
      target(std::move(wanted)),
      options(std::move(chosen)),
      simulator(simulator_for(target, options)),
      device(device_for(target, options, simulator)),
      signature_(function, device ? std::optional(device->device()) : std::nullopt),
      threads_(checked_threads(options.threads, host_features().cores)),
      for_host_tensors_(build(function)) {}

std::vector<Tensor> Kernel::State::call(std::span<const ParamValue> arguments,
                                        const CallOptions& how, DeviceTimes* times) {
  std::array<Scalar, 24> few;
  const size_t count = signature_.slots().size();
  std::vector<Scalar> many(count > few.size() ? count : 0);
  const std::span<Scalar> values(many.empty() ? few.data() : many.data(), count);
  signature_.bind(arguments, values);
  return executable_for(arguments).run(
      {signature_, arguments, values, checked_threads(how.threads, threads_), how.stream, times});
}

const Executable& Kernel::State::executable_for(std::span<const ParamValue> arguments) {
  if (!device || std::none_of(arguments.begin(), arguments.end(), is_on_device))
    return *for_host_tensors_;
  std::vector<bool> on_device;
  for (const ParamValue& argument : arguments) on_device.push_back(is_on_device(argument));
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Executable>& variant = variants_[on_device];
  if (!variant) variant = build(with_params_on_device(function, on_device));
  return *variant;
}

std::unique_ptr<Executable> Kernel::State::build(const Function& variant) const {
  if (target.kind() == Target::Kind::interp) return make_interpreted(variant, options.externs);
  return make_native(generate(variant, target, options), options.externs,
                     device ? &*device : nullptr);
}

}  // namespace loopwright
