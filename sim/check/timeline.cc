#include "sim/check/timeline.h"

#include <algorithm>
#include <iterator>

#include "runtime/error.h"

namespace loopwright::sim {
namespace {

constexpr size_t kMaxRecords = size_t{1} << 24;
constexpr int kAnswerBits = 12;

[[noreturn]] void fail_too_long() {
  throw Error(ErrorCode::fault,
              "step budget: the launch has more blocks or synchronizations than can be tracked");
}

}  // namespace

uint32_t Timeline::tick() {
  if (now_ == UINT32_MAX) fail_too_long();
  return ++now_;
}

Knowledge Timeline::add(Node node) {
  if (nodes_.size() == kMaxRecords) fail_too_long();
  node.horizon =
      std::max({node.time, nodes_[node.parents[0]].horizon, nodes_[node.parents[1]].horizon});
  nodes_.push_back(node);
  return static_cast<Knowledge>(nodes_.size() - 1);
}

uint64_t Timeline::block_at(uint32_t time) const {
  const auto next = std::partition_point(turns_.begin(), turns_.end(),
                                         [&](const auto& turn) { return turn.first <= time; });
  return std::prev(next)->second;
}

void Timeline::start(BlockOrder& order, uint64_t block, uint32_t threads) {
  order.block = block;
  resume(order);
  order.start_time = order.barrier_time = now_;
  order.threads.assign(threads, {});
  order.knows_more = false;
}

void Timeline::resume(const BlockOrder& order) {
  if (!turns_.empty() && turns_.back().second == order.block) return;
  if (turns_.size() == kMaxRecords) fail_too_long();
  turn_time_ = tick();
  turns_.emplace_back(turn_time_, order.block);
}

void Timeline::sync_block(BlockOrder& order) {
  order.barrier_time = tick();
  if (!std::exchange(order.knows_more, false)) return;
  Knowledge all = 0;
  for (const BlockOrder::Thread& thread : order.threads) all = join(all, thread.known);
  for (BlockOrder::Thread& thread : order.threads) thread.known = all;
}

void Timeline::sync_warp(BlockOrder& order, uint32_t warp, Mask present) {
  order.warp_time[warp] = tick();
  pool(order, warp, present);
}

Knowledge Timeline::known_to(const BlockOrder& order, uint32_t warp, Mask lanes) {
  Knowledge known = 0;
  for (const uint32_t lane : Lanes{lanes}) {
    known = join(known, order.threads[warp * kLanes + lane].known);
  }
  return known;
}

void Timeline::pool(BlockOrder& order, uint32_t warp, Mask lanes) {
  if (!order.knows_more) return;
  const Knowledge all = known_to(order, warp, lanes);
  for (const uint32_t lane : Lanes{lanes}) order.threads[warp * kLanes + lane].known = all;
}

Knowledge Timeline::join(Knowledge a, Knowledge b) {
  const auto has = [&](Knowledge whole, Knowledge part) {
    const auto& parents = nodes_[whole].parents;
    return part == 0 || part == whole || part == parents[0] || part == parents[1];
  };
  if (has(a, b)) return a;
  return has(b, a) ? b : add({.parents = {a, b}});
}

Knowledge Timeline::snapshot(const BlockOrder& order, uint32_t warp, Mask lanes) {
  Knowledge known = known_to(order, warp, lanes);
  const auto index = static_cast<uint8_t>(warp);
  known = add({order.block, order.barrier_time, kAllLanes, kEveryWarp, false, {known}});
  if (order.warp_time[warp] > order.barrier_time) {
    known = add({order.block, order.warp_time[warp], kAllLanes, index, false, {known}});
  }
  return add({order.block, tick(), lanes, index, false, {known}});
}

Knowledge Timeline::release(const BlockOrder& order, uint32_t warp, Mask lanes, bool releases) {
  if (releases) return snapshot(order, warp, lanes);
  Knowledge fenced = add({order.block, order.barrier_time, kAllLanes, kEveryWarp, true});
  fenced = add({order.block, tick(), lanes, static_cast<uint8_t>(warp), true, {fenced}});
  for (const uint32_t lane : Lanes{lanes}) {
    fenced = join(fenced, order.threads[warp * kLanes + lane].fenced_for_block);
  }
  return fenced;
}

Knowledge Timeline::end_of(Stamp stamp) {
  return add({.block = block_at(stamp.time),
              .time = stamp.time + 1,
              .lanes = kAllLanes,
              .warp = static_cast<uint8_t>(stamp.thread / kLanes),
              .agent = static_cast<uint8_t>(stamp.agent)});
}

void Timeline::learn(BlockOrder& order, uint32_t warp, Mask lanes, Knowledge knowledge) {
  // Neighbours mostly know the same, and then share the result.
  Knowledge before = 0;
  Knowledge after = knowledge;
  for (const uint32_t lane : Lanes{lanes}) {
    Knowledge& known = order.threads[warp * kLanes + lane].known;
    if (known != before) {
      before = known;
      after = join(known, knowledge);
    }
    known = after;
  }
  order.knows_more = true;
}

void Timeline::fence(BlockOrder& order, uint32_t thread, bool block_scope) {
  BlockOrder::Thread& state = order.threads[thread];
  state.fenced_for_block = snapshot(order, thread / kLanes, lane_bit(thread % kLanes));
  if (!block_scope) state.fenced_for_device = state.fenced_for_block;
}

void Timeline::read_atomic(BlockOrder& order, uint32_t thread, const void* location) {
  const auto found = releases_.find(location);
  if (found == releases_.end()) return;
  const Release& release = found->second;
  const Mask lane = lane_bit(thread % kLanes);
  learn(order, thread / kLanes, lane, release.device);
  if (release.block == order.block) learn(order, thread / kLanes, lane, release.within_block);
}

void Timeline::write_atomic(BlockOrder& order, uint32_t thread, const void* location,
                            Semantics semantics, bool keeps) {
  if (!keeps) releases_.erase(location);
  const Mask lane = lane_bit(thread % kLanes);
  Knowledge for_block = order.threads[thread].fenced_for_block;
  Knowledge for_device = order.threads[thread].fenced_for_device;
  if (semantics.releases) {
    for_block = snapshot(order, thread / kLanes, lane);
    if (!semantics.block_scope) for_device = for_block;
  }
  if (for_block == 0) return;

  // Whoever sees this write comes after it, although it follows the fence.
  const Knowledge itself =
      add({order.block, tick(), lane, static_cast<uint8_t>(thread / kLanes), true});
  Release& release = releases_[location];
  release.device = join(release.device, join(itself, for_device));
  if (for_block == for_device) return;
  release.within_block = join(release.block == order.block ? release.within_block : 0, for_block);
  release.block = order.block;
}

bool Timeline::knows(Knowledge known, Stamp past, bool past_is_atomic) {
  if (nodes_[known].horizon <= past.time) return false;
  answers_.resize(size_t{1} << kAnswerBits);
  const uint32_t who =
      uint32_t{past.thread} * 8 + uint32_t{past.agent} * 2 + (past_is_atomic ? 1 : 0);
  const auto answer_for = [&](Knowledge node) -> Answer& {
    const uint32_t hash = (node * 0x85ebca6bU + past.time * 0xc2b2ae35U + who) * 0x9e3779b1U;
    return answers_[hash >> (32 - kAnswerBits)];
  };
  if (answer_for(known) == Answer{known, past.time, who}) return true;
  const uint64_t block = block_at(past.time);
  const auto holds = [&](const Node& node) {
    if (node.agent != past.agent) return false;
    if (node.agent == kCopy) return node.time == past.time + 1;
    return node.block == block && past.time < node.time && (past_is_atomic || !node.atomics_only) &&
           (node.warp == kEveryWarp || node.warp == past.thread / kLanes) &&
           contains(node.lanes, past.thread % kLanes);
  };
  // Breadth first, as the latest news of a thread covers all its past.
  if (++visits_ == 0) fail_too_long();
  pending_.assign(1, known);
  for (size_t next = 0; next < pending_.size(); ++next) {
    const Knowledge index = pending_[next];
    Node& node = nodes_[index];
    if (node.horizon <= past.time || std::exchange(node.visit, visits_) == visits_) continue;
    if (holds(node) || answer_for(index) == Answer{index, past.time, who}) {
      answer_for(known) = {known, past.time, who};
      return true;
    }
    pending_.insert(pending_.end(), node.parents.begin(), node.parents.end());
  }
  return false;
}

}  // namespace loopwright::sim
