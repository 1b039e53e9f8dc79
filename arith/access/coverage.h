#pragma once

#include <span>

#include "arith/access/access.h"
#include "arith/analyzer.h"

// What accesses surely touch. A false answer means "not proved".

namespace loopwright {

/// Whether every element that `wanted` may touch is surely touched by one of `given`, in any order.
/// The loops of each access are its own; the variables from outside are the same for all.
bool covers(Analyzer& analyzer, std::span<const Access> given, const Access& wanted);

/// Whether every element that `read` reads was surely written earlier by one of `accesses`. All
/// come from one collect_accesses().
bool written_before(Analyzer& analyzer, std::span<const Access> accesses, const Access& read);

/// Whether one run of some code writes every element of a buffer before it reads it, so that it
/// takes no value from before. `accesses` are all of that code's to that buffer. A temporary that
/// is used nowhere else is then private to that code.
bool self_contained(Analyzer& analyzer, std::span<const Access> accesses);

/// Guesses for the loops and elements of `access` that make its indices equal `element`, under the
/// facts of the analyzer. They are no more than guesses: prove what is needed of them.
Substitution invert_indices(Analyzer& analyzer, const Access& access,
                            std::span<const Expr> element);

}  // namespace loopwright
