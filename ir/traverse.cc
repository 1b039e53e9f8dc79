#include "ir/traverse.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>

#include "ir/nodes/fields.h"
#include "ir/nodes/sketch.h"

namespace loopwright {
namespace {

bool same_stmts(const Body& a, const Body& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Stmt& x, const Stmt& y) { return x.same_as(y); });
}

struct ChildVisitor : FieldVisitor {
  void expr(const Expr& child) const { on_expr(child); }
  void body(const Body& child) const { on_body(child); }

  Callback<void(const Expr&)> on_expr;
  Callback<void(const Body&)> on_body;
};

/// Puts new children in the places of the old ones, in order.
struct ChildSetter : FieldVisitor {
  void expr(Expr& child) { child = std::move(*next_expr++); }
  void body(Body& child) { child = std::move(*next_body++); }

  Expr* next_expr;
  Body* next_body;
};

// These copy all but the bodies, which are about to be replaced and may be long.
For without_bodies(const For& loop) {
  const auto& [var, range, body, kind, thread, annotations, marks] = loop;
  return {var, range, {}, kind, thread, annotations, marks};
}
Block without_bodies(const Block& block) {
  const auto& [name, iters, body, init, predicate, reads, writes, trusted, annotations, id] = block;
  return {name, iters, {}, {}, predicate, reads, writes, trusted, annotations, id};
}
template <class Fields>
Fields without_bodies(const Fields& fields) {
  return fields;
}

/// As edit_fields(), for a visitor that sets every body.
template <class Visitor>
Stmt with_new_bodies(const Stmt& stmt, Visitor& setter) {
  return with_fields(stmt, [&](const auto& old) {
    auto fields = without_bodies(old);
    each_field(fields, setter);
    return stmt.with(std::move(fields));
  });
}

template <class Visit>
struct BodyVisitor : FieldVisitor {
  template <class AnyBody>
  void body(AnyBody& child) {
    visit(child);
  }

  Visit visit;
};

/// A template, as searches of a long body spend their time here.
template <class Visit>
void for_each_body(const Stmt& stmt, Visit visit) {
  BodyVisitor<Visit> visitor{{}, visit};
  visit_fields(stmt, visitor);
}

/// Finds the path up from the statement for which `found` holds, which has `key`.
bool find_path(Path& path, const Stmt& stmt, SearchKey key, Callback<bool(const Stmt&)> found) {
  bool done = found(stmt);
  for_each_body(stmt, [&](const Body& body) {
    done = done || std::any_of(body.begin(), body.end(), [&path, key, found](const Stmt& child) {
             return may_have(child, key) && find_path(path, child, key, found);
           });
  });
  if (done) path.push_back(stmt);
  return done;
}

Path path_to(const Stmt& root, SearchKey key, Callback<bool(const Stmt&)> found) {
  Path path;
  path.reserve(root.summary().depth);
  find_path(path, root, key, found);
  std::reverse(path.begin(), path.end());
  return path;
}

}  // namespace

void for_each_child(const Stmt& stmt, Callback<void(const Expr&)> on_expr,
                    Callback<void(const Body&)> on_body) {
  ChildVisitor visitor{{}, on_expr, on_body};
  visit_fields(stmt, visitor);
}

Stmt map_children(const Stmt& stmt, Callback<Expr(const Expr&)> on_expr,
                  Callback<Body(const Body&)> on_body) {
  absl::InlinedVector<Expr, 16> exprs;
  absl::InlinedVector<Body, 2> bodies;
  bool changed = false;
  for_each_child(
      stmt,
      [&](const Expr& child) { changed |= !exprs.emplace_back(on_expr(child)).same_as(child); },
      [&](const Body& child) {
        const Body& mapped = bodies.emplace_back(on_body(child));
        changed = changed || !same_stmts(mapped, child);
      });
  if (!changed) return stmt;
  ChildSetter setter{{}, exprs.data(), bodies.data()};
  return with_new_bodies(stmt, setter);
}

