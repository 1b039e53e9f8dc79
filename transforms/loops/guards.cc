#include "transforms/loops/guards.h"

#include "arith/access/facts.h"
#include "arith/simplify.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/loops/monotone.h"

namespace loopwright {
namespace {

/// A loop up to this long is likely to be unrolled or vectorized by the target's compiler.
constexpr int64_t kShortLoop = 32;
/// A vectorized loop up to this long may be a row of a register tile.
constexpr int64_t kShortVectorizedLoop = 128;

/// Whether some store of `loop` updates its own buffer.
bool accumulates(const For& loop) {
  bool found = false;
  for (const Stmt& root : loop.body) {
    walk(root, [&](const Stmt& stmt) {
      const Store* store = stmt.as<Store>();
      found |= store != nullptr && uses(store->value, store->buffer);
    });
  }
  return found;
}

bool has_conjunct(const Expr& condition, const Expr& wanted) {
  const std::vector<Expr> parts = conjuncts(condition);
  return std::any_of(parts.begin(), parts.end(),
                     [&](const Expr& part) { return identical(part, wanted); });
}

/// The pure conjuncts without which no statement of `body` does anything.
std::vector<Expr> common_guards(const Body& body) {
  std::optional<std::vector<Expr>> common;
  for (const Stmt& stmt : body) {
    if (stmt.kind() == StmtKind::alloc) continue;
    const If* branch = stmt.as<If>();
    if (branch == nullptr || !branch->else_body.empty() || branch->condition.has_effect())
      return {};
    if (!common) common = conjuncts(branch->condition);
    std::erase_if(*common, [&](const Expr& guard) {
      return !guard.is_pure() || !has_conjunct(branch->condition, guard);
    });
  }
  return common.value_or(std::vector<Expr>());
}

Body without_guard(const Body& body, const Expr& guard) {
  return flat_map(body, [&](const Stmt& stmt) -> Body {
    const If* branch = stmt.as<If>();
    if (branch == nullptr) return {stmt};
    std::vector<Expr> rest = conjuncts(branch->condition);
    std::erase_if(rest, [&](const Expr& part) { return identical(part, guard); });
    return guarded(all_of(rest), branch->then_body, stmt.location());
  });
}

class GuardHoister {
 public:
  GuardHoister(Analyzer& analyzer, Tighten tighten) : analyzer_(analyzer), tighten_(tighten) {}

  Body visit(const Stmt& original) {
    if (!original.contains(StmtKind::loop) && !original.contains(StmtKind::branch))
      return {original};
    const Stmt stmt =
        map_with_facts(analyzer_, original, [&](const Stmt& child) { return visit(child); });
    if (const If* branch = stmt.as<If>()) return {merge_nested(stmt, *branch)};
    const For* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind == LoopKind::thread_bound || !loop->range.min.is_pure() ||
        !loop->range.extent.is_pure()) {
      return {stmt};
    }
    if (loop->body.empty()) return {};
    return stmt.contains(StmtKind::branch) ? visit_loop(stmt, *loop) : Body{stmt};
  }

 private:
  static Stmt merge_nested(const Stmt& stmt, const If& outer) {
    const If* inner = outer.then_body.size() == 1 ? outer.then_body[0].as<If>() : nullptr;
    if (inner == nullptr || !outer.else_body.empty() || !inner->else_body.empty()) return stmt;
    return stmt.with(If{outer.condition && inner->condition, inner->then_body, {}});
  }

  Body visit_loop(const Stmt& stmt, For loop) {
    Body result;
    if (loop.kind != LoopKind::parallel && !loop.is_tagged()) {
      result = lift_first_iteration(loop);
    }
    std::vector<Expr> outside;
    for (const Expr& guard : common_guards(loop.body)) {
      if (!uses(guard, loop.var)) {
        outside.push_back(guard);
      } else if (const Expr first = substitute(guard, {{loop.var, loop.range.min}});
                 is_uniform(loop, guard, first)) {
        outside.push_back(first);
      } else if (!tighten(loop, guard)) {
        continue;
      }
      loop.body = without_guard(loop.body, guard);
    }
    append(result, guarded(all_of(outside), {stmt.with(std::move(loop))}, stmt.location()));
    return result;
  }

