#pragma once

#include <optional>
#include <vector>

#include "auto/analysis/planner.h"

// How the blocks of a function feed each other. The queries add nothing to the trace.

namespace loopwright::automatic {

/// The outermost blocks of the function, in the order they run. Those with a name of their own go
/// by it, which keeps the trace short and readable.
std::vector<BlockRef> top_blocks(const Schedule& schedule);

enum class Direction : uint8_t { forwards, backwards };

/// Visits those that there are now. A visit may take steps, which may give a new block the name of
/// one that is still to come.
void for_each_top_block(const Schedule& schedule, Callback<void(const BlockRef&)> visit,
                        Direction direction = Direction::forwards);

/// The same block by its name, unless another has that name too.
BlockRef by_name(const Schedule& schedule, const BlockRef& block);

/// The earlier blocks that write what `block` reads, and the later that read what it writes.
std::vector<BlockRef> producers(const Schedule& schedule, const BlockRef& block);
std::vector<BlockRef> consumers(const Schedule& schedule, const BlockRef& block);

/// Whether the block writes only buffers that the caller does not see.
bool writes_temporaries(const Schedule& schedule, const Pattern& pattern);

/// The elementwise block that is the only consumer of the block's temporary, and reads each element
/// once: a bias, an activation, a cast.
std::optional<Pattern> epilogue_of(const Schedule& schedule, const Pattern& pattern,
                                   const Sizes& hints);

/// Inlines each block with no reduction whose value is then computed once, or is next to free. What
/// contractions, stencils and windows would read many times over stays, as does their padding. A
/// chain of epilogues becomes one block.
void inline_cheap_blocks(const Planner& planner);
/// The same for one block.
void inline_if_cheap(const Planner& planner, const Pattern& pattern);

/// Inlines each block that only converts or rearranges parameters and constants for one reduction,
/// which can then take that work into its own packs or registers.
void inline_operands(const Planner& planner);

}  // namespace loopwright::automatic
