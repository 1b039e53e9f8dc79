#pragma once

#include <vector>

#include "transforms/gpu/lockstep.h"
#include "transforms/gpu/reduction.h"

namespace loopwright::gpu {

/// What one thread runs of `region`. The bound loops are gone, and conditions keep a thread from
/// the iterations that a loop lacks, and from what one thread does for all. The stores that reduce
/// across threads are left as they are, and join `reductions`.
Body spread(const Lockstep& lockstep, const Body& region, std::vector<Reduction>& reductions);

}  // namespace loopwright::gpu
