#pragma once

#include <vector>

#include "arith/reducer/reducer.h"
#include "schedule/legality/block_nest.h"

// What a scan hands from one iteration of its loop to the next. All expressions are over the
// variables of the loops, and not over the block's iterators.

namespace loopwright {

/// One element that each iteration updates by `element = element op step`, where `guard` holds.
struct RunningValue {
  Expr element;
  Op op;
  Expr step;
  Expr guard;
  Expr start;  ///< Its value before the first iteration.
  /// Something after the loop may read the element.
  bool outlives = false;
};

/// The steps and their guards read nothing that the loop has written by then. So they can be folded
/// ahead of the loop, in any grouping.
struct Recurrence {
  std::vector<RunningValue> values;
  Body
      body;  ///< One iteration. Where it read the result of the one before, it keeps a new element.
};

/// Of a block in one loop. Refuses one that has no running value, or one that is not associative.
Recurrence recurrence_of(const Function& function, const BlockNest& nest);

}  // namespace loopwright
