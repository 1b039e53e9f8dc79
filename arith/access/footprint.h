#pragma once

#include <span>
#include <vector>

#include "arith/access/access.h"
#include "arith/analyzer.h"

// The boxes that accesses touch. Each function takes accesses of one buffer, ranges over their own
// loops, and answers in the variables from outside, under the facts of the analyzer.

namespace loopwright {

/// What accesses may touch in one dimension.
struct Hull {
  /// Every index touched is in [lower, upper]. These are as tight as can be found, so they may
  /// hold min, max and select. Where nothing is touched they mean nothing.
  Expr lower;
  Expr upper;
  /// A range that holds [lower, upper] and suits a loop: it ignores clamping at the edges, so that
  /// its start is plain and its extent is a constant where one bounds it. It may leave the buffer.
  Range tile;
  /// False if an index depends on data, or nothing better than the whole dimension could be proved.
  bool analysed = true;
};
Hull hull_of(Analyzer& analyzer, std::span<const Access> accesses, size_t dimension);
std::vector<Hull> hulls_of(Analyzer& analyzer, std::span<const Access> accesses);

/// 1 + the greatest difference between two indices touched for one value of the outer variables:
/// the exact extent of the dimension. It is 0 if nothing is touched, and missing if unbounded.
std::optional<int64_t> exact_extent(Analyzer& analyzer, std::span<const Access> accesses,
                                    size_t dimension);

/// Adds the facts that hold when `access` runs: the ranges of its loops, and its conditions.
void enter_access(Analyzer& analyzer, const Access& access);

}  // namespace loopwright
