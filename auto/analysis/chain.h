#pragma once

#include <optional>
#include <span>
#include <vector>

#include "auto/analysis/planner.h"

// A sum of products whose weights come through an exponential from reductions over the same axis,
// as attention's do. Fused, it keeps only a tile of the weights.

namespace loopwright::automatic {

struct Chain {
  Pattern last;
  /// For fuse_reductions: the scores, the reductions over them, masks, and cheap stages that only
  /// move or convert an operand.
  std::vector<BlockRef> earlier;
  // Positions among the axes of `last`. Packed heads are split, so each axis has one role.
  std::vector<size_t> batch = {};    ///< The keys or the values differ along them.
  std::vector<size_t> rows = {};     ///< They share keys and values: queries, and grouped heads.
  std::vector<size_t> columns = {};  ///< They share the weights. There is at least one.
  size_t key = 0;
  int64_t depth = 0;       ///< The steps of a score, by the hints; 0 if the scores are given.
  bool is_masked = false;  ///< Some condition makes weights 0, so that tiles may be skipped.
};

/// The chains that fuse_reductions can take, in order, after the steps that bring their blocks to
/// one spelling. Call it after separate_stages(), and before any inlining.
std::vector<Chain> find_chains(const Planner& planner);

/// The chain once its last block has the axes batch..., one of rows, columns..., key. Throws if
/// that is refused.
Chain join_rows(const Planner& planner, const Chain& chain);

/// A block of a fused chain.
struct ChainStage {
  enum class Place : uint8_t { before, inside, after, merge };  ///< By the loop over tiles of keys.

  /// Its kind is unknown if it stores a result under a predicate.
  Pattern pattern;
  Place place;
  /// For each of its own loops, the axis of the chain's last block that it is a tile of. The keys,
  /// the depth and the parts have none.
  std::vector<std::optional<size_t>> origins;
  bool is_result = false;  ///< It writes a buffer of the program, and no temporary of the tile.

  std::optional<size_t> loop_of(size_t axis) const;
};

struct FusedChain {
  std::vector<LoopRef> outer;  ///< One for each spatial axis with a size.
  std::optional<LoopRef> part;
  LoopRef keys;
  std::vector<ChainStage> stages;  ///< In order.
};

/// `tile` has a size, or kRest for the whole, for each axis of the last block. Throws if the step
/// is refused.
FusedChain fuse_chain(const Planner& planner, const Chain& chain, std::span<const Factor> tile,
                      int64_t parts = 1, bool skip = true);

}  // namespace loopwright::automatic
