#pragma once

#include "auto/cpu/cpu.h"

namespace loopwright::automatic {

/// Gives the threads to long scans and to histograms that have too few independent rows for them.
void spread_irregular_blocks(const Cpu& cpu);

}  // namespace loopwright::automatic
