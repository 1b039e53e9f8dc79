#pragma once

#include <vector>

#include "transforms/gpu/nest.h"

namespace loopwright::gpu {

/// Code that every thread of a grid runs, before it has its barriers.
struct Kernel {
  std::vector<LaunchAxis> axes;
  Body body;
  std::vector<Buffer> oversized;  ///< As in Housed.
  /// Whether the threads of a block may hand each other values in global memory.
  bool cooperative = false;
};

/// The kernel that computes what `region` does: each iteration of a bound loop becomes a thread or
/// a block. Throws Error(refused) unless that is proved. `ours` is as for house_temporaries().
Kernel spread_over_threads(Site& site, const Body& region, bool ours);

/// The host's statements for a kernel: a Launch, after the Allocs that it needs.
Body launch_kernel(Site& site, Kernel kernel, const Location& location);

}  // namespace loopwright::gpu
