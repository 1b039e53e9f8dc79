// The nest that a reduction gets, where `shared` are the other axes that packed inputs use:
//
//     for shared..., panel:
//       for slice:                      (only if a whole panel would not fit the L2 cache)
//         pack the panel
//         for others..., strip:
//           tile = 0
//           for reduced..., unrolled row, vectorized column:  tile += ...
//           output = epilogue(tile)

#include <algorithm>
#include <cmath>
#include <numeric>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/cpu/cpu.h"

namespace loopwright::automatic {
namespace {

/// A reduction stays whole if the cache holds this many of its panels.
constexpr int64_t kWholePanels = 2;
/// Otherwise its slices are so short that the cache holds this many.
constexpr int64_t kSlicedPanels = 4;
/// In elements. Wider groups read no faster.
constexpr int64_t kMaxGroupWidth = 256;
constexpr int64_t kGroupsPerThread = 4;
/// A filter's row of up to this many taps is unrolled.
constexpr int64_t kMaxUnrolledTaps = 5;

class Tiler {
 public:
  Tiler(const Cpu& cpu, const Pattern& pattern, const Tiling& tiling)
      : cpu_(cpu),
        s_(cpu.schedule),
        pattern_(pattern),
        tiling_(tiling),
        block_(pattern.block),
        lanes_(lanes_of(cpu.machine, pattern)) {
    const AxisSet reduced = axis_set(pattern.reduced_axes());
    for (const Pack& pack : tiling.packs) {
      panel_bytes_ += size_of(pack.dtype) * tiling.width *
                      static_cast<int64_t>(points_of(pattern, pack.part.axes & reduced));
    }
  }

  void run() {
    std::optional<BlockRef> epilogue;
    if (const auto found = epilogue_of(s_, pattern_, cpu_.hints))
      epilogue = by_name(s_, found->block);
    make_packs();
    if (const std::optional<BlockRef> copy = accumulate_by_iterators(cpu_, pattern_)) {
      if (epilogue) try_step([&] { s_.reverse_compute_inline(*epilogue); });
      epilogue = copy;
    }
    const std::vector<Expr> indices = s_.get(block_).body.back().as<Store>()->indices;
    pad_panels();
    make_loops();
    place_output(epilogue);
    lay_out_tile(indices);
    for (size_t at = 0; at < packs_.size(); ++at) {
      packs_[at].loop = slice_ ? *slice_ : outer_.back().loop;
      packs_[at].panels = group_;
      place_pack(cpu_, pattern_, tiling_, tiling_.packs[at], packs_[at]);
    }
    if (pair_) s_.unroll(*pair_);
    s_.vectorize(column_);
    if (row_) s_.unroll(*row_);
    const Axis& last = pattern_.axes[pattern_.reduced_axes().back()];
    if (reduced_.size() > 1 && last.is_constant() && last.size <= kMaxUnrolledTaps) {
      s_.unroll(reduced_.back());
    }
    try_step([&] { s_.decompose_reduction(block_, reduced_.front()); });
    spread();
    prefetch_next_panels();
  }

 private:
  const Axis& along() const { return pattern_.axes[tiling_.vector_axis]; }

  /// Zeros in the last panel spare the tile its masks. The padded copies serve as the caches.
  void pad_panels() {
    if (packs_.empty() || (along().is_constant() && along().size % lanes_ == 0)) return;
    std::vector<int64_t> padding(s_.get(block_).iters.size(), 1);
    padding[iterator_positions(s_, pattern_)[tiling_.vector_axis]] =
        along().is_constant() ? std::min(lanes_, tiling_.width) : tiling_.width;
    if (!try_step([&] { s_.pad_einsum(block_, padding); })) return;
    const std::vector<BlockRef> readers = consumers(s_, block_);
    for (PackPlace& pack : packs_) {
      const BlockRef padded = consumers(s_, pack.block).front();
      if (padded.id() == s_.get(block_).id) return;
      s_.compute_inline(pack.block);
      pack.block = by_name(s_, padded);
    }
    copy_out_ = by_name(s_, readers.front());
  }

  void make_packs() {
    for (const Pack& pack : tiling_.broadcasts) compute_ahead(s_, block_, pack);
    const std::vector<BlockIter> iters = s_.get(block_).iters;
    for (const Pack& pack : tiling_.packs) {
      PackPlace& place = packs_.emplace_back(PackPlace{compute_ahead(s_, block_, pack)});
      for (const BlockIter& iter : iters) {
        if (uses(pack.part.value, iter.var)) place.dimensions.push_back(iter.var);
      }
    }
  }

