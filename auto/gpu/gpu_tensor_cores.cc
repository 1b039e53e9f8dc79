// A thread block is 2 x 2 warps, on threadIdx.z and .y. Each warp keeps up to 4 x 4 tiles of sums
// in registers. The operands pass through swizzled shared memory, fetched some steps ahead. Sizes
// that do not divide are padded with zeros, in the fetches alone.

#include "auto/gpu/gpu_tensor_cores.h"

#include <absl/algorithm/container.h>

#include <bit>
#include <numeric>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "ir/instructions/intrinsic.h"
#include "ir/nodes/loop_marks.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

constexpr int kWarpsAlong = 2;
constexpr int kMaxTilesAlong = 4;
/// The instructions' steps along the reduction, for each fetch.
constexpr int kStepsPerFetch = 2;
constexpr int kMaxPipelineStages = 4;
/// The widest access, which is also a row of `ldmatrix` and the unit of a swizzle.
constexpr int kPieceBytes = GpuMachine::kWidestAccess;
/// A thinner matrix would be mostly padding.
constexpr int64_t kMinSize = 8;
/// A part of a split reduction has at least this many fetches, to pay for its trip through memory.
constexpr int64_t kMinFetchesPerPart = 16;
constexpr int64_t kMaxSplitParts = 16;

int64_t tiles_of(int64_t size, int64_t tile) { return (size + tile - 1) / tile; }
int log2_of(int64_t power) { return std::countr_zero(static_cast<uint64_t>(power)); }

struct Plan {
  TileLayout sums;                      ///< The tile of the instruction that multiplies.
  const IntrinsicInfo* load = nullptr;  ///< What loads its operands; null if there is none.
  size_t m = 0;                         ///< The axes that the tiles span.
  size_t n = 0;
  size_t k = 0;
  int64_t m_tiles = kMaxTilesAlong;  ///< Of one warp.
  int64_t n_tiles = kMaxTilesAlong;
  int64_t k_step = 0;
  int64_t parts = 1;  ///< The thread blocks that share one reduction.
  int stages = kMaxPipelineStages;

  int64_t rows() const { return kWarpsAlong * m_tiles * sums.rows; }
  int64_t columns() const { return kWarpsAlong * n_tiles * sums.columns; }
  int64_t depth() const { return kStepsPerFetch * k_step; }
  /// The extent of a thread block's tile along an axis.
  int64_t along(size_t axis) const {
    return axis == m ? rows() : axis == n ? columns() : axis == k ? depth() : 1;
  }
};

/// The tiles of the first instruction of the machine that computes the block; null if none does.
const IntrinsicInfo::Product* product_for(const Pattern& pattern, const GpuMachine& machine) {
  if (!pattern.contraction || pattern.contraction->sliding || pattern.nested) return nullptr;
  const Buffer& lhs = pattern.contraction->lhs.buffer;
  const Buffer& rhs = pattern.contraction->rhs.buffer;
  if (lhs == rhs || pattern.contraction->k.empty()) return nullptr;
  for (const IntrinsicInfo& row : all_intrinsics()) {
    if (row.product && row.runs_on(machine) && row.product->a.dtype == lhs.dtype() &&
        row.product->b.dtype == rhs.dtype() &&
        row.product->c.dtype == pattern.output().buffer.dtype()) {
      return &*row.product;
    }
  }
  return nullptr;
}

/// Of axes in one role: the one along which the operand is contiguous, or else the longest.
size_t main_axis(const Pattern& pattern, const std::vector<size_t>& axes, const Operand& operand) {
  const auto merit = [&](size_t axis) {
    const int64_t size = pattern.axes[axis].size;
    return std::pair(operand.strides[axis] == 1 && size >= kMinSize, size);
  };
  return *absl::c_max_element(axes, [&](size_t a, size_t b) { return merit(a) < merit(b); });
}

