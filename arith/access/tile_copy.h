#pragma once

#include "arith/analyzer.h"
#include "ir/instructions/warpgroup_calls.h"

// The loop nests that TMA copies. As with warp_tiles.h, `tensorize` checks one and marks it, and
// lowering matches it again.

namespace loopwright {

/// The most elements along a side of one copy.
inline constexpr int64_t kMaxBoxSide = 256;

/// Each element that the nest writes gets what `fetch` would put there.
struct TileCopy {
  TileFetch fetch;
  /// On the sizes: whether a tensor map can describe the source.
  Expr condition;
};

/// Takes a nest with no blocks. Throws Error(refused) with what differs from such a copy.
TileCopy match_tile_copy(Analyzer& analyzer, const Stmt& nest);

}  // namespace loopwright
