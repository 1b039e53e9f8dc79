#pragma once

#include <optional>
#include <span>
#include <vector>

#include "auto/analysis/pattern.h"
#include "auto/auto_schedule.h"

// The parts of the CPU's automatic schedule. docs/guides/auto.md says what each makes.

namespace loopwright::automatic {

struct Cpu {
  Schedule& schedule;
  const CpuMachine& machine;
  const Sizes& hints;
};

void schedule_for_cpu(const Cpu& cpu);

// cpu_tiling.cc: the model that picks a register tile.

/// A tile of a reduction's output that stays in vector registers while it accumulates.
struct Tiling {
  size_t vector_axis = 0;
  std::optional<size_t> row_axis;
  int64_t width = 1;  ///< In elements along the vector axis.
  int64_t rows = 1;
  /// The inputs that are copied, a panel of `width` at a time, to be contiguous along the vectors.
  std::vector<size_t> packed;
};

/// How many of the block's widest elements a vector register holds.
int64_t lanes_of(const CpuMachine& machine, const Pattern& pattern);
/// The reduced axis along which a reduction's inputs are contiguous, if there is one.
std::optional<size_t> contiguous_reduced_axis(const Pattern& pattern);
/// The quickest tile, unless the block is no reduction, or is quicker with vectors along a reduced
/// axis or streaming through whole rows.
std::optional<Tiling> best_tiling(const CpuMachine& machine, const Pattern& pattern);

// cpu_tiles.cc

/// Schedules a reduction by that tile, with its epilogue. Throws if a needed step is refused.
void tile_reduction(const Cpu& cpu, const Pattern& pattern, const Tiling& tiling);

// cpu_rows.cc

/// Schedules a block along with the producers that can be computed a row, or a strip, at a time.
void fuse_rows(const Cpu& cpu, const Pattern& last);

// cpu_loops.cc

/// The side of the largest square that is transposed in registers.
inline constexpr int64_t kMaxSquare = 16;

/// A loop, and the iterations that the hints give it.
struct SizedLoop {
  LoopRef loop;
  int64_t size = 1;
};

/// Roughly the instructions that the block takes, if it has no vectors.
int64_t work_of(const Pattern& pattern);
/// Spreads as many of the leading `loops` over the threads as it takes, if `work` is worth it.
void spread_over_threads(const Cpu& cpu, std::span<const SizedLoop> loops, int64_t work);
/// Has each vector that `loop` loads from `buffer` prefetch what lies that many elements further
/// on.
void prefetch(Schedule& schedule, const LoopRef& loop, const Buffer& buffer, int64_t elements);
/// The position among the block's iterators of each axis, which orders the loops that a move makes.
std::vector<size_t> iterator_positions(const Schedule& schedule, const Pattern& pattern);
/// Orders and vectorizes a block's own loops, one for each axis. Returns the outer spatial ones.
std::vector<SizedLoop> vectorize_block(const Cpu& cpu, const Pattern& pattern,
                                       std::vector<SizedLoop> loops);
/// A reduction of several values at once cannot be vectorized as it is. This gives it a partial
/// result for each lane, in a block that can.
void factor_out_lanes(const Cpu& cpu, const Pattern& pattern);
/// Vectors and threads for a block that stands alone.
void schedule_alone(const Cpu& cpu, const Pattern& pattern);

}  // namespace loopwright::automatic