Stmt map_bodies(const Stmt& stmt, Callback<Body(const Body&)> on_body) {
  absl::InlinedVector<Body, 2> bodies;
  bool changed = false;
  for_each_body(stmt, [&](const Body& child) {
    const Body& mapped = bodies.emplace_back(on_body(child));
    changed = changed || !same_stmts(mapped, child);
  });
  if (!changed) return stmt;
  auto set = [next = bodies.data()](Body& child) mutable { child = std::move(*next++); };
  BodyVisitor<decltype(set)> setter{{}, set};
  return with_new_bodies(stmt, setter);
}

Expr map_operands(const Expr& expr, Callback<Expr(const Expr&)> on_operand) {
  absl::InlinedVector<Expr, 4> operands;
  bool changed = false;
  for (const Expr& operand : expr.operands()) {
    changed |= !operands.emplace_back(on_operand(operand)).same_as(operand);
  }
  return changed ? with_operands(expr, {operands.data(), operands.size()}) : expr;
}

void walk(const Expr& expr, Callback<void(const Expr&)> visit) {
  visit(expr);
  for (const Expr& operand : expr.operands()) walk(operand, visit);
}

void walk_pruned(const Stmt& stmt, Callback<bool(const Stmt&)> visit) {
  if (!visit(stmt)) return;
  for_each_body(stmt, [&](const Body& body) {
    for (const Stmt& child : body) walk_pruned(child, visit);
  });
}

void walk(const Stmt& stmt, Callback<void(const Stmt&)> visit) {
  walk_pruned(stmt, [&](const Stmt& node) {
    visit(node);
    return true;
  });
}

void walk_exprs(const Stmt& stmt, Callback<void(const Expr&)> visit) {
  for_each_child(
      stmt, [&](const Expr& expr) { walk(expr, visit); },
      [&](const Body& body) {
        for (const Stmt& child : body) walk_exprs(child, visit);
      });
}

Expr rewrite(const Expr& expr, Callback<Expr(const Expr&)> replace) {
  if (expr.operands().empty()) return replace(expr);
  return replace(
      map_operands(expr, [&](const Expr& operand) { return rewrite(operand, replace); }));
}

Stmt rewrite_exprs(const Stmt& stmt, Callback<Expr(const Expr&)> replace) {
  return map_children(
      stmt, [&](const Expr& expr) { return rewrite(expr, replace); },
      [&](Body body) {
        for (Stmt& child : body) child = rewrite_exprs(child, replace);
        return body;
      });
}

Body rewrite(const Body& body, Callback<Body(const Stmt&)> replace) {
  const auto rewritten = [&](const Stmt& stmt) {
    return replace(map_bodies(stmt, [&](const Body& child) { return rewrite(child, replace); }));
  };
  if (body.size() == 1) return rewritten(body[0]);
  Body result;
  result.reserve(body.size());
  for (const Stmt& stmt : body) {
    for (Stmt& made : rewritten(stmt)) result.push_back(std::move(made));
  }
  return result;
}

Path path_to(const Stmt& root, const Var& loop) {
  return path_to(root, SearchKey::of(loop), [&](const Stmt& stmt) {
    return stmt.kind() == StmtKind::loop && stmt.as<For>()->var.same_as(loop);
  });
}

Path path_to(const Stmt& root, const BlockId& block) {
  return path_to(root, SearchKey::of(block), [&](const Stmt& stmt) {
    return stmt.kind() == StmtKind::block && stmt.as<Block>()->id == block;
  });
}

Stmt replace_at(std::span<const Stmt> path, const Body& replacement) {
  const Stmt& old = path.back();
  const auto splice = [&](Body& body) {
    const auto at =
        std::find_if(body.begin(), body.end(), [&](const Stmt& stmt) { return stmt.same_as(old); });
    if (at == body.end()) return;
    if (replacement.size() == 1) {
      *at = replacement[0];
    } else {
      body.insert(body.erase(at), replacement.begin(), replacement.end());
    }
  };
  BodyVisitor<decltype(splice)> splicer{{}, splice};
  Stmt parent = edit_fields(path[path.size() - 2], splicer);
  return path.size() == 2 ? parent : replace_at(path.first(path.size() - 1), {parent});
}

}  // namespace loopwright
