#pragma once

#include "loopwright/ir/view.h"
#include "loopwright/transforms/target.h"

namespace loopwright {

/// How many lanes the vectors of a loop have: as many of its widest type as a register holds.
int native_lanes(const For& loop, const Target& target);

/// Gives each vectorized loop that reduces into one element an accumulator for each lane, so that
/// its iterations become independent. The accumulators are combined after the outermost serial loop
/// in which nothing else touches that buffer. The buffers are flat.
Body split_reductions(const Body& body, const Views& views, const Target& target);

}  // namespace loopwright
