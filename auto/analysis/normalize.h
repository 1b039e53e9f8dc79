#pragma once

#include "auto/analysis/planner.h"

// Steps that change no work, and leave one spelling of many for the rules to decide on.

namespace loopwright::automatic {

/// Gives each statement of the function a block in a perfect nest of its own, and each reduction
/// its init, wherever the loops allow.
void separate_stages(const Planner& planner);

/// Splits each iterator of a reduction that an index divides, as in `K[h // 4, j % 64]`, so that
/// the operands move by constant strides.
void split_packed_axes(const Planner& planner);

}  // namespace loopwright::automatic
