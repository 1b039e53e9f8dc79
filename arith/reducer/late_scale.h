#pragma once

#include "arith/reducer/repair.h"

namespace loopwright {

/// As derive_repair(). But the maximum of `x * c`, for a constant `c` in (0, 1], is taken as `c`
/// times that of `x`, so that a step computes `exp((x - top) * c)` and never `x * c`. A
/// quotient by a constant in its term counts as a product, and an added mask of -inf as a choice.
Repair derive_repair_scaling_late(std::span<const Fold> folds, std::span<const Var> varying,
                                  const Expr& has_steps);

}  // namespace loopwright
