#pragma once

#include "transforms/gpu/nest.h"

namespace loopwright::gpu {

/// A store `x = x op y` in a kernel, where x is the same for the threads along `axes`.
struct Reduction {
  Stmt store;
  std::vector<Thread> axes;
};

/// `launch` with each thread reducing into a register. The registers are combined by shuffles
/// within a warp and through shared memory between warps, and one thread updates x. The barriers
/// that this needs are left to insert_barriers.
Stmt lower_reductions(Site& site, Stmt launch, std::span<const Reduction> reductions);

}  // namespace loopwright::gpu
