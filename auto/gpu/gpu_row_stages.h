#pragma once

#include <optional>
#include <span>
#include <vector>

#include "auto/gpu/gpu_rules.h"

// The blocks that can be one kernel because they work on the same rows.

namespace loopwright::automatic {

/// A block, and its axes of more than one point.
struct Stage {
  Pattern pattern;
  BlockId id;
  std::vector<size_t> rows;
  std::vector<size_t> columns;
  /// Something outside the kernel reads it too, so it computes all of its results, and once.
  bool is_kept = false;
};

std::vector<Expr> extents_of(const Pattern& pattern, std::span<const size_t> axes);

/// Nothing unless the block has those `rows`, and threads can share its columns.
std::optional<Stage> as_stage(const Schedule& schedule, const Pattern& pattern,
                              std::span<const Expr> rows);

/// `last`, and then the stages that feed nothing but those before them in the list. With
/// `keeps`, also those that feed more, if their rows line up. Empty unless one reduces.
std::vector<Stage> find_stages(const Schedule& schedule, const Pattern& last, const Sizes& hints,
                               bool keeps = false);

}  // namespace loopwright::automatic
