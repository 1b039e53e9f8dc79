#pragma once

#include "arith/reducer/reducer.h"

// The laws of the accumulators that choose. They must hold with NaN, unless the reducer needs
// numbers, but only for what a partial result can be: the start, and whatever replaces it. So
// `x > top` from a number is lawful though `x` may be NaN, as `top` never is.

namespace loopwright {

/// Runs of steps, each from the start, combine in order to what all the steps give.
bool choices_split(const Reducer& reducer);
bool choices_commute(const Reducer& reducer);
/// Each of them takes the earlier result where `keeps` holds, and the later one elsewhere.
bool choices_follow(const Reducer& reducer, const Expr& keeps);

}  // namespace loopwright
