#pragma once

#include <algorithm>
#include <iterator>

#include "arith/analyzer.h"
#include "ir/traverse.h"

// Small operations on lists of statements.

namespace loopwright {

inline void append(Body& body, Body more) {
  body.insert(body.end(), std::make_move_iterator(more.begin()),
              std::make_move_iterator(more.end()));
}

/// The statements that `replace` gives for each one of `body`, in order.
Body flat_map(const Body& body, Callback<Body(const Stmt&)> replace);
/// The same, where `replace` runs with the facts that hold at its statement.
Body flat_map(Analyzer& analyzer, const Body& body, Callback<Body(const Stmt&)> replace);
/// `stmt` with each of its direct children replaced.
Stmt map_nested(const Stmt& stmt, Callback<Body(const Stmt&)> replace);

/// `body` under `condition`, with no If where that is a constant.
Body guarded(const Expr& condition, Body body, const Location& location = {});

/// Loops over every element of `buffer`, around the store that `make` gives for their indices.
Stmt for_each_element(const Buffer& buffer, const Location& location,
                      Callback<Store(const std::vector<Expr>& indices)> make);

/// Whether the statement is a Let, an Alloc or a View.
bool is_declaration(const Stmt& stmt);

/// How many statements `body` holds, at any depth.
int64_t count_statements(const Body& body);

/// Whether `loop` holds no other loop.
bool is_innermost(const For& loop);

/// Whether `body` holds a vectorized loop, at any depth.
bool holds_vectorized_loop(const Body& body);

/// Whether `expr` uses one of `vars`.
bool uses_any(const Expr& expr, std::span<const Var> vars);

}  // namespace loopwright
