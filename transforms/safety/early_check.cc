// The check gets a copy of the loops that it leaves, without those that only repeat it:
//
//     for k in range(64):                     for t in range(4):
//       for t in range(4):           =>         if not in_bounds(Id[t], 1000): stop()
//         Y[t] += E[Id[t], k]                 for k in range(64): ...
//
// The copy runs in exactly the cases in which the access would, so it fails no good call and its
// own loads are as safe as the program's.

#include "transforms/safety/early_check.h"

#include <algorithm>

#include "arith/int_set.h"
#include "ir/instructions/bounds_check.h"
#include "ir/operators.h"
#include "transforms/loops/bodies.h"
#include "transforms/loops/monotone.h"

namespace loopwright::safety {
namespace {

using Kind = Trail::Step::Kind;

/// A limit in the loops from one step of a trail on.
struct Nest {
  std::vector<AccessLoop> loops;
  std::vector<Expr> guards;  ///< Pure.
  Expr tests = true;         ///< The conditions that read data, in order.
  Expr index;
  Expr extent;

  Nest(Trail& trail, size_t from, const Limit& limit) {
    const Var lane("lane");
    index = trail.resolved(trail.lane_of(limit.index, lane), from);
    // A table of pages is read at a quotient, which the inner loops often leave alone.
    index = trail.resolved(rewrite(index,
                                   [&](const Expr& node) {
                                     if (node.op() != Op::load) return node;
                                     return map_operands(node, [&](const Expr& at) {
                                       return at.is_pure() ? trail.simplify(at) : at;
                                     });
                                   }),
                           from);
    extent = trail.resolved(limit.extent, from);
    const auto add = [&](const Expr& condition) {
      const Expr plain = trail.resolved(trail.lane_of(condition, lane), from);
      if (plain.is_pure()) return guards.push_back(plain);
      tests = tests && plain;
    };
    for (size_t at = from; at < trail.size(); ++at) {
      const Trail::Step& step = trail[at];
      if (step.kind == Kind::condition) add(step.expr);
      if (step.kind != Kind::loop) continue;
      loops.push_back(
          {step.var,
           {trail.resolved(step.range.min, from), trail.resolved(step.range.extent, from)}});
    }
    add(limit.when);
    if (const int lanes = trail.lanes_around(limit.index); lanes > 1)
      loops.push_back({lane, {0, lanes}});
  }

