#pragma once

#include <span>

#include "arith/accesses.h"
#include "ir/traverse.h"

// The facts that hold at a place in a program. Only those that no write can undo are used.

namespace loopwright {

/// Assumes the pure conjuncts of `condition`.
void assume_pure(Analyzer& analyzer, const Expr& condition);

/// Adds what holds in the statements that follow `stmt` in its body: the value of a pure Let.
void pass_over(Analyzer& analyzer, const Stmt& stmt);

/// `stmt` with each of its direct children replaced by `replace(child)`, which runs with the facts
/// that hold at that child. A pass recurses by calling this again from `replace`.
Stmt map_with_facts(Analyzer& analyzer, const Stmt& stmt, Callback<Body(const Stmt&)> replace);

}  // namespace loopwright
