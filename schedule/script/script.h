#pragma once

#include <string>
#include <string_view>

#include "schedule/script/state.h"

namespace loopwright {

/// Applies the steps of a schedule file, which is parsed and never executed. If one fails, those
/// before it stay applied.
void run_script(ScheduleState& state, std::string_view text, const std::string& file);

/// The iterators, dimensions or outputs of the argument `name`. A buffer is of the first block.
std::optional<size_t> index_count(const ScheduleState& state, const Primitive& primitive,
                                  const Value::List& values, const std::string& name);

}  // namespace loopwright
