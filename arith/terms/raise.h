#pragma once

#include "arith/terms/knowledge.h"

namespace loopwright::arith {

/// The index expression for a linear form, as a person would write it: terms in the order in which
/// their variables are nested, a positive one first, and the constant last. The form's leaves are
/// indices, and it has no select, wrap or bitwise atom outside an alias.
Expr raise(Knowledge& knowledge, const Linear& value);

}  // namespace loopwright::arith
