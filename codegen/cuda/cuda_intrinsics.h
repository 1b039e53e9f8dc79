#pragma once

#include <string_view>

namespace loopwright {

/// How CUDA spells an intrinsic of ir/instructions/intrinsic.h.
struct CudaIntrinsic {
  std::string_view name;
  /// The function to call, with the intrinsic's arguments in order.
  std::string_view function;
  /// Its definition, if CUDA has none built in. It is emitted once, before the kernels.
  std::string_view definition;
  /// Whether the first argument, a constant, is passed as a template argument.
  bool is_template = false;
};

/// Null if CUDA has no such operation.
const CudaIntrinsic* find_cuda_intrinsic(std::string_view name);

/// Whether device code can call the C function `name` with no definition of the user's.
bool is_cuda_library_function(std::string_view name);

}  // namespace loopwright
