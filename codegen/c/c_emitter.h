#pragma once

#include <string>
#include <vector>

#include "codegen/c/arenas.h"
#include "codegen/cuda/device_module.h"

namespace loopwright {

struct CEmitOptions {
  int vector_bytes = 16;
  /// The kernels of the function's Launches, if it is for a GPU.
  const DeviceModule* device = nullptr;
  /// The extern functions that are reached through the runtime instead of the linker.
  std::vector<std::string> callbacks;
  /// The code is part of an exported file: the entry point is static, and checks its arguments. It
  /// follows c_preamble() and a declaration of `lw_refuse`.
  bool standalone = false;
  /// Set for freestanding C, which is standalone but has a preamble of its own.
  const Arenas* arenas = nullptr;
};

struct CProgram {
  std::string source;
  /// A call of each function that RuntimeAbi::call can be asked for, which gives its types.
  std::vector<Expr> callbacks;
  std::vector<std::string> externs = {};  ///< The prototypes of those that it leaves to the linker.
};

/// What generated C starts with: the integer types, and RuntimeAbi.
std::string c_preamble();

/// C for a lowered function: the whole of it on the CPU, and the host's half on a GPU. Its entry
/// point (runtime/call/abi.h) takes the parameters, and then the sizes that are not among them.
CProgram emit_c(const Function& lowered, const CEmitOptions& options);

/// C that defines `void lw_thunk_<i>(void** args, void* result)`, which makes the extern call
/// `calls[i]` with the arguments that `args` points at.
std::string emit_thunks(const std::vector<Expr>& calls);

/// The parameters of `function`, and then the sizes that are not among them.
std::vector<Param> entry_params(const Function& function);

}  // namespace loopwright
