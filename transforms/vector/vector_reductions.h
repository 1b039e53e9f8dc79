#pragma once

#include "ir/stmt.h"
#include "transforms/target.h"

namespace loopwright {

/// How many lanes the vectors of a loop have: as many of its widest type as a register holds.
int native_lanes(const For& loop, const Target& target);

}  // namespace loopwright
