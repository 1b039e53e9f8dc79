#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/traverse.h"

// Blocks that run once at each point of their domains, as they do before any loop is scheduled.

namespace loopwright {

/// The depth in `path` of the outermost of the loops that hold nothing but its last statement, and
/// are perfectly nested; the depth of that statement if there is none.
size_t perfect_nest_depth(std::span<const Stmt> path);

/// If the block at the end of `path` has no predicate, and each of its iterators is bound to one of
/// the perfectly nested loops right around it, over its whole domain: the depth of the outermost.
/// Domains use only sizes, and an iterator with a single value needs no loop.
std::optional<size_t> plain_nest_depth(const Function& function, std::span<const Stmt> path);
/// The same, but it refuses other blocks.
size_t require_plain_nest(const Function& function, std::span<const Stmt> path);

/// Whether `expr` is the same throughout a call, so that a buffer's shape may use it.
bool is_fixed_in_call(const Function& function, const Expr& expr);

/// Adds an iterator to `block`, bound to a new loop variable over the same domain.
Var add_plain_iter(Block& block, std::string name, std::string loop_name, const Range& domain,
                   IterKind kind = IterKind::spatial);
/// `block`, all of whose iterators are from add_plain_iter(), inside their loops.
Stmt in_plain_loops(const Stmt& block);

}  // namespace loopwright
