#pragma once

#include "transforms/gpu/kernel_fragments.h"

namespace loopwright::gpu {

/// `kernel` with the weights of a softmax over fragments computed by the GPU's own power of two.
Stmt with_quick_exps(const Site& site, const Stmt& kernel, const KernelFragments& fragments);

}  // namespace loopwright::gpu
