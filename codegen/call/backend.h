#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/call/executable.h"
#include "runtime/callback.h"

namespace loopwright {

/// What runs a kernel.
struct Processor {
  std::string name;  ///< For reports.
  std::optional<Simulator> simulator = {};
  /// What holds its tensors, if the host does not.
  std::optional<CudaDevice> device = {};
};

struct ExportJob;
struct ExportedFile;

/// All that differs between targets once a function is scheduled: the passes, the emitter and the
/// loader. Compiling calls open(), fit(), lower(), generate(), build() and load(); `emit` and
/// `export` only lower and generate. A back end has no state, and lives as long as the process.
class Backend {
 public:
  static const Backend& of(const Target& target);
  virtual ~Backend() = default;

  /// Runs the passes of `options`, or else those of the target, on what make_safe() gave.
  virtual Function lower(const Function& safe, const Target& target, const CompileOptions& options,
                         std::vector<Remark>* remarks) const;

  /// `standalone` is that of CEmitOptions.
  virtual GeneratedCode generate(Function lowered, const Target& target, const Externs& externs,
                                 bool standalone) const = 0;
  /// What `emit` gives.
  virtual std::string source(GeneratedCode code) const = 0;
  /// What export_source() gives. By default it throws that there is nothing to export.
  virtual std::vector<ExportedFile> exported(const ExportJob& job) const;

  virtual Processor open(const Target& target, const CompileOptions& options) const = 0;
  /// The nearest target to `wanted` whose code runs on `processor`.
  virtual Target fit(const Target& wanted, const Processor& /*processor*/) const { return wanted; }
  /// Runs the compilers.
  virtual Binaries build(const GeneratedCode& code, const Externs& externs,
                         const Processor& processor) const = 0;
  /// `place` gives the address of a constant on the processor. Both must outlive the result. By
  /// default it loads a host program in C, and the kernels that this launches.
  virtual std::unique_ptr<Executable> load(const GeneratedCode& code, const Binaries& binaries,
                                           const Externs& externs, const Processor& processor,
                                           Callback<void*(const Constant&)> place) const;

  /// Whether lowering and building make anything that a saved kernel should keep.
  virtual bool is_compiled() const { return true; }
  /// Whether the time of a call is that of the machine which the target describes.
  virtual bool tells_time() const { return true; }

 protected:
  /// What a back end whose host program is C tells the emitter.
  static CEmitOptions host_options(const Target& target, const Externs& externs, bool standalone);
};

const Backend& interp_backend();
const Backend& cpu_backend();
const Backend& cuda_backend();
const Backend& sim_backend();

}  // namespace loopwright
