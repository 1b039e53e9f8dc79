#pragma once

#include "auto/analysis/chain.h"
#include "auto/cpu/cpu.h"

namespace loopwright::automatic {

/// Fuses and schedules each chain of dependent reductions, such as attention.
void fuse_chains(const Cpu& cpu);

/// How the stages of a fused chain use the vectors.
struct ChainVectors {
  int64_t lanes = 1;
  std::optional<size_t> row;  ///< The axis of the chain that has a tile of rows, if one has.
  /// If not 0, the vectors run along the rows, and so many rows lie together in each temporary.
  int64_t strip = 0;
  bool streams = false;  ///< The keys and values of one row are far larger than the L2 cache.
};

/// cpu_chain_stages.cc: packs, register tiles and vectors for every stage.
void schedule_stages(const Cpu& cpu, const FusedChain& fused, const ChainVectors& vectors);

}  // namespace loopwright::automatic
