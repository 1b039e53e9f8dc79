#pragma once

#include <span>
#include <vector>

#include "arith/access/access.h"
#include "arith/analyzer.h"

// More of what accesses.h asks about boxes.

namespace loopwright {

/// 1 + the greatest difference between two indices touched for one value of the outer variables:
/// the exact extent of the dimension. It is 0 if nothing is touched, and missing if unbounded.
std::optional<int64_t> exact_extent(Analyzer& analyzer, std::span<const Access> accesses,
                                    size_t dimension);

/// Adds the facts that hold when `access` runs: the ranges of its loops, and its conditions.
void enter_access(Analyzer& analyzer, const Access& access);

}  // namespace loopwright