  Expr failure() const { return tests && !in_range(index, {0, extent}); }
  bool shapes_a_loop(const Var& var) const {
    return std::any_of(loops.begin(), loops.end(), [&](const AccessLoop& loop) {
      return uses(loop.range.min, var) || uses(loop.range.extent, var);
    });
  }
};

/// Whether the nest's expressions have the same values before `stmt` as they have inside it.
bool can_precede(Trail& trail, const Nest& nest, const Stmt& stmt) {
  const Expr failure = nest.failure();
  const auto is_fixed = [](const AccessLoop& loop) {
    return loop.range.min.is_pure() && loop.range.extent.is_pure();
  };
  // The range of the outermost loop is evaluated at that place anyway.
  const Range& outermost = nest.loops[0].range;
  if (trail.may_change(failure, stmt) || outermost.min.has_effect() ||
      outermost.extent.has_effect() ||
      !std::all_of(nest.loops.begin() + 1, nest.loops.end(), is_fixed)) {
    return false;
  }
  bool in_scope = true;
  walk(stmt, [&](const Stmt& inner) {
    if (const Alloc* alloc = inner.as<Alloc>()) in_scope &= !uses(failure, alloc->buffer);
    if (const View* view = inner.as<View>()) in_scope &= !uses(failure, view->buffer);
  });
  return in_scope;
}

/// Whether the nest makes a load that only a check before `loop` keeps in bounds. It then has to
/// stay behind that check.
bool relies_on_check_before(const Stmt& loop, const Nest& nest, const Trail& trail,
                            std::span<const EarlyCheck> earlier) {
  const Expr all = all_of(nest.guards) && nest.failure();
  return std::ranges::any_of(earlier, [&](const EarlyCheck& check) {
    return check.before.same_as(loop) &&
           ((check.buffer.defined() && trail.reads(all, check.buffer)) ||
            (check.passed.defined() && uses(all, check.passed)));
  });
}

/// Whether the limit holds in all iterations of `loop` if it does in the first and the last.
bool ends_suffice(Trail& trail, const Nest& nest, const AccessLoop& loop) {
  if (uses(nest.tests && all_of(nest.guards), loop.var) || nest.shapes_a_loop(loop.var))
    return false;
  const std::optional<Expr> step = slope(nest.index, loop.var);
  // Data could make the last index overflow, and so come back into bounds.
  if (trail.depends_on_data(loop.range.extent) && !(step && step->is_constant(1)) &&
      !trail.proves(loop.range.extent <= int64_t{1} << 32)) {
    return false;
  }
  if (step && !uses(nest.extent, loop.var)) return true;
  if (!loop.range.min.is_pure() || !loop.range.extent.is_pure()) return false;
  const Expr holds = in_range(nest.index, {0, nest.extent});
  const auto at = [&](const Expr& value) { return substitute(holds, {{loop.var, value}}); };
  // A new variable, since the trail may know more of the loop's own than its range.
  const Var any("any");
  return trail.proves(!in_range(any, loop.range) || !at(loop.range.min) ||
                      !at(loop.range.min + loop.range.extent - 1) || at(any));
}

/// Removes the loops that only repeat the check, and cuts those to two iterations whose ends
/// suffice.
void thin_out(Trail& trail, Analyzer& facts, Nest& nest) {
  for (size_t at = nest.loops.size(); at-- > 0;) {
    const AccessLoop loop = nest.loops[at];
    if (nest.shapes_a_loop(loop.var)) continue;
    if (uses(nest.failure(), loop.var)) {
      if (!ends_suffice(trail, nest, loop)) continue;
      const Var end("end");
      const Substitution ends = {{loop.var, loop.range.min + end * (loop.range.extent - 1)}};
      nest.index = substitute(nest.index, ends);
      nest.extent = substitute(nest.extent, ends);
      nest.loops[at] = {end, {0, 2}};
      nest.guards.push_back(loop.range.extent > 0);
      continue;
    }
    std::vector<Expr> guards = nest.guards;
    const auto own = std::stable_partition(
        guards.begin(), guards.end(), [&](const Expr& guard) { return !uses(guard, loop.var); });
    const std::optional<Expr> runs =
        own == guards.end()
            ? loop.range.extent > 0
            : eliminate(facts, {&loop.var, 1},
                        in_range(loop.var, loop.range) && all_of({own, guards.end()}));
    if (!runs) continue;
    guards.erase(own, guards.end());
    guards.push_back(*runs);
    nest.guards = std::move(guards);
    nest.loops.erase(nest.loops.begin() + static_cast<ptrdiff_t>(at));
  }
}

bool keeps(const Nest& nest, const Var& var) {
  return std::any_of(nest.loops.begin(), nest.loops.end(),
                     [&](const AccessLoop& loop) { return loop.var.same_as(var); });
}

Body in_loops(const Nest& nest, const Stmt& innermost) {
  Body body = guarded(all_of(nest.guards), {innermost}, innermost.location());
  for (size_t at = nest.loops.size(); at-- > 0;)
    body = {innermost.with(For{nest.loops[at].var, nest.loops[at].range, std::move(body)})};
  return duplicate(body);
}

/// The nest with the loop along which its loads are contiguous innermost, if it can move there.
Nest in_memory_order(Nest nest) {
  Expr last;
  walk(nest.index, [&](const Expr& node) {
    if (node.op() == Op::load && !node.operands().empty()) last = node.operands().back();
  });
  const auto is_outer = [&](const AccessLoop& loop) {
    const std::optional<Expr> step = last.defined() ? slope(last, loop.var) : std::nullopt;
    return !step || !step->is_constant(1) || nest.shapes_a_loop(loop.var);
  };
  std::vector<AccessLoop> loops = nest.loops;
  std::stable_partition(loops.begin(), loops.end(), is_outer);
  nest.loops = std::move(loops);
  return nest;
}

/// Where there are loops, they first only gather whether anything fails. That takes no branch, so
/// it becomes vector code.
Body code_of(const Nest& nest, const CheckSite& site) {
  const Expr fails = nest.tests && !BoundsCheck{nest.index, nest.extent, site}.call();
  const Stmt test(If{fails, {stop_statement()}}, site.location);
  if (nest.loops.empty()) return in_loops(nest, test);
  const Buffer failed("failed", i32, {1}, "local");
  Body code = {test.with(Alloc{failed}), test.with(Store{failed, {0}, constant(i32, 0)})};
  append(code, in_loops(in_memory_order(nest),
                        test.with(Store{failed, {0}, failed(0) | cast(i32, nest.failure())})));
  code.push_back(test.with(If{failed(0) != 0, in_loops(nest, test)}));
  return code;
}

}  // namespace

std::optional<EarlyCheck> check_early(Trail& trail, Analyzer& facts, const Limit& limit,
                                      const CheckSite& site, std::span<const EarlyCheck> earlier) {
  std::optional<std::pair<Stmt, Nest>> best;
  for (size_t at = trail.size(); at-- > 0;) {
    if (trail[at].kind != Kind::loop) continue;
    const Stmt& stmt = trail[at].loop;
    const For* loop = stmt.as<For>();
    Nest nest(trail, at, limit);
    if (loop == nullptr || !can_precede(trail, nest, stmt)) break;
    const bool is_last = relies_on_check_before(stmt, nest, trail, earlier);
    thin_out(trail, facts, nest);
    const bool is_kept = keeps(nest, loop->var);
    // The threads share the work of a check that varies with their loop.
    if (is_kept && loop->kind == LoopKind::parallel) break;
    // Longer loops pay better for gathering the outcome first.
    const bool has_loops = best && !best->second.loops.empty();
    if (!is_kept || has_loops || loop->kind == LoopKind::vectorized ||
        trail.lanes_around(limit.index) > 1)
      best.emplace(stmt, std::move(nest));
    if (is_last) break;
  }
  if (!best) return std::nullopt;
  const Nest& nest = best->second;
  Expr failure = all_of(nest.guards) && nest.failure();
  for (const AccessLoop& loop : nest.loops) failure = in_range(loop.var, loop.range) && failure;
  return EarlyCheck{best->first, code_of(nest, site), failure, limit.buffer};
}

std::optional<EarlyCheck> check_early_in_thread(Trail& trail, Analyzer& facts, const Limit& limit,
                                                const CheckSite& site,
                                                std::span<const EarlyCheck> earlier) {
  if (trail.lanes_around(limit.index) > 1) return std::nullopt;
  std::optional<std::pair<Stmt, Nest>> best;
  bool can_go_on = true;
  for (size_t at = trail.size(); at-- > 0;) {
    if (trail[at].kind != Kind::loop) continue;
    const Stmt& stmt = trail[at].loop;
    if (stmt.kind() == StmtKind::launch || stmt.as<For>()->kind == LoopKind::thread_bound) {
      if (!best) break;
      const Nest& nest = best->second;
      const Expr runs = all_of(nest.guards) && nest.tests;
      EarlyCheck check = {best->first,
                          {},
                          runs && !in_range(nest.index, {0, nest.extent}),
                          limit.buffer,
                          Var("passed", boolean),
                          Var("index")};
      const Expr passes = runs && BoundsCheck{check.index, nest.extent, site}.call();
      check.code = {Stmt(Let{check.index, if_then_else(runs, nest.index, 0)}, site.location),
                    Stmt(Let{check.passed, passes}, site.location)};
      return check;
    }
    if (!can_go_on) continue;
    Nest nest(trail, at, limit);
    can_go_on = can_precede(trail, nest, stmt);
    if (can_go_on) thin_out(trail, facts, nest);
    can_go_on = can_go_on && nest.loops.empty();
    if (can_go_on) best.emplace(stmt, nest);
    can_go_on = can_go_on && !relies_on_check_before(stmt, nest, trail, earlier);
  }
  // Lowering is left to bind the loops of this nest, and must find nothing between them.
  return std::nullopt;
}

}  // namespace loopwright::safety
