#pragma once

#include <span>

#include "arith/access/access.h"
#include "arith/analyzer.h"

// More of what accesses.h asks about coverage.

namespace loopwright {

/// Guesses for the loops and elements of `access` that make its indices equal `element`, under the
/// facts of the analyzer. They are no more than guesses: prove what is needed of them.
Substitution invert_indices(Analyzer& analyzer, const Access& access,
                            std::span<const Expr> element);

}  // namespace loopwright
