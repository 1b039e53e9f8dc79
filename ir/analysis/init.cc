#include "ir/analysis/init.h"

#include <algorithm>

#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

bool has_init(const Stmt& stmt) { return (stmt.summary().flags & detail::Summary::kInit) != 0; }

bool holds(const Body& body, const Stmt& child) {
  return std::any_of(body.begin(), body.end(),
                     [&](const Stmt& stmt) { return stmt.same_as(child); });
}

/// Whether `stmt` declares something that `users` need.
bool declares_for(const Stmt& stmt, const Body& users) {
  return std::any_of(users.begin(), users.end(), [&](const Stmt& user) {
    if (const Let* let = stmt.as<Let>()) return uses(user, let->var);
    if (const View* view = stmt.as<View>()) return uses(user, view->buffer);
    return stmt.kind() == StmtKind::alloc && uses(user, stmt.as<Alloc>()->buffer);
  });
}

/// The init of `block` as a block of its own, for when one of its reduction loops is empty. `outer`
/// are the statements around that loop, and `inner` run from the loop to the block's parent.
Stmt lone_init(const Stmt& stmt, std::span<const Stmt> outer, std::span<const Stmt> inner) {
  const Block& block = *stmt.as<Block>();
  Expr first = true;
  std::vector<Expr> guards = conjuncts(block.predicate);
  for (size_t at = 0; at < inner.size(); ++at) {
    const If* branch = inner[at].as<If>();
    if (branch == nullptr) continue;
    const bool taken = holds(branch->then_body, at + 1 < inner.size() ? inner[at + 1] : stmt);
    for (const Expr& guard : conjuncts(taken ? branch->condition : !branch->condition)) {
      guards.push_back(guard);
    }
  }
  // Guards on the reduction's own loops say nothing about the spatial points.
  for (const std::span<const Stmt> part : {outer, inner}) {
    for (const Stmt& around : part) {
      const For* loop = around.as<For>();
      if (loop == nullptr || !reduces_over(block, loop->var)) continue;
      std::erase_if(guards, [&](const Expr& guard) { return uses(guard, loop->var); });
      if (part.data() == outer.data() && !outer.empty()) {
        first = first && loop->var == loop->range.min;
      }
    }
  }
  return init_block(stmt, expand_inits(block.init), first && all_of(guards));
}

/// Puts `made` in place of `child` in `parent`, keeping only the declarations that it needs. A
/// reduction loop of `block` counts as being at its start.
Body enclose(Body made, const Stmt& parent, const Stmt& child, const Block& block) {
  for_each_child(
      parent, [](const Expr&) {},
      [&](const Body& body) {
        auto before = std::find_if(body.rbegin(), body.rend(),
                                   [&](const Stmt& stmt) { return stmt.same_as(child); });
        for (; before != body.rend(); ++before) {
          if (declares_for(*before, made)) made.insert(made.begin(), *before);
        }
      });
  const For* loop = parent.as<For>();
  if (loop == nullptr) return made;
  if (reduces_over(block, loop->var)) return substitute(made, {{loop->var, loop->range.min}});
  For kept = *loop;
  kept.body = std::move(made);
  return {parent.with(std::move(kept))};
}

/// Appends to `inits` those below the end of `inner`, which starts at the empty loop.
void collect_inits(std::span<const Stmt> outer, Path& inner, Body& inits) {
  const Stmt parent = inner.back();
  const auto visit = [&](const Stmt& stmt) {
    const Block* block = stmt.as<Block>();
    inner.push_back(stmt);
    if (block == nullptr) {
      collect_inits(outer, inner, inits);
    } else if (!block->init.empty() && reduces_over(*block, inner.front().as<For>()->var)) {
      Body made = {lone_init(stmt, outer, std::span(inner).first(inner.size() - 1))};
      for (size_t at = inner.size() - 1; at > 0; --at) {
        made = enclose(std::move(made), inner[at - 1], inner[at], *block);
      }
      for (Stmt& copy : duplicate(made)) inits.push_back(std::move(copy));
    }
    inner.pop_back();
  };
  for_each_child(
      parent, [](const Expr&) {},
      [&](const Body& body) {
        for (const Stmt& stmt : body) {
          if (has_init(stmt)) visit(stmt);
        }
      });
}

Body expand(const Body& body, Path& path) {
  Body result;
  for (const Stmt& stmt : body) {
    if (!has_init(stmt)) {
      result.push_back(stmt);
      continue;
    }
    path.push_back(stmt);
    const For* loop = stmt.as<For>();
    if (loop != nullptr && loop->range.extent.as_int().value_or(0) <= 0) {
      Body inits = empty_reduction_inits(path);
      if (!inits.empty())
        result.push_back(stmt.with(If{loop->range.extent <= 0, std::move(inits)}));
    }
    Stmt inner = map_bodies(stmt, [&](const Body& child) { return expand(child, path); });
    path.pop_back();
    if (const Block* block = inner.as<Block>(); block != nullptr && !block->init.empty()) {
      Block plain = *block;
      plain.body.insert(plain.body.begin(), stmt.with(If{init_condition(*block), block->init}));
      plain.init.clear();
      inner = stmt.with(std::move(plain));
    }
    result.push_back(std::move(inner));
  }
  return result;
}

}  // namespace

Expr init_condition(const Block& block) {
  Expr condition = bool_constant(true);
  for (const BlockIter& iter : block.iters) {
    if (iter.kind == IterKind::reduce) condition = condition && iter.var == iter.domain.min;
  }
  return condition;
}

bool reduces_over(const Block& block, const Var& loop) {
  bool feeds = false;
  for (const BlockIter& iter : block.iters) {
    if (!uses(iter.binding, loop)) continue;
    if (iter.kind != IterKind::reduce) return false;
    feeds = true;
  }
  return feeds;
}

Stmt init_block(const Stmt& stmt, Body body, Expr predicate, Annotations annotations) {
  const Block& block = *stmt.as<Block>();
  Block init{
      .name = block.name + "_init", .body = std::move(body), .annotations = std::move(annotations)};
  init.predicate = std::move(predicate);
  Substitution starts;
  for (const BlockIter& iter : block.iters) {
    if (iter.kind == IterKind::reduce) {
      starts.emplace_back(iter.var, iter.domain.min);
    } else {
      init.iters.push_back(iter);
    }
  }
  if (std::any_of(init.body.begin(), init.body.end(), has_pointer) && block.writes) {
    init.reads = std::vector<Region>();
    init.writes = block.writes;
  }
  return substitute(stmt.with(std::move(init)), starts);
}

Body empty_reduction_inits(std::span<const Stmt> path) {
  Path inner = {path.back()};
  Body inits;
  collect_inits(path.first(path.size() - 1), inner, inits);
  return inits;
}

Body expand_inits(const Body& body) {
  Path path;
  return expand(body, path);
}

}  // namespace loopwright
