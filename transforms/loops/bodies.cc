#include "transforms/loops/bodies.h"

#include "arith/access/facts.h"

namespace loopwright {

Body flat_map(const Body& body, Callback<Body(const Stmt&)> replace) {
  if (body.size() == 1) return replace(body[0]);
  Body result;
  result.reserve(body.size());
  for (const Stmt& stmt : body) append(result, replace(stmt));
  return result;
}

Body flat_map(Analyzer& analyzer, const Body& body, Callback<Body(const Stmt&)> replace) {
  const Analyzer::Frame frame(analyzer);
  return flat_map(body, [&](const Stmt& stmt) {
    Body result = replace(stmt);
    pass_over(analyzer, stmt);
    return result;
  });
}

Stmt map_nested(const Stmt& stmt, Callback<Body(const Stmt&)> replace) {
  return map_bodies(stmt, [&](const Body& body) { return flat_map(body, replace); });
}

Body guarded(const Expr& condition, Body body, const Location& location) {
  if (condition.is_constant(1)) return body;
  if (condition.is_constant(0) || (body.empty() && !condition.has_effect())) return {};
  return {Stmt(If{condition, std::move(body), {}}, location)};
}

Stmt for_each_element(const Buffer& buffer, const Location& location,
                      Callback<Store(const std::vector<Expr>& indices)> make) {
  std::vector<Expr> indices;
  for (size_t axis = 0; axis < buffer.rank(); ++axis) {
    indices.push_back(Var("i" + std::to_string(axis)));
  }
  Stmt stmt(make(indices), location);
  for (size_t axis = indices.size(); axis-- > 0;) {
    stmt = Stmt(For{Var::from(indices[axis]), {0, buffer.shape()[axis]}, {stmt}}, location);
  }
  return stmt;
}

bool is_declaration(const Stmt& stmt) {
  const StmtKind kind = stmt.kind();
  return kind == StmtKind::let || kind == StmtKind::alloc || kind == StmtKind::view;
}

int64_t count_statements(const Body& body) {
  int64_t count = 0;
  for (const Stmt& stmt : body) walk(stmt, [&](const Stmt&) { ++count; });
  return count;
}

bool is_innermost(const For& loop) {
  return std::none_of(loop.body.begin(), loop.body.end(),
                      [](const Stmt& stmt) { return stmt.contains(StmtKind::loop); });
}

bool holds_vectorized_loop(const Body& body) {
  bool found = false;
  for (const Stmt& root : body) {
    walk_pruned(root, [&](const Stmt& stmt) {
      const For* loop = stmt.as<For>();
      found = found || (loop != nullptr && loop->kind == LoopKind::vectorized);
      return !found && stmt.contains(StmtKind::loop);
    });
  }
  return found;
}

bool uses_any(const Expr& expr, std::span<const Var> vars) {
  return std::any_of(vars.begin(), vars.end(), [&](const Var& var) { return uses(expr, var); });
}

}  // namespace loopwright
