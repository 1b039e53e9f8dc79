#pragma once

#include <span>

#include "ir/expr.h"

namespace loopwright {

/// What `op` on well-typed operands folds to by constant arithmetic or an exact identity, or an
/// undefined expression if it does not.
Expr try_fold(Op op, std::span<const Expr> operands);

/// Folds the top node of `expr` alone.
Expr fold_node(const Expr& expr);

}  // namespace loopwright
