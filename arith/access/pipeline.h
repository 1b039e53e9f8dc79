#pragma once

#include <vector>

#include "ir/analysis/view.h"
#include "ir/traverse.h"

// What `software_pipeline` and the pass that lowers it agree on.

namespace loopwright {

inline constexpr int64_t kMaxPipelineStages = 16;

/// The start of a loop's body that may run iterations ahead of the rest.
struct Fetches {
  Body statements;              ///< Without the Allocs among them.
  std::vector<Buffer> buffers;  ///< What they write.
  size_t end = 0;               ///< The position in the body after the last.
};

/// The leading statements of `loop` that write only shared buffers among `own`, which the rest of
/// the body leaves alone, and read nothing that the loop writes. Each iteration has its own copy of
/// the buffers in `own`, so these statements commute with all of every earlier iteration.
Fetches leading_fetches(const Stmt& loop, const Views& views, const std::vector<Buffer>& own);

}  // namespace loopwright
