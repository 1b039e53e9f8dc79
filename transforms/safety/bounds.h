#pragma once

#include "transforms/safety/safety.h"

namespace loopwright::safety {

/// The part of make_safe() that keeps each access inside its buffer, and each iterator of a block
/// inside its domain, which the passes take for granted.
/// `unscheduled`, if not null, gives the places of accesses that steps have moved.
SafeFunction check_bounds(const Function& function, const Target& target,
                          const Function* unscheduled);

}  // namespace loopwright::safety
