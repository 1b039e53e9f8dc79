#pragma once

// The exact integer solver: Pugh's Omega test, extended to give witnesses and optima.
//
// Equalities go first, by changes of variables that are Euclid's algorithm on their coefficients.
// Then one column at a time is eliminated. The rest is solved over the column's real shadow, and
// the point found there is extended to the column. If the shadow is empty, so is the system; if the
// point extends, it is a witness, and an optimal one because the shadow is a relaxation. Only when
// it does not extend is the system split, into its dark shadow and a few hyperplanes.
// Where elimination stops being exact and cheap, branch and bound (lattice.h) is tried first.
//
// For 0 <= 19 t + i - 13 q <= 12 with i in [0, 18] and t in [0, 10^12], eliminating i leaves
// -18 <= 19 t - 13 q <= 12, a row so wide that q always has a value. No step visits the values of
// t: the cost depends on coefficients, not on extents.

#include <cstdint>
#include <span>
#include <vector>

#include "arith/solver/checked.h"
#include "arith/solver/system.h"

namespace loopwright::arith {

struct Solution {
  enum class Status {
    empty,      ///< There is no integer point.
    found,      ///< `point` is one, and none has a smaller objective.
    unbounded,  ///< `point` is one, and the objective has no least value.
    unknown,    ///< A number overflowed or the budget is spent.
  };
  Status status = Status::unknown;
  std::vector<int64_t> point;
};

/// Finds a point of `system` that minimizes `objective . x`, or any point if there is no objective.
/// Where it is free to, it picks coordinates near zero.
Solution solve(System system, Budget& budget, std::span<const int64_t> objective = {});

}  // namespace loopwright::arith