std::optional<Plan> make_plan(const Pattern& pattern, const GpuMachine& machine) {
  const IntrinsicInfo::Product* product = product_for(pattern, machine);
  if (product == nullptr) return std::nullopt;
  const Contraction& roles = *pattern.contraction;
  const DType dtype = roles.lhs.buffer.dtype();
  Plan plan{.sums = product->c,
            .load = intrinsic_for(IntrinsicKind::matrix_load, &machine),
            .m = main_axis(pattern, roles.m, roles.lhs),
            .n = main_axis(pattern, roles.n, roles.rhs),
            .k = main_axis(pattern, roles.k, roles.lhs),
            .k_step = product->a.columns};
  const int64_t m = pattern.axes[plan.m].size;
  const int64_t n = pattern.axes[plan.n].size;
  const int64_t k = pattern.axes[plan.k].size;
  if (std::min({m, n, k}) < kMinSize) return std::nullopt;

  while (plan.m_tiles > 1 && plan.rows() >= 2 * m) plan.m_tiles /= 2;
  while (plan.n_tiles > 1 && plan.columns() >= 2 * n) plan.n_tiles /= 2;
  const int64_t batch = pattern.points(pattern.spatial_axes()) / m / n;
  const auto leaves_idle = [&] {
    return batch * tiles_of(m, plan.rows()) * tiles_of(n, plan.columns()) * plan.parts <
           machine.multiprocessors;
  };
  // Smaller tiles come before a split reduction, which costs a second kernel.
  if (leaves_idle() && plan.m_tiles == kMaxTilesAlong) plan.m_tiles /= 2;
  if (leaves_idle() && plan.n_tiles == kMaxTilesAlong) plan.n_tiles /= 2;
  while (leaves_idle() && pattern.axes[plan.k].is_constant() && plan.parts < kMaxSplitParts &&
         k >= 2 * plan.parts * kMinFetchesPerPart * plan.depth()) {
    plan.parts *= 2;
  }
  // Two thread blocks should fit on one multiprocessor.
  const int64_t stage_bytes = (plan.rows() + plan.columns()) * plan.depth() * size_of(dtype);
  plan.stages = static_cast<int>(
      std::clamp<int64_t>(machine.shared_bytes / 2 / stage_bytes, 1, kMaxPipelineStages));
  return plan;
}

class TensorCoreRule {
 public:
  TensorCoreRule(Schedule& schedule, const Pattern& pattern, const Plan& plan)
      : s_(schedule), pattern_(pattern), plan_(plan), block_(pattern.block) {}

  void apply(const std::optional<Pattern>& epilogue) {
    const std::array<Operand, 2> operands = {pattern_.contraction->lhs, pattern_.contraction->rhs};
    const std::array<size_t, 2> reads = {read_index(operands[0]), read_index(operands[1])};
    pad();
    std::vector<LoopRef> loops = loops_of(s_, pattern_);
    if (plan_.parts > 1) split_reduction(loops);
    const BlockRef store = accumulate_in_registers(epilogue);
    tile(loops);
    write_back(store, epilogue ? *epilogue : pattern_);
    for (const size_t at : {0, 1}) fetch(operands[at], static_cast<int>(reads[at]));
    for (const size_t at : {0, 1}) load_fragments(operands[at], static_cast<int>(reads[at]));
    s_.decompose_reduction(block_, k_fetch_);
    s_.tensorize(instruction_, std::string(to_string(WarpInstruction::mma_sync)));
    s_.software_pipeline(k_fetch_, plan_.stages);
  }

 private:
  Stmt current() const { return require_path(*around(s_, block_), block_).back(); }

  size_t read_index(const Operand& operand) const {
    const std::vector<Buffer> reads = read_buffers(current());
    return absl::c_find(reads, operand.buffer) - reads.begin();
  }

  void pad() {
    std::vector<int64_t> padding;
    bool divides = true;
    const Stmt block = current();
    for (const BlockIter& iter : block.as<Block>()->iters) {
      const auto is_it = [&](const Axis& axis) { return axis.var.same_as(iter.var); };
      const size_t axis = absl::c_find_if(pattern_.axes, is_it) - pattern_.axes.begin();
      padding.push_back(plan_.along(axis) * (axis == plan_.k ? plan_.parts : 1));
      divides = divides && iter.domain.extent.as_int().value_or(1) % padding.back() == 0;
    }
    if (!divides) s_.pad_einsum(block_, padding);
  }

