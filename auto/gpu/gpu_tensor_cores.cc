// A thread block is up to four warps, on threadIdx.z and .y. Each warp keeps up to 4 x 4 tiles of
// sums in registers. The operands pass through swizzled shared memory, fetched some steps ahead and
// converted on the way in. They keep the direction that they have in global memory.
//
// With `wgmma` it is one or two warpgroups on threadIdx.y, and each warp has 16 rows of all the
// columns. TMA fetches each operand that is a plain tile of a tensor.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_core_plan.h"
#include "ir/nodes/loop_marks.h"

namespace loopwright::automatic {
namespace {

/// An operand that is used this many times over is worth a kernel that lays it out anew.
constexpr int64_t kMinRepackedUses = 256;

/// The shared memory of the mbarriers, and of the gaps that align the slots.
constexpr int64_t kRingBytes = 2048;

int log2_of(int64_t power) { return std::countr_zero(static_cast<uint64_t>(power)); }

/// The axes of a plan. A split reduction cuts its outermost one.
Roles roles_for(const Pattern& pattern, const CorePlan& plan) {
  const Roles whole(pattern);
  Roles roles = whole;
  roles.join_no_more_than(pattern, plan.tile());
  if (!roles.depths.empty() && pattern.axes[roles.depths.front()].size % plan.parts != 0)
    std::tie(roles.depths, roles.k) = std::pair(whole.depths, whole.k);
  return roles;
}

class TensorCoreRule {
 public:
  TensorCoreRule(const Gpu& gpu, const Pattern& pattern, const CorePlan& plan)
      : gpu_(gpu),
        s_(gpu.schedule),
        plan_(plan),
        roles_(roles_for(pattern, plan)),
        sources_(roles_.sources(pattern)),
        form_(gpu, pattern, roles_,
              {CacheLayout{plan.product.a.dtype, is_along_k(0)},
               CacheLayout{plan.product.b.dtype, is_along_k(1)}},
              {plan.m.extent(), plan.n.extent(),
               plan.depth() * (roles_.depths.empty() ? plan.parts : 1)},
              plan.parts > 1 ? "global" : "warp") {}

  void apply(const Epilogue* epilogue) {
    if (plan_.parts > 1) split_reduction();
    if (epilogue != nullptr) form_.join(gpu_, *epilogue);
    const int64_t piece = prepare_store();
    tile();
    write_back(piece);
    for (const size_t at : {0, 1}) fetch(at);
    if (plan_.group != nullptr) return multiply_in_groups();
    for (const size_t at : {0, 1}) load_fragments(at);
    s_.decompose_reduction(form_.product, k_fetch_);
    s_.tensorize(instruction_, std::string(to_string(WarpInstruction::mma_sync)));
    s_.software_pipeline(k_fetch_, plan_.stages);
  }

 private:
  /// Of the operand's cache.
  bool is_along_k(size_t operand) const {
    return sources_[operand].along_k || (plan_.group != nullptr && !plan_.group->can_transpose);
  }

  void multiply_in_groups() {
    s_.decompose_reduction(form_.product, k_fetch_);
    s_.tensorize(instruction_, std::string(to_string(WarpInstruction::wgmma)));
    const int64_t staged = form_.last ? plan_.m.extent() * plan_.n.extent() *
                                            size_of(output_of(s_, form_.store).dtype())
                                      : 0;
    const int64_t room = gpu_.machine.shared_bytes - staged - kRingBytes;
    const int64_t stages = std::clamp<int64_t>(room / plan_.stage_bytes(), 1, plan_.stages);
    s_.software_pipeline(k_fetch_, static_cast<int>(stages));
    if (by_tma_[0] || by_tma_[1]) s_.specialize_warps(thread_block_);
    // Where a multiprocessor holds one block, only a ring that runs on hides the end of a tile.
    if (!by_tma_[0] || !by_tma_[1] ||
        2 * (staged + stages * plan_.stage_bytes()) <= gpu_.machine.shared_bytes) {
      return;
    }
    s_.persist(thread_block_, gpu_.machine.multiprocessors);
    if (gpu_.machine.multiprocessors > 1) try_step([&] { s_.cluster(thread_block_, 2); });
  }

