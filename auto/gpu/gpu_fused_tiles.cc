#include "auto/gpu/gpu_fused_tiles.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_matrices.h"
#include "ir/nodes/loop_marks.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

/// A sector of global memory.
constexpr uint64_t kFetchedBytes = 32;
/// The widest accesses that fill the banks of shared memory.
constexpr int64_t kBankGroups = 8;

bool is_reduced(const BlockIter& iter) { return iter.kind == IterKind::reduce; }

std::vector<BlockRef> named_children(Schedule& schedule, const LoopRef& loop) {
  std::vector<BlockRef> blocks = schedule.get_child_blocks(loop);
  for (BlockRef& block : blocks) block = by_name(schedule, block);
  return blocks;
}

bool uses_axis_named(const Pattern& stage, const Part& part, const std::string& name) {
  for (size_t at = 0; at < stage.axes.size(); ++at) {
    const bool is_depth = stage.has_init && stage.axes[at].reduces;
    if (part.axes[at] && !is_depth && stage.axes[at].var.name() == name) return true;
  }
  return false;
}

}  // namespace

FusedTiles::FusedTiles(const Gpu& gpu, const FusedPlan& plan, const BlockRef& last,
                       const std::vector<LoopRef>& loops)
    : block_loop(loops.end()[-2]),
      key_loop(loops.back()),
      gpu_(gpu),
      s_(gpu.schedule),
      plan_(plan),
      last_(last),
      outer_(loops.begin(), loops.end() - 1) {
  const std::vector<BlockRef> inside = named_children(s_, key_loop);
  const ptrdiff_t spatial = plan.rows > 1 ? 2 : 1;
  for (const BlockRef& stage : named_children(s_, block_loop)) {
    const Block block = s_.get(stage);
    const auto is_it = [&](const BlockRef& other) { return s_.get(other).id == block.id; };
    const ptrdiff_t reduced = std::ranges::count_if(block.iters, is_reduced);
    if (reduced == 0 || std::ssize(block.iters) - reduced < spatial ||
        std::ranges::none_of(inside, is_it)) {
      stages.push_back(stage);
    } else if (!block.init.empty()) {
      scores.push_back(stage);
    } else {
      sums.push_back(stage);
      if (plan.rows > 1) rows_ = block.iters.front().var.name();
      columns_ = block.iters.end()[-2].var.name();
      keys_ = block.iters.back().var.name();
    }
  }
  if (sums.empty()) throw Error(ErrorCode::refused, "its weights do not differ between the rows");
}

StageLoops FusedTiles::loops_of(const BlockRef& stage) const {
  StageLoops found;
  const Block block = s_.get(stage);
  for (const LoopRef& loop : s_.get_loops(stage)) {
    const Var var = s_.get(loop).var;
    const auto iter = std::ranges::find_if(
        block.iters, [&](const BlockIter& one) { return one.binding.same_as(var); });
    if (iter == block.iters.end()) continue;
    const std::string& name = iter->var.name();
    const bool is_depth = is_reduced(*iter) && !block.init.empty() && block.iters.size() > 1;
    if (!is_depth && name == rows_) {
      found.rows = loop;
      found.folds_rows = is_reduced(*iter);
    } else if (!is_depth && (name == keys_ || name == columns_)) {
      (name == keys_ ? found.keys : found.columns) = loop;
    } else {
      found.others.push_back(loop);
    }
  }
  return found;
}

bool FusedTiles::uses_rows(const Pattern& stage, const Part& part) const {
  return uses_axis_named(stage, part, rows_);
}

bool FusedTiles::uses_keys(const Pattern& stage, const Part& part) const {
  return uses_axis_named(stage, part, keys_);
}

bool FusedTiles::is_private(const BlockRef& stage) const {
  const Function& function = s_.function();
  const Buffer buffer = output_of(s_, stage);
  if (escapes(function, Views(function.root), buffer)) return false;
  const Path path = require_path(function, stage);
  const auto nest = std::ranges::find(path, StmtKind::loop, &Stmt::kind);
  return !uses(replace_at({path.begin(), nest + 1}, {}), buffer);
}

BlockRef FusedTiles::fetch(const Pattern& product, const Part& operand, const LoopRef& loop,
                           std::optional<DType> dtype) const {
  const std::vector<BlockIter> iters = s_.get(product.block).iters;
  const auto reaches = [&](const Operand* input) {
    return points_of(product, axes_of(product, input->buffer.load(input->indices)));
  };
  const Operand& source = **std::ranges::max_element(operand.inputs, {}, reaches);
  if (const std::optional<size_t> along = product.contiguous_axis(source)) {
    // A cache has its dimensions in the order of the iterators.
    const auto is_along = [&](int at) { return iters[at].var.same_as(product.axes[*along].var); };
    std::vector<int> order(iters.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, is_along);
    if (!std::ranges::is_sorted(order)) s_.reorder_block_iter_var(product.block, order);
  }
  const Value type = dtype ? Value(std::string(to_string(*dtype))) : Value();
  BlockRef copy = *s_.call("cache_value", {product.block, Value::list(operand.position), "shared"},
                           {{"dtype", type}, {"loop", loop}})
                       .as<BlockRef>();
  const Pattern pattern = gpu_.classify(copy);
  const bool by_tma = plan_.has_groups && pattern.axes.size() == 2 && try_step([&] {
                        s_.tensorize(s_.get_loops(copy).end()[-2],
                                     std::string(to_string(WarpInstruction::tma_load)));
                      });
  if (!by_tma) copy_together(pattern);
  if (!plan_.has_groups) pad_rows(copy);
  return copy;
}

