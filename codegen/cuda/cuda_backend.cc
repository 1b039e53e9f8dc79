// The back ends of `cuda` and `sim`: kernels in CUDA, and a host program in C that launches them.
// They differ only in the device that they open.

#include <algorithm>

#include "codegen/c/extern_types.h"
#include "codegen/call/backend.h"
#include "codegen/call/constants.h"
#include "codegen/cuda/cuda_emitter.h"
#include "codegen/cuda/cuda_intrinsics.h"
#include "codegen/standalone/hosted.h"
#include "runtime/cpu/c_compiler.h"

namespace loopwright {
namespace {

class CudaBackend : public Backend {
 public:
  GeneratedCode generate(Function lowered, const Target& target, const Externs& externs,
                         bool standalone) const override {
    check_extern_types(lowered, externs);
    refuse_missing_instructions(lowered, *target.gpu_machine());
    GeneratedCode code = {std::move(lowered)};
    const Function emitted = with_constants_as_params(code.lowered, true);
    std::vector<std::string> linked;
    for (const Externs::Source& file : externs.sources()) {
      if (file.is_cuda()) linked.push_back(file.text);
    }
    code.device = emit_cuda(emitted, linked);
    code.device.suffix = target.gpu_machine()->suffix;
    CEmitOptions host = host_options(target, externs, standalone);
    host.device = &code.device;
    code.host = emit_c(emitted, host);
    return code;
  }

  std::string source(GeneratedCode code) const override { return std::move(code.device.source); }

  std::vector<ExportedFile> exported(const ExportJob& job) const override {
    return export_for_gpu(job);
  }

  Processor open(const Target& /*target*/, const CompileOptions& options) const override {
    const CudaDevice device = CudaDevice::open(options.gpu);
    return {.name = device.name(), .device = device};
  }

  Target fit(const Target& wanted, const Processor& processor) const override {
    GpuMachine machine = *wanted.gpu_machine();
    if (!processor.device->machine().runs_code_for(machine)) machine.suffix = 0;
    const GpuMachine reached = CudaContext::of(*processor.device).compiled_machine(machine.suffix);
    machine.compute_capability = std::min(machine.compute_capability, reached.compute_capability);
    machine.suffix = reached.suffix;
    const Target fitted = machine.arch() == wanted.arch() ? wanted : wanted.with_machine(machine);
    return fitted.with_capacity("shared", std::min(machine.shared_bytes, reached.shared_bytes));
  }

  Binaries build(const GeneratedCode& code, const Externs& /*externs*/,
                 const Processor& processor) const override {
    Binaries binaries = {compile_library({{code.host.source, ""}}), ""};
    if (!code.device.kernels.empty())
      binaries.device = CudaContext::of(*processor.device).compile(cuda_source_of(code.device));
    return binaries;
  }
};

class SimBackend final : public CudaBackend {
 public:
  Processor open(const Target& target, const CompileOptions& options) const override {
    const Simulator simulator =
        options.simulator ? *options.simulator
                          : Simulator({.compute_capability = target.compute_capability()});
    const CudaDevice device = simulator.device();
    return {device.name(), simulator, device};
  }

  bool tells_time() const override { return false; }
};

}  // namespace

const Backend& cuda_backend() {
  static const auto* const backend = new CudaBackend();
  return *backend;
}

const Backend& sim_backend() {
  static const auto* const backend = new SimBackend();
  return *backend;
}

}  // namespace loopwright
