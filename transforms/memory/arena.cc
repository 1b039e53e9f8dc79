#include "transforms/memory/arena.h"

#include <algorithm>
#include <numeric>

namespace loopwright {
namespace {

constexpr int64_t kMaxRepairs = 48;
/// A repair takes time quadratic in the number of requests.
constexpr int64_t kRepairWork = 1 << 22;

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
  const int64_t count = std::ssize(requests) + 1;
  const int64_t repairs = std::min({kMaxRepairs, 2 * count, kRepairWork / count / count});
  std::optional<ArenaPlan> best;
  for (const Priority priority : kOrders) {
    std::vector<size_t> order(requests.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
      return priority(requests[a]) > priority(requests[b]);
    });
    ArenaPlan plan = first_fit(requests, order);
    if (!best || plan.bytes < best->bytes) best = plan;
    if (best->bytes == floor) break;
    for (int round = 0; round < repairs && best->bytes > floor; ++round) {
      // What ends above a goal chooses first.
      const int64_t goal = floor + (best->bytes - 1 - floor) * (round % 3) / 2;
      std::stable_partition(order.begin(), order.end(), [&](size_t at) {
        return plan.offsets[at] + requests[at].bytes > goal;
      });
      plan = first_fit(requests, order);
      if (plan.bytes < best->bytes) best = plan;
    }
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
