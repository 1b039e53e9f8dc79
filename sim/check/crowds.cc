#include "sim/check/crowds.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <utility>

namespace loopwright::sim {
namespace {

constexpr size_t kSmallCrowd = 128;

/// Whether whoever comes after `present` also comes after `past`.
bool supersedes(const Timeline& timeline, const BlockOrder& order, Stamp present, Stamp past) {
  if (past.agent != present.agent || past.agent == kCopy || !timeline.is_own(order, past.time)) {
    return false;
  }
  if (past.thread == present.thread) return true;
  if (past.agent != kThread) return false;
  const uint32_t synced = order.warp_time[present.thread / kLanes];
  return past.time < order.barrier_time || (past.thread / kLanes == present.thread / kLanes &&
                                            past.time < synced && synced <= present.time);
}

void thin_out(const Timeline& timeline, std::vector<Stamp>& stamps) {
  absl::flat_hash_set<std::pair<uint64_t, uint32_t>> seen;
  std::reverse(stamps.begin(), stamps.end());
  std::erase_if(stamps, [&](Stamp stamp) {
    const uint32_t who = uint32_t{stamp.thread} * 4 + stamp.agent;
    return stamp.agent != kCopy && !seen.emplace(timeline.block_at(stamp.time), who).second;
  });
  std::reverse(stamps.begin(), stamps.end());
}

}  // namespace

void join_crowd(const Timeline& timeline, Crowd& crowd, Stamp present) {
  std::vector<Stamp>& stamps = crowd.stamps;
  if (stamps.size() >= kSmallCrowd && stamps.size() == stamps.capacity()) {
    thin_out(timeline, stamps);
    stamps.reserve(4 * stamps.size());
    crowd.passed = {};
  }
  stamps.push_back(present);
}

void remember_each(const Timeline& timeline, const BlockOrder& order, bool shared, ShadowPage& page,
                   size_t cell, Peers peers, Stamp present) {
  Witnesses& kept = page.witnesses(cell, peers);
  const uint32_t first_time = order.first_time(shared);
  for (Stamp& past : kept) {
    if (past.time >= first_time && !supersedes(timeline, order, present, past)) continue;
    past = present;
    return;
  }
  // If nothing can order two clusters, a write races with one of the accesses of any two.
  if (timeline.reach != Reach::device && kept[0].time < order.cluster_time) {
    kept[1] = present;
    return;
  }
  std::vector<Crowd>& crowds = page.crowds[peers];
  if (crowds.empty()) crowds.resize(page.plain.size());
  page.crowded = true;
  if (!crowds[cell].stamps.empty() && crowds[cell].stamps.back().time < first_time) {
    crowds[cell].clear();
  }
  join_crowd(timeline, crowds[cell], present);
}

}  // namespace loopwright::sim
