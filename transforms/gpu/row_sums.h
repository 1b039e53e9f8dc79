#pragma once

#include "transforms/gpu/kernel_fragments.h"

// The four lanes of a row each fold their own columns into the row's value, and then meet.

namespace loopwright::gpu {

/// What all the lanes of a warp run before they fold into `value`, and after. The first leaves the
/// value so far to one lane, unless it may be counted twice. Together they change nothing.
Body before_folding(const Stmt& place, const Expr& value, Op op, const Var& lane);
Body after_folding(const Stmt& place, const Expr& value, Op op, const Var& lane);

/// The sums of rows that `loop` only adds columns to, and scales by at most 1. Their lanes need not
/// meet until it ends. `kernel` holds the loop.
std::vector<Buffer> sums_that_can_wait(const Site& site, const KernelFragments& fragments,
                                       const Stmt& kernel, const Stmt& loop);

/// What `fold`, one of the two above, gives for every register of a sum, in every warp.
Stmt for_each_sum(const Stmt& place, const Fragment& sum,
                  Body (*fold)(const Stmt&, const Expr&, Op, const Var&));

}  // namespace loopwright::gpu
