#pragma once

#include "schedule/primitive.h"

// Placement as functions, for the primitives that are built on it.

namespace loopwright {

struct PlacementOptions {
  bool keep_unit_loops = false;
  int64_t index = -1;
};

/// compute_at, of the block and the loop at the ends of the paths.
Function place_producer(const Function& function, const Path& block, const Path& loop,
                        const PlacementOptions& options);
/// reverse_compute_at.
Function place_consumer(const Function& function, const Path& block, const Path& loop,
                        const PlacementOptions& options);
/// compute_inline, of the argument "block".
void inline_producer(Call& call);

}  // namespace loopwright
