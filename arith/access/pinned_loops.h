#pragma once

#include <bitset>

#include "arith/access/access.h"

namespace loopwright {

/// One bit for each of the outermost loops of an access.
using LoopSet = std::bitset<64>;

/// Common loops that have one value in any two runs of `first` and `second` that touch the same
/// element. These are read off the indices without the solver, so there may be more.
LoopSet pinned_loops(const Access& first, const Access& second);

/// As fresh_instance(), but the `pinned` loops take their variables from those of `other`.
Access instance_beside(const Access& access, const Access& other, const LoopSet& pinned);

}  // namespace loopwright
