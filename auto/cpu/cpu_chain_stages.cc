// A product among the stages of a fused chain gets one of two nests:
//
//     for others..., strip, side:                       for others..., side, other side:
//       tile = 0                                          partial = 0
//       for reduced, unrolled line, vectorized lane:      for reduced, unrolled both, vectorized
//       lane:
//         tile += ...                                       partial += ...
//       the tile is added to a running sum, or read       score = the sum of the lanes

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <unordered_set>

#include "auto/analysis/contraction.h"
#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/cpu/cpu_chains.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

/// What reads a tile of scores while that is in registers may cost this much.
constexpr int kMaxTileEpilogue = 10;
/// Rows of an operand that lie further apart than this compete for the same sets of the L1 cache.
constexpr int64_t kMaxRowDistance = 1024;
constexpr int64_t kMaxTileLines = 8;
constexpr int64_t kMaxDotKeys = 4;
/// So many independent sums keep two multiply-add units busy.
constexpr int64_t kBusySums = 8;
/// With few rows, the values of so many keys are read to their ends before those of the next.
constexpr int64_t kStreamedValues = 8;
constexpr int64_t kPrefetchedBytes = 2048;

/// A block in a plain nest of its own.
struct StageNest {
  BlockRef block;
  size_t loops = 0;
};

/// The dimension of a temporary that vectors run along. If `strip` is not 0, only that many of its
/// elements go last.
struct LastDimension {
  size_t dimension = 0;
  int64_t strip = 0;
};

class StageScheduler {
 public:
  StageScheduler(const Cpu& cpu, const FusedChain& fused, const ChainVectors& vectors)
      : cpu_(cpu), s_(cpu.schedule), fused_(fused), vectors_(vectors) {
    for (const ChainStage& stage : fused.stages) {
      if (!stage.is_result) own_.insert(written_by(stage.pattern.block));
    }
  }

  void run() {
    for (const ChainStage& stage : fused_.stages) {
      if (is_wide() && !stage.is_result) pack_operands(stage);
      if (is_product(stage)) try_steps(s_, [&] { round_weights_once(stage); });
    }
    for (size_t at = 0; at < fused_.stages.size(); ++at) {
      const ChainStage& stage = fused_.stages[at];
      const std::optional<size_t> row = row_of(stage);
      if (is_wide() && row && !stage.is_result) put_last(stage.pattern.block, *row, vectors_.strip);
      if (at == epilogue_ || stage.origins.empty()) continue;
      if (is_product(stage) &&
          cpu_.attempt(stage.pattern, "a tile in registers", [&] { tile(at); }))
        continue;
      try_steps(s_, [&] { vectorize(stage); });
    }
    lay_out();
  }

 private:
  bool is_wide() const { return vectors_.strip > 0; }
  std::optional<size_t> row_of(const ChainStage& stage) const {
    return vectors_.row ? stage.loop_of(*vectors_.row) : std::nullopt;
  }
  Store store_of(const BlockRef& block) const { return *s_.get(block).body.back().as<Store>(); }
  Buffer written_by(const BlockRef& block) const { return store_of(block).buffer; }

  std::vector<LoopRef> own_loops(const BlockRef& block, size_t count) const {
    const std::vector<LoopRef> loops = s_.get_loops(block);
    return {loops.end() - static_cast<ptrdiff_t>(count), loops.end()};
  }

  bool reads_outside(const Expr& expr, bool wanted) const {
    bool found = false;
    walk(expr, [&](const Expr& node) {
      found = found || (node.op() == Op::load && own_.contains(node.buffer()) != wanted);
    });
    return found;
  }

  bool is_product(const ChainStage& stage) const {
    const Pattern& pattern = stage.pattern;
    return stage.place == ChainStage::Place::inside && pattern.reduces() &&
           pattern.spatial_axes().size() > (row_of(stage) ? 1 : 0) &&
           reads_outside(pattern.updates.back().as<Store>()->value, true);
  }

  /// Notes that the dimension of a block's output which one of its loops runs along goes last.
  void put_last(const BlockRef& block, size_t loop, int64_t strip = 0) {
    const Store store = store_of(block);
    const Var var = s_.get(block).iters[loop].var;
    for (size_t d = 0; d < store.indices.size(); ++d) {
      if (store.indices[d].same_as(var))
        layouts_.try_emplace(store.buffer, LastDimension{d, strip});
    }
  }

