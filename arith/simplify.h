#pragma once

#include "analyzer.h"

namespace loopwright {

/// Simplifies every expression under the facts that hold at its place, starting from those of
/// `analyzer`, and removes the branches that they decide. Every other loop and block stays, with
/// its id.
[[nodiscard]] Body simplify(Analyzer& analyzer, const Body& body);
[[nodiscard]] Function simplify(const Function& function);

}  // namespace loopwright
