#include "transforms/memory/arena.h"

#include <algorithm>
#include <numeric>

namespace loopwright {
namespace {

/// Gives each request in turn the lowest offset that is free throughout its life.
ArenaPlan first_fit(std::span<const ArenaRequest> requests, std::span<const size_t> order) {
  ArenaPlan plan{std::vector<int64_t>(requests.size())};
  std::vector<size_t> by_offset;
  for (const size_t next : order) {
    const ArenaRequest& request = requests[next];
    int64_t offset = 0;
    for (const size_t other : by_offset) {
      if (!requests[other].life.meets(request.life)) continue;
      if (offset + request.bytes <= plan.offsets[other]) break;
      const int64_t end = plan.offsets[other] + requests[other].bytes;
      offset =
          std::max(offset, (end + request.alignment - 1) / request.alignment * request.alignment);
    }
    plan.offsets[next] = offset;
    plan.bytes = std::max(plan.bytes, offset + request.bytes);
    by_offset.insert(std::partition_point(by_offset.begin(), by_offset.end(),
                                          [&](size_t at) { return plan.offsets[at] <= offset; }),
                     next);
  }
  return plan;
}

}  // namespace

ArenaPlan pack_arena(std::span<const ArenaRequest> requests) {
  using Priority = int64_t (*)(const ArenaRequest&);
  constexpr Priority kOrders[] = {
      [](const ArenaRequest& r) { return r.bytes; },
      [](const ArenaRequest& r) { return int64_t{r.life.last - r.life.first}; },
      [](const ArenaRequest& r) { return int64_t{-r.life.first}; },
      [](const ArenaRequest& r) { return int64_t{r.life.last}; },
  };
  const int64_t floor = find_peak(requests).bytes;
  std::optional<ArenaPlan> best;
  for (const Priority priority : kOrders) {
    std::vector<size_t> order(requests.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
      return priority(requests[a]) > priority(requests[b]);
    });
    ArenaPlan plan = first_fit(requests, order);
    if (!best || plan.bytes < best->bytes) best = std::move(plan);
    if (best->bytes == floor) break;
  }
  return *best;
}

ArenaPeak find_peak(std::span<const ArenaRequest> requests) {
  std::vector<std::pair<int, int64_t>> changes;
  for (const ArenaRequest& request : requests) {
    changes.emplace_back(request.life.first, request.bytes);
    changes.emplace_back(request.life.last + 1, -request.bytes);
  }
  std::sort(changes.begin(), changes.end());
  ArenaPeak peak;
  int64_t alive = 0;
  for (const auto& [step, change] : changes) {
    alive += change;
    if (alive > peak.bytes) peak = {step, alive};
  }
  return peak;
}

}  // namespace loopwright
