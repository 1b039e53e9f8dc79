// Kernels that touch each element about once. All that matters is that a warp's accesses fill
// their sectors, and that enough of them are in flight.

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_rules.h"

namespace loopwright::automatic {
namespace {

constexpr int64_t kTile = kWarpThreads;
/// Other reads of an input, or irregular ones, make its copy larger than the tile.
constexpr int64_t kMaxStaged = 2 * kTile * kTile;
constexpr int64_t kBankBytes = 4;
/// A transpose with a shorter side wastes most of a tile.
constexpr int64_t kMinTransposedSide = 8;
/// The warps of a block that share the columns of a long reduction.
constexpr int64_t kColumnWarps = 16;
/// With this many outputs for each processor, a thread for each is enough.
constexpr int64_t kBusyThreads = 1024;
constexpr int64_t kStencilRows = 4;

/// Binds the loops of a tile's last two dimensions, so that a warp runs along `fast`.
void bind_tile(Schedule& s, const LoopRef& slow, const LoopRef& fast) {
  const auto [round, warp] = s.split(slow, kBlockThreads / kWarpThreads);
  s.reorder(warp, fast, round);
  s.bind(warp, Thread::thread_y);
  s.bind(fast, Thread::thread_x);
  s.unroll(round);
}

/// Passes `input` through a tile whose rows are one bank longer than the banks.
void stage_tile(Schedule& s, const Pattern& pattern, const Operand& input, size_t along,
                const LoopRef& tile) {
  const BlockRef copy = s.cache_read(pattern.block, input.buffer.name(), "shared");
  s.compute_at(copy, tile, true);
  const std::vector<LoopRef> loops = s.get_loops(copy);
  const auto own = std::span(loops).last(input.indices.size());
  const auto slow =
      absl::c_find_if(input.indices,
                      [&](const Expr& index) { return index.same_as(pattern.axes[along].var); }) -
      input.indices.begin();
  int64_t elements = 1;
  for (const LoopRef& loop : own) {
    const int64_t extent = s.get(loop).range.extent.as_int().value_or(kMaxStaged + 1);
    elements = std::min(elements * std::min(extent, kMaxStaged + 1), kMaxStaged + 1);
  }
  if (slow + 1 >= std::ssize(own) || elements > kMaxStaged)
    throw Error(ErrorCode::refused, "it is no plain transpose");
  const int64_t padding = pieces(kBankBytes, size_of(input.buffer.dtype()));
  s.storage_align(copy, 0, static_cast<int>(slow), kTile, padding);
  bind_tile(s, own[slow], s.split(own.back(), kTile)[1]);
}

/// Binds `loop` to blocks of `threads`, and returns the two loops.
std::array<LoopRef, 2> bind_flat(Schedule& s, const LoopRef& loop, int64_t threads) {
  const std::array<LoopRef, 2> loops = s.split(loop, threads);
  s.bind(loops[0], Thread::block_x);
  s.bind(loops[1], Thread::thread_x);
  return loops;
}

/// Where the input has only a few elements for each step `along` the output, as the taps of a
/// filter are, a thread block reads a contiguous slab of them into shared memory.
bool transpose_slabs(const Gpu& gpu, const Pattern& pattern, const Operand& input, size_t along) {
  Schedule& s = gpu.schedule;
  const int64_t step = input.strides[along];
  if (step < 1 || step > kTile || pattern.axes[along].size < kTile) return false;
  return gpu.attempt(pattern, "transposing slabs in shared memory", [&] {
    std::vector<LoopRef> loops = loops_of(s, pattern);
    const auto [slab, fast] =
        s.split(loops[along], pattern.axes[along].size < 2 * kTile ? kTile : 2 * kTile);
    std::vector<LoopRef> outer;
    std::vector<LoopRef> inner;
    for (size_t at = 0; at < loops.size(); ++at) {
      const bool is_inner = input.strides[at] > 0 && input.strides[at] < step;
      if (at != along) (is_inner ? inner : outer).push_back(loops[at]);
    }
    outer.push_back(slab);
    inner.push_back(fast);
    std::vector<LoopRef> order = outer;
    absl::c_copy(inner, std::back_inserter(order));
    s.reorder(order);
    const BlockRef copy =
        s.cache_read(pattern.block, input.buffer.name(), "shared", {pattern.block});
    s.compute_at(copy, slab);
    loops = s.get_loops(copy);
    const std::vector<LoopRef> own(absl::c_find(loops, slab) + 1, loops.end());
    s.bind(fused(s, outer), Thread::block_x);
    for (const LoopRef& all : {fused(s, own), fused(s, inner)})
      s.bind(s.split(all, 2 * kTile)[1], Thread::thread_x);
  });
}

/// Has several warps share the reduction of each 32 outputs.
void share_columns(const Gpu& gpu, const Pattern& pattern, const std::optional<Pattern>& epilogue) {
  Schedule& s = gpu.schedule;
  const std::vector<LoopRef> loops = loops_of(s, pattern);
  const std::vector<LoopRef> outputs = pick(loops, pattern.spatial_axes());
  const std::vector<LoopRef> reduced = pick(loops, pattern.reduced_axes());
  std::vector<LoopRef> order = outputs;
  absl::c_copy(reduced, std::back_inserter(order));
  if (order != loops) s.reorder(order);
  const LoopRef thread = bind_flat(s, fused(s, outputs), kWarpThreads)[1];
  const auto [round, warp] = s.split(fused(s, reduced), kColumnWarps);
  s.reorder(warp, round);
  s.bind(warp, Thread::thread_y);
  if (!epilogue) return;
  gpu.attempt(*epilogue, "joining the kernel of block " + pattern.block.name(),
              [&] { s.reverse_compute_at(epilogue->block, thread); });
}

}  // namespace

bool reduce_columns(const Gpu& gpu, const Pattern& pattern) {
  Schedule& schedule = gpu.schedule;
  const Operand* input = largest_input(pattern);
  const std::optional<size_t> axis = input ? pattern.contiguous_axis(*input) : std::nullopt;
  if (!axis || pattern.axes[*axis].reduces) return false;
  const std::optional<Pattern> epilogue = epilogue_of(schedule, pattern, gpu.hints);
  if (pattern.points(pattern.spatial_axes()) < gpu.machine.multiprocessors * kBusyThreads &&
      pattern.points(pattern.reduced_axes()) >= 8 * kColumnWarps &&
      threads_can_reduce(schedule, pattern)) {
    return gpu.attempt(pattern, "warps that share each 32 columns",
                       [&] { share_columns(gpu, pattern, epilogue); });
  }
  return epilogue && is_unscheduled(*epilogue) && !epilogue->axes.empty() &&
         gpu.attempt(pattern, "a thread for each column", [&] {
           gpu.note(*epilogue, "joining the kernel of block " + pattern.block.name());
           const LoopRef all = fused(schedule, loops_of(schedule, *epilogue));
           schedule.compute_at(pattern.block, bind_flat(schedule, all, kBlockThreads)[1]);
         });
}

bool tile_transpose(const Gpu& gpu, const Pattern& pattern) {
  Schedule& schedule = gpu.schedule;
  const size_t along = *pattern.contiguous_axis(pattern.output());
  std::optional<size_t> across;
  std::vector<const Operand*> staged;
  for (const Operand& input : pattern.inputs) {
    const std::optional<size_t> own = pattern.contiguous_axis(input);
    if (!own || own == along || !input.uses(along) || own != across.value_or(*own)) continue;
    across = own;
    staged.push_back(&input);
  }
  if (std::min(pattern.axes[along].size, pattern.axes[*across].size) < kMinTransposedSide) {
    return staged.size() == 1 && transpose_slabs(gpu, pattern, *staged.front(), along);
  }
  return gpu.attempt(pattern, "transposing tiles in shared memory", [&] {
    const std::vector<LoopRef> loops = loops_of(schedule, pattern);
    const auto [across_tile, slow] = schedule.split(loops[*across], kTile);
    const auto [along_tile, fast] = schedule.split(loops[along], kTile);
    std::vector<LoopRef> order;
    for (size_t at = 0; at < loops.size(); ++at) {
      if (at != along && at != across) order.push_back(loops[at]);
    }
    const std::vector<LoopRef> others = order;
    order.insert(order.end(), {across_tile, along_tile, slow, fast});
    schedule.reorder(order);
    if (!others.empty()) schedule.bind(fused(schedule, others), Thread::block_z);
    schedule.bind(across_tile, Thread::block_y);
    schedule.bind(along_tile, Thread::block_x);
    for (const Operand* input : staged) stage_tile(schedule, pattern, *input, along, along_tile);
    bind_tile(schedule, slow, fast);
  });
}

bool tile_stencil(const Gpu& gpu, const Pattern& pattern) {
  if (pattern.kind != Kind::stencil || pattern.axes.size() < 2 ||
      pattern.axes.back().is_constant() || pattern.axes.back().size < kTile) {
    return false;
  }
  return gpu.attempt(pattern, "a thread for each column of a few rows", [&] {
    Schedule& s = gpu.schedule;
    std::vector<LoopRef> outer = loops_of(s, pattern);
    const auto [column_tile, column] = s.split(outer.back(), kTile);
    outer.pop_back();
    const auto [row_tile, warp, row] =
        s.split(outer.back(), {kRest, kBlockThreads / kWarpThreads, kStencilRows});
    outer.pop_back();
    s.reorder(row_tile, column_tile, warp, column, row);
    if (!outer.empty()) s.bind(fused(s, outer), Thread::block_z);
    s.bind(row_tile, Thread::block_y);
    s.bind(column_tile, Thread::block_x);
    s.bind(warp, Thread::thread_y);
    s.bind(column, Thread::thread_x);
    s.unroll(row);
  });
}

bool widen_elementwise(const Gpu& gpu, const Pattern& pattern) {
  Schedule& schedule = gpu.schedule;
  if (pattern.axes.empty() || pattern.outputs.size() != 1 || pattern.output().strides.back() != 1)
    return false;
  const int64_t lanes = widest_lanes(pattern);
  const size_t last = pattern.axes.size() - 1;
  bool flat = true;
  for (const Operand& input : pattern.inputs) {
    if (input.conditional || (input.uses(last) && input.strides[last] != 1)) return false;
    if (pattern.kind == Kind::stencil && input.uses(last) &&
        piece_along(pattern, input, {&last, 1}) < lanes) {
      return false;
    }
    flat = flat && (input.indices.empty() || input.strides == pattern.output().strides);
  }
  const bool rows_divide = pattern.axes.back().extent.as_int().value_or(0) % lanes == 0;
  if (!flat && !rows_divide) return false;
  return gpu.attempt(pattern, fmt::format("a thread for each {} elements", lanes), [&] {
    std::vector<LoopRef> loops = loops_of(schedule, pattern);
    if (flat) loops = {fused(schedule, loops)};
    const auto [piece, lane] = schedule.split(loops.back(), lanes);
    loops.back() = piece;
    bind_flat(schedule, fused(schedule, loops), kBlockThreads);
    schedule.vectorize(lane);
  });
}

}  // namespace loopwright::automatic
