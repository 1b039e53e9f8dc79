#pragma once

#include "transforms/gpu/nest.h"

namespace loopwright::gpu {

/// `launch` with the barriers that make the threads of a block touch the `wanted` buffers as they
/// would in lockstep. The barriers that it has already count. All are ones that every thread
/// reaches.
Stmt add_barriers(Site& site, const Stmt& launch, Callback<bool(const Buffer& owner)> wanted);

}  // namespace loopwright::gpu
