#pragma once

#include <map>

#include "arith/reducer/repair.h"

// The half of a repair that says what is accumulated, and how it follows the pivots.

namespace loopwright {

/// `op(rate * deviation)`.
struct Exponential {
  size_t pivot;
  Op op;
  Expr rate;
};

/// One of the products that a term is the sum of.
struct TermProduct {
  Expr finish;  ///< What its sum adds to the result. It is linear in the variable for that sum.
  std::vector<Expr> factors = {};
  std::map<size_t, int> powers = {};  ///< Of the deviation from each pivot.
  std::optional<Exponential> exponential = {};
  std::optional<DType> rounded = {};  ///< The narrow type that the exponential passes through.
  Expr guard = true;
  bool is_scaled = false;  ///< `finish` multiplies by what a result decides.
};

bool is_number(const Expr& expr, double number);
/// `value * factor` in the type of `value`, without a factor of 1.
Expr scaled_by(const Expr& value, const Expr& factor);

/// Adds to a repair what it does not yet have. Each function returns the position or the variable.
class RunningValues {
 public:
  RunningValues(Repair& repair, std::span<const Var> varying)
      : repair_(repair), varying_(varying) {}

  size_t keep_leading(const std::string& name, Op op, const Expr& start, const Expr& term);
  size_t add_pivot(const std::string& name, const Expr& term, std::optional<size_t> extreme,
                   const Expr& place);
  /// The running sum of a product, with those of lower powers that its repair needs.
  Expr sum_of(const std::string& name, const TermProduct& product);

  /// Whether it is at most 1, and 0 at a masked term.
  bool is_damped(const Exponential& exponential) const;

 private:
  size_t keep(RunningFold wanted);
  size_t keep_sum(const std::string& name, const TermProduct& product);
  Expr shifted(const std::string& name, const TermProduct& product, size_t first);
  Expr rescaled(const Expr& sum, const Exponential& exponential);

  Repair& repair_;
  std::span<const Var> varying_;
};

}  // namespace loopwright
