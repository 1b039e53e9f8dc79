// The nest of a reduction that has too few rows to pay for packing:
//
//     for others..., longer side, shorter side:
//       partial = 0
//       for reduced..., unrolled row, unrolled column, vectorized lane:  partial += ...
//       for unrolled row, unrolled column, vectorized lane:  output += partial

#include <algorithm>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/cpu/cpu.h"

namespace loopwright::automatic {

void tile_dot_products(const Cpu& cpu, const Pattern& pattern, const Tiling& tiling) {
  Schedule& s = cpu.schedule;
  for (const Pack& pack : tiling.broadcasts) compute_ahead(s, pattern.block, pack);
  const bool is_reindexed = accumulate_by_iterators(cpu, pattern).has_value();
  const size_t rank =
      is_reindexed ? pattern.spatial_axes().size() : pattern.output().indices.size();
  const LoopRef along = loops_of(s, pattern)[tiling.vector_axis];
  const LoopRef factored = tiling.depth == 1
                               ? s.split(along, tiling.width)[1]
                               : s.split(along, {kRest, tiling.width, tiling.depth})[1];
  const BlockRef partial = s.rfactor(factored, static_cast<int>(rank));

  std::vector<LoopRef> loops = s.get_loops(partial);
  const auto first = loops.begin() + static_cast<ptrdiff_t>(tiling.vector_axis) + 1;
  const std::vector<LoopRef> steps(first, first + (tiling.depth == 1 ? 1 : 2));
  loops.erase(first, first + std::ssize(steps));

  std::vector<SizedLoop> outer;
  for (const size_t axis : pattern.spatial_axes()) {
    if (axis != tiling.row_axis && axis != tiling.column_axis)
      outer.push_back({loops[axis], pattern.axes[axis].size});
  }
  std::vector<SizedLoop> sides;
  std::vector<LoopRef> unrolled;
  const auto cut = [&](size_t axis, int64_t size) {
    const auto [tiles, inside] = s.split(loops[axis], choose(s, size, {1, 2, 3, 4}));
    sides.push_back({tiles, ceil_div(pattern.axes[axis].size, size)});
    unrolled.push_back(inside);
  };
  if (tiling.row_axis) cut(*tiling.row_axis, tiling.rows);
  cut(*tiling.column_axis, tiling.columns);
  // The operands of the inner side stay in registers.
  if (tiling.columns > tiling.rows) std::ranges::reverse(unrolled);
  // The larger operand is then read once, and the smaller stays in the cache.
  std::ranges::stable_sort(sides, std::greater(), &SizedLoop::size);
  outer.insert(outer.end(), sides.begin(), sides.end());
  if (tiling.depth > 1) unrolled.push_back(steps[1]);

  std::vector<LoopRef> order;
  for (const SizedLoop& loop : outer) order.push_back(loop.loop);
  for (const size_t axis : pattern.reduced_axes()) order.push_back(loops[axis]);
  order.insert(order.end(), unrolled.begin(), unrolled.end());
  order.push_back(steps[0]);
  s.reorder(order);

  s.reverse_compute_at(pattern.block, outer.back().loop);
  std::vector<LoopRef> folding = loops_inside(s, pattern.block, outer.back().loop);
  const std::vector<BlockIter> iters = s.get(pattern.block).iters;
  const auto is_lane = [&](const LoopRef& loop) {
    return std::ranges::any_of(iters, [&](const BlockIter& iter) {
      return iter.kind == IterKind::reduce && uses(iter.binding, loop.var());
    });
  };
  if (!std::ranges::is_partitioned(folding, std::not_fn(is_lane))) {
    std::stable_partition(folding.begin(), folding.end(), std::not_fn(is_lane));
    s.reorder(folding);
  }
  for (const LoopRef& loop : folding) is_lane(loop) ? s.vectorize(loop) : s.unroll(loop);
  for (const LoopRef& loop : unrolled) s.unroll(loop);
  s.vectorize(steps[0]);
  s.decompose_reduction(partial, order[outer.size()]);
  if (pattern.has_init && !folding.empty()) s.decompose_reduction(pattern.block, folding.back());
  spread_over_threads(cpu, outer, work_of(pattern) / 4);
}

}  // namespace loopwright::automatic
