#pragma once

#include <memory>
#include <span>
#include <vector>

#include "codegen/c/c_emitter.h"
#include "codegen/call/signature.h"
#include "codegen/compile.h"
#include "runtime/call/call_context.h"

namespace loopwright {

/// One call, whose arguments have been checked.
struct Invocation {
  ParamValues arguments;
  std::span<const Scalar> values;  ///< What Signature::bind gave.
  int threads = 1;
  CudaStream stream = nullptr;
  DeviceTimes* times = nullptr;
};

/// A function in the form in which a target runs it.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual std::vector<Tensor> run(const Invocation& invocation) const = 0;
};

/// A lowered function and its sources.
struct GeneratedCode {
  Function lowered;
  CProgram host;
  DeviceModule device;  ///< Empty for the CPU.
};

/// What the compilers make of GeneratedCode: a shared library, and a cubin or PTX.
struct Binaries {
  std::string host;
  std::string device;
};

/// `device` must have a kernel, and outlive the result.
CudaSource cuda_source_of(const DeviceModule& device);

/// A shared library of `source` and of the C sources of `externs`.
std::string compile_with_externs(std::string source, const Externs& externs);

/// Loads the binaries of `code`. `constants` has the address of each constant, where the code runs.
/// They and `device` must outlive the result.
std::unique_ptr<Executable> make_native(const GeneratedCode& code, const Binaries& binaries,
                                        const Externs& externs, const CudaContext* device,
                                        std::vector<void*> constants);

}  // namespace loopwright
