#pragma once

#include <optional>
#include <span>

#include "arith/int_set.h"

namespace loopwright::arith {

/// See eliminate().
std::optional<Expr> quantifier_free(Analyzer& analyzer, std::span<const Var> hidden,
                                    const Expr& condition);

/// The least and the greatest `value` over the values of `hidden` that satisfy `condition`, as
/// piecewise functions of the other variables.
Extremes extremes(Analyzer& analyzer, std::span<const Var> hidden, const Expr& condition,
                  const Expr& value);

}  // namespace loopwright::arith
