#pragma once

#include "auto/scratchpad/stage_graph.h"

namespace loopwright::automatic::scratchpad {

/// A copy takes a box, which for an index from data or for taps far apart holds much that is not
/// read. Gives each such load a stage of its own, unless the box suits `capacity`, and returns
/// those.
std::vector<BlockId> separate_gathers(const Planner& planner, int64_t capacity);

}  // namespace loopwright::automatic::scratchpad
