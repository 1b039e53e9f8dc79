// Each iteration of a loop uses a window of one dimension of a buffer, and the window slides
// forward by less than its width. The producer then skips what the last window held, and indices
// are taken modulo the width: an element is in every window from its write to its last read, so no
// other element takes its place in that time.

#include <algorithm>

#include "arith/access/coverage.h"
#include "arith/access/own_terms.h"
#include "ir/operators.h"
#include "schedule/legality/block_space.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/rewrite/nest.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

struct Window {
  Path loop;
  size_t dimension;
  Expr start;
  int64_t width;
  int64_t step;

  /// Whether the previous iteration's window did not hold `index`.
  Expr is_new(const Expr& index) const {
    return loop_at(loop).var == loop_at(loop).range.min || start + (width - step) <= index;
  }
};

/// The outermost loop around the block that slides a window over `buffer`.
Window find_window(const Function& function, const Views& views, const Path& block,
                   const Buffer& buffer) {
  for (size_t size = scope_depth(block) + 2; size < block.size(); ++size) {
    const Path path(block.begin(), block.begin() + static_cast<ptrdiff_t>(size));
    const For* loop = path.back().as<For>();
    if (loop == nullptr || !loop->range.min.is_pure()) continue;
    Analyzer analyzer = analyzer_inside(function, path);
    const std::vector<Hull> hulls = hulls_of(analyzer, collect_accesses(loop->body, views, buffer));
    for (size_t at = 0; at < hulls.size(); ++at) {
      const Range& tile = hulls[at].tile;
      const Expr next = substitute(tile.min, {{loop->var, loop->var + 1}});
      const int64_t step = analyzer.simplify(next - tile.min).as_int().value_or(0);
      const int64_t width = tile.extent.as_int().value_or(0);
      if (step > 0 && step < width) return {path, at, tile.min, width, step};
    }
  }
  throw refusal("found no loop whose iterations use overlapping tiles of {}", buffer.name())
      .with_help("use compute_at on the block first");
}

/// The loop with the block skipping what the previous iteration's window held.
Stmt without_recomputation(const Views& views, const Path& block, const Buffer& buffer,
                           const Window& window) {
  const std::span<const Stmt> inner = std::span(block).subspan(window.loop.size() - 1);
  const std::vector<Access> writes = only(collect_accesses({block.back()}, views, buffer), true);
  const Expr index = writes.at(0).indices[window.dimension];
  for (const Access& write : writes) {
    if (identical(write.indices[window.dimension], index) && !OwnVars(write).occur_in(index))
      continue;
    throw refusal("needs each run of the block to write at one index of dimension {}",
                  window.dimension);
  }
  Block fields = block_at(block);
  fields.predicate = fields.predicate && window.is_new(index);
  return replace_at(inner, {block.back().with(std::move(fields))});
}

/// By induction, every element that an iteration reads has then been written.
void check_overlap_is_held(const Function& function, const Views& views, const Buffer& buffer,
                           const Window& window) {
  const For& loop = loop_at(window.loop);
  Analyzer analyzer = analyzer_inside(function, window.loop);
  const std::vector<Access> accesses = collect_accesses(loop.body, views, buffer);
  bool held = self_contained(analyzer, accesses);
  std::vector<Access> previous = only(accesses, true);
  for (Access& write : previous) write = substitute(write, {{loop.var, loop.var - 1}});
  for (Access skipped : only(accesses, true)) {
    skipped.conditions.push_back(!window.is_new(skipped.indices[window.dimension]));
    held = held && covers(analyzer, previous, skipped);
  }
  if (!held) {
    throw refusal("could not prove that each tile of {} holds its overlap with the next",
                  buffer.name());
  }
}

void check_values_stay(const Function& function, const Views& views, const Path& block,
                       const Buffer& buffer, const Window& window) {
  const For& loop = loop_at(window.loop);
  if (loop.kind != LoopKind::serial && loop.kind != LoopKind::unrolled) {
    throw refusal("needs loop {} to run in order", loop.var.name());
  }
  if (uses(replace_at(window.loop, {}), buffer)) {
    throw refusal("needs every use of {} inside loop {}", buffer.name(), loop.var.name());
  }
  const BlockSpace space(block.back(), views);
  const std::span<const Stmt> inner = std::span(block).subspan(window.loop.size() - 1);
  check_stands_outside(inner, space.nest());
  Analyzer analyzer = analyzer_before(function, window.loop);
  if (std::optional<Error> obstacle = space.obstacle_to_recomputing(analyzer))
    throw Error(*obstacle);
  // Each iteration must compute its points in full, or the next could not skip them.
  const Block& fields = block_at(block);
  for (const BlockIter& iter : fields.iters) {
    if (iter.kind != IterKind::reduce) continue;
    for (const Var& var : free_vars(iter.binding)) {
      const auto ties = [&](const Expr& guard) {
        return uses(guard, var) && uses(guard, loop.var);
      };
      const std::vector<Expr> guards = conjuncts(fields.predicate);
      if (!var.same_as(loop.var) && std::none_of(guards.begin(), guards.end(), ties)) continue;
      throw refusal("needs the block's reduction not to depend on loop {}", loop.var.name());
    }
  }
  Effects effects = effects_of(block.back(), views);
  effects.reads.push_back(buffer);
  const Stmt others = Block{.body = removed(inner)};
  if (effects.writes.size() != 1 ||
      Aliases(function.root, views, effects.reads).written_by(others)) {
    throw refusal(
        "needs the block to write only {}, and nothing else in loop {} to write that or its inputs",
        buffer.name(), loop.var.name());
  }
}

void rolling_buffer(Call& call) {
  const Path block = call.block("block");
  const Buffer buffer =
      call.buffer("write_buffer_index", block.back(), BufferRef::Side::write).buffer;
  const Views views(call.function.root);
  require_temporary(call.function, views, buffer, "its shape");
  require_element_accesses(call.function.root, views, buffer);
  const Window window = find_window(call.function, views, block, buffer);
  check_values_stay(call.function, views, block, buffer, window);

  check_overlap_is_held(call.function, views, buffer, window);
  call.replace(window.loop, {without_recomputation(views, block, buffer, window)});

  BufferInfo info = buffer.info();
  info.shape[window.dimension] = window.width;
  info.strides.clear();
  const Buffer ring(std::move(info));
  const auto wrapped = [&](std::span<const Expr> indices) {
    std::vector<Expr> result(indices.begin(), indices.end());
    result[window.dimension] = result[window.dimension] % window.width;
    return result;
  };
  call.function.root = move_declarations(
      redirect_accesses(call.function.root, buffer, ring, wrapped), buffer, ring, wrapped);
}

}  // namespace

std::vector<Primitive> declared_in_rolling_buffer() {
  using enum ValueKind;
  return {
      {.name = "rolling_buffer",
       .summary = "Keeps the overlap of consecutive tiles in a circular buffer.",
       .parameters = {{"block", block}, {"write_buffer_index", buffer}},
       .run = rolling_buffer},
  };
}

}  // namespace loopwright::primitives
