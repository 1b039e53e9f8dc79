#pragma once

#include <optional>
#include <vector>

#include "ir/function.h"
#include "schedule/legality/formula.h"

namespace loopwright::automatic {

struct ChainMember {
  Stmt block;
  std::optional<Formula> formula = {};
  bool is_fold = false;  ///< It reduces over the same steps as the last block.
};

/// A sum of products, and the blocks to fuse with it.
struct ChainCandidate {
  ChainMember last;
  std::vector<ChainMember> others;
};

/// The sums of a function's body whose weights come through an exponential from other reductions.
std::vector<ChainCandidate> chain_candidates(const Function& function);

std::vector<BlockIter> reduced_iterators(const Block& block);

}  // namespace loopwright::automatic