  /// The accumulators must be contiguous along the vectors, whatever the output is.
  void lay_out_tile(const std::vector<Expr>& indices) {
    std::vector<Var> dimensions;
    for (size_t d = 0; d < indices.size() + (total_ ? 1 : 0); ++d)
      dimensions.emplace_back("i" + std::to_string(d));
    std::vector<Expr> moved(dimensions.begin(), dimensions.end());
    const auto is_along = [&](const Expr& index) { return index.same_as(along().var); };
    const auto last = moved.end() - (indices.end() - std::ranges::find_if(indices, is_along));
    if (moved.end() - last <= 1) return;
    std::rotate(last, last + 1, moved.end());
    s_.transform_layout(block_, BufferRef::write(0), IndexMap(dimensions, moved));
  }

  /// What the packs may take of the L2 cache.
  int64_t budget() const { return std::max<int64_t>(1, cpu_.machine.l2_bytes / 2); }

  /// How many panels are packed together: a power of two that leaves work for every thread.
  int64_t panels_in_group(int64_t panels) const {
    int64_t count = 1;
    while (!packs_.empty() && 2 * count * panel_bytes_ <= budget() &&
           2 * count * tiling_.width <= kMaxGroupWidth &&
           panels / (2 * count) >= kGroupsPerThread * cpu_.machine.threads) {
      count *= 2;
    }
    return count;
  }

  /// Cuts a long reduction into slices whose panels fit the cache, each with a partial result. One
  /// that is added to what its output holds also needs a partial result, to start from zero.
  void slice(std::vector<LoopRef>& loops) {
    const size_t axis = pattern_.reduced_axes().front();
    const int64_t size = pattern_.axes[axis].size;
    const bool fits = panel_bytes_ <= budget() / kWholePanels;
    if (fits && pattern_.has_init) return;
    const int64_t slices = fits ? 1 : ceil_div(panel_bytes_ * kSlicedPanels, budget());
    const int64_t depth = ceil_div(size, slices * tiling_.depth) * tiling_.depth;
    try_steps(s_, [&] {
      const Sample chosen = choose(s_, depth, {ceil_div(depth, 4), ceil_div(depth, 2), depth * 2});
      const BlockRef partial = s_.rfactor(s_.split(loops[axis], chosen)[0], 0);
      loops = s_.get_loops(partial);
      slice_ = loops[axis];
      loops.erase(loops.begin() + static_cast<ptrdiff_t>(axis));
      total_ = std::exchange(block_, partial);
      panel_bytes_ = panel_bytes_ / size * depth;
    });
  }

  bool is_shared(size_t axis) const {
    return std::ranges::any_of(tiling_.packs,
                               [&](const Pack& pack) { return pack.part.axes[axis]; });
  }

  /// Whether the strips take turns on a panel that is not packed. It then stays in the L1 cache,
  /// while what they read comes in order from the next.
  bool keeps_panel() const {
    const AxisSet reduced = axis_set(pattern_.reduced_axes());
    return std::ranges::all_of(pattern_.inputs, [&](const Operand& input) {
      const AxisSet axes = axes_of(pattern_, input.buffer.load(input.indices));
      const double size = size_of(input.buffer.dtype());
      if (!axes[tiling_.vector_axis]) return points_of(pattern_, axes) * size <= real(budget());
      return pattern_.slides(input) ||
             points_of(pattern_, axes & reduced) * size * real(tiling_.width) <=
                 real(cpu_.machine.l1_bytes);
    });
  }

  void make_loops() {
    std::vector<LoopRef> loops = loops_of(s_, pattern_);
    slice(loops);
    for (const size_t axis : pattern_.reduced_axes()) reduced_.push_back(loops[axis]);
    if (tiling_.depth > 1) {
      const auto [pairs, pair] = s_.split(reduced_.back(), tiling_.depth);
      reduced_.back() = pairs;
      pair_ = pair;
    }
    for (const size_t axis : pattern_.spatial_axes()) {
      if (axis == tiling_.vector_axis || axis == tiling_.row_axis) continue;
      (is_shared(axis) || packs_.empty() ? outer_ : inner_)
          .push_back({loops[axis], pattern_.axes[axis].size});
    }
    if (tiling_.row_axis) {
      const auto [strip, row] =
          s_.split(loops[*tiling_.row_axis], choose(s_, tiling_.rows, {2, 4, 6, 8, 12}));
      (packs_.empty() && !keeps_panel() ? outer_ : inner_)
          .push_back({strip, ceil_div(pattern_.axes[*tiling_.row_axis].size, tiling_.rows)});
      row_ = row;
    }
    const auto [panel, column] =
        s_.split(loops[tiling_.vector_axis],
                 choose(s_, tiling_.width, {lanes_, 2 * lanes_, 3 * lanes_, 4 * lanes_}));
    outer_.push_back({panel, ceil_div(along().size, tiling_.width)});
    group_ = panels_in_group(outer_.back().size);
    if (group_ > 1) {
      const auto [group, member] = s_.split(panel, choose(s_, group_, {1, 2, 4, 8}));
      outer_.back() = {group, ceil_div(outer_.back().size, group_)};
      inner_.push_back({member, group_});
    }
    column_ = column;

    std::vector<LoopRef> order;
    for (const SizedLoop& loop : outer_) order.push_back(loop.loop);
    if (slice_) order.push_back(*slice_);
    for (const SizedLoop& loop : inner_) order.push_back(loop.loop);
    tile_loop_ = order.back();
    order.insert(order.end(), reduced_.begin(), reduced_.end());
    if (row_) order.push_back(*row_);
    if (pair_) order.push_back(*pair_);
    order.push_back(column_);
    s_.reorder(order);
  }

