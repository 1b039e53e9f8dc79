#include "transforms/loops/full_tiles.h"

#include "ir/operators.h"
#include "transforms/loops/bodies.h"
#include "transforms/loops/monotone.h"

// A guard's tile is the innermost loops that it uses: those that are vectorized, unrolled or
// threads, or else the innermost one if its extent is constant. The guard is decided for the whole
// tile at the next loop that it uses, which makes the part left to the edge as small as it can be.

namespace loopwright {
namespace {

class ConditionFinder {
 public:
  ConditionFinder(const VersionPoint& point, std::span<const Var> declared)
      : point_(point), hidden_(declared.begin(), declared.end()) {}

  void visit(const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    if (const Let* let = stmt.as<Let>()) hidden_.push_back(let->var);
    if (loop != nullptr) {
      visit_extent(*loop);
      loops_.push_back(loop);
      loop_vars_.push_back(loop->var);
    } else if (const If* branch = stmt.as<If>()) {
      add_condition(branch->condition);
    }
    for_each_child(
        stmt,
        [&](const Expr& expr) {
          if (loop == nullptr) visit(expr);
        },
        [&](const Body& body) {
          for (const Stmt& child : body) visit(child);
        });
    if (loop == nullptr) return;
    loops_.pop_back();
    loop_vars_.pop_back();
  }

  std::vector<Expr> take() { return std::move(found_); }

 private:
  void visit(const Expr& root) {
    walk(root, [&](const Expr& expr) {
      const Op op = expr.op();
      if (op == Op::let) hidden_.push_back(Var::from(expr.operand(0)));
      if (op == Op::if_then_else) add_condition(expr.operand(0));
      if (const std::optional<Expr> inactive = unclamped(expr, loop_vars_))
        add_guard(*inactive, true);
    });
  }

  /// An extent such as min(16, n - 16 * tile).
  void visit_extent(const For& loop) {
    const Expr& extent = loop.range.extent;
    const bool wants_constant =
        loop.kind == LoopKind::vectorized || loop.kind == LoopKind::unrolled;
    if (!wants_constant || extent.as_int()) return;
    walk(extent, [&](const Expr& expr) {
      if (expr.op() != Op::min && expr.op() != Op::max) return;
      const size_t limit = free_of_loops(expr.operand(0)) ? 0 : 1;
      const Expr& a = expr.operand(limit);
      const Expr& b = expr.operand(1 - limit);
      const bool is_tile_size = expr.op() == Op::min && a.as_int() && expr.same_as(extent);
      add_guard((expr.op() == Op::max || is_tile_size) ? a <= b : b <= a, true);
    });
  }

  bool free_of_loops(const Expr& expr) const {
    return expr.as_int() || (!uses_any(expr, point_.vars) && !varies_inside(expr));
  }

  bool varies_inside(const Expr& expr) const { return uses_any(expr, loop_vars_); }

  void add_condition(const Expr& condition) {
    const std::vector<Expr> guards = conjuncts(condition);
    const bool hot = !loops_.empty() && is_innermost(*loops_.back());
    // An equality, as in the condition of an init, seldom holds.
    std::vector<Expr> equalities;
    for (const Expr& guard : guards) {
      if (guard.op() == Op::eq) {
        equalities.push_back(guard);
      } else {
        add_guard(guard, hot);
      }
    }
    if (!equalities.empty() && hot && !varies_inside(all_of(equalities))) {
      add_guard(!all_of(equalities), hot);
    }
  }

  /// A guard with no tile is worth a version only if `hot`.
  void add_guard(const Expr& guard, bool hot) {
    if (!guard.is_pure() || guard.type().lanes != 1) return;
    std::optional<Expr> condition = guard;
    bool has_tile = false;
    for (auto inner = loops_.rbegin(); inner != loops_.rend() && condition; ++inner) {
      const For& loop = **inner;
      if (!uses(*condition, loop.var)) continue;
      const bool plain = loop.kind == LoopKind::serial;
      if (loop.kind == LoopKind::parallel || (plain && (has_tile || !loop.range.extent.as_int()))) {
        return;
      }
      has_tile = true;
      condition = throughout(*condition, {{{loop.var, loop.range}}});
    }
    if (condition) condition = throughout(*condition, point_.threads);
    if (!condition || !(has_tile || hot) || uses_any(*condition, hidden_)) return;
    if (point_.outermost || uses_any(*condition, point_.vars)) found_.push_back(*condition);
  }

  const VersionPoint& point_;
  std::vector<Var> hidden_;  ///< Bound by Lets inside, so unknown at the point.
  std::vector<const For*> loops_;
  std::vector<Var> loop_vars_;
  std::vector<Expr> found_;
};

}  // namespace

std::vector<Expr> full_tile_conditions(const Stmt& stmt, const VersionPoint& point,
                                       std::span<const Var> declared) {
  ConditionFinder finder(point, declared);
  finder.visit(stmt);
  return finder.take();
}

}  // namespace loopwright
