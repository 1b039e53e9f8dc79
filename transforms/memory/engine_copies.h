#pragma once

#include "arith/analyzer.h"
#include "transforms/target.h"

// Copy nests as calls of a CopyEngine.

namespace loopwright {

/// A nest that does nothing but copy from one buffer to another, perhaps with padding.
struct EngineCopy {
  const CopyEngine* engine = nullptr;  ///< Null if the statement is none, or no engine serves it.
  Buffer to = {};
  Buffer from = {};
};
EngineCopy engine_copy_of(const Stmt& stmt, const Target& target);

/// What fills the padding of such a nest, and starts the rest under `tag`: one transfer, or one for
/// each iteration of the loops whose addresses no three strides describe.
Body start_copy(Analyzer& analyzer, const Stmt& nest, const CopyEngine& engine, const Expr& tag);

/// What waits for the transfers of `tag`, and keeps `buffers` alive until they are done.
Body wait_for_copies(const CopyEngine& engine, const Expr& tag, const std::vector<Buffer>& buffers,
                     const Location& location);

}  // namespace loopwright
