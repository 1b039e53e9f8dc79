#pragma once

#include "fuzz/programs/draft.h"

namespace loopwright::fuzz {

/// Adds a map, a reduction, a contraction, a window, an argmax, a scan, a scatter, an update, a
/// math function or a softmax, mostly of the latest result.
void add_random_stage(Dice& dice, Draft& draft);

}  // namespace loopwright::fuzz
