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

enum class FetchScopes : uint8_t {
  shared,
  /// And not only the first run. What computes within an accelerator's own scope is no fetch.
  any,
};

/// The first run of statements in `loop` that write only shared buffers among `own`, which the rest
/// of the body leaves alone, and read nothing that the loop writes. It may be under an `if` that
/// reads no such thing either. Each iteration has its own copy of the buffers in `own`, so these
/// statements commute with all that comes before them, in this iteration and in earlier ones.
Fetches leading_fetches(const Stmt& loop, const Views& views, const std::vector<Buffer>& own,
                        FetchScopes scopes = FetchScopes::shared);

/// A circular buffer that a loop fills, as rolling_buffer leaves it.
struct Ring {
  Buffer buffer;
  size_t dimension = 0;
  int64_t width = 0;  ///< With this many elements, its writes may run ahead.
};

/// The temporaries that only the loop at the end of `path` uses, whose one store may run `ahead`
/// iterations early once they are wider. `path` starts at the function's root.
std::vector<Ring> rings_of(const Function& function, const Views& views, const Path& path,
                           int64_t ahead);

/// Whether `buffer` is reached by indices alone, which includes the addresses of its elements.
bool is_indexed_only(const Stmt& loop, const Buffer& buffer);

}  // namespace loopwright
