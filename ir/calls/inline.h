#pragma once

#include <optional>

#include "ir/calls/binding.h"

namespace loopwright {

/// inline_calls(), with a statement in the place of each call for each of its requirements. The
/// interpreter evaluates those, and make_safe() proves them.
Function inline_with_requirements(const Function& function);

/// The requirement that `expr` states, if it is the value of such a statement.
std::optional<Requirement> requirement_of(const Expr& expr);

}  // namespace loopwright
