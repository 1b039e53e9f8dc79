#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "../ir/interpreter.h"
#include "../runtime/cuda_device.h"
#include "../runtime/timer.h"
#include "../sim/simulator.h"
#include "../transforms/pass.h"

namespace loopwright {

struct CallOptions {
  /// The stream that a GPU's work is queued on. If every tensor is on the device, the call returns
  /// without waiting for it, and one of many kernels that repeats is queued as one CUDA graph.
  CudaStream stream = nullptr;
  /// How many threads parallel loops may use. Zero keeps the number given to compile().
  int threads = 0;
};

/// How long a kernel takes.
struct Timing {
  /// A whole call, by the host's clock. On `sim`, that is the time the simulation takes.
  Statistics call;
  /// The computation alone: on a GPU, its kernels by the device's clock, and otherwise `call`.
  Statistics compute;
  /// The copies between the host and a GPU. No samples on the other targets.
  Statistics transfers;
};

/// A compiled function. It is a handle, cheap to copy, and any threads may call it at once.
///
///     Kernel matmul = compile(function, Target::cpu());
///     matmul(a, b, c);
class Kernel {
 public:
  /// Calls the function with a Tensor or a number for each parameter, and gives what it returns.
  /// Sizes come from the shapes. Returned tensors outlive the kernel, and one that is a view of an
  /// argument keeps that argument alive.
  ///
  /// Throws Error(invalid_argument), naming the argument or the fact, if a dtype, rank, shape,
  /// stride, alignment or device is wrong, a fact is false, or a written tensor is read-only or
  /// overlaps another. On a GPU, host tensors are copied there and back, and device tensors are
  /// used in place.
  template <class... Values>
  std::vector<Tensor> operator()(const Values&... values) const {
    const std::array<ParamValue, sizeof...(Values)> arguments = {ParamValue(values)...};
    return call(arguments);
  }
  std::vector<Tensor> call(ParamValues arguments, const CallOptions& options = {}) const;

  /// Calls the function repeatedly. Tensors that it updates in place keep changing.
  Timing time(ParamValues arguments, const TimingOptions& timing = {},
              const CallOptions& options = {}) const;

  /// The function as it was given to compile().
  const Function& function() const;
  /// What it was lowered for: the target that was given, unless the GPU has less than that.
  const Target& target() const;
  /// What the passes could not do while lowering it, and why.
  const std::vector<Remark>& remarks() const;
  /// Whether a call may write the tensor that is its argument number `param`, from 0.
  bool writes(size_t param) const;
  /// What runs it, for reports: the model of the CPU or the GPU, or "interpreter".
  std::string device_name() const;
  /// On a GPU target, the device, with which to make tensors on it. Otherwise null.
  const CudaDevice* cuda_device() const;
  /// On `sim`, the simulator, with its counters. Otherwise null.
  const Simulator* simulator() const;

  class State;

 private:
  explicit Kernel(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace loopwright
