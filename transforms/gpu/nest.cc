#include "transforms/gpu/nest.h"

#include <absl/algorithm/container.h>

#include <algorithm>

#include "arith/access/facts.h"
#include "ir/analysis/init.h"
#include "ir/instructions/intrinsic.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"

namespace loopwright::gpu {

Function without_blocks(const Function& function, PassContext& context) {
  const Function plain = expand_copies(function, context);
  const auto has_block = [](const Stmt& stmt) { return stmt.contains(StmtKind::block); };
  if (std::none_of(plain.body().begin(), plain.body().end(), has_block)) return plain;
  return remove_blocks(plain.with_body(expand_inits(plain.body())), context);
}

Body distinct_nodes(const Body& body) {
  return rewrite(body, [](const Stmt& stmt) -> Body {
    if (const auto* write = stmt.as<Store>()) return {stmt.with(*write)};
    if (const auto* call = stmt.as<Evaluate>()) return {stmt.with(*call)};
    return {stmt};
  });
}

Stmt grouped(Body body) { return Block{.name = "group", .body = std::move(body)}; }

bool binds(const Stmt& stmt, bool (*wanted)(Thread)) {
  bool found = false;
  walk_pruned(stmt, [&](const Stmt& inner) {
    const For* loop = inner.as<For>();
    found = found || (loop != nullptr && wanted(loop->thread));
    return !found && inner.contains(StmtKind::loop);
  });
  return found;
}

bool is_leaf(const Stmt& stmt) {
  return stmt.kind() == StmtKind::store || stmt.kind() == StmtKind::evaluate;
}

bool has_pure_header(const Stmt& stmt) {
  bool pure = true;
  for_each_child(
      stmt, [&](const Expr& expr) { pure = pure && expr.is_pure(); }, [](const Body&) {});
  return pure;
}

int threads_together(const Stmt& stmt) {
  const auto* call = stmt.as<Evaluate>();
  if (call == nullptr || call->value.op() != Op::intrinsic) return 1;
  return find_intrinsic(call->value.name())->threads;
}

void save_loaded_range(Stmt& stmt, Body& before) {
  if (stmt.kind() != StmtKind::loop || has_pure_header(stmt)) return;
  For loop = *stmt.as<For>();
  for (Expr* bound : {&loop.range.min, &loop.range.extent}) {
    if (bound->is_pure()) continue;
    const Var saved(loop.var.name() + (bound == &loop.range.min ? "_first" : "_count"));
    before.push_back(stmt.with(Let{saved, std::exchange(*bound, saved)}));
  }
  stmt = stmt.with(std::move(loop));
}

bool allocates(const Stmt& stmt, const Buffer& buffer) {
  return absl::c_linear_search(allocated_in(stmt), buffer);
}

Buffer with_scope(const Buffer& buffer, Scope scope) {
  BufferInfo info = buffer.info();
  info.scope = std::move(scope);
  return Buffer(std::move(info));
}

bool is_shared_along(const Buffer& owner, Thread axis) {
  const Scope::Kind kind = owner.scope().kind();
  return kind == Scope::Kind::global || (kind != Scope::Kind::local && is_thread_axis(axis));
}

void visit_with_facts(Analyzer& analyzer, const Body& body,
                      Callback<void(std::span<const Stmt>)> visit) {
  const Analyzer::Frame frame(analyzer);
  for (size_t at = 0; at < body.size(); ++at) {
    visit(std::span(body).subspan(at));
    for_each_child(
        body[at], [](const Expr&) {},
        [&](const Body& inner) {
          const Analyzer::Frame inside(analyzer);
          enter_body(analyzer, body[at], inner);
          visit_with_facts(analyzer, inner, visit);
        });
    pass_over(analyzer, body[at]);
  }
}

Expr extent_of(std::span<const LaunchAxis> axes, Thread axis) {
  for (const LaunchAxis& known : axes) {
    if (known.thread == axis) return known.extent;
  }
  return 1;
}

Expr count_along(std::span<const LaunchAxis> axes, bool (*wanted)(Thread)) {
  Expr count = 1;
  for (const LaunchAxis& axis : axes) {
    if (wanted(axis.thread)) count = count * axis.extent;
  }
  return count;
}

Expr position_along(std::span<const LaunchAxis> axes, bool (*wanted)(Thread)) {
  Expr position = 0;
  for (const Thread thread : {Thread::block_z, Thread::block_y, Thread::block_x, Thread::thread_z,
                              Thread::thread_y, Thread::thread_x}) {
    for (const LaunchAxis& axis : axes) {
      if (axis.thread == thread && wanted(thread)) position = position * axis.extent + axis.var;
    }
  }
  return position;
}

void Site::pass(const Stmt& stmt) {
  pass_over(analyzer, stmt);
  if (stmt.kind() == StmtKind::view) host_views.push_back(stmt);
}

Views Site::views(const Body& region) const {
  Body all = host_views;
  append(all, region);
  return Views(grouped(std::move(all)));
}

bool Site::is_shape(const Expr& expr) const {
  const auto is_known = [&](const Var& var) {
    const auto is_size = [&](const Var& size) { return size.same_as(var); };
    const auto is_scalar = [&](const Param& param) { return param.scalar.same_as(var); };
    return std::any_of(function.sizes.begin(), function.sizes.end(), is_size) ||
           std::any_of(function.params.begin(), function.params.end(), is_scalar);
  };
  const std::vector<Var> vars = free_vars(expr);
  return expr.is_pure() && std::all_of(vars.begin(), vars.end(), is_known);
}

Stmt Site::descend(const Stmt& stmt, Callback<Body(const Body&)> replace) {
  return map_bodies(stmt, [&](const Body& body) {
    const Analyzer::Frame frame(analyzer);
    enter_body(analyzer, stmt, body);
    const size_t outer_views = host_views.size();
    Body result = replace(body);
    host_views.resize(outer_views);
    return result;
  });
}

}  // namespace loopwright::gpu