  /// Layouts change at the end, so that the steps before see plain indices.
  void lay_out() {
    const Function function = s_.function();
    for (const Stmt& block : children_of(function.root, StmtKind::block)) {
      const Store* store =
          block.as<Block>()->body.empty() ? nullptr : block.as<Block>()->body.back().as<Store>();
      const auto wanted = layouts_.extract(store != nullptr ? store->buffer : Buffer());
      if (!wanted || wanted.mapped().dimension + 1 == store->indices.size()) continue;
      const auto [dimension, strip] = wanted.mapped();
      std::vector<Var> indices;
      for (size_t d = 0; d < store->indices.size(); ++d)
        indices.emplace_back("i" + std::to_string(d));
      std::vector<Expr> moved(indices.begin(), indices.end());
      if (strip > 0) {
        moved[dimension] = indices[dimension] / strip;
      } else {
        moved.erase(moved.begin() + static_cast<ptrdiff_t>(dimension));
      }
      moved.push_back(strip > 0 ? indices[dimension] % strip : indices[dimension]);
      s_.transform_layout(by_name(s_, BlockRef(*block.as<Block>())), BufferRef::write(0),
                          IndexMap(indices, moved));
    }
  }

  // Packs.

  /// The largest values that come from outside the tile and, in a product, are reused.
  void add_operands(const Pattern& pattern, const Expr& expr, std::vector<int64_t>& position,
                    std::vector<Part>& parts) const {
    if (!reads_outside(expr, true)) return;
    const bool is_reused =
        !pattern.reduces() || axes_of(pattern, expr).count() < pattern.axes.size();
    if (!reads_outside(expr, false) && is_reused &&
        (expr.op() == Op::load || expr.dtype() != boolean ||
         (expr.op() == Op::if_then_else && expr.operand(0).is_pure()))) {
      const auto is_same = [&](const Part& part) { return identical(part.value, expr); };
      if (std::ranges::none_of(parts, is_same)) parts.push_back(part_at(pattern, expr, position));
      return;
    }
    for (size_t at = 0; at < expr.operands().size() && expr.op() != Op::load; ++at) {
      position.push_back(static_cast<int64_t>(at));
      add_operands(pattern, expr.operand(at), position, parts);
      position.pop_back();
    }
  }

  /// A tile would wait for each line of an operand that streams, and a copy reads ahead.
  bool is_read_as_it_lies(const Part& part) const {
    const auto is_near = [&](int64_t stride) {
      return std::abs(stride) <= kMaxRowDistance / size_of(part.value.dtype());
    };
    return !vectors_.streams && part.value.op() == Op::load &&
           std::ranges::all_of(part.inputs[0]->strides, is_near);
  }

  void pack_operands(const ChainStage& stage) {
    const Pattern& pattern = stage.pattern;
    if (pattern.kind == Kind::unknown || stage.place != ChainStage::Place::inside) return;
    std::vector<Part> parts;
    std::vector<int64_t> position = {0};
    add_operands(pattern, store_of(pattern.block).value, position, parts);
    const std::optional<size_t> row = row_of(stage);
    const bool multiplies = is_product(stage);
    for (const Part& part : parts) {
      const auto crosses_rows = [&](const Operand* input) { return row && input->uses(*row); };
      const bool has_rows = std::ranges::any_of(part.inputs, crosses_rows);
      if (!has_rows && (!multiplies || part.axes.count() < 2 || is_read_as_it_lies(part))) continue;
      std::optional<size_t> own_row;
      if (row && part.axes[*row]) own_row = (part.axes << (part.axes.size() - *row)).count();
      cpu_.attempt(pattern, "packing " + part.inputs[0]->buffer.name(),
                   [&] { pack(stage, part, own_row); });
    }
  }

  /// A weight that is rounded to a narrow type is so once, and not for each column.
  void round_weights_once(const ChainStage& stage) {
    const Pattern& pattern = stage.pattern;
    const std::optional<SummedProduct> product = summed_product(pattern);
    if (!product || product->factors[0].cost == 0 || reads_outside(product->factors[0].value, true))
      return;
    const BlockRef made = s_.cache_value(pattern.block, product->factors[0].position);
    const size_t rank = product->factors[0].axes.count();
    const bool along_rows = is_wide() && row_of(stage);
    if (along_rows) put_last(made, 0, vectors_.strip);
    if (rank > 0) along_loop({made, rank}, along_rows ? 0 : rank - 1);
  }

