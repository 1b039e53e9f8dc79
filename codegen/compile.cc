#include "codegen/compile.h"

#include "codegen/call/kernel_state.h"
#include "ir/module.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "transforms/gpu/unproved.h"

namespace loopwright {

Target default_target() { return CudaDevice::can_compile() ? Target::cuda() : Target::cpu(); }

Kernel compile(const Function& function, const Target& target, const CompileOptions& options) {
  verify(function);
  return Kernel::State::kernel(std::make_shared<Kernel::State>(function, target, options));
}

Kernel compile(const Module& module, const Target& target, const CompileOptions& options,
               std::string_view entry) {
  return compile(find_function(link(module), entry), target, options);
}

std::string emit(const Function& function, const Target& target, const CompileOptions& options,
                 std::vector<Remark>* remarks) {
  verify(function);
  const Function safe =
      make_safe(gpu::without_role(function, Scope::Role::on_device), target).function;
  const Backend& backend = Backend::of(target);
  return backend.source(backend.generate(backend.lower(safe, target, options, remarks), target,
                                         options.externs, false));
}

}  // namespace loopwright
