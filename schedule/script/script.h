#pragma once

#include <string>
#include <string_view>

#include "schedule/script/state.h"

namespace loopwright {

/// Applies the steps of a schedule file, which is parsed and never executed. If one fails, those
/// before it stay applied.
void run_script(ScheduleState& state, std::string_view text, const std::string& file);

}  // namespace loopwright