  /// The parts become one more batch.
  void split_reduction() {
    const LoopRef& outermost = form_.depths.empty() ? form_.k : form_.depths.front();
    form_.product = s_.rfactor(s_.split(outermost, {plan_.parts, kRest})[0], 0);
    std::vector<LoopRef> loops = s_.get_loops(form_.product);
    const auto part = loops.begin() + std::ssize(form_.batch) + (form_.depths.empty() ? 2 : 0);
    const LoopRef parts = *part;
    loops.erase(part);
    form_.batch.assign(loops.begin(), loops.begin() + std::ssize(form_.batch));
    form_.depths.assign(loops.begin() + std::ssize(form_.batch), loops.end() - 3);
    form_.batch.push_back(parts);
    std::tie(form_.m, form_.n, form_.k) =
        std::tuple(loops.end()[-3], loops.end()[-2], loops.back());
    form_.store = s_.cache_write(form_.product, 0, "warp");
  }

  /// A lane holds pairs of results. Pairs of narrow ones would fill only part of each sector of
  /// global memory, so they are gathered into rows in shared memory first. Returns how many
  /// elements of those rows one access moves.
  int64_t prepare_store() {
    const Pattern result = gpu_.classify(form_.last.value_or(form_.store));
    if (result.kind == Kind::unknown) return 1;
    if (form_.last) return widest_lanes(result);
    const Operand& output = result.output();
    const int size = size_of(output.buffer.dtype());
    if (size >= size_of(f32) || output.paces.back() != 1 ||
        !try_steps(s_, [&] { form_.store_through_shared(s_); })) {
      return 1;
    }
    const int64_t widest = kPieceBytes / size;
    return std::gcd(widest, result.axes.back().extent.as_int().value_or(widest));
  }

  /// The padding suits any number of tiles that divides the best.
  Sample choose_tiles(int64_t best) { return choose(s_, best, {best % 2 == 0 ? best / 2 : 1}); }

  void tile() {
    if (plan_.group != nullptr) return tile_for_groups();
    const auto i =
        s_.split(form_.m, {kRest, plan_.m.warps, choose_tiles(plan_.m.tiles), plan_.m.tile});
    const auto j =
        s_.split(form_.n, {kRest, plan_.n.warps, choose_tiles(plan_.n.tiles), plan_.n.tile});
    const auto k = s_.split(form_.k, {kRest, plan_.steps, plan_.product.a.columns});
    arrange({j[0], i[0], i[1], j[1]}, k[0], {k[1], i[2], j[2], i[3], j[3], k[2]});
    s_.bind(i[1], Thread::thread_z);
    s_.unroll(k[1]);
    k_step_ = k[1];
    instruction_ = i[3];
  }

  void tile_for_groups() {
    const int64_t columns = plan_.n.extent();
    const auto i = s_.split(form_.m, {kRest, plan_.m.warps, plan_.m.tile});
    const auto j = s_.split(
        form_.n, {kRest, choose(s_, columns, {std::max<int64_t>(columns / 2, plan_.n.tile)})});
    const auto k = s_.split(form_.k, plan_.depth());
    arrange({j[0], i[0], i[1]}, k[0], {i[2], j[1], k[1]});
    instruction_ = i[2];
  }

  /// `outer` starts with the blocks along y and x, and ends with the warps along y.
  void arrange(const std::vector<LoopRef>& outer, const LoopRef& k,
               const std::vector<LoopRef>& inner) {
    std::vector<LoopRef> depths = form_.depths;
    depths.push_back(k);
    std::vector<LoopRef> order = form_.batch;
    for (const std::vector<LoopRef>* loops : {&outer, &std::as_const(depths), &inner})
      order.insert(order.end(), loops->begin(), loops->end());
    s_.reorder(order);
    if (!form_.batch.empty()) s_.bind(fused(s_, form_.batch), Thread::block_z);
    s_.bind(outer[0], Thread::block_y);
    s_.bind(outer[1], Thread::block_x);
    s_.bind(outer.back(), Thread::thread_y);
    thread_block_ = outer[1];
    warp_ = outer.back();
    k_fetch_ = fused(s_, depths);
  }

  void write_back(int64_t piece) {
    s_.reverse_compute_at(form_.store, warp_);
    if (!form_.last) return;
    copy_together(follow_in_block(s_, *form_.last, thread_block_), piece);
    swizzle(form_.store, plan_.n.extent());
  }

