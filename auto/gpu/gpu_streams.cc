// Kernels that touch each element about once. All that matters is that a warp's accesses fill
// their sectors, and that enough of them are in flight.

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include <bit>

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
constexpr int64_t kStencilRows = 4;
/// The side of a tile of narrow elements, and the threads that transpose it.
constexpr int kWideTileBits = 6;
constexpr int64_t kWideTile = 1 << kWideTileBits;
/// How many elements a thread copies where it cannot move them in one piece.
constexpr int64_t kCopiedInTurn = 8;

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

/// Gives a thread block to each square. Returns the innermost loop over squares, and the two in
/// one.
std::array<LoopRef, 3> bind_squares(Schedule& s, const Pattern& pattern, size_t across,
                                    size_t along, int64_t side) {
  const std::vector<LoopRef> loops = loops_of(s, pattern);
  const auto [across_tile, slow] = s.split(loops[across], side);
  const auto [along_tile, fast] = s.split(loops[along], side);
  std::vector<LoopRef> order;
  for (size_t at = 0; at < loops.size(); ++at) {
    if (at != along && at != across) order.push_back(loops[at]);
  }
  const std::vector<LoopRef> others = order;
  order.insert(order.end(), {across_tile, along_tile, slow, fast});
  s.reorder(order);
  if (!others.empty()) s.bind(fused(s, others), Thread::block_z);
  s.bind(across_tile, Thread::block_y);
  s.bind(along_tile, Thread::block_x);
  return {along_tile, slow, fast};
}

/// Narrow elements go to and from global memory in the widest pieces. A thread gathers its piece
/// from a column of the tile, whose groups of rows are swizzled apart.
void transpose_in_pieces(Schedule& s, const Pattern& pattern, size_t across, size_t along) {
  const int64_t lanes = widest_lanes(pattern);
  const auto share = [&](const LoopRef& slow, const LoopRef& fast) {
    const auto [round, thread, lane] = s.split(s.fuse(slow, fast), {kRest, kWideTile, lanes});
    s.unroll(round);
    s.bind(thread, Thread::thread_x);
    s.vectorize(lane);
  };
  const auto [tile, slow, fast] = bind_squares(s, pattern, across, along, kWideTile);
  const BlockRef copy = s.cache_read(pattern.block, 0, "shared", {pattern.block});
  s.compute_at(copy, tile);
  const std::vector<LoopRef> loops = s.get_loops(copy);
  if (loops.end()[-3] != tile) throw Error(ErrorCode::refused, "it is no plain transpose");
  share(loops.end()[-2], loops.back());
  share(slow, fast);
  const int lane_bits = std::countr_zero(static_cast<uint64_t>(lanes));
  s.swizzle(copy, 0, kWideTileBits - lane_bits, lane_bits, kWideTileBits);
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
  const auto fills_tiles = [&](size_t at) {
    return pattern.axes[at].extent.as_int().value_or(1) % kWideTile == 0;
  };
  if (pattern.cost == 0 && pattern.inputs.size() == 1 && fills_tiles(along) &&
      fills_tiles(*across) && bits_of(pattern.output().buffer.dtype()) == 8 &&
      gpu.attempt(pattern, "transposing tiles in shared memory, with wide accesses",
                  [&] { transpose_in_pieces(schedule, pattern, *across, along); })) {
    return true;
  }
  return gpu.attempt(pattern, "transposing tiles in shared memory", [&] {
    const auto [along_tile, slow, fast] = bind_squares(schedule, pattern, *across, along, kTile);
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

bool copy_in_turns(const Gpu& gpu, const Pattern& pattern) {
  constexpr int64_t kEach = kCopiedInTurn * kWarpThreads;
  if (pattern.kind != Kind::elementwise || pattern.axes.empty() || pattern.cost > kCopiedInTurn ||
      !pattern.axes.back().is_constant() || pattern.axes.back().size < kEach ||
      pattern.points() < gpu.machine.multiprocessors * kEach) {
    return false;
  }
  return gpu.attempt(pattern, fmt::format("a warp for each {} elements of a row", kEach), [&] {
    Schedule& s = gpu.schedule;
    std::vector<LoopRef> loops = loops_of(s, pattern);
    const auto [run, turn, thread] = s.split(loops.back(), {kRest, kCopiedInTurn, kWarpThreads});
    loops.back() = run;
    s.reorder(thread, turn);
    const auto [block, warp] = s.split(fused(s, loops), kBlockThreads / 2 / kWarpThreads);
    s.bind(block, Thread::block_x);
    s.bind(warp, Thread::thread_y);
    s.bind(thread, Thread::thread_x);
    s.unroll(turn);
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
