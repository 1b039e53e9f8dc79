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
/// An operand larger than this many L2 caches is taken to come from memory.
constexpr int64_t kUncachedOperand = 8;
constexpr int64_t kPrefetchedRows = 4;
/// A filter's row of up to this many taps is unrolled.
constexpr int64_t kMaxUnrolledTaps = 5;

int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

class Tiler {
 public:
  Tiler(const Cpu& cpu, const Pattern& pattern, const Tiling& tiling)
      : cpu_(cpu),
        s_(cpu.schedule),
        pattern_(pattern),
        tiling_(tiling),
        block_(pattern.block),
        lanes_(lanes_of(cpu.machine, pattern)),
        packs_(tiling.packed.size()) {
    for (const size_t at : tiling.packed) {
      panel_bytes_ += size_of(pattern.inputs[at].buffer.dtype()) * tiling.width *
                      pattern.points(pattern.reduced_axes());
    }
  }

  void run() {
    std::optional<BlockRef> epilogue;
    if (const auto found = epilogue_of(s_, pattern_, cpu_.hints))
      epilogue = by_name(s_, found->block);
    pad_panels();
    make_packs();
    make_loops();
    place_output(epilogue);
    lay_out_tile();
    for (size_t at = 0; at < packs_.size(); ++at) place_pack(at);
    s_.vectorize(column_);
    if (row_) s_.unroll(*row_);
    const Axis& last = pattern_.axes[pattern_.reduced_axes().back()];
    if (reduced_.size() > 1 && last.is_constant() && last.size <= kMaxUnrolledTaps) {
      s_.unroll(reduced_.back());
    }
    try_step([&] { s_.decompose_reduction(block_, reduced_.front()); });
    spread();
  }

 private:
  const Axis& along() const { return pattern_.axes[tiling_.vector_axis]; }

  /// Zeros in the last panel spare the tile its masks. The padded copies serve as the caches.
  void pad_panels() {
    if (packs_.empty() || (along().is_constant() && along().size % lanes_ == 0)) return;
    std::vector<int64_t> padding(s_.get(block_).iters.size(), 1);
    padding[iterator_positions(s_, pattern_)[tiling_.vector_axis]] =
        along().is_constant() ? std::min(lanes_, tiling_.width) : tiling_.width;
    if (!pattern_.contraction || !try_step([&] { s_.pad_einsum(block_, padding); })) return;
    const Pattern padded = classify(s_, block_, cpu_.hints);
    if (padded.output().buffer == pattern_.output().buffer) return;
    copy_out_ = by_name(s_, consumers(s_, block_).front());
    for (const BlockRef& producer : producers(s_, block_)) {
      const Pattern copy = classify(s_, producer, cpu_.hints);
      for (size_t at = 0; at < packs_.size() && !copy.outputs.empty(); ++at) {
        if (copy.output().buffer == padded.inputs[tiling_.packed[at]].buffer)
          packs_[at] = by_name(s_, producer);
      }
    }
  }

  void make_packs() {
    for (size_t at = 0; at < packs_.size(); ++at) {
      const Operand& input = pattern_.inputs[tiling_.packed[at]];
      if (!packs_[at]) packs_[at] = s_.cache_read(block_, input.buffer.name(), "global");
    }
  }

  /// Reorders the dimensions of the temporary that `block` writes. With a `width`, the last is cut
  /// into panels that wide, each of which is contiguous.
  void lay_out(const BlockRef& block, const std::vector<size_t>& order, int64_t width = 0) {
    if (width == 0 && std::is_sorted(order.begin(), order.end())) return;
    std::vector<Var> indices;
    std::vector<Expr> moved;
    for (size_t d = 0; d < order.size(); ++d) indices.emplace_back("i" + std::to_string(d));
    for (const size_t dimension : order) moved.push_back(indices[dimension]);
    if (width != 0) {
      moved.insert(moved.begin(), moved.back() / width);
      moved.back() = moved.back() % width;
    }
    s_.transform_layout(block, BufferRef::write(0), IndexMap(indices, moved));
  }

