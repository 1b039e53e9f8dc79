#pragma once

#include <optional>
#include <span>

#include "arith/access/access.h"
#include "arith/analyzer.h"

// Reading how an index or a comparison moves with a loop variable, from its form alone.

namespace loopwright {

/// `c` if `expr` is `c * var` plus terms that do not use `var`.
std::optional<Expr> slope(const Expr& expr, const Var& var);

/// For an ordering of two indices, an expression that is at most 0 exactly where it holds.
std::optional<Expr> excess(const Expr& comparison);

/// If `expr` clamps an index that uses one of `vars` to a limit that uses none, the condition under
/// which the clamp does nothing.
std::optional<Expr> unclamped(const Expr& expr, std::span<const Var> vars);

/// A condition without the variables of `loops`, outermost first, under which `condition` holds
/// throughout them. It is missing where the form of `condition` does not show one.
std::optional<Expr> throughout(const Expr& condition, std::span<const AccessLoop> loops);

}  // namespace loopwright
