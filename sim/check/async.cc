#include "sim/check/async.h"

#include <algorithm>
#include <bit>

#include "sim/execute/machine.h"

namespace loopwright::sim {

bool Issuer::follows(Timeline& timeline, const BlockOrder& order, Stamp past, bool atomic) const {
  const uint32_t thread = past.thread / kLanes == warp && contains(lanes, past.thread % kLanes)
                              ? past.thread
                              : warp * kLanes + first_lane(lanes);
  return timeline.plainly_ordered<false>(order, past, thread) ||
         timeline.knows(known, past, atomic);
}

void ProxyFences::add(Timeline& timeline, const BlockOrder& order, uint32_t warp, Mask lanes,
                      Spaces spaces) {
  const uint32_t time = timeline.tick();
  for (const uint32_t lane : Lanes{lanes}) {
    const Knowledge known = order.threads[warp * kLanes + lane].known;
    if (fences_.empty() || fences_.back().time != time || fences_.back().by.known != known) {
      fences_.push_back(
          {order.block, time, order.barrier_time, order.warp_time[warp], {warp, 0, known}, spaces});
    }
    fences_.back().by.lanes |= lane_bit(lane);
  }
}

bool ProxyFences::separates(Timeline& timeline, const BlockOrder& order, Stamp write, bool atomic,
                            Spaces space, const Issuer& issuer) const {
  const uint64_t block = timeline.block_at(write.time);
  const auto plainly_after = [&](const Fence& fence) -> Mask {
    if (fence.block != block) return 0;
    if (write.time < fence.barrier_time) return fence.by.lanes;
    if (write.thread / kLanes != fence.by.warp) return 0;
    return fence.by.lanes &
           (write.time < fence.warp_time ? kAllLanes : lane_bit(write.thread % kLanes));
  };
  const auto knowingly_after = [&](const Fence& fence) -> Mask {
    return timeline.knows(fence.by.known, write, atomic) ? fence.by.lanes : 0;
  };
  const auto first = std::partition_point(fences_.begin(), fences_.end(),
                                          [&](const Fence& f) { return f.time <= write.time; });
  const auto any = [&](auto lanes_after) {
    return std::any_of(first, fences_.end(), [&](const Fence& fence) {
      if ((fence.spaces & space) == 0) return false;
      for (const uint32_t lane : Lanes{lanes_after(fence)}) {
        if (issuer.follows(timeline, order, {fence.time, fence.by.warp * kLanes + lane}))
          return true;
      }
      return false;
    });
  };
  return any(plainly_after) || any(knowingly_after);
}

AsyncOperation::AsyncOperation(Warp& starter, uint32_t starting_lane)
    : warp(starter),
      lane(starting_lane),
      stamp{warp.launch.timeline.tick(), warp.thread(lane), warp.site(), kCopy},
      issuers{{warp.index, lane_bit(lane), warp.block.order.threads[stamp.thread].known}} {}

AsyncOperation::AsyncOperation(Warp& starter)
    : warp(starter),
      lane(0),
      stamp{warp.launch.timeline.tick(), warp.group_leader() * kLanes, warp.site(), kMatrix} {
  for (uint32_t i = warp.group_leader(); i < warp.group_leader() + kGroupWarps; ++i) {
    issuers.push_back(
        {i, kAllLanes, warp.launch.timeline.known_to(warp.block.order, i, kAllLanes)});
  }
}

AsyncOperation::Order AsyncOperation::order_of(Stamp past, bool shared, bool wrote, bool atomic) {
  const BlockOrder& order = warp.block.order;
  const auto bits = std::bit_cast<uint64_t>(past);
  if (past.time < order.first_time(shared) || bits == std::bit_cast<uint64_t>(stamp)) {
    return Order::ordered;
  }
  uint64_t& passed = ordered_[(bits * 0x9e3779b97f4a7c15 >> 59) * 2 + (wrote ? 1 : 0)];
  if (passed == bits) return Order::ordered;

  Launch& launch = warp.launch;
  const auto follows = [&](const Issuer& issuer) {
    return issuer.follows(launch.timeline, order, past, atomic);
  };
  const auto fenced = [&](const Issuer& issuer) {
    return launch.proxy_fences.separates(launch.timeline, order, past, atomic,
                                         shared ? ProxyFences::kShared : ProxyFences::kGlobal,
                                         issuer);
  };
  const auto holds_for_all = [&](auto test) {
    const auto failing = std::find_if_not(issuers.begin(), issuers.end(), test);
    if (failing != issuers.end()) blamed = static_cast<size_t>(failing - issuers.begin());
    return failing == issuers.end();
  };
  // NVIDIA's own kernels give wgmma what cp.async has brought with no proxy fence, and with no
  // barrier within the warpgroup.
  if (launch.program.code[past.site].needs_no_proxy_fence) {
    if (std::none_of(issuers.begin(), issuers.end(), follows)) return Order::racing;
  } else {
    if (!holds_for_all(follows)) return Order::racing;
    if (in_proxy && wrote && past.agent == kThread && !holds_for_all(fenced)) {
      return Order::unfenced;
    }
  }
  passed = bits;
  return Order::ordered;
}

}  // namespace loopwright::sim
