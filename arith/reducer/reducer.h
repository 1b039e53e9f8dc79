#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/analysis/view.h"
#include "ir/traverse.h"

// What it takes to compute a reduction in parts: values, where they start, how two partial results
// combine, and the laws that are proved of that. The parts are the slices of `rfactor`, the lanes
// of a vector, or the threads of a block.

namespace loopwright {

/// One value that a reduction keeps.
struct Accumulator {
  /// In the reducer of a block: its load, and its value after a step, from the elements of all
  /// accumulators before it.
  Expr element;
  Expr next;
  Expr start;  ///< A value that a partial result may start from.
  /// Two partial results, and how they combine; `combined` may use those of other accumulators.
  Var earlier;
  Var later;
  Expr combined;
  Expr candidate;  ///< If it chooses: the value that a step offers.
};

/// Accumulators that keep the best few candidates in order, each with what came with it.
struct Ranking {
  /// The positions among the accumulators of the keys, best first; then likewise for each payload.
  std::vector<std::vector<size_t>> columns;
  bool greatest_first = true;
};

/// An update that is proved to be associative.
struct Reducer {
  /// Folds one value by an operator that reduction_of() gives. Its start leaves every value as it
  /// is: even -0.0 in a sum, and NaN in a minimum or a maximum.
  static Reducer fold(Op op, DType type);
  /// The minimum or the maximum of floats, where the earlier result is no NaN. A processor has one
  /// instruction for that.
  static Reducer extreme_of_numbers(Op op, DType type);

  std::vector<Accumulator> accumulators;
  Expr guard = Expr(Scalar::from_bool(true));  ///< A step does nothing unless this holds.
  bool commutative = true;
  /// Its laws fail with NaN. A result stands only if no start and no candidate was one.
  bool needs_numbers = false;
  std::optional<Ranking> ranking = {};
  /// If defined, the block takes this iterator for the number of its earlier steps, which its user
  /// must prove. The last accumulator is then a new one, which counts them instead.
  Var counter = {};

  /// The values of the accumulators' `earlier` and `later`.
  Substitution partial_results(std::span<const Expr> earlier, std::span<const Expr> later) const;
  /// What each accumulator becomes when the partial results `earlier` and `later` combine.
  std::vector<Expr> combine(std::span<const Expr> earlier, std::span<const Expr> later) const;

  // For a reducer of one value.
  const Expr& start() const { return accumulators[0].start; }
  Expr combine(const Expr& earlier, const Expr& later) const;
};

/// The operator if `store` is a step of Reducer::fold(): `x = x op y`, where `y` does not read the
/// buffer. It is quick enough to ask of every store.
std::optional<Op> reduction_of(const Store& store, const Views& views);

/// The reducer of a block. Recognizes sums, products, minima, maxima and bitwise folds, and choices
/// such as argmax that only compare and select, in any number, insertions into a short sorted
/// list, and Welford's update. Refuses anything else.
Reducer analyse_reducer(const Block& block, const Views& views);

/// Makes a reducer that keeps the first of its best candidates commutative, and refuses others.
/// `element` holds the `position` of the winner, or a negative number for the start. If it is not
/// yet an accumulator, it is an int64 and becomes one.
void break_ties_by_position(Reducer& reducer, const Expr& element, const Expr& position);

/// Adds one more accumulator: `element`, an int32 that is not 0 once a choice has met a NaN.
void watch_for_nan(Reducer& reducer, const Expr& element);

}  // namespace loopwright
