#include "transforms/gpu/converge.h"

#include <fmt/core.h>

#include <unordered_set>

#include "arith/access/facts.h"
#include "ir/operators.h"

namespace loopwright::gpu {
namespace {

/// The widest constant range that a loop is padded to. The bounds of a type are no use.
constexpr int64_t kMaxPaddedExtent = 1 << 20;

class Converger {
 public:
  Converger(Analyzer& analyzer, const Views& views, const Launch& launch,
            Callback<bool(const Stmt&)> is_collective)
      : analyzer_(analyzer), views_(views), is_collective_(is_collective) {
    for (const LaunchAxis& axis : launch.axes) {
      if (is_thread_axis(axis.thread)) divergent_.insert(axis.var);
    }
  }

  /// `body` under `guard`, but for its collective statements.
  Body push(const Body& body, const Expr& guard) {
    Body result;
    Body run;
    for (const Stmt& stmt : body) {
      if (!is_declaration(stmt) && !holds_collective(stmt)) {
        run.push_back(stmt);
        continue;
      }
      append(result, guarded(guard, std::exchange(run, {})));
      append(result, enter(stmt, guard));
    }
    append(result, guarded(guard, std::move(run)));
    return result;
  }

 private:
  bool holds_collective(const Stmt& stmt) const {
    bool found = false;
    walk_pruned(stmt, [&](const Stmt& part) { return !(found = found || is_collective_(part)); });
    return found;
  }

  /// Threads that read one address outside local memory agree, since the kernel has no race.
  bool diverges(const Expr& expr) const {
    bool found = false;
    walk(expr, [&](const Expr& node) {
      const Op op = node.op();
      found = found || op == Op::call_extern || op == Op::intrinsic ||
              (op == Op::var && divergent_.contains(Var::from(node))) ||
              (op == Op::load && !is_shared_along(views_.owner(node.buffer()), Thread::thread_x));
    });
    return found;
  }

  /// Declares `var`, reading memory only where `guard` holds.
  Stmt define(const Stmt& place, const Var& var, Expr value, const Expr& guard) {
    if (!value.is_pure()) value = if_then_else(guard, value, constant(value.dtype(), 0));
    if (diverges(value)) divergent_.insert(var);
    Stmt let = place.with(Let{var, value});
    pass_over(analyzer_, let);
    return let;
  }

  /// A pure expression with the value that `value` has now. What defines it joins `before`.
  Expr saved(const Stmt& place, const Expr& value, const Expr& guard, Body& before) {
    if (value.is_pure()) return value;
    const Var var(value.dtype() == boolean ? "taken" : "bound", value.type());
    before.push_back(define(place, var, value, guard));
    return var;
  }

  Body enter(const Stmt& stmt, const Expr& guard) {
    if (is_collective_(stmt)) return {stmt};
    if (const auto* let = stmt.as<Let>()) return {define(stmt, let->var, let->value, guard)};
    if (const auto* loop = stmt.as<For>()) return enter_loop(stmt, *loop, guard);
    const auto* branch = stmt.as<If>();
    const bool stays = branch == nullptr || (!diverges(branch->condition) &&
                                             (branch->condition.is_pure() || guard.is_constant(1)));
    if (stays) return {descend(stmt, guard)};
    Body result;
    const Expr condition = saved(stmt, branch->condition, guard, result);
    append(result, push(branch->then_body, guard && condition));
    append(result, push(branch->else_body, guard && !condition));
    return result;
  }

  Body enter_loop(const Stmt& stmt, For loop, Expr guard) {
    Body result;
    if (loop.kind == LoopKind::vectorized) loop.kind = LoopKind::serial;
    loop.range.min = saved(stmt, loop.range.min, guard, result);
    loop.range.extent = saved(stmt, loop.range.extent, guard, result);
    if (diverges(loop.range.min) || diverges(loop.range.extent)) {
      guard = guard && in_range(loop.var, loop.range);
      loop.range = padded(loop, stmt.location());
    }
    result.push_back(descend(stmt.with(std::move(loop)), guard));
    return result;
  }

  Range padded(const For& loop, const Location& location) {
    const std::optional<int64_t> first = analyzer_.bounds(loop.range.min).min;
    const std::optional<int64_t> extent =
        first ? analyzer_.bounds(loop.range.min + loop.range.extent - *first).max : std::nullopt;
    if (extent && *extent <= kMaxPaddedExtent) return {*first, *extent};
    throw Error(ErrorCode::refused,
                fmt::format("the threads of a block must meet at a barrier in loop \"{}\", but "
                            "they may run it a different number of times",
                            loop.var.name()))
        .at(location)
        .with_help("give the loop a range that is the same for all threads, and test inside it");
  }

  Stmt descend(const Stmt& stmt, const Expr& guard) {
    return map_bodies(stmt, [&](const Body& body) {
      const Analyzer::Frame frame(analyzer_);
      enter_body(analyzer_, stmt, body);
      return push(body, guard);
    });
  }

  Analyzer& analyzer_;
  const Views& views_;
  Callback<bool(const Stmt&)> is_collective_;
  std::unordered_set<Var> divergent_;
};

}  // namespace

Stmt converge(Analyzer& analyzer, const Views& views, const Stmt& launch,
              Callback<bool(const Stmt&)> is_collective) {
  Converger converger(analyzer, views, *launch.as<Launch>(), is_collective);
  return map_bodies(launch, [&](const Body& body) {
    const Analyzer::Frame frame(analyzer);
    enter_body(analyzer, launch, body);
    return converger.push(body, bool_constant(true));
  });
}

}  // namespace loopwright::gpu
