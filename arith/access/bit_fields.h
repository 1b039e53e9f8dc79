#pragma once

#include "ir/expr.h"

namespace loopwright {

/// If `expr` shifts an index by a constant, or masks one run of its bits: the same value as a
/// product, a quotient or a remainder. Any other node is returned as it is.
Expr as_arithmetic(const Expr& expr);

}  // namespace loopwright
