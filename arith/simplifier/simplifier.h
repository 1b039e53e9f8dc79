#pragma once

#include "arith/terms/knowledge.h"

namespace loopwright::arith {

/// See Analyzer::simplify. An expression that is simple already is returned as the same node.
Expr simplify(Knowledge& knowledge, const Expr& expr);

/// Whether the rules and intervals alone, with no search, show that two indices are equal.
bool plainly_equal(Knowledge& knowledge, const Expr& a, const Expr& b);

}  // namespace loopwright::arith
