#pragma once

#include "arith/reducer/reducer.h"

// Top-k: a step inserts its candidate into a sorted list, and two lists combine by merging.

namespace loopwright {

/// The block's reducer, if it is proved to keep a list of two to eight entries, however it is
/// spelled: by selects, by minima and maxima, by branches, or by a loop of its own.
std::optional<Reducer> ranking_reducer(const Block& block, const Views& views);

/// break_ties_by_position() for such a reducer. Refuses unless `element` is one of its payloads.
void break_ranking_ties(Reducer& reducer, const Expr& element);

}  // namespace loopwright