  /// Whatever reads the tile moves next to it, which lets compaction shrink its buffer to the tile.
  void place_output(const std::optional<BlockRef>& epilogue) {
    if (total_) move_consumer(*total_, tile_loop_, true);
    const LoopRef& place = total_ ? outer_.back().loop : tile_loop_;
    const auto fuse_epilogue = [&] {
      if (copy_out_) s_.compute_inline(*copy_out_);
      move_consumer(*epilogue, place, !total_);
    };
    if (epilogue &&
        cpu_.attempt(cpu_.classify(*epilogue),
                     "applying it to each tile of block " + pattern_.block.name(), fuse_epilogue))
      return;
    if (!copy_out_ && !total_) copy_out_ = s_.cache_write(block_, 0, "local");
    if (copy_out_) move_consumer(*copy_out_, place, !total_);
  }

  void move_consumer(const BlockRef& consumer, const LoopRef& place, bool reads_registers) {
    s_.reverse_compute_at(consumer, place);
    const std::vector<LoopRef> loops = loops_inside(s_, consumer, place);
    if (loops.empty()) return;
    try_step([&] { s_.vectorize(loops.back()); });
    const bool in_line = pattern_.output().paces[tiling_.vector_axis] == 1;
    // Unrolling the guards of a ragged edge would only multiply the code.
    const bool is_even = along().is_constant() && along().size % lanes_ == 0;
    if (reads_registers && in_line && is_even && loops.size() > 1) s_.unroll(loops.end()[-2]);
  }

  /// Constants come from far away. The strips that share a panel fetch the next one between them.
  void prefetch_next_panels() {
    const std::span<const SizedLoop> strips(inner_.data(), inner_.size() - (group_ > 1 ? 1 : 0));
    if (strips.empty() || packs_.size() != 1 || !tiling_.packs[0].is_constant) return;
    const Buffer pack = s_.get(packs_[0].block).body.back().as<Store>()->buffer;
    const int64_t bytes = size_of(pack.dtype());
    if (pack.element_count().as_int().value_or(0) * bytes <= budget()) return;
    const LoopRef& most = std::ranges::max_element(strips, {}, &SizedLoop::size)->loop;
    try_step([&] { prefetch(s_, most, pack, (slice_ ? 1 : group_) * panel_bytes_ / bytes); });
  }

  /// Each thread packs its own panels if there are enough of them; otherwise they share each one.
  void spread() {
    const auto count = [](const std::vector<SizedLoop>& loops) {
      double product = 1;
      for (const SizedLoop& loop : loops) product *= static_cast<double>(loop.size);
      return product;
    };
    const bool balanced = is_balanced(cpu_, count(outer_)) || count(inner_) < count(outer_);
    spread_over_threads(cpu_, balanced ? outer_ : inner_, work_of(pattern_) / 8);
  }

  const Cpu& cpu_;
  Schedule& s_;
  const Pattern& pattern_;
  const Tiling& tiling_;
  BlockRef block_;
  int64_t lanes_;
  std::vector<PackPlace> packs_;  ///< One for each of those of the tiling.
  int64_t panel_bytes_ = 0;
  int64_t group_ = 1;  ///< In panels.
  std::optional<BlockRef> copy_out_;
  std::optional<BlockRef> total_;  ///< Adds up the slices.
  std::vector<SizedLoop> outer_;   ///< Down to the panel.
  std::optional<LoopRef> slice_;
  std::vector<SizedLoop> inner_;  ///< Those that reuse a panel.
  LoopRef tile_loop_;
  std::vector<LoopRef> reduced_;
  std::optional<LoopRef> row_;
  std::optional<LoopRef> pair_;
  LoopRef column_;
};

}  // namespace

std::optional<BlockRef> accumulate_by_iterators(const Cpu& cpu, const Pattern& pattern) {
  const auto is_bare = [](const Expr& index) { return index.operands().empty(); };
  if (std::ranges::all_of(pattern.output().indices, is_bare)) return std::nullopt;
  std::vector<Var> iterators;
  for (const BlockIter& iter : cpu.schedule.get(pattern.block).iters) iterators.push_back(iter.var);
  std::vector<Expr> layout;
  for (const size_t axis : pattern.spatial_axes()) layout.push_back(pattern.axes[axis].var);
  return cpu.schedule.reindex_cache_write(pattern.block, 0, "global", IndexMap(iterators, layout));
}

void tile_reduction(const Cpu& cpu, const Pattern& pattern, const Tiling& tiling) {
  Tiler(cpu, pattern, tiling).run();
}

}  // namespace loopwright::automatic
