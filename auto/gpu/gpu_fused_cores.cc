// Each warp has its own rows of the tile, and all the keys and columns. So a row's maximum and sum
// stay within four lanes, and the lane that holds a score holds its weight in the next product.

#include <fmt/core.h>

#include <algorithm>

#include "arith/simplifier/exact_types.h"
#include "auto/analysis/contraction.h"
#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_fused_tiles.h"
#include "auto/gpu/gpu_matrices.h"
#include "ir/instructions/intrinsic.h"
#include "ir/nodes/loop_marks.h"
#include "ir/text.h"

namespace loopwright::automatic {
namespace {

/// Each side of an instruction's tile of 16-bit floats.
constexpr int64_t kCoreTile = 16;

class FusedCoreRule {
 public:
  FusedCoreRule(const Gpu& gpu, const FusedPlan& plan, FusedTiles& tiles)
      : gpu_(gpu), s_(gpu.schedule), plan_(plan), tiles_(tiles) {}

  void apply() {
    for (const BlockRef& product : tiles_.sums) sum_values(product);
    for (const BlockRef& product : tiles_.scores) give_scores(product);
    for (const BlockRef& stage : tiles_.stages) {
      const StageLoops loops = tiles_.loops_of(stage);
      if (!loops.rows) {
        tiles_.spread(stage);
      } else if (loops.folds_rows) {
        by_warps(s_.get_loops(tiles_.fold_rows(stage)).back());
      } else {
        to_registers(stage);
        by_warps(*loops.rows);
      }
    }
    tiles_.finish();
  }

 private:
  /// The factors of a product, the one with the rows first, and the type that holds both.
  struct Factors {
    std::array<Part, 2> parts;
    DType dtype;
  };

  Factors factors_of(const Pattern& product) const {
    const auto refusal = [&](const std::string& why) {
      return Error(ErrorCode::refused, fmt::format("block {} {}", product.block.name(), why));
    };
    Analyzer analyzer(*around(s_, product.block));
    const std::optional<SummedProduct> summed =
        product.contraction && product.axes.size() == 3 ? summed_product(product) : std::nullopt;
    if (!summed) throw refusal("does not sum a product of just two factors over one axis");
    if (!product.axes.back().is_constant()) throw refusal("has a symbolic depth");
    if (!exact_factors(analyzer, summed->term))
      throw refusal("rounds each product in a narrow type; convert each factor instead");
    std::array<Part, 2> parts = summed->factors;
    if (!tiles_.uses_rows(product, parts[0])) std::swap(parts[0], parts[1]);
    for (const IntrinsicInfo& row : all_intrinsics()) {
      if (!row.product || row.product->c.dtype != f32 || summed->term.dtype() != f32) continue;
      const DType dtype = row.product->a.dtype;
      const auto is_held = [&](const Part& part) {
        return exactly_as(analyzer, dtype, part.value);
      };
      if (!is_held(parts[0]) || !is_held(parts[1])) continue;
      if (!row.runs_on(gpu_.machine)) throw Error(ErrorCode::refused, requirement_text(row));
      return {parts, dtype};
    }
    throw refusal(fmt::format("sums {}, and no 16-bit float holds both factors exactly",
                              to_string(summed->term)));
  }

  void to_registers(const BlockRef& stage) {
    if (output_of(s_, stage).scope().kind() != Scope::Kind::warp && tiles_.is_private(stage))
      s_.set_scope(stage, 0, "warp");
  }

  /// Returns the loop over one warp's rows.
  LoopRef by_warps(const LoopRef& rows) {
    const auto [warp, own] = s_.split(rows, {plan_.down, kRest});
    s_.bind(warp, Thread::thread_y);
    return own;
  }

  Buffer fetch(const Pattern& product, const Part& operand, const LoopRef& loop, DType dtype) {
    return output_of(s_, tiles_.fetch(product, operand, loop, dtype));
  }

  /// The loops of a product: a warp's steps, then its tiles across, then those down.
  struct Tiled {
    LoopRef step, across, instruction;
  };

  Tiled tile(const LoopRef& rows, const LoopRef& columns, const LoopRef& depth) {
    const auto [down, row] = s_.split(by_warps(rows), kCoreTile);
    const auto [across, column] = s_.split(columns, kCoreTile);
    const auto [step, in_step] = s_.split(depth, kCoreTile);
    s_.reorder(step, across, down, row, column, in_step);
    s_.unroll(step);
    return {step, across, row};
  }

