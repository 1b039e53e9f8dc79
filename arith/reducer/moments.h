#pragma once

#include "arith/reducer/reducer.h"

// Welford's update of a count, a mean and a sum of squared deviations. Two partial results combine
// by the formula of Chan, Golub and LeVeque, which keeps its accuracy.

namespace loopwright {

/// Completes `reducer` and returns true if its accumulators, which all start from zero, are proved
/// to be those over the reals. The sum of squares may be missing. So may the count, if the block
/// takes it from its one reduce iterator.
bool complete_moments(Reducer& reducer, const Block& block);

}  // namespace loopwright
