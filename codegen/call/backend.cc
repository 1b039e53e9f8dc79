#include "codegen/call/backend.h"

#include <fmt/core.h>

#include "codegen/standalone/c_interface.h"

namespace loopwright {

const Backend& Backend::of(const Target& target) {
  switch (target.kind()) {
    case Target::Kind::interp:
      return interp_backend();
    case Target::Kind::cpu:
      return cpu_backend();
    case Target::Kind::cuda:
      return cuda_backend();
    case Target::Kind::sim:
      return sim_backend();
  }
  throw Error(ErrorCode::internal, "a target has no back end");
}

Function Backend::lower(const Function& safe, const Target& target, const CompileOptions& options,
                        std::vector<Remark>* remarks) const {
  PassContext context(target);
  Function lowered =
      (options.pipeline ? *options.pipeline : Pipeline::lowering(target)).run(safe, context);
  if (remarks != nullptr) *remarks = std::move(context.remarks);
  return lowered;
}

std::vector<ExportedFile> Backend::exported(const ExportJob& job) const {
  throw Error(ErrorCode::invalid_argument,
              fmt::format("the target {} has no source to export", to_string(job.target)))
      .with_help("export for cpu or cuda");
}

std::unique_ptr<Executable> Backend::load(const GeneratedCode& code, const Binaries& binaries,
                                          const Externs& externs, const Processor& processor,
                                          Callback<void*(const Constant&)> place) const {
  std::vector<void*> constants;
  for (const Constant& constant : code.lowered.constants) constants.push_back(place(constant));
  return make_native(code, binaries, externs,
                     processor.device ? &CudaContext::of(*processor.device) : nullptr,
                     std::move(constants));
}

CEmitOptions Backend::host_options(const Target& target, const Externs& externs, bool standalone) {
  CEmitOptions options = {.vector_bytes = target.vector_bytes(), .standalone = standalone};
  for (const auto& [name, callable] : externs.callables()) options.callbacks.push_back(name);
  return options;
}

}  // namespace loopwright
