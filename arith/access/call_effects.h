#pragma once

#include "ir/calls/callee.h"

namespace loopwright {

/// What a call may do to the whole of each argument. No schedule of the callee can do more to its
/// elements, so steps in the caller stay sound whatever is done there later.
const std::vector<Callee::Effect>& call_effects(const Callee& callee);

}  // namespace loopwright
