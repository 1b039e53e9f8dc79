#pragma once

#include <string>
#include <vector>

#include "ir/function.h"

namespace loopwright {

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
};

/// The device's half of a function for a GPU.
struct DeviceModule {
  std::string source;
  std::vector<DeviceKernel> kernels;
};

}  // namespace loopwright
