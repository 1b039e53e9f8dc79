#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "codegen/call/backend.h"

namespace loopwright {

/// What an earlier compilation made.
struct Prebuilt {
  Function lowered;
  Binaries binaries;
  std::string made_for;  ///< Kernel::State::binary_key() of that compilation.
  bool is_safe = true;   ///< It was lowered from what make_safe() gave.
};

/// All that a Kernel holds.
class Kernel::State {
 public:
  /// The binaries of `prebuilt` are used if they suit this machine.
  State(Function given, const Target& wanted, CompileOptions chosen,
        const std::optional<Prebuilt>& prebuilt = std::nullopt);

  static Kernel kernel(std::shared_ptr<State> state) { return Kernel(std::move(state)); }
  static const State& of(const Kernel& kernel) { return *kernel.state_; }
  /// Equal where the binaries of `code` would be interchangeable.
  std::string binary_key(const GeneratedCode& code) const;
  /// The lowered function that calls with host tensors run.
  const Function& lowered() const { return lowered_; }

  std::vector<Tensor> call(ParamValues arguments, const CallOptions& how, DeviceTimes* times);
  const std::vector<Remark>& remarks() const { return remarks_; }
  const Signature& signature() const { return signature_; }

  const Function function;
  const CompileOptions options;
  const Backend& backend;
  const Processor processor;
  const Target target;  ///< The one that was wanted, fitted to the processor.

 private:
  /// The end of binary_key().
  std::string device_key() const;
  /// A host program moves the data of the tensors that are on the host, so there is one for each
  /// choice of which those are. The others are built when a call first needs them.
  const Executable& executable_for(ParamValues arguments);
  std::unique_ptr<Executable> build(const Function& lowered,
                                    const std::optional<Prebuilt>& prebuilt);
  /// Where generated code finds the elements. A GPU gets them once, for all the host programs.
  void* place(const Constant& constant);

  const SafeFunction safe_;
  const Signature signature_;
  const int threads_;
  std::vector<Remark> remarks_;
  Function lowered_;
  /// The elements of each constant and the tensor that calls use, by the addresses of the first.
  std::map<std::pair<uintptr_t, uintptr_t>, std::pair<Tensor, Tensor>> placed_;
  std::unique_ptr<Executable> for_host_tensors_;
  std::mutex mutex_;
  std::map<std::pair<std::vector<bool>, bool>, std::unique_ptr<Executable>> variants_;
};

}  // namespace loopwright
