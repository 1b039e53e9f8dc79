#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/cuda/device_module.h"

// CUDA for `wgmma` and TMA, whose text follows from the arguments of each call.

namespace loopwright {

/// A call of a helper function.
struct HelperCall {
  std::string function;
  std::string definition;
  std::optional<int64_t> map;  ///< The number of the tensor map that it takes first.
  std::vector<Expr> arguments;
};

/// Nothing unless `expr` is a call of such an instruction.
std::optional<HelperCall> warpgroup_call(const Expr& expr);

/// What a kernel's instructions ask of its declaration.
struct KernelNeeds {
  explicit KernelNeeds(const Stmt& code);

  std::vector<TensorMap> tensor_maps;  ///< By number.
  int64_t cluster = 1;
  bool moves_registers = false;
  /// It keeps what follows from threadIdx.y in the registers that a warp shares.
  bool wants_uniform_warps = false;

  /// What stands between `void` and its name.
  std::string attributes(int64_t most_threads) const;
};

inline constexpr const char* kTensorMapType =
    "struct __align__(64) lw_tensor_map { uint64_t opaque[16]; };\n";
/// The kernel's parameter for that map.
std::string tensor_map_name(int64_t number);

}  // namespace loopwright
