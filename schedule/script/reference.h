#pragma once

#include "schedule/script/call.h"

namespace loopwright {

/// `function` taking `change.after` for its parameter `change.before`. That becomes a temporary,
/// which is filled first and, if the function writes it, copied back last.
Function with_parameter_layout(const Function& function, const LayoutChange& change);

}  // namespace loopwright
