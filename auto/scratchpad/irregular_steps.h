#pragma once

#include "auto/scratchpad/stage_graph.h"

// Scans, scatters, reductions of several values and the like keep their loops. Only the depth at
// which their copies are made is chosen.

namespace loopwright::automatic::scratchpad {

/// The blocks of an irregular stage that compute on memory outside `scope`. Throws
/// Error(unsupported) if a statement outside any block does.
std::vector<BlockRef> blocks_outside(const Schedule& schedule, const Stage& stage,
                                     const Scope& scope);

/// Has `blocks` work on copies, each made inside as many as it can of the first `depth` loops
/// around its block. Returns the blocks that copy. Throws if a buffer cannot be copied at all.
std::vector<BlockRef> copy_around(Schedule& schedule, const StageGraph& graph, const Stage& stage,
                                  const std::vector<BlockRef>& blocks, size_t depth,
                                  const Scope& scope);

}  // namespace loopwright::automatic::scratchpad
