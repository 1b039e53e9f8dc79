#pragma once

#include <cstdint>

#include "arith/analyzer.h"

namespace loopwright {

/// How many iterations at each end of a loop are its border.
struct Borders {
  int64_t first = 0;
  int64_t last = 0;
};

/// The least borders between which the clamps, the reflections and the tests of the loop's variable
/// always go one way. One that would need a border of more than `limit` is left out.
Borders borders_of(Analyzer& analyzer, const For& loop, int64_t limit);

/// Whether the body divides an index that uses the loop's variable, so that a vector's lanes are
/// known only if it starts at a round number.
bool has_period(const For& loop);

}  // namespace loopwright
