#pragma once

#include <optional>

#include "arith/access/access.h"
#include "arith/analyzer.h"

namespace loopwright {

/// The ends of the values of an index, both included, in the variables from outside its access.
struct IndexInterval {
  Expr lower;
  Expr upper;
};

struct IndexIntervals {
  /// Holds the index wherever the access runs.
  IndexInterval tight;
  /// What the ends are away from the edges, with guards and clamps ignored. Nothing is promised.
  IndexInterval interior;
  /// The index divides own variables, so the interior's width may vary from place to place.
  bool rounded = false;
};

/// Evaluates `index` over the loops of `access` by interval arithmetic on expressions, using the
/// access's guards on parts of the index. The analyzer must be inside the access. The ends are not
/// simplified; there are none if some part of the index has no useful bound.
std::optional<IndexIntervals> index_intervals(Analyzer& analyzer, const Access& access,
                                              const Expr& index);

}  // namespace loopwright
