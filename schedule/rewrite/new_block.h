#pragma once

#include <span>
#include <vector>

#include "schedule/primitive.h"

// Blocks for code that a step has written over the variables of loops.

namespace loopwright {

/// An iterator that stands for `var`, and is bound to it.
BlockIter iterator_for(const Var& var, const Range& range, IterKind kind = IterKind::spatial);
/// One for each loop among `stmts`.
std::vector<BlockIter> iterators_for(std::span<const Stmt> stmts);
/// One for each loop around the end of `path`, within its scope, whose variable `code` uses.
std::vector<BlockIter> iterators_around(std::span<const Stmt> path, const Body& code);

/// `block` at the place of `model`, with a new variable in the place of each iterator's.
Stmt with_own_iterators(const Stmt& model, Block block);
/// `inner` in a serial loop for each of `iters`, over its variable.
Stmt in_loops(std::span<const BlockIter> iters, Stmt inner);
/// A nest that declares nothing twice: the block, in loops for all but its first `outer` iterators.
Stmt new_nest(const Stmt& model, Block block, size_t outer = 0);
BlockRef handle_in(const Stmt& nest);

/// The extent of a buffer's dimension that has an element for each iteration of `range`.
Expr dimension_for(const Function& function, const Range& range);

/// Replaces the end of `path`. The temporaries are new in each iteration of a loop right around it.
void replace_with_temporaries(Call& call, std::span<const Stmt> path, const Body& replacement,
                              const std::vector<Buffer>& temporaries);

}  // namespace loopwright
