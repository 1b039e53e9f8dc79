// A point that runs in two iterations gives one value if what it reads is the same in both. That
// holds for an input which the later iteration does not write at those elements, as for one that
// already rolls. It also holds for one that each iteration computes anew from such inputs.

#include "schedule/legality/sliding_window.h"

#include <algorithm>

#include "arith/access/coverage.h"
#include "arith/access/own_terms.h"
#include "ir/operators.h"
#include "schedule/legality/block_space.h"
#include "schedule/legality/place.h"
#include "schedule/rewrite/nest.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

/// Whether the previous iteration wrote each element that the window would skip.
bool holds_overlap(Analyzer& analyzer, std::span<const Access> writes,
                   const SlidingWindow& window) {
  const Var& var = loop_at(window.loop).var;
  std::vector<Access> previous;
  for (const Access& write : writes) previous.push_back(substitute(write, {{var, var - 1}}));
  return std::ranges::all_of(writes, [&](Access skipped) {
    skipped.conditions.push_back(!window.is_new(skipped.indices[window.dimension]));
    return covers(analyzer, previous, skipped);
  });
}

/// Refuses unless each run of a point folds the same steps, wherever in `inner` it stands.
void check_reduction_is_whole(std::span<const Stmt> inner, const Access& runs) {
  const Block& block = block_at(inner);
  std::vector<Expr> reduced;
  std::vector<Expr> points = {loop_at(inner.first(1)).var};
  for (size_t at = 0; at < block.iters.size(); ++at)
    (block.iters[at].kind == IterKind::reduce ? reduced : points).push_back(runs.indices[at]);
  const auto occurs_in = [](const Var& var, const std::vector<Expr>& exprs) {
    return std::ranges::any_of(exprs, [&](const Expr& expr) { return uses(expr, var); });
  };
  std::vector<Expr> shaping = reduced;
  std::vector<Var> others;
  for (const AccessLoop& loop : runs.loops) {
    const bool reduces = occurs_in(loop.var, reduced);
    if (!reduces || occurs_in(loop.var, points)) others.push_back(loop.var);
    if (!reduces) continue;
    shaping.insert(shaping.end(), {loop.range.min, loop.range.extent});
    for (const Expr& guard : conjuncts(all_of(runs.conditions))) {
      if (uses(guard, loop.var)) shaping.push_back(guard);
    }
  }
  for (const Var& var : others) {
    if (!occurs_in(var, shaping)) continue;
    throw refusal("needs the reduction of block \"{}\" not to depend on loop {}", block.name,
                  var.name());
  }
}

class RepeatChecker {
 public:
  RepeatChecker(const Function& function, const Views& views, const Path& loop)
      : function_(function),
        views_(views),
        loop_(loop),
        outside_(analyzer_before(function, loop)),
        inside_(analyzer_inside(function, loop)) {}

  /// Refuses unless the points of `block` that run in two iterations in turn give the same values.
  void check(const Path& block, const Buffer& buffer) {
    if (contains(checked_, buffer)) return;
    checked_.push_back(buffer);
    const std::span<const Stmt> inner = std::span(block).subspan(loop_.size() - 1);
    const BlockSpace space(block.back(), views_);
    check_stands_outside(inner, space.nest());
    if (std::optional<Error> obstacle = space.obstacle_to_recomputing(outside_))
      throw Error(*obstacle);
    check_reduction_is_whole(inner, BlockRuns(space).runs(inner));
    const Effects effects = effects_of(block.back(), views_);
    const Stmt others = Block{.body = removed(inner)};
    if (effects.writes.size() != 1 || Aliases(function_.root, views_, buffer).written_by(others)) {
      throw refusal(
          "needs block \"{}\" to write only {}, and nothing else in loop {} to write that",
          block_at(block).name, buffer.name(), name());
    }
    for (const Buffer& input : effects.reads) {
      if (input == buffer || !Aliases(function_.root, views_, input).written_by(others)) continue;
      if (!stays(block, buffer, input)) check(producer_of(block, input), input);
    }
  }

 private:
  const std::string& name() const { return loop_at(loop_).var.name(); }

  /// Whether `input` is written before the block's loops start, and only where no repeated point
  /// reads.
  bool stays(const Path& block, const Buffer& buffer, const Buffer& input) {
    const Position position = position_in(loop_.back(), block[loop_.size()]);
    const Aliases storage(function_.root, views_, input);
    if (std::ranges::any_of(std::span(position.body).subspan(position.index),
                            [&](const Stmt& stmt) { return storage.written_by(stmt); })) {
      return false;
    }
    const std::optional<SlidingWindow> window = sliding_window(function_, views_, loop_, buffer);
    if (!window) return false;
    Block repeated = block_at(block);
    repeated.predicate =
        repeated.predicate && !window->is_new(window_index(views_, block.back(), buffer, *window));
    const std::span<const Stmt> inner = std::span(block).subspan(loop_.size());
    const std::vector<Access> reads =
        collect_accesses(isolate(inner, {block.back().with(std::move(repeated))}), views_, input);
    return !conflict_between(inside_, only(collect_accesses(position.body, views_, input), true),
                             reads);
  }

