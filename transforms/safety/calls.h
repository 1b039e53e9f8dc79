#pragma once

#include "transforms/safety/safety.h"

namespace loopwright::safety {

/// The part of make_safe() that inlines calls. What a callee takes for granted of its arguments is
/// proved, or becomes a need. Otherwise it throws `refused`.
SafeFunction inline_checked_calls(const Function& function);

}  // namespace loopwright::safety
