#pragma once

#include "schedule/script/call.h"

namespace loopwright {

/// Wraps the loop at the end of `path` in a block, which it returns.
BlockRef blockize_loop(Call& call, const Path& path);

}  // namespace loopwright