  void pack(const ChainStage& stage, const Part& part, std::optional<size_t> row) {
    const bool stays = !uses(part.value, fused_.keys.var());
    const Value place = !stays ? Value() : Value(fused_.part.value_or(fused_.outer.back()));
    const BlockRef made = *s_.call("cache_value", {stage.pattern.block, Value::list(part.position)},
                                   {{"loop", place}})
                               .as<BlockRef>();
    const Pattern pattern = cpu_.classify(made);
    std::optional<size_t> along;
    for (const Operand& input : pattern.inputs) {
      if (!along) along = pattern.contiguous_axis(input);
    }
    const size_t rank = pattern.axes.size();
    own_.insert(written_by(made));
    if (!row || !along || row == along) {
      const size_t last = row.value_or(along.value_or(rank - 1));
      // A tile goes down the columns of the values, so each cache line of them gets a panel.
      const int64_t line = kCacheLine / size_of(part.value.dtype());
      const bool in_panels = last + 1 < rank && pattern.axes[last].is_constant() &&
                             pattern.axes[last].size % line == 0;
      put_last(made, last, row ? vectors_.strip : in_panels ? line : 0);
      return along_loop({made, rank}, last);
    }
    // Squares are transposed as they are loaded, so any other work is first done along the rows.
    if (part.value.op() != Op::load || pattern.inputs[0].strides[*row] == kIrregular) {
      const BlockRef rows = s_.cache_value(made, {0});
      put_last(rows, *along);
      along_loop({rows, rank}, *along);
    }
    put_last(made, *row, vectors_.strip);
    in_squares({made, rank}, *row, *along);
  }

  // Stages with no register tile.

  void along_loop(const StageNest& nest, size_t vector) {
    std::vector<LoopRef> loops = own_loops(nest.block, nest.loops);
    if (vector + 1 < loops.size()) {
      const auto at = loops.begin() + static_cast<ptrdiff_t>(vector);
      std::rotate(at, at + 1, loops.end());
      s_.reorder(loops);
    }
    s_.vectorize(loops.back());
  }

  void in_squares(const StageNest& nest, size_t vector, size_t across) {
    std::vector<LoopRef> loops = own_loops(nest.block, nest.loops);
    const int64_t side = std::min(vectors_.lanes, kMaxSquare);
    const auto [lines, line] = s_.split(loops[across], side);
    const auto [pieces, lane] = s_.split(loops[vector], side);
    loops[across] = lines;
    loops[vector] = pieces;
    loops.insert(loops.end(), {line, lane});
    s_.reorder(loops);
    s_.unroll(line);
    s_.vectorize(lane);
  }

  void vectorize(const ChainStage& stage) {
    const Pattern& pattern = stage.pattern;
    const StageNest nest = {pattern.block, stage.origins.size()};
    const std::optional<size_t> row = row_of(stage);
    if (stage.is_result) {
      const std::vector<Expr> indices = store_of(nest.block).indices;
      const std::vector<BlockIter> iters = s_.get(nest.block).iters;
      size_t along = nest.loops - 1;
      while (along > 0 && !uses(indices.back(), iters[along].var)) --along;
      return is_wide() && row && row != along ? in_squares(nest, along, *row)
                                              : along_loop(nest, along);
    }
    if (is_wide() && row) return along_loop(nest, *row);
    if (pattern.kind == Kind::unknown) return;
    std::vector<SizedLoop> loops;
    for (const LoopRef& loop : own_loops(nest.block, nest.loops))
      loops.push_back({loop, pattern.axes[loops.size()].size});
    vectorize_block(cpu_, pattern, loops);
  }

  // Products.

  /// The sums that the registers hold beside the operands of a step.
  int64_t sums_in_registers() const { return cpu_.machine.vector_registers * 3 / 4; }

  /// The most lines of a strip that fit, or somewhat fewer if that leaves no ragged tile.
  int64_t lines_for(int64_t extent) const {
    const int64_t vectors = vectors_.strip / vectors_.lanes;
    const int64_t most = std::min({sums_in_registers() / vectors, kMaxTileLines, extent});
    for (int64_t lines = most; lines * vectors >= kBusySums; --lines) {
      if (extent % lines == 0) return lines;
    }
    return most;
  }

