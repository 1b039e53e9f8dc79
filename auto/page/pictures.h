#pragma once

#include "auto/page/markup.h"
#include "transforms/memory.h"

// The pictures of memory_page().

namespace loopwright::page {

/// Each buffer of the scope as a box: its life across, and its addresses upwards.
Markup address_picture(const MemoryReport& report, const ScopeMemory& scope,
                       std::optional<int64_t> capacity);

/// The loops and blocks of a function whose temporaries are placed and compacted.
Markup loop_tree(const Function& planned);

/// For each nest with several stages: what a tile in its middle needs of each value.
Markup tile_pictures(const Function& scheduled);

/// What `auto` would move in and out of the scope at each capacity, and what is moved now.
Markup traffic_picture(const Function& unscheduled, const ScopeMemory& scope,
                       std::optional<int64_t> capacity);

}  // namespace loopwright::page
