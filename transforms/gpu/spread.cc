#include "transforms/gpu/spread.h"

#include <algorithm>

#include "ir/operators.h"

namespace loopwright::gpu {
namespace {

/// A statement that is still to be put under its conditions. They start at the leaves, and rise for
/// as long as all the statements around share them.
struct Guarded {
  std::vector<Expr> guards;
  Stmt stmt;
};

bool has(const std::vector<Expr>& conditions, const Expr& wanted) {
  return std::any_of(conditions.begin(), conditions.end(),
                     [&](const Expr& condition) { return identical(condition, wanted); });
}

/// Neighbours that have the same conditions, other than those in `outer`, share an If.
Body seal(std::span<const Guarded> parts, const std::vector<Expr>& outer) {
  Body body;
  Body run;
  Expr current = bool_constant(true);
  const auto flush = [&] {
    if (run.empty()) return;
    const Location location = run[0].location();
    append(body, guarded(current, std::exchange(run, {}), location));
  };
  for (const Guarded& part : parts) {
    std::vector<Expr> own = part.guards;
    std::erase_if(own, [&](const Expr& guard) { return has(outer, guard); });
    const Expr condition = all_of(own);
    if (!identical(condition, current)) flush();
    current = condition;
    run.push_back(part.stmt);
  }
  flush();
  return body;
}

class Spreader {
 public:
  Spreader(const Lockstep& lockstep, std::vector<Reduction>& reductions)
      : lockstep_(lockstep), reductions_(reductions) {}

  void visit(const Body& body, std::vector<Guarded>& parts) {
    for (const Stmt& stmt : body) {
      const For* loop = stmt.as<For>();
      if (loop != nullptr && is_grid_axis(loop->thread)) {
        visit_bound_loop(stmt, *loop, parts);
      } else if (is_leaf(stmt)) {
        parts.push_back(leaf(stmt));
      } else {
        parts.push_back(compound(stmt));
      }
    }
  }

 private:
  struct BoundLoop {
    Var var;
    const LaunchAxis* axis;
    Expr extent;
  };

  void visit_bound_loop(const Stmt& stmt, const For& loop, std::vector<Guarded>& parts) {
    Stmt empty =
        stmt.with(For{loop.var, {header(stmt, loop.range.min), header(stmt, loop.range.extent)}});
    Body lets;
    save_loaded_range(empty, lets);
    for (const Stmt& let : lets) parts.push_back({{}, let});
    const Range& range = empty.as<For>()->range;
    const std::vector<LaunchAxis>& axes = lockstep_.axes();
    const auto axis = std::find_if(axes.begin(), axes.end(), [&](const LaunchAxis& candidate) {
      return candidate.thread == loop.thread;
    });
    loops_.push_back({loop.var, &*axis, range.extent});
    // An index that seemed to vary would keep a local array out of the registers.
    values_.emplace_back(loop.var, axis->extent.is_constant(1) ? range.min : range.min + axis->var);
    visit(loop.body, parts);
    values_.pop_back();
    loops_.pop_back();
  }

  /// What keeps `stmt` within the bound loops around it. If a loop's iterations all do the same,
  /// any thread may, so long as there is one.
  std::vector<Expr> loop_guards(const Stmt& stmt) const {
    std::vector<Expr> guards;
    for (const BoundLoop& loop : loops_) {
      if (identical(loop.extent, loop.axis->extent)) continue;
      const Expr guard =
          (lockstep_.varies(stmt, loop.var) ? Expr(loop.axis->var) : 0) < loop.extent;
      if (!guard.is_constant(1)) guards.push_back(guard);
    }
    return guards;
  }

  Guarded leaf(const Stmt& stmt) {
    Guarded part = {loop_guards(stmt), substitute(stmt, values_)};
    for (const LaunchAxis& axis : lockstep_.axes()) {
      const bool is_spread = std::any_of(loops_.begin(), loops_.end(), [&](const BoundLoop& loop) {
        return loop.axis == &axis && lockstep_.varies(stmt, loop.var);
      });
      if (!is_spread && !axis.extent.is_constant(1) &&
          lockstep_.runs_once_along(stmt, axis.thread)) {
        part.guards.push_back(axis.var == 0);
      }
    }
    std::vector<Thread> reduced = lockstep_.reduction_axes(stmt);
    if (!reduced.empty()) reductions_.push_back({part.stmt, std::move(reduced)});
    return part;
  }

  /// An expression of the control flow, which threads outside the loops around it may reach too.
  Expr header(const Stmt& stmt, const Expr& expr) const {
    const Expr value = substitute(expr, values_);
    if (value.is_pure()) return value;
    return if_then_else(all_of(loop_guards(stmt)), value, constant(value.dtype(), 0));
  }

  Guarded compound(const Stmt& stmt) {
    std::vector<std::vector<Guarded>> bodies;
    for_each_child(
        stmt, [](const Expr&) {}, [&](const Body& body) { visit(body, bodies.emplace_back()); });
    const std::vector<Expr> shared =
        has_pure_header(stmt) ? shared_guards(stmt, bodies) : std::vector<Expr>{};
    size_t next = 0;
    return {shared, map_children(
                        stmt, [&](const Expr& expr) { return header(stmt, expr); },
                        [&](const Body&) { return seal(bodies[next++], shared); })};
  }

  /// The conditions of all the work in `bodies` that use nothing that `stmt` declares.
  static std::vector<Expr> shared_guards(const Stmt& stmt,
                                         const std::vector<std::vector<Guarded>>& bodies) {
    std::optional<std::vector<Expr>> shared;
    std::vector<Var> declared;
    if (const For* loop = stmt.as<For>()) declared.push_back(loop->var);
    for (const std::vector<Guarded>& body : bodies) {
      for (const Guarded& part : body) {
        if (const Let* let = part.stmt.as<Let>()) declared.push_back(let->var);
        if (is_declaration(part.stmt)) continue;
        if (!shared) shared = part.guards;
        std::erase_if(*shared, [&](const Expr& guard) {
          return !has(part.guards, guard) || uses_any(guard, declared);
        });
      }
    }
    return shared.value_or(std::vector<Expr>{});
  }

  const Lockstep& lockstep_;
  std::vector<Reduction>& reductions_;
  std::vector<BoundLoop> loops_;
  Substitution values_;
};

}  // namespace

Body spread(const Lockstep& lockstep, const Body& region, std::vector<Reduction>& reductions) {
  std::vector<Guarded> parts;
  Spreader(lockstep, reductions).visit(region, parts);
  return seal(parts, {});
}

}  // namespace loopwright::gpu
