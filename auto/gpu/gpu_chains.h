#pragma once

#include "auto/analysis/chain.h"
#include "auto/gpu/gpu_rules.h"

// One kernel for attention and its epilogue, or two where the keys are shared out. Like the other
// rules, each changes nothing if it returns false.

namespace loopwright::automatic {

bool chain_on_tensor_cores(const Gpu& gpu, const Chain& chain);
bool chain_on_threads(const Gpu& gpu, const Chain& chain);

}  // namespace loopwright::automatic
