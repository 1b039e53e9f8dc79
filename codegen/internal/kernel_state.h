#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "loopwright/codegen/internal/executable.h"

namespace loopwright {

/// All that a Kernel holds.
class Kernel::State {
 public:
  State(Function given, Target wanted, CompileOptions chosen);

  std::vector<Tensor> call(std::span<const ParamValue> arguments, const CallOptions& how,
                           DeviceTimes* times);

  const Function function;
  const Target target;
  const CompileOptions options;
  const std::optional<Simulator> simulator;
  const std::optional<CudaDevice> device;

 private:
  /// A host program moves the data of the tensors that are on the host, so there is one for each
  /// choice of which those are. The others are built when a call first needs them.
  const Executable& executable_for(std::span<const ParamValue> arguments);
  std::unique_ptr<Executable> build(const Function& variant) const;

  const Signature signature_;
  const int threads_;
  const std::unique_ptr<Executable> for_host_tensors_;
  std::mutex mutex_;
  std::map<std::vector<bool>, std::unique_ptr<Executable>> variants_;
};

}  // namespace loopwright
