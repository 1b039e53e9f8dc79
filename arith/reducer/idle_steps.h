#pragma once

#include <vector>

#include "arith/reducer/repair.h"

// The steps that a mask rules out. A weight of 0 is taken to make its product 0, and minus infinity
// to absorb what is added to it, so leaving such a step out may lose a NaN. It never makes one.

namespace loopwright {

struct IdleSteps {
  /// Over the variables of the terms. Where it holds, a step changes no running value.
  Expr condition;
  /// Over the running values and the pivots. `condition` counts only once this holds, and from then
  /// on it does. It is true unless a mask is a finite number, which a row must first have outgrown.
  Expr settled;
};

IdleSteps idle_steps(const Repair& repair);

}  // namespace loopwright
