// The back end of `cpu`: one program in C, which the host's compiler builds.

#include <algorithm>
#include <unordered_map>

#include "codegen/c/extern_types.h"
#include "codegen/call/backend.h"
#include "codegen/call/constants.h"
#include "codegen/compile.h"
#include "codegen/constant_work.h"
#include "codegen/standalone/hosted.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

/// `function` with constants in place of what depends on constants alone.
Function with_constant_work_done(const Function& function, const Target& target, int threads) {
  if (function.constants.empty() || !std::ranges::all_of(function.constants, &Constant::is_bound))
    return function;
  ConstantWork parts = separate_constant_work(function);
  if (parts.prepare.results.empty()) return function;
  const std::vector<Tensor> results = compile(parts.prepare, target, {.threads = threads})();
  Function& main = parts.main;
  main.params = function.params;
  std::unordered_map<Buffer, Buffer> made;
  for (size_t at = 0; at < results.size(); ++at) {
    const Buffer& temporary = parts.prepare.results[at];
    made[temporary] =
        main.constants.emplace_back(Constant::over(temporary.name(), results[at])).buffer();
  }
  main.root = map_buffers(main.root, [&](const Buffer& buffer) {
    const auto found = made.find(buffer);
    return found == made.end() ? buffer : found->second;
  });
  return main;
}

class CpuBackend final : public Backend {
 public:
  Function lower(const Function& safe, const Target& target, const CompileOptions& options,
                 std::vector<Remark>* remarks) const override {
    return Backend::lower(with_constant_work_done(safe, target, options.threads), target, options,
                          remarks);
  }

  GeneratedCode generate(Function lowered, const Target& target, const Externs& externs,
                         bool standalone) const override {
    check_extern_types(lowered, externs);
    CProgram host =
        emit_c(with_constants_as_params(lowered, false), host_options(target, externs, standalone));
    return {std::move(lowered), std::move(host)};
  }

  std::string source(GeneratedCode code) const override { return std::move(code.host.source); }

  std::vector<ExportedFile> exported(const ExportJob& job) const override {
    return export_for_cpu(job);
  }

  Processor open(const Target& /*target*/, const CompileOptions& /*options*/) const override {
    return {std::string(CpuMachine::host().name)};
  }

  Binaries build(const GeneratedCode& code, const Externs& externs,
                 const Processor& /*processor*/) const override {
    return {compile_with_externs(code.host.source, externs), ""};
  }
};

}  // namespace

const Backend& cpu_backend() {
  static const auto* const backend = new CpuBackend();
  return *backend;
}

}  // namespace loopwright
