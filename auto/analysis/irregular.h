#pragma once

#include <optional>
#include <vector>

#include "auto/analysis/planner.h"

// Blocks whose points depend on each other in another way than those of a reduction do.

namespace loopwright::automatic {

struct Irregular {
  enum class Kind : uint8_t {
    scan,     ///< Along one loop, each point goes on from the one before.
    updates,  ///< Points update elements that they may share, as in a histogram.
    writes,   ///< Points overwrite elements that data pick.
  };
  struct Loop {
    LoopRef loop;
    Expr extent;
    int64_t size = 1;         ///< By the hints.
    bool carries = false;     ///< Its iterations may conflict.
    bool contiguous = false;  ///< The last index of what it writes follows it.
  };

  Kind kind;
  std::vector<Loop> loops;  ///< The perfect nest around the block.
  Buffer output;
  /// The elements of the output that conflicting points choose among.
  int64_t table = 1;
  int element_bytes = 1;  ///< Of the widest buffer that it uses.

  /// The loops that carry a conflict, or the others; and their points.
  std::vector<LoopRef> loops_that(bool carry) const;
  int64_t points(bool carry) const;
};

/// Nothing if the block is regular, or already scheduled.
std::optional<Irregular> as_irregular(const Planner& planner, const BlockRef& block);

/// Puts the loops that carry a conflict inside the others.
void put_conflicts_inside(Schedule& schedule, const Irregular& nest);

/// Refuses if the block sums or multiplies 16-bit floats, which another order would change too
/// much.
void require_fine_rounding(const Schedule& schedule, const BlockRef& block);

}  // namespace loopwright::automatic
