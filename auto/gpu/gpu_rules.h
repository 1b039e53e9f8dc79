#pragma once

#include <span>
#include <vector>

#include "auto/analysis/planner.h"
#include "auto/auto_schedule.h"

// The rules of the automatic schedule for a GPU. Each takes a block that is not scheduled yet, and
// either schedules it, with the neighbours that join its kernel, or returns false and changes
// nothing.

namespace loopwright::automatic {

inline constexpr int64_t kWarpThreads = GpuMachine::kWarpSize;
inline constexpr int64_t kBlockThreads = 256;

/// Applies the rules for the target's GPU, and keeps what lowering for that target accepts.
void schedule_for_gpu(const Planner& planner, const Target& target);

/// Tiles in shared memory, of warps and of registers. It may leave a new block that sums parts.
bool tile_contraction(Schedule& schedule, const Pattern& pattern, const GpuMachine& machine,
                      const Sizes& hints);

/// One kernel for `last` and the reductions along its rows that feed it: softmax, a normalization,
/// a matrix times a vector. It may leave a new block that combines parts.
bool fuse_rows(Schedule& schedule, const Pattern& last, const GpuMachine& machine,
               const Sizes& hints);

/// A reduction whose neighbouring outputs read neighbouring elements, with its epilogue.
bool reduce_columns(Schedule& schedule, const Pattern& pattern, const GpuMachine& machine,
                    const Sizes& hints);

bool tile_transpose(Schedule& schedule, const Pattern& pattern);
bool widen_elementwise(Schedule& schedule, const Pattern& pattern);

// What the rules share.

/// Whether a rule may take the block.
inline bool is_unscheduled(const Pattern& pattern) {
  return pattern.kind != Kind::unknown && !pattern.nested && !pattern.scatters;
}
/// Whether the block is `x = x op y` for an `op` that threads can combine.
bool threads_can_reduce(const Schedule& schedule, const Pattern& pattern);
/// The input that reaches the most points; null if there is no input.
const Operand* largest_input(const Pattern& pattern);
/// How many elements of each of the block's buffers one access can move.
int64_t widest_lanes(const Pattern& pattern);

constexpr int64_t pieces(int64_t whole, int64_t piece) { return (whole + piece - 1) / piece; }
/// Some of `loops`, by position.
std::vector<LoopRef> pick(std::span<const LoopRef> loops, std::span<const size_t> positions);
/// One loop for `loops`, of which there is at least one.
LoopRef fused(Schedule& schedule, const std::vector<LoopRef>& loops);

}  // namespace loopwright::automatic