  /// The block that each iteration computes `input` with, in full, before `reader` reads it.
  Path producer_of(const Path& reader, const Buffer& input) {
    const std::vector<Access> accesses = collect_accesses(loop_at(loop_).body, views_, input);
    const Stmt writer = only(accesses, true).at(0).block;
    const Path path =
        writer.defined() ? find_path(function_, BlockRef(*writer.as<Block>())) : Path();
    const auto shares_reduction = [&] {
      const std::span<const Stmt> shared = std::span(path).first(shared_depth(path, reader));
      return std::ranges::any_of(block_at(path).iters, [&](const BlockIter& iter) {
        return iter.kind == IterKind::reduce &&
               std::ranges::any_of(shared.subspan(loop_.size()), [&](const Stmt& stmt) {
                 return stmt.kind() != StmtKind::loop || uses(iter.binding, stmt.as<For>()->var);
               });
      });
    };
    if (path.empty() || shares_reduction() || !self_contained(inside_, accesses)) {
      throw refusal("could not prove that block \"{}\" finds the same {} in each iteration of {}",
                    block_at(reader).name, input.name(), name());
    }
    return path;
  }

  const Function& function_;
  const Views& views_;
  const Path& loop_;
  Analyzer outside_;
  Analyzer inside_;
  std::vector<Buffer> checked_;
};

}  // namespace

Expr SlidingWindow::is_new(const Expr& index) const {
  return loop_at(loop).var == loop_at(loop).range.min || first_new <= index;
}

std::optional<SlidingWindow> sliding_window(const Function& function, const Views& views,
                                            const Path& loop, const Buffer& buffer) {
  const For& fields = loop_at(loop);
  if (!fields.range.min.is_pure()) return std::nullopt;
  Analyzer analyzer = analyzer_inside(function, loop);
  const std::vector<Access> accesses = collect_accesses(fields.body, views, buffer);
  const std::vector<Access> writes = only(accesses, true);
  for (size_t at = 0; at < buffer.rank() && !writes.empty(); ++at) {
    const Hull hull = hull_of(analyzer, accesses, at);
    const int64_t width = hull.tile.extent.as_int().value_or(0);
    const auto previous = [&](const Expr& expr) {
      return substitute(expr, {{fields.var, fields.var - 1}});
    };
    const Expr step = analyzer.simplify(hull.tile.min - previous(hull.tile.min));
    const Bounds steps = analyzer.bounds(step);
    if (steps.min.value_or(-1) < 0 || steps.max == 0 || *steps.min >= width) continue;
    SlidingWindow window = {loop, at, width, hull.tile.min + (width - step)};
    // Where the tiles advance by turns, as under an upsampling, some are not full.
    if (!holds_overlap(analyzer, writes, window))
      window.first_new = analyzer.simplify(previous(hull.upper) + 1);
    // Where every tile is cut short by an edge, none has the full width.
    window.width =
        std::clamp<int64_t>(exact_extent(analyzer, accesses, at).value_or(width), 1, width);
    return window;
  }
  return std::nullopt;
}

Expr window_index(const Views& views, const Stmt& block, const Buffer& buffer,
                  const SlidingWindow& window) {
  const std::vector<Access> writes = only(collect_accesses({block}, views, buffer), true);
  Expr index = writes.at(0).indices[window.dimension];
  for (const Access& write : writes) {
    if (identical(write.indices[window.dimension], index) && !OwnVars(write).occur_in(index))
      continue;
    throw refusal("needs each run of block \"{}\" to write at one index of dimension {}",
                  block.as<Block>()->name, window.dimension);
  }
  return index;
}

void check_overlap_may_stay(const Function& function, const Views& views, const Path& block,
                            const Buffer& buffer, const SlidingWindow& window) {
  const For& loop = loop_at(window.loop);
  if (loop.kind != LoopKind::serial && loop.kind != LoopKind::unrolled)
    throw refusal("needs loop {} to run in order", loop.var.name());
  if (uses(replace_at(window.loop, {}), buffer))
    throw refusal("needs every use of {} inside loop {}", buffer.name(), loop.var.name());
  RepeatChecker(function, views, window.loop).check(block, buffer);

  // By induction, every element that an iteration reads has then been written.
  Analyzer analyzer = analyzer_inside(function, window.loop);
  const std::vector<Access> accesses = collect_accesses(loop.body, views, buffer);
  if (!self_contained(analyzer, accesses) ||
      !holds_overlap(analyzer, only(accesses, true), window)) {
    throw refusal("could not prove that each tile of {} holds its overlap with the next",
                  buffer.name());
  }
}

}  // namespace loopwright
