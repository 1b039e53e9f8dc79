#pragma once

#include "transforms/gpu/kernel_fragments.h"

namespace loopwright::gpu {

/// The instructions for a nest that `wgmma` computes, in a loop over the lanes. They have ended
/// when it ends. Unless it `adds`, the sums start from zero. The site is just before the nest, and
/// its operands in shared memory are to be laid out in panels. Throws at an obstacle.
Stmt group_product(Site& site, KernelFragments& fragments, const Stmt& kernel, const Stmt& nest,
                   bool adds);

/// Whether `fill` does nothing but set to zero just the sums that `nest` surely adds to.
bool only_clears_sums(Site& site, const Stmt& fill, const Stmt& nest);

/// Throws Error(refused) unless the four warps of each warpgroup reach each `wgmma` together, with
/// the same tiles of shared memory.
void check_warpgroups(const Stmt& launch);

/// A block that group_product() made, as three parts of a loop whose iterations overlap. After
/// `start`, the products of all earlier iterations have ended.
struct OverlappedProduct {
  Body before;
  Stmt start;
  Body after;
};
/// Nothing if `stmt` is something else, or uses other registers than one fixed tile of sums.
std::optional<OverlappedProduct> overlapped(const Stmt& stmt);

}  // namespace loopwright::gpu
