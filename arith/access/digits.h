#pragma once

#include <optional>

#include "arith/access/access.h"
#include "arith/analyzer.h"

namespace loopwright {

/// The same access, in which each loop that an index divides by a constant is two loops, over the
/// quotient and the remainder. That undoes `fuse`, however the indices were simplified since:
/// `f // 32 * 16 + f // 8 * 4` becomes `a * 32 + b * 4`. Nothing if there is no such loop.
std::optional<Access> with_loops_unfused(Analyzer& analyzer, const Access& access);

}  // namespace loopwright
