#pragma once

#include "transforms/gpu/kernel_fragments.h"

namespace loopwright::gpu {

/// `body` in a loop over the lanes of a warp.
Stmt over_lanes(const Stmt& place, const Var& lane, Body body);

/// `nest` in a loop over the lanes, where each visits the elements of fragments that it holds, in
/// its registers. Nothing unless `nest` starts with a loop over their rows or columns. The site is
/// just before it.
std::optional<Stmt> deal_out(Site& site, KernelFragments& fragments, const Stmt& nest);

}  // namespace loopwright::gpu
