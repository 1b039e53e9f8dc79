#pragma once

#include "ir/function.h"

// When a block's init runs. The interpreter, the analyses and lowering all take it from here.

namespace loopwright {

/// Whether every reduce iterator of `block` is at the start of its domain; over its iterators.
Expr init_condition(const Block& block);

/// Whether `loop` is a reduction loop of `block`: it feeds a reduce iterator and no other.
bool reduces_over(const Block& block, const Var& loop);

/// The init of the block `stmt` as a block of its own, with `body` as its body and no reduce
/// iterators. It keeps the identity of `stmt`, and has no annotations unless they are given.
Stmt init_block(const Stmt& stmt, Body body, Expr predicate, Annotations annotations = {});

/// What runs in place of the loop at the end of `path` when that loop is empty: the inits of the
/// blocks that reduce over it, once per spatial point. The result has no init of its own, and
/// declares nothing that the loop declares. `path` need only hold the loops around it.
Body empty_reduction_inits(std::span<const Stmt> path);

/// The same program with no init: each becomes an `if` at the start of its block, and each
/// reduction loop whose extent is not a positive constant is preceded by an `if` for the empty
/// case.
Body expand_inits(const Body& body);

}  // namespace loopwright
