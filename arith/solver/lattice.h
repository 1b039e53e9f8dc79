#pragma once

#include "arith/solver/solver.h"

namespace loopwright::arith {

/// Solves as solve() does, by branch and bound, where `target` is the one column in the objective
/// (or -1) and `sign` its factor there. It suits the dense systems on which elimination explodes.
///
/// Rows such as `0 <= 19 t - 13 q <= 12` make a region that is thin, but along no axis, and
/// branching on an axis would walk its whole length. So the lattice basis is first reduced (LLL) in
/// the norm that makes the region round; then its thin directions are axes, and are branched first.
/// An unbounded region with no integer point can still use up the budget.
Solution branch_and_bound(const System& system, int target, int sign, Budget& budget);

}  // namespace loopwright::arith
