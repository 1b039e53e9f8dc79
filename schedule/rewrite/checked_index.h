#pragma once

#include <span>
#include <vector>

#include "ir/traverse.h"

namespace loopwright {

/// A step that replaces the accesses of a buffer must not hide an index from data that is out of
/// its bounds. This gives each such index of `buffer` in `root` an explicit check, after whose
/// failure it is -1. Left out are those for which `implied(indices)`, a condition that other checks
/// will keep, is enough. Indices that depend on no data are judged on the unscheduled function.
Stmt with_checked_indices(const Function& function, const Buffer& buffer,
                          Callback<Expr(std::span<const Expr> indices)> implied);

/// Whether each of `indices` is within its extent.
Expr is_within(std::span<const Expr> indices, std::span<const Expr> shape);

}  // namespace loopwright
