#pragma once

#include <string>

#include "../transforms/pass.h"

namespace loopwright {

/// One page of HTML, with no script and nothing to fetch, that draws the memory of a scheduled
/// function: addresses against time, the loops in which the buffers live, one tile through the
/// stages, and the bytes that `auto` would move at other capacities. A scope that is over its
/// capacity is drawn as it is.
std::string memory_page(const Function& function, const Target& target = Target::cpu());
/// After the passes of `pipeline` in place of the target's.
std::string memory_page(const Function& function, const Target& target, const Pipeline& pipeline);

}  // namespace loopwright
