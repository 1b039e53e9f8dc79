#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "arith/analyzer.h"

// Sums of products of narrow integers, of which a processor adds two or four to a lane at once.

namespace loopwright {

/// What the store adds to its own element. Empty unless its value is that element plus terms.
std::vector<Expr> added_terms(const Store& store);

/// Whether `expr` casts an integer to a wider type that holds all its values.
bool is_exact_widening(const Expr& expr);

/// The factors of a product of integers, which may be widened afterwards if it cannot overflow.
std::optional<std::pair<Expr, Expr>> factors_of(const Expr& term);

/// Whether the scalar is proved to be a value of int16.
bool fits_int16(Analyzer& analyzer, const Expr& value);

/// How many consecutive iterations of `var` can give one lane their share of the update at once: 4
/// for a product of bytes, 2 for one of int16, and otherwise 1.
int products_per_lane(const Store& update, const Var& var);

}  // namespace loopwright
