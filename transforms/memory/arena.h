#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "transforms/memory/uses.h"

namespace loopwright {

struct ArenaRequest {
  int64_t bytes = 0;
  int64_t alignment = 1;
  Interval life;
};

struct ArenaPlan {
  std::vector<int64_t> offsets;  ///< One for each request.
  int64_t bytes = 0;
};

/// Aligned offsets at which requests whose lives meet do not overlap. Finding the smallest arena is
/// NP-hard; this takes the best of a few greedy orders.
ArenaPlan pack_arena(std::span<const ArenaRequest> requests);

/// The step at which the most bytes are alive, and their number: no plan is smaller.
struct ArenaPeak {
  int step = 0;
  int64_t bytes = 0;
};
ArenaPeak find_peak(std::span<const ArenaRequest> requests);

}  // namespace loopwright
