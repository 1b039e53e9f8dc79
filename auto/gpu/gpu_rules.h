#pragma once

#include <span>
#include <vector>

#include "auto/analysis/irregular.h"
#include "auto/analysis/planner.h"
#include "auto/auto_schedule.h"

// The rules of the automatic schedule for a GPU. Each takes a block that is not scheduled yet, and
// either schedules it, with the neighbours that join its kernel, or returns false and changes
// nothing.

namespace loopwright::automatic {

inline constexpr int64_t kWarpThreads = GpuMachine::kWarpSize;
inline constexpr int64_t kBlockThreads = 256;
/// With this many threads for each processor, more gain nothing.
inline constexpr int64_t kBusyThreads = 1024;
/// With fewer rows or columns, too little is reused to pay for tiles of registers.
inline constexpr int64_t kMinTiledSide = 4;

struct Gpu : Planner {
  const GpuMachine& machine;
};

/// Applies the rules for the target's GPU, and keeps what lowering for that target accepts.
void schedule_for_gpu(const Planner& planner, const Target& target);

/// Brings the spellings of one computation to one form, and inlines what is cheaper computed anew.
void normalize_for_gpu(const Gpu& gpu);
/// Inlines each short sum of parts, and any copy of it, into the block that reads it.
void absorb_sums_of_parts(const Gpu& gpu, std::span<const BlockRef> contractions);

/// A contraction whose factors some instruction holds exactly, with its epilogue. It may leave new
/// blocks that copy an operand, or that sum parts.
bool multiply_on_tensor_cores(const Gpu& gpu, const Pattern& given);

/// Tiles in shared memory, of warps and of registers. It may leave a new block that sums parts.
bool tile_contraction(const Gpu& gpu, const Pattern& pattern);

/// One kernel for a short normalized vector, all the products of matrices with it, and their
/// epilogues.
bool join_vector_products(const Gpu& gpu, const Pattern& vector);

/// One kernel for `last` and the reductions along its rows that feed it: softmax, a normalization,
/// a matrix times a vector. It may leave a new block that combines parts.
bool fuse_rows(const Gpu& gpu, const Pattern& last);

/// A reduction whose neighbouring outputs read neighbouring elements, with its epilogue.
bool reduce_columns(const Gpu& gpu, const Pattern& pattern);

/// A reduction of several values at once that stands alone: an argmax, a mean with its variance, a
/// top-k. The pattern may be unknown.
bool share_tuple_reduction(const Gpu& gpu, const Pattern& pattern);

// The pattern may be unknown. A scan may leave a new block that sums its tiles.
bool share_scan(const Gpu& gpu, const Pattern& pattern, const Irregular& nest);
bool update_atomically(const Gpu& gpu, const Pattern& pattern, const Irregular& nest);
bool write_last_only(const Gpu& gpu, const Pattern& pattern, const Irregular& nest);

bool tile_transpose(const Gpu& gpu, const Pattern& pattern);
bool widen_elementwise(const Gpu& gpu, const Pattern& pattern);
/// A cheap elementwise block that wide accesses do not suit, whose indices would outweigh its work.
bool copy_in_turns(const Gpu& gpu, const Pattern& pattern);
/// A stencil over rows of a symbolic length, by which a flat mapping would have to divide.
bool tile_stencil(const Gpu& gpu, const Pattern& pattern);

// What the rules share.

/// Whether a rule may take the block.
inline bool is_unscheduled(const Pattern& pattern) {
  return pattern.kind != Kind::unknown && !pattern.nested && !pattern.scatters;
}
/// Whether each store of the block is an `x = x op y` of its own, which threads can combine.
bool threads_can_reduce(const Schedule& schedule, const Pattern& pattern);
/// For any other reduction: gives each iteration of `thread` partial results, and has a few threads
/// combine them. Returns the block that computes them, whose loops are not bound yet.
BlockRef reduce_by_partial_results(Schedule& schedule, const BlockRef& block,
                                   const LoopRef& thread);
/// Has each iteration of `loop` keep what the block writes in registers, and store it at its end.
/// Outside the loops of some threads, all of them then compute it, and none has to wait.
void accumulate_in_registers(Schedule& schedule, const BlockRef& block, const LoopRef& loop);
/// The input that reaches the most points; null if there is no input.
const Operand* largest_input(const Pattern& pattern);
/// How many elements one access can move, of each buffer that the block's last axis moves through.
int64_t widest_lanes(const Pattern& pattern);
/// The last of `axes` over which the operand is contiguous.
std::span<const size_t> contiguous_tail(const Pattern& pattern, const Operand& operand,
                                        std::span<const size_t> axes);
/// How many elements of the operand, up to 16, lie together and aligned along the last axes of
/// `role`. A symbolic size is taken to keep rows aligned, since lowering makes a version for that.
int64_t piece_along(const Pattern& pattern, const Operand& operand, std::span<const size_t> role);

constexpr int64_t pieces(int64_t whole, int64_t piece) { return (whole + piece - 1) / piece; }
/// Some of `loops`, by position.
std::vector<LoopRef> pick(std::span<const LoopRef> loops, std::span<const size_t> positions);
/// Binds `loop` to blocks of `threads`, and returns the two loops.
std::array<LoopRef, 2> bind_flat(Schedule& s, const LoopRef& loop, int64_t threads);
/// One loop for `loops`, of which there is at least one.
LoopRef fused(Schedule& schedule, const std::vector<LoopRef>& loops);

}  // namespace loopwright::automatic
