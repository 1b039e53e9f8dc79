#include "schedule/rewrite/live_tiles.h"

#include <algorithm>

#include "arith/int_set.h"
#include "ir/operators.h"
#include "schedule/rewrite/checked_index.h"

namespace loopwright {
namespace {

class LiveFinder {
 public:
  LiveFinder(Analyzer& analyzer, TileStages& tile, const TileAxis& axis,
             std::span<const Var> unknowns)
      : analyzer_(analyzer), tile_(tile), axis_(axis), unknowns_(unknowns) {}

  /// A pure condition that holds wherever `condition` is `wanted`.
  Expr implied_by(const Expr& condition, bool wanted) {
    if (condition.op() == Op::logical_not) return implied_by(condition.operand(0), !wanted);
    if (condition.op() == Op::logical_and || condition.op() == Op::logical_or) {
      const Expr a = implied_by(condition.operand(0), wanted);
      const Expr b = implied_by(condition.operand(1), wanted);
      if (identical(a, b)) return a;
      return (condition.op() == Op::logical_and) == wanted ? a && b : a || b;
    }
    const Expr atom = with_names(condition);
    bool is_usable = atom.is_pure();
    walk(atom, [&](const Expr& node) { is_usable = is_usable && !is_float(node.dtype()); });
    for (const Var& unknown : unknowns_) is_usable = is_usable && !uses(atom, unknown);
    return !is_usable ? Expr(true) : wanted ? atom : !atom;
  }

  /// The lets that some of `users` need.
  Body lets_for(std::initializer_list<Expr> users) const {
    Body needed;
    for (const Let& let : lets_) {
      if (std::ranges::any_of(users, [&](const Expr& user) { return uses(user, let.var); }))
        needed.push_back(let);
    }
    return needed;
  }

 private:
  /// Whether `expr` is the same for all the tiles of the axis, and reads only within bounds.
  bool can_be_read_first(const Expr& expr) {
    const auto is_in = [&](const Var& unknown) { return uses(expr, unknown); };
    bool can = !uses(expr, axis_.outer) && tile_.inner_in({&expr, 1}).empty() &&
               std::ranges::none_of(unknowns_, is_in);
    walk(expr, [&](const Expr& node) {
      can = can && (node.op() != Op::load ||
                    analyzer_.proves(is_within(node.operands(), node.buffer().shape())));
    });
    return can;
  }

  /// `expr` with variables for its largest integers from data that can be read first.
  Expr with_names(const Expr& expr) {
    if (expr.is_pure()) return expr;
    if (!is_integer(expr.dtype()) || is_storage(expr.dtype()) || !can_be_read_first(expr))
      return map_operands(expr, [&](const Expr& operand) { return with_names(operand); });
    for (const Let& let : lets_) {
      if (identical(let.value, expr)) return let.var;
    }
    return lets_.emplace_back(Let{Var("limit", expr.type()), expr}).var;
  }

  Analyzer& analyzer_;
  TileStages& tile_;
  const TileAxis& axis_;
  std::span<const Var> unknowns_;
  std::vector<Let> lets_;
};

}  // namespace

LiveTiles live_tiles(Analyzer& analyzer, TileStages& tile, const TileAxis& axis, const Expr& idle,
                     std::span<const Var> unknowns) {
  const Analyzer::Frame frame(analyzer);
  for (const TileAxis& other : tile.axes()) {
    if (other.outer.defined() && !other.outer.same_as(axis.outer))
      analyzer.bind(other.outer, {0, other.count});
  }
  LiveFinder finder(analyzer, tile, axis, unknowns);
  Expr live = finder.implied_by(tile.placed(idle), false);
  LiveTiles tiles = {.first = 0, .end = axis.count, .guard = true};
  if (live.is_constant(1)) return tiles;

  bool may_have_gaps = false;
  walk(live, [&](const Expr& node) {
    const Op op = node.op();
    may_have_gaps = may_have_gaps || op == Op::logical_or || op == Op::floormod;
  });
  const std::vector<Var> inner = tile.inner_in({&live, 1});
  for (const TileAxis& other : tile.axes()) {
    if (other.inner.defined() && uses(live, other.inner))
      live = live && in_range(other.inner, {0, other.size}) && other.inside;
  }
  std::vector<Var> dimensions = inner;
  dimensions.push_back(axis.outer);
  const Extremes ends = IntSet(dimensions, live && in_range(axis.outer, {0, axis.count}))
                            .project({inner.size()})
                            .bounding_box(analyzer)[0];
  if (ends.min.defined()) tiles.first = analyzer.simplify(min(max(ends.min, 0), axis.count));
  if (ends.max.defined()) tiles.end = analyzer.simplify(min(ends.max + 1, axis.count));
  if (may_have_gaps) {
    analyzer.assume(tiles.first <= axis.outer && axis.outer < tiles.end);
    const std::optional<Expr> exact = eliminate(analyzer, inner, live);
    if (exact && !analyzer.proves(*exact)) tiles.guard = analyzer.simplify(*exact);
  }
  tiles.lets = finder.lets_for({tiles.first, tiles.end, tiles.guard});
  return tiles;
}

}  // namespace loopwright
