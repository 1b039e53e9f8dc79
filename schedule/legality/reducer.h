#pragma once

#include <span>
#include <vector>

#include "ir/analysis/view.h"
#include "ir/traverse.h"

namespace loopwright {

/// One element that a reduction updates.
struct Accumulator {
  Expr element;  ///< Its load.
  Expr next;     ///< Its value after a step, from the elements of all accumulators before it.
  Expr start;    ///< A value that a partial result may start from.
  /// Two partial results, and how they combine; `combined` may use those of other accumulators.
  Var earlier;
  Var later;
  Expr combined;
  Expr candidate;  ///< If it chooses: the value that a step offers.
};

/// The update that a block makes, proved to be associative.
struct Reducer {
  std::vector<Accumulator> accumulators;
  Expr guard;  ///< A step does nothing unless this holds.
  bool commutative = true;
  /// Its laws fail with NaN. A result stands only if no start and no candidate was one.
  bool needs_numbers = false;

  /// What each accumulator becomes when the partial results `earlier` and `later` combine.
  std::vector<Expr> combine(std::span<const Expr> earlier, std::span<const Expr> later) const;
};

/// Recognizes sums, products, minima, maxima and bitwise folds, and choices such as argmax that
/// only compare and select, in any number. Refuses anything else.
Reducer analyse_reducer(const Block& block, const Views& views);

/// Makes a reducer that keeps the first of its best candidates commutative, and refuses others.
/// `element` holds the `position` of the winner, or a negative number for the start. If it is not
/// yet an accumulator, it is an int64 and becomes one.
void break_ties_by_position(Reducer& reducer, const Expr& element, const Expr& position);

/// Adds one more accumulator: `element`, an int32 that is not 0 once a choice has met a NaN.
void watch_for_nan(Reducer& reducer, const Expr& element);

}  // namespace loopwright