  /// The accumulators must be contiguous along the vectors, whatever the output is.
  void lay_out_tile() {
    const std::vector<Expr>& indices = pattern_.output().indices;
    const size_t first = total_ ? 1 : 0;
    std::vector<size_t> order(first + indices.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_partition(order.begin(), order.end(), [&](size_t dimension) {
      return dimension < first || !indices[dimension - first].same_as(along().var);
    });
    lay_out(block_, order);
  }

  /// The dimensions of an input, in the order that the loops go through them.
  std::vector<size_t> reading_order(const Operand& input) const {
    const auto depth = [&](size_t dimension) {
      size_t deepest = 0;
      for (const size_t axis : pattern_.reduced_axes()) {
        if (uses(input.indices[dimension], pattern_.axes[axis].var)) deepest = axis + 1;
      }
      return input.indices[dimension].same_as(along().var) ? pattern_.axes.size() + 1 : deepest;
    };
    std::vector<size_t> order(input.indices.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return depth(a) < depth(b); });
    return order;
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

  /// Cuts a long reduction into slices whose panels fit the cache, each with a partial result.
  void slice(std::vector<LoopRef>& loops) {
    const size_t axis = pattern_.reduced_axes().front();
    const int64_t size = pattern_.axes[axis].size;
    if (panel_bytes_ <= budget() / kWholePanels) return;
    const int64_t slices = ceil_div(panel_bytes_ * kSlicedPanels, budget());
    const int64_t depth = ceil_div(size, slices);
    try_steps(s_, [&] {
      const Sample chosen = choose(s_, depth, {ceil_div(depth, 4), ceil_div(depth, 2), depth * 2});
      const BlockRef partial = s_.rfactor(s_.split(loops[axis], chosen)[0], 0);
      loops = s_.get_loops(partial);
      slice_ = loops[axis];
      loops.erase(loops.begin() + static_cast<ptrdiff_t>(axis));
      total_ = std::exchange(block_, partial);
      panel_bytes_ = ceil_div(panel_bytes_, slices);
    });
  }

  bool is_shared(size_t axis) const {
    return std::any_of(tiling_.packed.begin(), tiling_.packed.end(),
                       [&](size_t at) { return pattern_.inputs[at].uses(axis); });
  }

  void make_loops() {
    std::vector<LoopRef> loops = loops_of(s_, pattern_);
    slice(loops);
    for (const size_t axis : pattern_.reduced_axes()) reduced_.push_back(loops[axis]);
    for (const size_t axis : pattern_.spatial_axes()) {
      if (axis == tiling_.vector_axis || axis == tiling_.row_axis) continue;
      (is_shared(axis) || packs_.empty() ? outer_ : inner_)
          .push_back({loops[axis], pattern_.axes[axis].size});
    }
    if (tiling_.row_axis) {
      const auto [strip, row] =
          s_.split(loops[*tiling_.row_axis], choose(s_, tiling_.rows, {2, 4, 6, 8, 12}));
      (packs_.empty() ? outer_ : inner_)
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
    if (epilogue && try_steps(s_, fuse_epilogue)) return;
    if (!copy_out_ && !total_) copy_out_ = s_.cache_write(block_, 0, "local");
    if (copy_out_) move_consumer(*copy_out_, place, !total_);
  }

  /// The loops of `block` inside `place` that have several iterations.
  std::vector<LoopRef> loops_inside(const BlockRef& block, const LoopRef& place) {
    std::vector<LoopRef> loops = s_.get_loops(block);
    loops.erase(loops.begin(), std::find(loops.begin(), loops.end(), place) + 1);
    return loops;
  }

  void move_consumer(const BlockRef& consumer, const LoopRef& place, bool reads_registers) {
    s_.reverse_compute_at(consumer, place);
    const std::vector<LoopRef> loops = loops_inside(consumer, place);
    if (loops.empty()) return;
    try_step([&] { s_.vectorize(loops.back()); });
    const bool in_line = pattern_.output().strides[tiling_.vector_axis] == 1;
    // Unrolling the guards of a ragged edge would only multiply the code.
    const bool is_even = along().is_constant() && along().size % lanes_ == 0;
    if (reads_registers && in_line && is_even && loops.size() > 1) s_.unroll(loops.end()[-2]);
  }

  /// Fuses the input's last dimensions, such as a filter's 3 x 3, while they are too short for
  /// squares and are read in their own order. Returns the length of the last loop.
  int64_t join_short_dimensions(const Operand& input, std::vector<LoopRef>& loops,
                                std::vector<size_t>& order, int64_t side) {
    const std::vector<Expr>& shape = input.buffer.shape();
    int64_t size = estimate(shape.back(), cpu_.hints);
    for (size_t last = shape.size() - 1; last > 0 && size < side && shape[last].as_int(); --last) {
      if (order.end()[-2] != last || order.size() < 3 || order.end()[-3] != last - 1) break;
      if (!try_step([&] { loops[last - 1] = s_.fuse(loops[last - 1], loops[last]); })) break;
      size *= estimate(shape[last - 1], cpu_.hints);
      loops.pop_back();
      order.erase(order.end() - 2);
    }
    return size;
  }

  void place_pack(size_t at) {
    const LoopRef& place = slice_ ? *slice_ : outer_.back().loop;
    s_.compute_at(*packs_[at], place, true);
    std::vector<LoopRef> loops = loops_inside(*packs_[at], place);
    const Operand& input = pattern_.inputs[tiling_.packed[at]];
    const int64_t side = std::min(lanes_, kMaxSquare);
    std::vector<size_t> dimensions = reading_order(input);
    const int64_t length = join_short_dimensions(input, loops, dimensions, side);
    std::vector<LoopRef> order;
    for (const size_t d : dimensions) order.push_back(loops[d]);
    if (order.back() != loops.back() && length >= side) {
      // A square at a time, which is transposed in registers.
      const auto [square, line] = s_.split(loops.back(), side);
      const auto [piece, lane] = s_.split(order.back(), side);
      std::erase(order, loops.back());
      order.pop_back();
      order.insert(order.begin(), piece);
      order.insert(order.end(), {square, line, lane});
      s_.unroll(line);
    }
    if (order != loops) s_.reorder(order);
    s_.vectorize(order.back());
    const int64_t stride = input.strides[pattern_.reduced_axes().back()];
    const int64_t rows = pattern_.points(pattern_.reduced_axes());
    // The processor does not foresee the next row of a panel, which matters if it is in no cache.
    if (order == loops && stride > group_ * tiling_.width &&
        stride > kUncachedOperand * cpu_.machine.l2_bytes / size_of(input.buffer.dtype()) / rows &&
        stride != kIrregular) {
      prefetch(s_, order.front(), input.buffer, kPrefetchedRows * stride);
    }
    lay_out(*packs_[at], reading_order(input), group_ > 1 ? tiling_.width : 0);
  }

  /// Each thread packs its own panels if there are enough of them; otherwise they share each one.
  void spread() {
    const auto count = [](const std::vector<SizedLoop>& loops) {
      double product = 1;
      for (const SizedLoop& loop : loops) product *= static_cast<double>(loop.size);
      return product;
    };
    const double rounds = count(outer_) / cpu_.machine.threads;
    const bool balanced = rounds >= 0.87 * std::ceil(rounds) || count(inner_) < count(outer_);
    spread_over_threads(cpu_, balanced ? outer_ : inner_, work_of(pattern_) / 8);
  }

  const Cpu& cpu_;
  Schedule& s_;
  const Pattern& pattern_;
  const Tiling& tiling_;
  BlockRef block_;
  int64_t lanes_;
  std::vector<std::optional<BlockRef>> packs_;  ///< One for each of tiling_.packed.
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
  LoopRef column_;
};

}  // namespace

void tile_reduction(const Cpu& cpu, const Pattern& pattern, const Tiling& tiling) {
  Tiler(cpu, pattern, tiling).run();
}

}  // namespace loopwright::automatic
