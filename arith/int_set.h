#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analyzer.h"

namespace loopwright {

/// A condition without the `hidden` variables that, under the analyzer's facts, holds exactly where
/// some values of them make `condition` hold. The facts must not mention those variables. There is
/// no result if one is in a product, a divisor or a load, or if a budget is spent.
std::optional<Expr> eliminate(Analyzer& analyzer, std::span<const Var> hidden,
                              const Expr& condition);

/// The ends of a set in one dimension, inclusive and in terms of its parameters. They mean nothing
/// where the set is empty.
struct Extremes {
  Expr min;  ///< Not defined if no lower bound was found.
  Expr max;
  bool exact = false;  ///< The set reaches each defined end, and has none where one is not defined.
};

/// An immutable set of integer points. Variables that are not its dimensions are its parameters,
/// about which the analyzer that a question is put to may have facts. Operations on two sets throw
/// unless the ranks agree.
///
///     IntSet tile = IntSet::box({{t * 16, 16}}) & IntSet::box({{0, n}});
///     tile.bounding_box(analyzer)[0].max   // min(t * 16 + 15, n - 1)
class IntSet {
 public:
  /// The values of `dimensions`, which are distinct index variables, that satisfy `condition`.
  IntSet(std::vector<Var> dimensions, const Expr& condition);
  static IntSet box(const std::vector<Range>& ranges);
  static IntSet empty(size_t rank);

  size_t rank() const { return dimensions_.size(); }

  friend IntSet operator|(const IntSet& a, const IntSet& b);
  friend IntSet operator&(const IntSet& a, const IntSet& b);
  /// Throws where contains() would for `b`.
  friend IntSet operator-(const IntSet& a, const IntSet& b);

  /// The points `map` at each point of the set, whose coordinates `variables` stand for.
  IntSet image(const std::vector<Var>& variables, const std::vector<Expr>& map) const;
  /// The values of `variables` for which the point `map` is in the set.
  IntSet preimage(const std::vector<Var>& variables, const std::vector<Expr>& map) const;
  /// Keeps the dimensions with these numbers, in this order.
  IntSet project(const std::vector<size_t>& kept) const;

  /// The condition under which the point is in the set. Throws if the set is an image that
  /// eliminate() cannot describe.
  Expr contains(const std::vector<Expr>& point) const;

  /// Whether it has no point, whatever values the facts allow its parameters. With a no comes a
  /// counterexample: the coordinates of a point, in order, and then the parameters.
  Verdict is_empty(Analyzer& analyzer) const;
  Verdict is_subset_of(const IntSet& other, Analyzer& analyzer) const;
  Verdict equals(const IntSet& other, Analyzer& analyzer) const;

  std::vector<Extremes> bounding_box(Analyzer& analyzer) const;

 private:
  IntSet() = default;
  /// The condition at `point`, with new hidden variables, which are added to `hidden`.
  Expr instance(std::span<const Expr> point, std::vector<Var>& hidden) const;
  std::optional<Expr> membership(std::span<const Expr> point) const;
  std::vector<Expr> coordinates() const { return {dimensions_.begin(), dimensions_.end()}; }

  // The points for which some values of the hidden variables satisfy the condition. Both kinds of
  // variable are the set's own, so that none can clash with a parameter or a fact.
  std::vector<Var> dimensions_;
  std::vector<Var> hidden_;
  Expr condition_;
};

}  // namespace loopwright
