#pragma once

#include <nlohmann/json.hpp>

#include "sim/simulator.h"

// The simulator's counts as JSON.

namespace loopwright::cli {

inline nlohmann::ordered_json json_of(const GlobalTraffic& traffic) {
  return {{"sectors", traffic.sectors}, {"bytes_used", traffic.bytes_used}};
}

inline nlohmann::ordered_json json_of(const SimCounters& counters) {
  return {{"instructions", counters.instructions},
          {"global_loads", json_of(counters.global_loads)},
          {"global_stores", json_of(counters.global_stores)},
          {"shared_accesses", counters.shared_accesses},
          {"bank_conflicts", counters.bank_conflicts}};
}

inline nlohmann::ordered_json json_of(const KernelProfile& profile) {
  nlohmann::ordered_json lines = nlohmann::ordered_json::array();
  for (const auto& [location, counters] : profile.lines) {
    lines.push_back({{"file", *location.file}, {"line", location.line}});
    lines.back().update(json_of(counters));
  }
  return {{"kernel", profile.kernel},
          {"launches", profile.launches},
          {"total", json_of(profile.total)},
          {"lines", lines}};
}

}  // namespace loopwright::cli
