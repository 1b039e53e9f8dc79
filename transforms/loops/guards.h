#pragma once

#include "arith/analyzer.h"

namespace loopwright {

/// Which loops may trade a guard for bounds that vary.
enum class Tighten : uint8_t {
  long_loops,  ///< Short ones stay constant, so that a version for full tiles can still be made.
  all_serial,
};

/// Moves the guards of `body` out of the loops that they do not depend on, turns those on a loop's
/// own variable into its bounds, and lifts out of a loop what only its first iteration does.
Body hoist_guards(Analyzer& analyzer, const Body& body, Tighten tighten);

}  // namespace loopwright
