#pragma once

#include <algorithm>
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

/// Enough for the widest access of a thread, and for a tensor-core tile where one fits.
inline int64_t arena_alignment(int64_t bytes, int64_t declared = 0) {
  return std::max<int64_t>(declared, bytes >= 256 ? 32 : 16);
}

struct ArenaPlan {
  std::vector<int64_t> offsets;  ///< One for each request.
  int64_t bytes = 0;
};

/// Aligned offsets at which requests whose lives meet do not overlap. Finding the smallest arena is
/// NP-hard; this takes the best of a few greedy orders, each repaired for a while.
ArenaPlan pack_arena(std::span<const ArenaRequest> requests);

/// The step at which the most bytes are alive, and their number: no plan is smaller.
struct ArenaPeak {
  int step = 0;
  int64_t bytes = 0;
};
ArenaPeak find_peak(std::span<const ArenaRequest> requests);

}  // namespace loopwright