  /// The parts become one more batch, whose loop joins the end of `loops`.
  void split_reduction(std::vector<LoopRef>& loops) {
    block_ = s_.rfactor(s_.split(loops[plan_.k], {plan_.parts, kRest})[0], 0);
    loops = s_.get_loops(block_);
    const auto part = loops.begin() + static_cast<ptrdiff_t>(plan_.k);
    std::rotate(part, part + 1, loops.end());
  }

  /// Returns the block that reads the sums.
  BlockRef accumulate_in_registers(const std::optional<Pattern>& epilogue) {
    const bool padded =
        plan_.parts == 1 && written_buffers(current())[0] != pattern_.output().buffer;
    if (!padded && !epilogue) return s_.cache_write(block_, 0, "warp");
    s_.set_scope(block_, 0, "warp");
    if (!epilogue) return s_.get_consumers(block_)[0];
    if (padded) s_.compute_inline(s_.get_consumers(block_)[0]);
    return s_.get_consumers(block_)[0];
  }

  /// The padding suits any smaller number of tiles too.
  Sample choose_tiles(int64_t best) { return choose(s_, best, {std::max<int64_t>(best / 2, 1)}); }

  void tile(const std::vector<LoopRef>& loops) {
    std::vector<LoopRef> batches;
    std::vector<LoopRef> depths;
    for (size_t axis = 0; axis < loops.size(); ++axis) {
      if (axis == plan_.m || axis == plan_.n || axis == plan_.k) continue;
      const bool reduces = axis < pattern_.axes.size() && pattern_.axes[axis].reduces;
      (reduces ? depths : batches).push_back(loops[axis]);
    }
    const auto i = s_.split(loops[plan_.m],
                            {kRest, kWarpsAlong, choose_tiles(plan_.m_tiles), plan_.sums.rows});
    const auto j = s_.split(loops[plan_.n],
                            {kRest, kWarpsAlong, choose_tiles(plan_.n_tiles), plan_.sums.columns});
    const auto k = s_.split(loops[plan_.k], {kRest, kStepsPerFetch, plan_.k_step});
    depths.push_back(k[0]);
    std::vector<LoopRef> order = batches;
    order.insert(order.end(), {j[0], i[0], i[1], j[1]});
    order.insert(order.end(), depths.begin(), depths.end());
    order.insert(order.end(), {k[1], i[2], j[2], i[3], j[3], k[2]});
    s_.reorder(order);
    if (!batches.empty()) s_.bind(fused(batches), Thread::block_z);
    s_.bind(j[0], Thread::block_y);
    s_.bind(i[0], Thread::block_x);
    s_.bind(i[1], Thread::thread_z);
    s_.bind(j[1], Thread::thread_y);
    s_.unroll(k[1]);
    thread_block_ = i[0];
    warp_ = j[1];
    k_fetch_ = fused(depths);
    k_step_ = k[1];
    instruction_ = i[3];
  }

  LoopRef fused(const std::vector<LoopRef>& loops) {
    return loops.size() == 1 ? loops[0] : s_.fuse(loops);
  }

  /// A lane holds pairs of results. Pairs of narrow ones would fill only part of each sector of
  /// global memory, so they are gathered into rows in shared memory first.
  void write_back(const BlockRef& store, const Pattern& result) {
    const Operand& output = result.output();
    const int size = size_of(output.buffer.dtype());
    if (size >= size_of(f32) || result.outputs.size() > 1)
      return s_.reverse_compute_at(store, warp_);
    const BlockRef gather = s_.cache_write(store, 0, "shared");
    s_.reverse_compute_at(store, warp_);
    s_.reverse_compute_at(gather, thread_block_);
    swizzle(store, plan_.columns(), size);
    copy_together(gather, output);
  }

