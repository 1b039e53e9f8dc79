// Virtual threads are threads that one real thread runs in lockstep. Their loop is moved in, to the
// statements that depend on it, so that all of them share what the others compute or fetch. Where
// that is not proved to keep the result, the loop stays where it is and runs in order.

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include <algorithm>

#include "arith/access/facts.h"
#include "ir/operators.h"
#include "transforms/gpu/lockstep.h"
#include "transforms/gpu/passes.h"
#include "transforms/gpu/temporaries.h"

namespace loopwright::gpu {
namespace {

/// `body` with the values of its pure Lets in place of their variables.
Body inline_pure_lets(const Body& body) {
  Substitution values;
  const Body without = rewrite(body, [&](const Stmt& stmt) {
    const Let* let = stmt.as<Let>();
    if (let == nullptr || !let->value.is_pure()) return Body{stmt};
    values.emplace_back(let->var, substitute(let->value, values));
    return Body{};
  });
  return substitute(without, values);
}

class VirtualLoop {
 public:
  VirtualLoop(Analyzer& analyzer, const Views& views, const Stmt& loop)
      : loop_(loop), invariance_(analyzer, views, loop) {
    for (const Buffer& buffer : allocated_in(loop)) {
      const bool on_shared = buffer.scope().kind() == Scope::Kind::shared;
      if (!invariance_.is_uniform(buffer) && !on_shared) copied_.push_back(buffer);
    }
    movable_ = can_move_in(analyzer, views);
  }

  /// Nothing if the loop must stay.
  std::optional<Body> moved_in() const {
    if (!movable_) return std::nullopt;
    const For& loop = *loop_.as<For>();
    std::vector<Var> vars;
    Body body = wrap_statements(loop.body, vars);
    for (const Buffer& buffer : copied_) {
      body = add_dimensions(body, buffer, {loop.var - loop.range.min}, {loop.range.extent});
    }
    return name_loops(body, vars);
  }

 private:
  bool can_move_in(Analyzer& analyzer, const Views& views) const {
    const Range& range = loop_.as<For>()->range;
    bool movable = range.extent.as_int().value_or(0) > 0 && range.min.is_pure();
    walk_pruned(loop_, [&](const Stmt& stmt) {
      if (stmt.same_as(loop_) || invariance_.holds(stmt)) return true;
      movable = movable && !is_declaration(stmt);
      return false;
    });
    for (const Buffer& buffer : copied_) movable = movable && can_add_dimensions(loop_, buffer);
    if (!movable) return false;
    const std::vector<Access> accesses = collect_accesses({loop_}, views);
    return !search_pairs(
        accesses, [&](const Access& a, const Access& b) -> std::optional<Conflict> {
          if (absl::c_linear_search(copied_, a.buffer) || invariance_.is_uniform(a.buffer) ||
              always_commute(a, b))
            return std::nullopt;
          return find_conflict(analyzer, a, b, [](const Access& first, const Access& second) {
            return first.loops[0].var < second.loops[0].var;
          });
        });
  }

  bool all_leaves_vary(const Stmt& stmt) const {
    bool all = true;
    walk(stmt, [&](const Stmt& part) { all = all && !(is_leaf(part) && invariance_.holds(part)); });
    return all;
  }

  /// Puts a loop around each varying statement. It gets a variable of its own, which joins `vars`,
  /// but its body still uses that of the virtual loop.
  Body wrap_statements(const Body& body, std::vector<Var>& vars) const {
    const For& loop = *loop_.as<For>();
    Body result;
    for (const Stmt& stmt : body) {
      const For* inner = stmt.as<For>();
      const bool is_vector = inner != nullptr && inner->kind == LoopKind::vectorized;
      if (invariance_.holds(stmt) && !(is_vector && all_leaves_vary(stmt))) {
        result.push_back(
            map_bodies(stmt, [&](const Body& part) { return wrap_statements(part, vars); }));
        continue;
      }
      vars.push_back(loop.var.fresh(loop.var.name()));
      result.push_back(stmt.with(For{vars.back(), loop.range, {stmt}, LoopKind::unrolled}));
    }
    return result;
  }

  Body name_loops(const Body& body, const std::vector<Var>& vars) const {
    const std::unordered_set<Var> added(vars.begin(), vars.end());
    return rewrite(body, [&](const Stmt& stmt) {
      const For* loop = stmt.as<For>();
      if (loop == nullptr || !added.contains(loop->var)) return Body{stmt};
      return Body{substitute(stmt, {{loop_.as<For>()->var, loop->var}})};
    });
  }

  Stmt loop_;
  Invariance invariance_;
  std::vector<Buffer> copied_;  ///< Those of which each virtual thread needs its own copy.
  bool movable_ = false;
};

Body expand(Site& site, const Body& body) {
  Body result;
  for (const Stmt& original : body) {
    site.pass(original);
    if (!binds(original, is_virtual_axis)) {
      result.push_back(original);
      continue;
    }
    const Stmt stmt = site.descend(original, [&](const Body& part) { return expand(site, part); });
    if (stmt.kind() != StmtKind::loop || !is_virtual_axis(stmt.as<For>()->thread)) {
      result.push_back(stmt);
      continue;
    }
    For loop = *stmt.as<For>();
    loop.kind = LoopKind::serial;
    loop.thread = Thread::none;
    loop.body = distinct_nodes(inline_pure_lets(loop.body));
    const Stmt serial = stmt.with(loop);
    const std::optional<Body> moved =
        VirtualLoop(site.analyzer, site.views({serial}), serial).moved_in();
    if (!moved) {
      site.context.remark(fmt::format("the virtual threads of loop \"{}\" run one after another: "
                                      "they are not proved to be independent, or of a fixed number",
                                      loop.var.name()),
                          stmt.location());
    }
    append(result, moved.value_or(Body{serial}));
  }
  return result;
}

}  // namespace

Function expand_virtual_threads(const Function& function, PassContext& context) {
  if (!binds(function.root, is_virtual_axis)) return function;
  const Function plain = without_blocks(function, context);
  Site site(plain, context);
  return plain.with_body(expand(site, plain.body()));
}

}  // namespace loopwright::gpu
