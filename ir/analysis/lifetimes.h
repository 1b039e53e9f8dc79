#pragma once

#include "ir/function.h"

namespace loopwright {

/// Throws unless each heap allocation is freed exactly once on every path, after its last use, or
/// else returned. The function's scoping must be right.
void verify_lifetimes(const Function& function);

}  // namespace loopwright