  void fetch(const Operand& operand, int read) {
    const bool padded = read_buffers(current())[read] != operand.buffer;
    const BlockRef copy = s_.cache_read(block_, read, "shared");
    s_.compute_at(copy, k_fetch_);
    if (padded) s_.compute_inline(s_.get_producers(copy)[0]);
    copy_together(copy, operand);
    swizzle(copy, plan_.along(pattern_.contiguous_axis(operand).value_or(plan_.k)),
            size_of(operand.buffer.dtype()));
  }

  void load_fragments(const Operand& operand, int read) {
    const BlockRef load = s_.cache_read(block_, read, "warp");
    s_.compute_at(load, k_step_);
    // What ldmatrix cannot take, each lane loads for itself.
    if (plan_.load == nullptr) return;
    const TileLayout loaded = plan_.load->transfer->tile_of(operand.buffer.dtype());
    const bool can_transpose = size_of(loaded.dtype) == plan_.load->transfer->transposed_bytes;
    if (loaded.columns != plan_.k_step ||
        (!can_transpose && pattern_.contiguous_axis(operand) != plan_.k))
      return;
    try_steps(s_, [&] {
      const std::vector<LoopRef> loops = s_.get_loops(load);
      const auto [row_tile, row] = s_.split(loops.end()[-2], loaded.rows);
      const auto [column_tile, column] = s_.split(loops.back(), loaded.columns);
      s_.reorder(row_tile, column_tile, row, column);
      s_.tensorize(row, std::string(to_string(WarpInstruction::ldmatrix)));
    });
  }

  /// Has all the threads of the block share the copy of a tile to or from `global`.
  void copy_together(const BlockRef& copy, const Operand& global) {
    const std::vector<LoopRef> loops = s_.get_loops(copy);
    const auto [round, z, y, x, piece] =
        s_.split(s_.fuse(loops.end()[-2], loops.back()),
                 {kRest, kWarpsAlong, kWarpsAlong, GpuMachine::kWarpSize, piece_of(global)});
    s_.unroll(round);
    s_.bind(z, Thread::thread_z);
    s_.bind(y, Thread::thread_y);
    s_.bind(x, Thread::thread_x);
    s_.vectorize(piece);
  }

  /// The most elements that one access can move, if each row is to start one.
  static int64_t piece_of(const Operand& operand) {
    const int64_t widest = std::max(kPieceBytes / size_of(operand.buffer.dtype()), 1);
    return std::gcd(widest, operand.buffer.shape().back().as_int().value_or(widest));
  }

  /// Puts the pieces in one column of 8 consecutive rows into 8 different groups of banks.
  void swizzle(const BlockRef& writer, int64_t row_elements, int element_bytes) {
    constexpr int kBankGroupBits = 3;
    const int row_bits = log2_of(std::max<int64_t>(row_elements * element_bytes / kPieceBytes, 1));
    s_.swizzle(writer, 0, std::min(row_bits, kBankGroupBits), log2_of(kPieceBytes / element_bytes),
               std::max(row_bits, kBankGroupBits));
  }

  Schedule& s_;
  const Pattern& pattern_;
  const Plan& plan_;
  BlockRef block_;
  LoopRef thread_block_;
  LoopRef warp_;
  LoopRef k_fetch_;
  LoopRef k_step_;
  LoopRef instruction_;
};

}  // namespace

bool schedule_on_tensor_cores(Schedule& schedule, const Pattern& pattern, const GpuMachine& machine,
                              const Sizes& hints) {
  const std::optional<Plan> plan = make_plan(pattern, machine);
  if (!plan) return false;
  const auto attempt = [&](const std::optional<Pattern>& epilogue) {
    return try_steps(schedule, [&] { TensorCoreRule(schedule, pattern, *plan).apply(epilogue); });
  };
  const std::optional<Pattern> epilogue = epilogue_of(schedule, pattern, hints);
  return (epilogue && plan->parts == 1 && attempt(epilogue)) || attempt(std::nullopt);
}

}  // namespace loopwright::automatic
