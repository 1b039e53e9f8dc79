#pragma once

#include "ir/traverse.h"

// Casts that drop the high bits of integer data.

namespace loopwright {

bool is_truncation(const Expr& expr);

/// Visits the nodes of a statement's expressions, except those below a truncation. A CPU computes
/// those in as many registers as it takes, so they do not limit the lanes of the rest.
void walk_untruncated(const Stmt& stmt, Callback<void(const Expr&)> visit);

/// Computes sums and products in the type that they are truncated to, where that saves widening
/// an operand: `int8(int32(a) * int32(b))` becomes `a * b`. The low bits are the same. Other
/// arithmetic under a truncation is done in 16 bits, if its values are proved to fit.
Stmt narrow_arithmetic(const Stmt& loop);

}  // namespace loopwright
