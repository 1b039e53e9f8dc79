#pragma once

#include <vector>

#include "ir/analysis/view.h"
#include "ir/traverse.h"

// What `software_pipeline` and the pass that lowers it agree on.

namespace loopwright {

inline constexpr int64_t kMaxPipelineStages = 16;

/// A loop's body, cut into what may run iterations ahead and the rest.
struct Fetches {
  Body statements;              ///< With copies of the lets and the guards that they need.
  std::vector<Buffer> buffers;  ///< What they write.
  Body rest;                    ///< It still declares those.
};

/// The first run of statements in `loop` that write only shared buffers among `own`, which the rest
/// of the body leaves alone, and read nothing that the loop writes. It may be under an `if` that
/// reads no such thing either. Each iteration has its own copy of the buffers in `own`, so these
/// statements commute with all that comes before them, in this iteration and in earlier ones.
Fetches leading_fetches(const Stmt& loop, const Views& views, const std::vector<Buffer>& own);

}  // namespace loopwright