  /// With several rows, the arithmetic keeps the processor from running ahead to the next keys.
  void prefetch_operand(const ChainStage& stage, const LoopRef& loop) {
    const std::optional<size_t> row = row_of(stage);
    for (const Operand& input : stage.pattern.inputs) {
      if (!row || is_wide() || own_.contains(input.buffer) || input.uses(*row)) continue;
      const int64_t stride = std::ranges::max(input.strides);
      if (stride == kIrregular || !stage.pattern.contiguous_axis(input)) continue;
      const int64_t least = kPrefetchedBytes / size_of(input.buffer.dtype());
      return prefetch(s_, loop, input.buffer, std::max(least, kStreamedValues * stride));
    }
  }

  void tile(size_t at) {
    const ChainStage& stage = fused_.stages[at];
    const Pattern& pattern = stage.pattern;
    const std::optional<size_t> row = row_of(stage);
    std::vector<size_t> others = pattern.spatial_axes();
    if (row) std::erase(others, *row);
    const size_t side = others.back();
    const int64_t lanes = vectors_.lanes;
    if (is_wide() && row) {
      return tile_results(at, *row, vectors_.strip, side, lines_for(pattern.axes[side].size));
    }
    const int64_t rows = row ? pattern.axes[*row].size : 1;
    const int64_t lines = ceil_div(rows, ceil_div(rows, sums_in_registers() / 2));
    const auto beside =
        static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(sums_in_registers() / lines)));
    for (const Operand& input : pattern.inputs) {
      const std::optional<size_t> along = pattern.contiguous_axis(input);
      if (own_.contains(input.buffer) || !input.uses(side) || !along ||
          !pattern.axes[*along].reduces) {
        continue;
      }
      return tile_dots(stage, *along, side, std::min(beside, kMaxDotKeys), lines);
    }
    tile_results(at, side, lanes * std::min(beside, ceil_div(pattern.axes[side].size, lanes)), row,
                 lines);
  }

  void tile_results(size_t at, size_t vector, int64_t width, std::optional<size_t> across,
                    int64_t lines) {
    const Pattern& pattern = fused_.stages[at].pattern;
    BlockRef block = pattern.block;
    std::vector<LoopRef> loops = own_loops(block, pattern.axes.size());
    std::optional<BlockRef> reader;
    if (!pattern.has_init) {
      // A running sum takes the tile's own sum, which starts from zero in registers.
      const size_t steps = pattern.reduced_axes().front();
      const int64_t size = pattern.axes[steps].size;
      const int64_t slice = is_wide() ? size : std::min(size, kStreamedValues);
      block = s_.rfactor(s_.split(loops[steps], slice)[0], 0);
      loops = own_loops(block, loops.size() + 1);
      reader = pattern.block;
      std::rotate(loops.begin() + static_cast<ptrdiff_t>(steps),
                  loops.begin() + static_cast<ptrdiff_t>(steps) + 1, loops.end());
    }
    std::vector<LoopRef> order(loops.begin() + std::ssize(pattern.axes), loops.end());
    for (const size_t axis : pattern.spatial_axes()) {
      if (axis != vector && axis != across) order.push_back(loops[axis]);
    }
    const auto [strips, lane] = s_.split(loops[vector], width);
    order.push_back(strips);
    std::optional<LoopRef> line;
    if (across) {
      const auto [tiles, inside] = s_.split(loops[*across], lines);
      order.push_back(tiles);
      line = inside;
    }
    const LoopRef place = order.back();
    const size_t first_reduced = order.size();
    for (const size_t axis : pattern.reduced_axes()) order.push_back(loops[axis]);
    if (line) order.push_back(*line);
    order.push_back(lane);
    s_.reorder(order);

    const BlockRef& next = fused_.stages[at + 1].pattern.block;
    const bool takes_next =
        !reader && has_epilogue(at) && try_step([&] { s_.reverse_compute_at(next, place, true); });
    if (takes_next) {
      reader = next;
    } else {
      if (!reader) reader = s_.cache_write(block, 0, "local");
      s_.reverse_compute_at(*reader, place, true);
    }
    finish_tile(*reader, place, vector, pattern.spatial_axes().size());
    if (line) s_.unroll(*line);
    s_.vectorize(lane);
    const Buffer sums = written_by(block);
    s_.decompose_reduction(block, order[first_reduced]);
    prefetch_operand(fused_.stages[at], order.front());
    if (takes_next) epilogue_ = at + 1;
    layouts_[sums] = {vector + (pattern.has_init ? 0 : 1), 0};
  }

  /// Whether the next stage is cheap, has the same points, and alone reads the product.
  bool has_epilogue(size_t at) const {
    const Pattern& product = fused_.stages[at].pattern;
    const Pattern& next = fused_.stages[at + 1].pattern;
    return !next.reduces() && next.kind != Kind::unknown && next.cost <= kMaxTileEpilogue &&
           next.axes.size() == product.spatial_axes().size() &&
           consumers(s_, product.block).size() == 1 &&
           next.reads_per_element(product.output().buffer) == 1;
  }

  /// The loops of a block that reads a tile are its spatial ones, in the product's order, and
  /// perhaps one of a single step.
  void finish_tile(const BlockRef& reader, const LoopRef& place, size_t vector, size_t spatial) {
    std::vector<LoopRef> loops = loops_inside(s_, reader, place);
    const LoopRef lane = loops[loops.size() - spatial + vector];
    std::erase(loops, lane);
    loops.push_back(lane);
    if (loops.size() > 1) s_.reorder(loops);
    for (const LoopRef& loop : loops) loop == lane ? s_.vectorize(loop) : s_.unroll(loop);
  }

  void tile_dots(const ChainStage& stage, size_t along, size_t side, int64_t beside,
                 int64_t lines) {
    const Pattern& pattern = stage.pattern;
    const size_t count = pattern.axes.size();
    const LoopRef factored = s_.split(own_loops(pattern.block, count)[along], vectors_.lanes)[1];
    const BlockRef partial =
        s_.rfactor(factored, static_cast<int>(pattern.output().indices.size()));
    std::vector<LoopRef> loops = own_loops(partial, count + 1);
    const LoopRef lane = loops[along + 1];
    std::erase(loops, lane);
    const std::optional<size_t> row = row_of(stage);
    std::vector<LoopRef> order;
    for (const size_t axis : pattern.spatial_axes()) {
      if (axis != side && axis != row) order.push_back(loops[axis]);
    }
    std::vector<LoopRef> unrolled;
    const auto cut = [&](size_t axis, int64_t size) {
      const auto [tiles, inside] = s_.split(loops[axis], size);
      order.push_back(tiles);
      unrolled.push_back(inside);
    };
    cut(side, beside);
    if (row) cut(*row, lines);
    const LoopRef place = order.back();
    const size_t first_reduced = order.size();
    for (const size_t axis : pattern.reduced_axes()) order.push_back(loops[axis]);
    order.insert(order.end(), unrolled.begin(), unrolled.end());
    order.push_back(lane);
    s_.reorder(order);
    s_.reverse_compute_at(pattern.block, place, true);
    std::vector<LoopRef> folding = loops_inside(s_, pattern.block, place);
    std::rotate(folding.begin(), folding.begin() + 1, folding.end());
    s_.reorder(folding);
    for (const LoopRef& loop : folding)
      loop == folding.back() ? s_.vectorize(loop) : s_.unroll(loop);
    for (const LoopRef& loop : unrolled) s_.unroll(loop);
    s_.vectorize(lane);
    prefetch_operand(stage, order.front());
    s_.decompose_reduction(partial, order[first_reduced]);
    if (pattern.has_init) s_.decompose_reduction(pattern.block, folding.back());
  }

  const Cpu& cpu_;
  Schedule& s_;
  const FusedChain& fused_;
  const ChainVectors& vectors_;
  std::unordered_set<Buffer> own_;  ///< The temporaries of the tile.
  std::unordered_map<Buffer, LastDimension> layouts_;
  std::optional<size_t>
      epilogue_;  ///< The latest stage that has moved into the loops of a product.
};

}  // namespace

void schedule_stages(const Cpu& cpu, const FusedChain& fused, const ChainVectors& vectors) {
  StageScheduler(cpu, fused, vectors).run();
}

}  // namespace loopwright::automatic
