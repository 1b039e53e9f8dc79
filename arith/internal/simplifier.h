#pragma once

#include "loopwright/arith/internal/knowledge.h"

namespace loopwright::arith {

/// See Analyzer::simplify. An expression that is simple already is returned as the same node.
Expr simplify(Knowledge& knowledge, const Expr& expr);

}  // namespace loopwright::arith
