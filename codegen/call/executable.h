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

/// Runs `function` in the interpreter. C is built only if it calls functions that are not
/// callables.
std::unique_ptr<Executable> make_interpreted(const Function& function, const Externs& externs);

/// A lowered function and its sources.
struct GeneratedCode {
  Function lowered;
  CProgram host;
  DeviceModule device;  ///< Empty for the CPU.
};
/// `function` is one that make_safe() gave.
Function lower_with(const Function& function, const Target& target, const CompileOptions& options,
                    std::vector<Remark>* remarks = nullptr);
/// `standalone` is that of CEmitOptions.
GeneratedCode generate(Function lowered, const Target& target, const Externs& externs,
                       bool standalone = false);

/// What the compilers make of GeneratedCode: a shared library, and a cubin or PTX.
struct Binaries {
  std::string host;
  std::string device;
};
/// `device` is null for the CPU.
Binaries build_binaries(const GeneratedCode& code, const Externs& externs,
                        const CudaContext* device);

/// Loads the binaries of `code`. `constants` has the address of each constant, where the code runs.
/// They and `device` must outlive the result.
std::unique_ptr<Executable> make_native(const GeneratedCode& code, const Binaries& binaries,
                                        const Externs& externs, const CudaContext* device,
                                        std::vector<void*> constants);

}  // namespace loopwright
