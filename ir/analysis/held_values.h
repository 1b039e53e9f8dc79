#pragma once

#include <string>

#include "ir/traverse.h"

namespace loopwright {

/// `stmt` with what it reads from memory in variables, so that its expressions can be repeated.
/// Their lets, each called `name`, join `before`.
inline Stmt with_held_values(const Stmt& stmt, const std::string& name, Body& before) {
  const auto hold = [&](const Expr& expr) -> Expr {
    if (expr.is_pure()) return expr;
    const Var var(name, expr.type());
    before.push_back(stmt.with(Let{var, expr}));
    return var;
  };
  return map_children(stmt, hold, [](const Body& none) { return none; });
}

/// A view is evaluated where it is declared. With its position held, that can be repeated at each
/// access. Any other statement stays as it is.
inline Body with_held_position(const Stmt& stmt) {
  if (stmt.kind() != StmtKind::view) return {stmt};
  Body body;
  const Stmt view = with_held_values(stmt, stmt.as<View>()->buffer.name() + "_start", body);
  body.push_back(view);
  return body;
}

}  // namespace loopwright
