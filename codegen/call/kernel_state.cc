#include "codegen/call/kernel_state.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/call/engine_model.h"
#include "codegen/call/packed_values.h"
#include "runtime/cache/kernel_cache.h"
#include "runtime/cpu/host.h"
#include "runtime/cpu/thread_pool.h"
#include "transforms/gpu/unproved.h"

namespace loopwright {
namespace {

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

bool is_misaligned_on_device(const ParamValue& argument) {
  return is_on_device(argument) &&
         reinterpret_cast<uintptr_t>(std::get<Tensor>(argument).raw_data()) %
                 GpuMachine::kWidestAccess !=
             0;
}

}  // namespace

Kernel::State::State(Function given, const Target& wanted, CompileOptions chosen,
                     const std::optional<Prebuilt>& prebuilt)
    : function(gpu::without_role(std::move(given), Scope::Role::on_device)),
      options(with_engine_models(std::move(chosen), wanted)),
      backend(Backend::of(wanted)),
      processor(backend.open(wanted, options)),
      target(backend.fit(wanted, processor)),
      safe_(make_safe(function, target)),
      signature_(safe_.function,
                 processor.device ? std::optional(processor.device->device()) : std::nullopt,
                 safe_.needs),
      threads_(checked_threads(options.threads, CpuMachine::host().threads)) {
  const bool serves =
      prebuilt && (prebuilt->is_safe || safe_.function.root.same_as(function.root)) &&
      (target == wanted ||
       (target.arch() == wanted.arch() && prebuilt->made_for.ends_with(device_key())));
  lowered_ = serves ? prebuilt->lowered : backend.lower(safe_.function, target, options, &remarks_);
  if (target.arch() != wanted.arch()) {
    remarks_.push_back(
        {.pass = "compile",
         .message = fmt::format("lowered for {}, since {} with the installed NVRTC cannot run code "
                                "for {}",
                                target.arch(), processor.name, wanted.arch())});
  }
  for_host_tensors_ = build(lowered_, prebuilt);
}

std::string Kernel::State::binary_key(const GeneratedCode& code) const {
  std::string sources = code.host.source + code.device.source;
  for (const Externs::Source& source : options.externs.sources()) sources += source.text;
  return fmt::format("{:016x} {:016x} {}{}", checksum(sources), checksum(host_fingerprint()),
                     CpuMachine::host().isa, device_key());
}

std::string Kernel::State::device_key() const {
  return fmt::format(" {}", processor.device ? processor.device->compute_capability() : 0);
}

std::vector<Tensor> Kernel::State::call(ParamValues arguments, const CallOptions& how,
                                        DeviceTimes* times) {
  Small<Scalar> held(signature_.slots().size());
  const std::span<Scalar> values(held.data(), held.size());
  signature_.bind(arguments, values);
  return executable_for(arguments).run(
      {arguments, values, checked_threads(how.threads, threads_), how.stream, times});
}

const Executable& Kernel::State::executable_for(ParamValues arguments) {
  if (!processor.device || std::none_of(arguments.begin(), arguments.end(), is_on_device))
    return *for_host_tensors_;
  std::vector<bool> on_device;
  for (const ParamValue& argument : arguments) on_device.push_back(is_on_device(argument));
  const bool aligned = std::none_of(arguments.begin(), arguments.end(), is_misaligned_on_device);
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Executable>& variant = variants_[{on_device, aligned}];
  if (!variant)
    variant = build(backend.lower(with_params_on_device(safe_.function, on_device, aligned), target,
                                  options, nullptr),
                    std::nullopt);
  return *variant;
}

std::unique_ptr<Executable> Kernel::State::build(const Function& lowered,
                                                 const std::optional<Prebuilt>& prebuilt) {
  const GeneratedCode code = backend.generate(lowered, target, options.externs, false);
  const bool fits = prebuilt && prebuilt->made_for == binary_key(code);
  return backend.load(
      code, fits ? prebuilt->binaries : backend.build(code, options.externs, processor),
      options.externs, processor, [this](const Constant& constant) { return place(constant); });
}

void* Kernel::State::place(const Constant& constant) {
  const Tensor& data = constant.data();
  auto& [given, used] = placed_[{data.addresses().begin, data.addresses().end}];
  if (!used.defined()) {
    given = data;
    used = processor.device ? processor.device->upload(data) : data;
  }
  return used.raw_data();
}

}  // namespace loopwright
