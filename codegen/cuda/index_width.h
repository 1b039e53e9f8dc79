#pragma once

#include "arith/analyzer.h"

namespace loopwright {

/// Whether int32_t holds every index that the threads of `launch` compute, intermediate results
/// included. The analyzer has the facts that hold before the launch.
bool indices_fit_32_bits(Analyzer& analyzer, const Stmt& launch);

}  // namespace loopwright
