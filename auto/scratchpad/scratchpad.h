#pragma once

#include <optional>
#include <string>

#include "auto/analysis/planner.h"
#include "transforms/target.h"

namespace loopwright::automatic {

/// The largest of the user's own scopes that has a capacity, unless the target is a GPU.
std::optional<std::string> scratchpad_of(const Target& target);

/// Has every block that computes touch only `scope`, within its capacity.
void schedule_for_scratchpad(const Planner& planner, const Target& target,
                             const std::string& scope);

struct TrafficEstimate {
  int64_t capacity = 0;
  double moved = 0;
};

/// The bytes that the search expects to move at capacities that double, from well below `around`
/// until more room gains nothing. It takes no steps, and is empty if a stage is irregular.
std::vector<TrafficEstimate> estimate_traffic(const Function& function, const Scope& scope,
                                              int64_t around);

}  // namespace loopwright::automatic
