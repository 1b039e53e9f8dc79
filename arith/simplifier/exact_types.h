#pragma once

#include <array>
#include <optional>

#include "arith/analyzer.h"

// Which other types hold a value with no rounding and no wrapping.

namespace loopwright {

/// An expression of `type` that always equals `value`, if one is proved to. A float is never held
/// in an integer.
std::optional<Expr> exactly_as(Analyzer& analyzer, DType type, const Expr& value);

/// `value` without the outer conversions that are proved to keep it.
Expr without_exact_casts(Analyzer& analyzer, Expr value);

/// The factors of `a * b` or of a conversion of it, unless that product is first rounded to, or may
/// wrap in, a type that is narrower than the term's.
std::optional<std::array<Expr, 2>> exact_factors(Analyzer& analyzer, const Expr& term);

}  // namespace loopwright