  /// Whether a choice of conditions, which no range can stand for, comes out in each iteration of
  /// an unrolled loop as in the `first`.
  bool is_uniform(const For& loop, const Expr& guard, const Expr& first) {
    if (loop.kind != LoopKind::unrolled || guard.op() != Op::logical_or) return false;
    const Analyzer::Frame frame(analyzer_);
    analyzer_.bind(loop.var, loop.range);
    return analyzer_.proves((!guard || first) && (guard || !first));
  }

  /// Narrows the range of `loop` to where `guard` holds, if that is a range and worth having.
  bool tighten(For& loop, const Expr& guard) {
    const std::optional<Expr> over = excess(guard);
    const std::optional<Expr> step = over ? slope(*over, loop.var) : std::nullopt;
    const int64_t factor = step ? step->as_int().value_or(0) : 0;
    if (factor == 0 || loop.is_tagged()) return false;
    // The guard is factor * var + rest <= 0.
    const Expr rest = substitute(*over, {{loop.var, 0}});
    Expr start = loop.range.min;
    Expr end = loop.range.min + loop.range.extent;
    if (factor > 0) {
      end = min(end, -rest / factor + 1);
    } else {
      start = max(start, ceildiv(rest, -factor));
    }
    Range range = {analyzer_.simplify(start), analyzer_.simplify(end - start)};
    if (!range.extent.as_int()) {
      const Bounds bounds = analyzer_.bounds(range.extent);
      if (bounds.min && bounds.min == bounds.max) range.extent = *bounds.min;
    }
    if (!range.extent.as_int() && !may_vary(loop, range)) return false;
    loop.range = std::move(range);
    return true;
  }

  bool may_vary(const For& loop, const Range& range) const {
    const std::optional<int64_t> extent = loop.range.extent.as_int();
    if (!extent || loop.kind == LoopKind::parallel) return true;
    if (loop.kind == LoopKind::vectorized) {
      // The lanes of a reduction's accumulators count from the loop's start.
      return tighten_ == Tighten::all_serial && *extent > kShortVectorizedLoop &&
             (identical(range.min, loop.range.min) || !accumulates(loop));
    }
    return loop.kind == LoopKind::serial &&
           (tighten_ == Tighten::all_serial || *extent > kShortLoop);
  }

  /// Takes the statement that the loop starts with, if only the first iteration runs it.
  Body lift_first_iteration(For& loop) {
    Body first;
    {
      const Analyzer::Frame frame(analyzer_);
      analyzer_.bind(loop.var, loop.range);
      first = take_first(loop.body, loop);
    }
    if (first.empty()) return {};
    first = substitute(first, {{loop.var, loop.range.min}});
    return simplify(analyzer_, guarded(loop.range.extent > 0, std::move(first)));
  }

  Body take_first(Body& body, const For& loop) {
    const If* branch = body.empty() ? nullptr : body[0].as<If>();
    if (branch == nullptr || !branch->else_body.empty() || !branch->condition.is_pure()) return {};
    const Stmt stmt = body[0];
    const Analyzer::Frame frame(analyzer_);
    analyzer_.assume(branch->condition);
    if (uses(branch->condition, loop.var) && body.size() > 1 &&
        analyzer_.proves(loop.var == loop.range.min)) {
      body.erase(body.begin());
      return {stmt};
    }
    Body rest = branch->then_body;
    Body first = take_first(rest, loop);
    if (first.empty()) return {};
    body[0] = stmt.with(If{branch->condition, std::move(rest), {}});
    return guarded(branch->condition, std::move(first), stmt.location());
  }

  Analyzer& analyzer_;
  Tighten tighten_;
};

}  // namespace

Body hoist_guards(Analyzer& analyzer, const Body& body, Tighten tighten) {
  GuardHoister hoister(analyzer, tighten);
  return flat_map(analyzer, body, [&](const Stmt& stmt) { return hoister.visit(stmt); });
}

Function hoist_guards(const Function& function, PassContext& /*context*/) {
  Analyzer analyzer(function);
  return function.with_body(hoist_guards(analyzer, function.body(), Tighten::long_loops));
}

}  // namespace loopwright