  /// At `loop`, or else as far out as the cache allows, where the warps share its rows.
  void load(const BlockRef& product, const Buffer& cache, const std::optional<LoopRef>& loop,
            size_t rows = 0) {
    const BlockRef copy = s_.cache_read(product, cache.name(), "warp", {product});
    if (loop) s_.compute_at(copy, *loop, true);
    const std::vector<LoopRef> loops = s_.get_loops(copy);
    std::array<LoopRef, 2> own = {loops.end()[-2], loops.back()};
    if (!loop && rows == 1) s_.reorder(own[1], own[0]);
    if (!loop) own[rows] = by_warps(own[rows]);
    const auto [row_tile, row] = s_.split(own[0], kCoreTile);
    const auto [column_tile, column] = s_.split(own[1], kCoreTile);
    s_.reorder(row_tile, column_tile, row, column);
    s_.tensorize(row, std::string(to_string(WarpInstruction::ldmatrix)));
  }

  void multiply(const Tiled& tiled) {
    s_.tensorize(tiled.instruction, std::string(to_string(WarpInstruction::mma_sync)));
  }

  /// `rows` are those of one warp. The instruction reads its operands where they are.
  void multiply_in_groups(const LoopRef& rows) {
    s_.tensorize(rows, std::string(to_string(WarpInstruction::wgmma)));
  }

  void sum_values(const BlockRef& block) {
    const Pattern product = gpu_.classify(block);
    const auto [parts, dtype] = factors_of(product);
    const Buffer values = fetch(product, parts[1], tiles_.key_loop, dtype);
    s_.reorder_block_iter_var(block, rows_first(product));
    by_warps(s_.get_loops(s_.cache_value(block, parts[0].position, "warp", dtype)).end()[-2]);
    to_registers(block);
    const StageLoops loops = tiles_.loops_of(block);
    if (plan_.has_groups) return multiply_in_groups(by_warps(*loops.rows));
    const Tiled tiled = tile(*loops.rows, *loops.columns, *loops.keys);
    load(block, values, tiled.across);
    multiply(tiled);
  }

  /// The order that puts the block's iterators back as its loops are.
  std::vector<int> rows_first(const Pattern& product) const {
    const std::vector<BlockIter> iters = s_.get(product.block).iters;
    std::vector<int> order;
    for (const Axis& axis : product.axes) {
      const auto is_it = [&](const BlockIter& iter) { return iter.var.same_as(axis.var); };
      order.push_back(static_cast<int>(std::ranges::find_if(iters, is_it) - iters.begin()));
    }
    return order;
  }

  /// Has the factors read zeros past the depth, up to a whole step.
  void pad_depth(const Pattern& product) {
    const auto [parts, dtype] = factors_of(product);
    const std::array plain = {s_.cache_value(product.block, parts[0].position, "global", dtype),
                              s_.cache_value(product.block, parts[1].position, "global", dtype)};
    s_.pad_einsum(product.block, {1, 1, kCoreTile});
    for (const BlockRef& factor : plain) {
      s_.compute_inline(s_.get_consumers(factor).front());
      s_.compute_inline(factor);
    }
  }

  void give_scores(const BlockRef& block) {
    Pattern product = gpu_.classify(block);
    if (product.axes.size() == 3 && product.axes.back().size % kCoreTile != 0) {
      pad_depth(product);
      product = gpu_.classify(block);
    }
    const auto [parts, dtype] = factors_of(product);
    const Buffer keys = fetch(product, parts[1], tiles_.key_loop, dtype);
    const Buffer queries = fetch(product, parts[0], tiles_.block_loop, dtype);
    // The fetch has put the rows last if they are contiguous.
    const bool rows_last = s_.get(block).iters.back().var.same_as(product.axes.front().var);
    if (plan_.holds_queries) load(block, queries, std::nullopt, rows_last ? 1 : 0);
    to_registers(block);
    const StageLoops loops = tiles_.loops_of(block);
    if (plan_.has_groups) {
      const LoopRef rows = by_warps(*loops.rows);
      s_.decompose_reduction(block, rows);
      return multiply_in_groups(rows);
    }
    const Tiled tiled = tile(*loops.rows, *loops.keys, loops.others.front());
    if (!plan_.holds_queries) load(block, queries, tiled.step);
    load(block, keys, tiled.across);
    s_.decompose_reduction(block, tiled.step);
    multiply(tiled);
  }

  const Gpu& gpu_;
  Schedule& s_;
  const FusedPlan& plan_;
  FusedTiles& tiles_;
};

}  // namespace

void fuse_on_tensor_cores(const Gpu& gpu, const FusedPlan& plan, FusedTiles& tiles) {
  FusedCoreRule(gpu, plan, tiles).apply();
}

}  // namespace loopwright::automatic
