#pragma once

#include <optional>
#include <string>
#include <vector>

#include "auto/analysis/parts.h"
#include "auto/gpu/gpu_rules.h"

// What `fuse_reductions` leaves of attention is a nest like
//
//     for the batch, the tiles of rows, and the parts:
//       for the tiles of keys:
//         scores[rows, keys] += queries[rows, depth] * keys[keys, depth]
//         stages over [rows, keys] and over [rows]
//         sums[rows, columns] += weights[rows, keys] * values[keys, columns]
//
// whose outer loops become thread blocks. This is what the ways of giving it to threads share.

namespace loopwright::automatic {

/// The sizes of a thread block's tile, and its threads along threadIdx.y and .x.
struct FusedPlan {
  int64_t rows = 1;
  int64_t keys = 1;
  int64_t columns = 1;
  int64_t parts = 1;
  int64_t down = 1;
  int64_t across = kWarpThreads;
  int stages = 2;
  bool holds_queries = false;  ///< Whether the warps keep them in registers.
  bool has_groups = false;     ///< Whether warpgroups multiply, and TMA fetches what it can.
  bool caches_depth = true;    ///< Whether the operands of the scores fit in shared memory.
};

/// The loops of one stage, by what they run over.
struct StageLoops {
  std::optional<LoopRef> rows, keys, columns;
  std::vector<LoopRef> others;
  bool folds_rows = false;
};

class FusedTiles {
 public:
  /// `loops` are those that `fuse_reductions` returned for block `last`.
  FusedTiles(const Gpu& gpu, const FusedPlan& plan, const BlockRef& last,
             const std::vector<LoopRef>& loops);

  /// The products that give scores, those that sum values, and the thread block's other stages.
  std::vector<BlockRef> scores, sums, stages;
  /// The loops that run once for each thread block, and for each tile of keys.
  LoopRef block_loop, key_loop;

  StageLoops loops_of(const BlockRef& stage) const;
  bool uses_rows(const Pattern& stage, const Part& part) const;
  bool uses_keys(const Pattern& stage, const Part& part) const;
  /// Whether only the thread block's own stages read what this one writes.
  bool is_private(const BlockRef& stage) const;

  /// Has TMA or the threads copy an operand to shared memory at the start of `loop`. It keeps the
  /// direction that it has in global memory.
  BlockRef fetch(const Pattern& product, const Part& operand, const LoopRef& loop,
                 std::optional<DType> dtype) const;
  /// Makes the rows of a shared buffer an odd number of wide accesses, so that eight of those down
  /// a column meet all the banks. Unlike a swizzle, it costs the addresses nothing.
  void pad_rows(const BlockRef& writer) const;
  /// Has the threads share the results of a stage, in shared memory if they are private.
  void spread(const BlockRef& stage) const;
  /// Has the threads share a reduction over the rows, and returns the stage that gives its terms.
  BlockRef fold_rows(const BlockRef& stage) const;
  /// Pipelines the fetches, and binds the outer loops, and those of the nest that merges parts.
  void finish();

 private:
  void copy_together(const Pattern& copy) const;
  /// Returns the outermost that it binds.
  LoopRef bind_blocks(std::vector<LoopRef> loops) const;
  void merge_parts();

  const Gpu& gpu_;
  Schedule& s_;
  const FusedPlan& plan_;
  BlockRef last_;
  std::vector<LoopRef> outer_;
  std::string rows_, keys_, columns_;  ///< The names of the stages' iterators.
};

/// Both products on tensor cores, and all between them in registers. Refuses if it cannot.
void fuse_on_tensor_cores(const Gpu& gpu, const FusedPlan& plan, FusedTiles& tiles);
/// Each thread has a few scores and sums in registers, and the weights pass through shared memory.
void fuse_on_threads(const Gpu& gpu, const FusedPlan& plan, FusedTiles& tiles);

}  // namespace loopwright::automatic
