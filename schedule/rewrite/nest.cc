#include "schedule/rewrite/nest.h"

#include <algorithm>

#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

bool any_uses(std::span<const Expr> exprs, const Var& var) {
  return std::any_of(exprs.begin(), exprs.end(), [&](const Expr& expr) { return uses(expr, var); });
}

/// Drops each of `guards` that the later ones imply.
std::vector<Expr> without_implied(Analyzer& analyzer, const std::vector<Expr>& guards) {
  const auto pure = [](const Expr& guard) { return guard.is_pure(); };
  if (guards.size() < 2 || !std::all_of(guards.begin(), guards.end(), pure)) return guards;
  const Analyzer::Frame frame(analyzer);
  std::vector<Expr> kept;
  for (auto guard = guards.rbegin(); guard != guards.rend(); ++guard) {
    if (!kept.empty() && analyzer.proves(*guard)) continue;
    kept.insert(kept.begin(), *guard);
    analyzer.assume(*guard);
  }
  return kept;
}

}  // namespace

Expr Nest::add_loop(const Expr& extent) {
  if (!keep_unit_loops_ && extent.is_constant(1)) return 0;
  loops_.push_back({Var(fmt::format("ax{}", loops_.size())), {0, extent}});
  return loops_.back().var;
}

void Nest::add_whole(const Range& domain) {
  values_.push_back(domain.min + add_loop(domain.extent));
}

void Nest::add_part(Analyzer& analyzer, const Range& domain, const Hull& hull) {
  const bool whole =
      !hull.tile.extent.is_constant(1) && analyzer.proves(hull.tile.extent >= domain.extent);
  const Expr offset = whole ? add_loop(domain.extent) : hull.tile.min + add_loop(hull.tile.extent);
  add_value(domain, domain.min + offset);
  guard(hull.lower <= offset);
  guard(offset <= hull.upper);
}

void Nest::add_value(const Range& domain, const Expr& value) {
  values_.push_back(value);
  guard(in_range(value, domain));
}

std::vector<Expr> Nest::mirror(const Access& access) {
  std::vector<AccessLoop> all = access.loops;
  all.insert(all.end(), access.elements.begin(), access.elements.end());
  std::vector<Expr> needs = access.indices;
  std::vector<AccessLoop> kept;
  std::vector<Expr> conditions = conjuncts(all_of(access.conditions));
  for (auto loop = all.rbegin(); loop != all.rend(); ++loop) {
    if (any_uses(needs, loop->var)) {
      kept.insert(kept.begin(), *loop);
      needs.insert(needs.end(), {loop->range.min, loop->range.extent});
    } else {
      std::erase_if(conditions, [&](const Expr& condition) { return uses(condition, loop->var); });
    }
  }
  Substitution values;
  for (const AccessLoop& loop : kept) {
    const Expr offset = add_loop(substitute(loop.range.extent, values));
    values.emplace_back(loop.var, substitute(loop.range.min, values) + offset);
  }
  guard(substitute(all_of(conditions), values));
  std::vector<Expr> indices;
  for (const Expr& index : access.indices) indices.push_back(substitute(index, values));
  return indices;
}

Stmt Nest::around(Analyzer& analyzer, const Stmt& block) const {
  Block fields = *block.as<Block>();
  {
    // Binding a loop says that it is not empty, which an init under it must not rely on.
    const Analyzer::Frame frame(analyzer);
    for (const AccessLoop& loop : loops_) {
      if (any_uses(guards_, loop.var)) analyzer.bind(loop.var, loop.range);
    }
    fields.predicate = all_of(without_implied(analyzer, undecided(analyzer, guards_)));
  }
  for (size_t at = 0; at < values_.size(); ++at) fields.iters[at].binding = values_[at];
  Stmt nest = block.with(std::move(fields));
  for (auto loop = loops_.rbegin(); loop != loops_.rend(); ++loop) {
    nest = block.with(For{loop->var, loop->range, {nest}});
  }
  return nest;
}

Body replaced(std::span<const Stmt> path, const Body& replacement) {
  return path.size() == 1 ? replacement : Body{replace_at(path, replacement)};
}

Body removed(std::span<const Stmt> path) {
  while (path.size() > 1) {
    const Stmt& parent = path[path.size() - 2];
    size_t children = 0;
    for_each_child(
        parent, [](const Expr&) {}, [&](const Body& body) { children += body.size(); });
    if (children > 1 || parent.kind() == StmtKind::block) break;
    path = path.first(path.size() - 1);
  }
  return replaced(path, {});
}

Stmt with_body_of(const Stmt& parent, const Stmt& child, const Body& body) {
  const Body& old = position_in(parent, child).body;
  return map_bodies(parent, [&](const Body& other) { return &other == &old ? body : other; });
}

Function with_temporaries(const Function& function, std::span<const Stmt> path, const Body& body,
                          const std::vector<Buffer>& temporaries) {
  const size_t scope = scope_depth(path);
  const std::span<const Stmt> inner = path.first(path.size() - 1).subspan(scope);
  const Stmt changed = replaced(inner, {with_body_of(inner.back(), path.back(), body)})[0];
  Block block = *changed.as<Block>();
  const bool in_init =
      &position_in(path[scope], path[scope + 1]).body == &path[scope].as<Block>()->init;
  Body& holder = in_init ? block.init : block.body;
  const auto is_alloc = [](const Stmt& stmt) { return stmt.kind() == StmtKind::alloc; };
  auto end = std::find_if_not(holder.begin(), holder.end(), is_alloc);
  for (const Buffer& buffer : temporaries) end = holder.insert(end, Alloc{buffer}) + 1;
  Function result = function;
  result.root = replaced(path.first(scope + 1), {changed.with(std::move(block))})[0];
  return result;
}

void check_stands_outside(std::span<const Stmt> path, const Stmt& code) {
  const auto refuse = [&](const std::string& name) {
    return refusal("would take block \"{}\" out of the scope of {}, which it uses",
                   block_at(path).name, name);
  };
  const std::vector<Var> outer = free_vars(path[0]);
  for (const Var& var : free_vars(code)) {
    if (!contains(outer, var)) throw refuse(var.name());
  }
  for (size_t at = 1; at < path.size(); ++at) {
    const Position position = position_in(path[at - 1], path[at]);
    for (const Stmt& earlier : std::span(position.body).first(position.index)) {
      const Buffer buffer = declared_buffer(earlier);
      if (buffer.defined() && uses(code, buffer)) throw refuse(buffer.name());
    }
  }
}

}  // namespace loopwright