  BlockRef cache_operand(size_t operand, const Scope& scope) {
    return s_.cache_read(form_.product, read_position(s_, form_.fetches[operand], form_.product),
                         scope);
  }

  void fetch(size_t operand) {
    BlockRef& copy = form_.fetches[operand];
    Source source = sources_[operand];
    if (plan_.aligns[operand]) {
      s_.set_scope(copy, 0, "global");
      copy = cache_operand(operand, "shared");
      source = {is_along_k(operand), kPieceBytes};
    }
    if (source.along_k != is_along_k(operand)) source.piece = 1;
    s_.compute_at(copy, k_fetch_, true);
    const std::vector<LoopRef> loops = s_.get_loops(copy);
    by_tma_[operand] =
        plan_.group != nullptr && try_step([&] {
          s_.tensorize(loops.end()[-2], std::string(to_string(WarpInstruction::tma_load)));
        });
    if (by_tma_[operand]) return;
    const double bytes = std::max<double>(source.bytes, size_of(plan_.product.a.dtype));
    copy_together(s_.fuse(loops.end()[-2], loops.back()),
                  std::min(source.piece, static_cast<int64_t>(kPieceBytes / bytes)));
    // Lowering lays out the operands of `wgmma`.
    if (plan_.group != nullptr) return;
    swizzle(copy, source.along_k ? plan_.depth() : (operand == 0 ? plan_.m : plan_.n).extent());
  }

  void load_fragments(size_t operand) {
    const Buffer cache = output_of(s_, form_.fetches[operand]);
    const BlockRef load = cache_operand(operand, "warp");
    s_.compute_at(load, k_step_);
    // What ldmatrix cannot take, each lane loads for itself.
    if (plan_.load == nullptr) return;
    const TileLayout loaded = plan_.load->transfer->tile_of(cache.dtype());
    const bool can_transpose = size_of(loaded.dtype) == plan_.load->transfer->transposed_bytes;
    if (loaded.columns != plan_.product.a.columns || (!can_transpose && !sources_[operand].along_k))
      return;
    const std::vector<LoopRef> loops = s_.get_loops(load);
    const auto [row_tile, row] = s_.split(loops.end()[-2], loaded.rows);
    const auto [column_tile, column] = s_.split(loops.back(), loaded.columns);
    s_.reorder(row_tile, column_tile, row, column);
    s_.tensorize(row, std::string(to_string(WarpInstruction::ldmatrix)));
  }

  /// Has all the threads of the block share a loop.
  void copy_together(const LoopRef& elements, int64_t lanes) {
    const int64_t planes = plan_.group != nullptr ? 1 : plan_.m.warps;
    const auto [round, z, y, x, piece] = s_.split(
        elements, {kRest, planes, plan_.m.warps * plan_.n.warps / planes, kWarpThreads, lanes});
    s_.unroll(round);
    s_.bind(z, Thread::thread_z);
    s_.bind(y, Thread::thread_y);
    s_.bind(x, Thread::thread_x);
    if (lanes > 1) s_.vectorize(piece);
  }

  /// Puts the pieces in one column of 8 consecutive rows into 8 different groups of banks.
  void swizzle(const BlockRef& writer, int64_t row_elements) {
    constexpr int kBankGroupBits = 3;
    const int bytes = size_of(output_of(s_, writer).dtype());
    const int row_bits = log2_of(std::max<int64_t>(row_elements * bytes / kPieceBytes, 1));
    s_.swizzle(writer, 0, std::min(row_bits, kBankGroupBits), log2_of(kPieceBytes / bytes),
               std::max(row_bits, kBankGroupBits));
  }

