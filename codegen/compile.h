#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "../transforms/pass.h"
#include "externs.h"
#include "kernel.h"

namespace loopwright {

struct CompileOptions {
  Externs externs = {};
  /// How many threads parallel loops use. Zero is one for each core that the process may use.
  int threads = 0;
  /// The passes to lower with, instead of Pipeline::lowering(target). The interpreter runs none.
  std::optional<Pipeline> pipeline = {};
  /// Which GPU `cuda` runs on.
  int gpu = 0;
  /// The simulator that `sim` runs on, instead of a new one. Kernels that share one can share
  /// device tensors.
  std::optional<Simulator> simulator = {};
};

/// `cuda` where a GPU answers that an installed NVRTC can compile for, and otherwise `cpu`.
Target default_target();

/// Verifies, lowers and builds `function`. What the C compiler and NVRTC make is kept in a cache on
/// disk. Throws Error(refused) if an access is proved to leave its buffer or to read what nothing
/// wrote, Error(compile) if a compiler is missing or fails, and Error(device) if there is no GPU.
Kernel compile(const Function& function, const Target& target = default_target(),
               const CompileOptions& options = {});

/// The same for the function `entry` of a module, with all that it calls. By default that is
/// "main", or else the only function that no other calls.
Kernel compile(const Module& module, const Target& target = default_target(),
               const CompileOptions& options = {}, std::string_view entry = {});

/// The source that compile() would build: C for `cpu`, the CUDA kernels for a GPU, and the
/// program's text for `interp`. It needs no compiler and no GPU. `remarks` gets those of the
/// passes.
std::string emit(const Function& function, const Target& target, const CompileOptions& options = {},
                 std::vector<Remark>* remarks = nullptr);

}  // namespace loopwright