void FusedTiles::pad_rows(const BlockRef& writer) const {
  const Buffer buffer = output_of(s_, writer);
  const int64_t piece = GpuMachine::kWidestAccess / size_of(buffer.dtype());
  if (buffer.rank() == 2) s_.storage_align(writer, 0, 0, 2 * piece, piece);
}

/// The threads of threadIdx.x take whole sectors of one row or of several. The copies of one thread
/// are close together, so they share an address.
void FusedTiles::copy_together(const Pattern& copy) const {
  const std::array last = {copy.axes.size() - 1};
  const int64_t lanes = std::min(piece_along(copy, *largest_input(copy), last), widest_lanes(copy));
  const auto row_pieces = static_cast<uint64_t>(pieces(copy.axes.back().size, lanes));
  uint64_t wide = uint64_t{1} << std::countr_zero(row_pieces);
  if (wide * lanes * size_of(copy.output().buffer.dtype()) < kFetchedBytes)
    wide = std::bit_ceil(row_pieces);
  const int64_t in_row = std::min(static_cast<int64_t>(wide), plan_.across);

  std::vector<LoopRef> loops = automatic::loops_of(s_, copy);
  const LoopRef columns = loops.back();
  loops.pop_back();
  const LoopRef rows = loops.empty() ? s_.add_unit_loop(columns) : fused(s_, loops);
  // Eight wide copies are served together. With a gap after each row, they meet all the banks if
  // their rows are as far apart as they have pieces.
  const int64_t at_once = plan_.across / in_row;
  const bool is_wide = lanes * size_of(copy.output().buffer.dtype()) == GpuMachine::kWidestAccess;
  const int64_t together = is_wide && at_once >= kBankGroups ? kBankGroups / in_row : 1;
  const int64_t apart = together > 1 ? in_row : 1;
  const auto [down, round, high, near, low] =
      s_.split(rows, {plan_.down, kRest, at_once / together / apart, together, apart});
  const auto [turn, piece, lane] = s_.split(columns, {kRest, in_row, lanes});
  s_.reorder(turn, high, low, near);
  s_.bind(down, Thread::thread_y);
  s_.bind(s_.fuse(high, low, near, piece), Thread::thread_x);
  s_.unroll(round);
  s_.unroll(turn);
  if (lanes > 1) s_.vectorize(lane);
}

void FusedTiles::spread(const BlockRef& stage) const {
  if (is_private(stage)) s_.set_scope(stage, 0, "shared");
  const Block block = s_.get(stage);
  const std::vector<LoopRef> loops = s_.get_loops(stage);
  const std::vector<LoopRef> spatial(loops.end() - std::ssize(block.iters),
                                     loops.end() - std::ranges::count_if(block.iters, is_reduced));
  if (spatial.empty()) return;
  const auto [round, down, across] =
      s_.split(fused(s_, spatial), {kRest, plan_.down, plan_.across});
  s_.bind(down, Thread::thread_y);
  s_.bind(across, Thread::thread_x);
}

BlockRef FusedTiles::fold_rows(const BlockRef& stage) const {
  BlockRef terms = s_.cache_value(stage, {0, 1}, "shared");
  s_.set_scope(stage, 0, "shared");
  const auto [round, across] = s_.split(s_.get_loops(stage).back(), plan_.across);
  s_.decompose_reduction(stage, round);
  s_.bind(across, Thread::thread_x);
  return terms;
}

LoopRef FusedTiles::bind_blocks(std::vector<LoopRef> loops) const {
  LoopRef bound;
  const auto runs_once = [&](const LoopRef& loop) {
    return s_.get(loop).range.extent.is_constant(1);
  };
  for (const Thread axis : {Thread::block_x, Thread::block_y, Thread::block_z}) {
    while (loops.size() > 1 && runs_once(loops.back())) loops.pop_back();
    if (loops.empty()) break;
    bound = axis == Thread::block_z ? fused(s_, loops) : loops.back();
    s_.bind(bound, axis);
    loops.pop_back();
  }
  return bound;
}

void FusedTiles::merge_parts() {
  std::vector<LoopRef> loops = s_.get_loops(last_);
  loops.resize(outer_.size() - 1);
  for (const BlockRef& stage : named_children(s_, loops.back())) {
    // The threads of neighbouring rows read the scales of one part together.
    const std::vector<BlockIter> iters = s_.get(stage).iters;
    if (iters.size() == 2 && !is_reduced(iters[1]) && iters[1].var.name() != columns_ &&
        is_private(stage)) {
      const Var row("row"), part("part");
      s_.transform_layout(stage, BufferRef::write(0), {{row, part}, {part, row}});
      const std::vector<LoopRef> own = s_.get_loops(stage);
      if (s_.get(own.back()).range.extent.is_constant(plan_.parts))
        s_.reorder(own.back(), own.end()[-2]);
    }
    spread(stage);
  }
  bind_blocks(loops);
}

void FusedTiles::finish() {
  if (plan_.stages > 1) try_step([&] { s_.software_pipeline(key_loop, plan_.stages); });
  if (plan_.parts > 1) merge_parts();
  const LoopRef blocks = bind_blocks(outer_);
  if (plan_.has_groups) try_step([&] { s_.specialize_warps(blocks); });
}

}  // namespace loopwright::automatic
