#pragma once

#include "ir/expr.h"

namespace loopwright {

/// The factor `k` for which `a = k * b` over the reals, if it is a constant times powers of values
/// that occur in them; else undefined. It has the type of `a`.
Expr ratio_of(const Expr& a, const Expr& b);

}  // namespace loopwright