  const Gpu& gpu_;
  Schedule& s_;
  const CorePlan& plan_;
  Roles roles_;
  std::array<Source, 2> sources_;
  Matrices form_;
  LoopRef thread_block_;
  LoopRef warp_;
  LoopRef k_fetch_;
  LoopRef k_step_;
  LoopRef instruction_;
  std::array<bool, 2> by_tma_ = {};
};

/// The dimension that the axis indexes by itself, if any.
std::optional<size_t> dimension_along(const Operand& operand, const Axis& axis) {
  const auto found = std::ranges::find_if(
      operand.indices, [&](const Expr& index) { return index.same_as(axis.var); });
  if (found == operand.indices.end()) return std::nullopt;
  return found - operand.indices.begin();
}

/// Has the block read a copy of `buffer` in which that dimension is the last.
void move_dimension_last(Schedule& s, const BlockRef& block, const Buffer& buffer,
                         size_t dimension) {
  std::vector<Var> inputs;
  for (size_t at = 0; at < buffer.shape().size(); ++at) inputs.emplace_back(fmt::format("i{}", at));
  std::vector<Expr> outputs(inputs.begin(), inputs.end());
  const auto moved = outputs.begin() + static_cast<ptrdiff_t>(dimension);
  std::rotate(moved, moved + 1, outputs.end());
  const BlockRef copy = s.cache_read(block, buffer.name(), "global", {block});
  s.transform_layout(copy, BufferRef::write(0), {inputs, outputs});
}

/// Where an operand could only be fetched or loaded an element at a time, as the images of an NCHW
/// convolution would, makes the longest reduced axis contiguous in copies of the operands.
Pattern with_wide_operands(const Gpu& gpu, const Pattern& pattern, int bytes) {
  const Contraction& given = *pattern.contraction;
  const std::array<Source, 2> sources = Roles(pattern).sources(pattern);
  const std::array<const Operand*, 2> operands = {&given.lhs, &given.rhs};
  const Axis& axis = pattern.axes[*std::ranges::max_element(
      given.k, {}, [&](size_t at) { return pattern.axes[at].size; })];
  const auto is_wide = [&](size_t at) {
    return sources[at].piece * bytes >= kPieceBytes / 2 && (sources[at].along_k || bytes > 1);
  };
  const auto can_move = [&](size_t at) {
    const std::optional<size_t> dimension = dimension_along(*operands[at], axis);
    return dimension && *dimension + 1 < operands[at]->indices.size() &&
           !is_packed(operands[at]->buffer.dtype());
  };
  const auto gains = [&](size_t at) {
    return !is_wide(at) && can_move(at) &&
           pattern.reads_per_element(operands[at]->buffer) >= kMinRepackedUses;
  };
  if (given.lhs.buffer == given.rhs.buffer || axis.size * bytes % kPieceBytes != 0 ||
      (!gains(0) && !gains(1))) {
    return pattern;
  }
  for (const size_t at : {0, 1}) {
    if (!gains(at) && !(can_move(at) && sources[at].along_k)) continue;
    const Buffer& buffer = operands[at]->buffer;
    gpu.attempt(
        pattern,
        fmt::format("a copy of {} that is contiguous along {}", buffer.name(), axis.var.name()),
        [&] {
          move_dimension_last(gpu.schedule, pattern.block, buffer,
                              *dimension_along(*operands[at], axis));
        });
  }
  return gpu.classify(pattern.block);
}

}  // namespace

bool multiply_on_tensor_cores(const Gpu& gpu, const Pattern& given) {
  std::vector<const IntrinsicInfo*> instructions;
  const std::optional<Error> refusal =
      refusal_of([&] { instructions = instructions_for(gpu, given); });
  if (refusal) {
    const auto is_narrow = [](const Operand& one) { return size_of(one.buffer.dtype()) < 4; };
    if (std::ranges::any_of(given.inputs, is_narrow))
      gpu.note(given, "tensor cores", refusal->message());
    return false;
  }
  const auto multiply = [&](const Pattern& pattern, bool may_join) {
    const std::optional<Epilogue> epilogue = may_join ? epilogue_for(gpu, pattern) : std::nullopt;
    return std::ranges::any_of(instructions, [&](const IntrinsicInfo* instruction) {
      const CorePlan plan =
          plan_cores(gpu, pattern, *instruction, epilogue ? epilogue->columns : 1);
      return attempt_with_epilogue(
          gpu, pattern, plan.describe(), plan.parts > 1 ? std::nullopt : epilogue,
          [&](const Epilogue* joined) { TensorCoreRule(gpu, pattern, plan).apply(joined); });
    });
  };
  const Pattern pattern = with_wide_operands(gpu, given, size_of(operand_type(*instructions[0])));
  // A sum that starts from what its output holds cannot be padded, but its only part can.
  return (pattern.has_init && multiply(pattern, true)) ||
         gpu.attempt(pattern, "a kernel that adds the product to its first values", [&] {
           if (!multiply(split_sum(gpu, pattern, 1), false))
             throw Error(ErrorCode::refused, gpu.explanation.back().obstacle);
         });
}

}  // namespace loopwright::automatic
