#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "auto/analysis/parts.h"
#include "auto/analysis/planner.h"
#include "runtime/machine.h"

// The parts of the CPU's automatic schedule. docs/guides/auto.md says what each makes.

namespace loopwright::automatic {

/// A count, for the arithmetic of costs.
inline double real(int64_t number) { return static_cast<double>(number); }

inline constexpr int kCacheLine = 64;

struct Cpu : Planner {
  const CpuMachine& machine;
};

void schedule_for_cpu(const Cpu& plain);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// A loop, and the iterations that the hints give it.
struct SizedLoop {
  LoopRef loop;
  int64_t size = 1;
};

// cpu_tiling.cc: the search for a register tile.

/// A part of a reduction's update that is computed before the tiles that reuse it.
struct Pack {
  Part part;
  DType dtype;

  /// It is computed when the function is compiled.
  bool is_constant = false;
};

/// Results of a reduction that stay in vector registers while they accumulate. Either the vectors
/// hold neighbouring results, or they run along a reduced axis and each result has its own.
struct Tiling {
  size_t vector_axis = 0;
  std::optional<size_t> row_axis;
  std::optional<size_t> column_axis = {};  ///< Only if the vector axis is reduced.
  int64_t width = 1;                       ///< In elements along the vector axis.
  int64_t rows = 1;
  int64_t columns = 1;
  /// How many steps of the reduction one instruction takes: 2 or 4 for narrow integers.
  int64_t depth = 1;
  /// What the rows share. It is laid out in panels of `width`, contiguous along the vectors.
  std::vector<Pack> packs = {};
  /// What the vectors or the columns of a row share, if it takes more than a load.
  std::vector<Pack> broadcasts = {};
};

/// How many of the block's widest elements a vector register holds.
int64_t lanes_of(const CpuMachine& machine, const Pattern& pattern);
/// The reduced axis along which a reduction's inputs are contiguous, if there is one.
std::optional<size_t> contiguous_reduced_axis(const Pattern& pattern);
/// Whether the block folds a few neighbours of each point, as a pool or a depthwise filter does.
bool is_window(const Pattern& pattern);
/// The quickest tile of each kind that beats having none, the best first. They refer to `pattern`.
std::vector<Tiling> best_tilings(const CpuMachine& machine, const Pattern& pattern);
std::string describe(const Pattern& pattern, const Tiling& tiling);

// cpu_tiles.cc, cpu_dots.cc and cpu_packs.cc. Each throws if a needed step is refused.

/// Schedules a reduction by a tile of neighbouring results, with its epilogue.
void tile_reduction(const Cpu& cpu, const Pattern& pattern, const Tiling& tiling);
/// Schedules one by a tile whose vectors run along a reduced axis.
void tile_dot_products(const Cpu& cpu, const Pattern& pattern, const Tiling& tiling);
/// If the output's indices are not bare iterators, has the block accumulate in a cache where they
/// are. Returns the block that copies it out.
std::optional<BlockRef> accumulate_by_iterators(const Cpu& cpu, const Pattern& pattern);

/// Takes the pack out of the reduction `block`, into a block of its own.
BlockRef compute_ahead(Schedule& schedule, const BlockRef& block, const Pack& pack);
/// The block that fills a pack, and where in a tiled reduction it goes.
struct PackPlace {
  BlockRef block;
  std::vector<Var> dimensions;  ///< The reduction's iterator for each of those of the pack.
  LoopRef loop;
  int64_t panels = 1;  ///< How many it holds at once.
};
/// Moves the block into that loop, unless the pack is constant, and gives the pack its layout.
void place_pack(const Cpu& cpu, const Pattern& pattern, const Tiling& tiling, const Pack& pack,
                const PackPlace& place);

// cpu_groups.cc: the model that picks which stages share loops.

struct Member {
  Pattern pattern;
  BlockId id;
  std::vector<int64_t> extents = {};  ///< Of each axis, in one tile.
  bool slides = false;                ///< It keeps what the previous tile of the strip computed.
};

/// A block, cut into tiles, and the producers that are computed for each tile. They follow their
/// readers.
struct Group {
  std::vector<Member> members;
  size_t row_axis = 0;  ///< The axes before it are 1 long in a tile.
  std::optional<size_t> column_axis = {};
  int64_t strip = 0;      ///< In rows. The tiles of a strip run in order, and their windows slide.
  bool overlaps = false;  ///< Some points are computed for more than one tile.
};

/// The group that saves the most, which may have no member but `last`.
Group best_group(const Cpu& cpu, const Pattern& last, bool may_slide);

// cpu_rows.cc

void fuse_group(const Cpu& cpu, const Group& group);
std::string describe(const Group& group);

// cpu_loops.cc

/// The side of the largest square that is transposed in registers.
inline constexpr int64_t kMaxSquare = 16;
/// Up to this many results that share a streamed row are updated together.
inline constexpr int64_t kMaxStreamedReuse = 6;
/// How many rows of a stencil are unrolled together.
inline constexpr int64_t kStencilRows = 4;

/// Roughly the instructions that the block takes, if it has no vectors.
int64_t work_of(const Pattern& pattern);
/// Whether that many equal tasks keep the threads about busy.
bool is_balanced(const Cpu& cpu, double tasks);
/// Spreads as many of the leading `loops` over the threads as it takes, if `work` is worth it.
void spread_over_threads(const Cpu& cpu, std::span<const SizedLoop> loops, int64_t work);
/// Has each vector that `loop` loads from `buffer` prefetch what lies that many elements further
/// on.
void prefetch(Schedule& schedule, const LoopRef& loop, const Buffer& buffer, int64_t elements);
/// The position among the block's iterators of each axis, which orders the loops that a move makes.
std::vector<size_t> iterator_positions(const Schedule& schedule, const Pattern& pattern);
/// The loops of `block` inside `place`.
std::vector<LoopRef> loops_inside(Schedule& schedule, const BlockRef& block, const LoopRef& place);
/// Orders and vectorizes a block's own loops, one for each axis. Returns the outer spatial ones.
/// A stencil unrolls up to `rows` rows together.
std::vector<SizedLoop> vectorize_block(const Cpu& cpu, const Pattern& pattern,
                                       std::vector<SizedLoop> loops, int64_t rows = kStencilRows);
/// A reduction of several values at once cannot be vectorized as it is. This gives it a partial
/// result for each lane, in a block that can.
void factor_out_lanes(const Cpu& cpu, const Pattern& pattern);
/// Applies the epilogue of a vectorized window to its sums, while they are in registers.
void apply_to_window(const Cpu& cpu, const Pattern& epilogue, const BlockRef& window);
/// Vectors and threads for a block that stands alone.
void schedule_alone(const Cpu& cpu, const Pattern& pattern);

// cpu_stages.cc: what is computed where, before any loop is scheduled.

/// The axis along which a stencil would unroll a few rows together.
std::optional<size_t> stencil_row_axis(const Cpu& cpu, const Pattern& pattern);
/// The places that those rows read in `buffer`, or if that is undefined in all, for each row.
double distinct_reads(const Cpu& cpu, const Pattern& reader, const Buffer& buffer,
                      std::optional<size_t> row_axis);
/// Orders the axes as the output lies in memory, and joins a reduction's short ones.
void arrange_axes(const Cpu& cpu, const Pattern& pattern);
/// Writes out a window whose weights, if it has any, are the same everywhere.
void expand_window(const Cpu& cpu, const Pattern& pattern);
/// Has a window or a stencil read around the copy that pads its input, and test at its border.
void inline_padding(const Cpu& cpu, const Pattern& pattern);
/// Inlines a stage into the stencil that reads it, if that is quicker than storing it.
void inline_into_stencil(const Cpu& cpu, const Pattern& pattern);
/// Computes once what is costly and does not vary along some axis.
void hoist_repeated_work(const Cpu& cpu, const Pattern& pattern);

}  // namespace loopwright::automatic
