#pragma once

#include <optional>

#include "ir/expr.h"

namespace loopwright {

/// The unrounded value of a float that was written with no type, as Expr(double) makes.
std::optional<double> float_literal(const Expr& expr);

}  // namespace loopwright
