#pragma once

#include <string>
#include <vector>

#include "ir/function.h"

namespace loopwright {

/// How TMA sees a buffer. Its expressions are over variables that the host has. An element outside
/// the extents reads as zero.
struct TensorMap {
  Buffer buffer;
  Expr offset = 0;  ///< Of the first element, in the buffer's elements.
  int element_bytes = 0;
  std::vector<Expr> extents;  ///< The innermost is the first.
  std::vector<Expr> strides;  ///< In bytes, of all but the innermost.
  std::vector<int64_t> box;
  int swizzle_bytes = 0;  ///< Or 32, 64 or 128.
};

/// What host code must know to start the kernel that a Launch became.
struct DeviceKernel {
  Stmt launch;
  std::string name;  ///< Its symbol in the module, which equal launches share.
  /// A buffer is passed as the address of its first element, and an index as 64 bits.
  std::vector<Param> params;
  Expr shared_bytes = 0;  ///< Dynamic shared memory, over variables that the host has.
  /// If it checks indices, it also takes what RuntimeAbi::device_faults gives, and then these
  /// numbers of its sites, each as an int.
  std::vector<size_t> sites = {};
  /// Each is a parameter of kTensorMapBytes, after `params` and before what checks take.
  std::vector<TensorMap> tensor_maps = {};

  static constexpr int kTensorMapBytes = 128;
  /// The size of each of its parameters.
  std::vector<int> argument_bytes() const;
};

/// The device's half of a function for a GPU.
struct DeviceModule {
  std::string source;
  std::vector<DeviceKernel> kernels;
  char suffix = 0;  ///< That of the architecture which it was lowered for.
};

/// Whether the host's half of `lowered` only allocates on the device and launches. It then never
/// waits, and what it asks for follows from its sizes and scalars.
bool only_queues_work(const Function& lowered);

/// `function` for a call whose parameters `on_device` are there already. `aligned` says that each
/// of them starts where the widest access may.
Function with_params_on_device(Function function, const std::vector<bool>& on_device, bool aligned);

}  // namespace loopwright
