#pragma once

#include <utility>
#include <vector>

#include "../runtime/callback.h"
#include "function.h"

// Walking and rewriting with lambdas. A rewrite returns an unchanged node as it is.

namespace loopwright {

/// One level of a statement: its own expressions, and its bodies in the order they run. The
/// variables that it binds and the shapes of its buffers are not among them.
void for_each_child(const Stmt& stmt, Callback<void(const Expr&)> on_expr,
                    Callback<void(const Body&)> on_body);
/// The same level, rebuilt from the callbacks' results. All expressions come before any body.
[[nodiscard]] Stmt map_children(const Stmt& stmt, Callback<Expr(const Expr&)> on_expr,
                                Callback<Body(const Body&)> on_body);
[[nodiscard]] Stmt map_bodies(const Stmt& stmt, Callback<Body(const Body&)> on_body);
[[nodiscard]] Expr map_operands(const Expr& expr, Callback<Expr(const Expr&)> on_operand);

/// Visits every node, parents first.
void walk(const Expr& expr, Callback<void(const Expr&)> visit);
void walk(const Stmt& stmt, Callback<void(const Stmt&)> visit);
/// Visits statements, parents first, and skips what is below one for which `visit` returns false.
void walk_pruned(const Stmt& stmt, Callback<bool(const Stmt&)> visit);
/// Visits every expression node of every statement.
void walk_exprs(const Stmt& stmt, Callback<void(const Expr&)> visit);

/// Replaces every node by the callback's result, children first.
[[nodiscard]] Expr rewrite(const Expr& expr, Callback<Expr(const Expr&)> replace);
[[nodiscard]] Stmt rewrite_exprs(const Stmt& stmt, Callback<Expr(const Expr&)> replace);
/// A statement is replaced by any number of them; `return Body{stmt}` keeps it.
[[nodiscard]] Body rewrite(const Body& body, Callback<Body(const Stmt&)> replace);

/// Variables and what replaces them, all at once.
using Substitution = std::vector<std::pair<Var, Expr>>;
/// Replaces uses of variables, and folds constants in the expressions that change.
[[nodiscard]] Expr substitute(const Expr& expr, const Substitution& values);
[[nodiscard]] Stmt substitute(const Stmt& stmt, const Substitution& values);
[[nodiscard]] Body substitute(const Body& body, const Substitution& values);

/// Replaces buffers by others of the same rank and dtype, in declarations too.
[[nodiscard]] Stmt map_buffers(const Stmt& stmt, Callback<Buffer(const Buffer&)> replace);
[[nodiscard]] Stmt replace_buffer(const Stmt& stmt, const Buffer& from, const Buffer& to);
/// Sends the loads, stores and addresses of `from` to `to`, at the indices that `map` gives.
/// Declarations, declared regions, views, copies and raw pointers are left to the caller.
[[nodiscard]] Stmt redirect_accesses(const Stmt& stmt, const Buffer& from, const Buffer& to,
                                     Callback<std::vector<Expr>(std::span<const Expr>)> map);

/// A copy in which every variable, buffer and block that `body` declares is a new one. Code must
/// go through this to appear twice in a function.
[[nodiscard]] Body duplicate(const Body& body);

/// Whether the node uses the variable or buffer, at any depth. Declaring one is no use of it.
bool uses(const Expr& expr, const Var& var);
bool uses(const Stmt& stmt, const Var& var);
bool uses(const Expr& expr, const Buffer& buffer);
bool uses(const Stmt& stmt, const Buffer& buffer);
/// The variables that occur and are not bound inside, in order of first use.
std::vector<Var> free_vars(const Expr& expr);
std::vector<Var> free_vars(const Stmt& stmt);
/// The buffers that the statement uses, at any depth, in order of first use.
std::vector<Buffer> used_buffers(const Stmt& stmt);

/// Statements from an ancestor down to a descendant, both included.
using Path = std::vector<Stmt>;
/// The path from `root` to a loop or a block; empty if it is not there.
Path path_to(const Stmt& root, const Var& loop);
Path path_to(const Stmt& root, const BlockId& block);
/// The root of `path`, with the path's last statement replaced. The path has two or more.
[[nodiscard]] Stmt replace_at(std::span<const Stmt> path, const Body& replacement);

}  // namespace loopwright
