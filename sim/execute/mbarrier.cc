#include "sim/execute/mbarrier.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "sim/execute/machine.h"

namespace loopwright::sim {

std::string MbarrierWait::describe_passed() const {
  const std::string what = parity ? fmt::format("was for parity {} and ", *parity) : "";
  if (phase == 0) return what + "returned before any phase had ended";
  return fmt::format("{}saw the end of phase {}{}", what, phase - 1,
                     repeated ? " again: is that the wrong parity?" : "");
}

Mbarrier::Mbarrier(Block& owner, uint32_t address, uint32_t count)
    : owner_(&owner), address_(address), count_(count), pending_(count) {}

std::string Mbarrier::name() const {
  const Region& region = *owner_->find_shared(address_);
  return fmt::format("the mbarrier at offset {} of {}", address_ - region.base, region.name);
}

std::string Mbarrier::describe_bytes_of(const Phase& phase) const {
  if (phase.expected_bytes == 0) {
    return fmt::format("no bytes are expected, and copies bring {}", phase.copied_bytes);
  }
  return fmt::format("{} bytes are expected at {}, and copies bring {}", phase.expected_bytes,
                     to_string(owner_->launch.program.code[phase.expect_site].location),
                     phase.copied_bytes);
}

std::string Mbarrier::describe_state() const {
  std::string text =
      fmt::format("in phase {}, {} of {} arrivals have come", phase_, count_ - pending_, count_);
  if (open_.expected_bytes != 0 || open_.copied_bytes != 0) text += "; " + describe_bytes_of(open_);
  return text;
}

bool Mbarrier::follows(const Warp& warp, uint32_t lane, const Phase& phase) {
  Timeline& timeline = warp.launch.timeline;
  const BlockOrder& order = warp.block.order;
  const Issuer thread = {warp.index, lane_bit(lane), order.threads[warp.thread(lane)].known};
  const auto known = [&](Stamp part) { return thread.follows(timeline, order, part, true); };
  return known(phase.end) || std::all_of(phase.parts.begin(), phase.parts.end(), known);
}

void Mbarrier::release(Timeline& timeline, Knowledge knowledge) {
  released_ = timeline.join(released_, knowledge);
}

/// A wait that has passed would block if it came after the end of the open phase.
void Mbarrier::check_late_waits() const {
  Launch& launch = owner_->launch;
  for (const Warp& warp : owner_->warps) {
    const Passage& passage = passages_[warp.index];
    if (passage.phase != phase_ || passage.lanes == 0) continue;
    const uint32_t time = passage.stamp.time;
    // The end of a later wgmma tells that all its warps are past their waits.
    bool precedes = warp.matrix_groups.last_time > time &&
                    launch.timeline.knows(
                        released_, {time + 1, warp.group_leader() * kLanes, 0, kMatrix}, false);
    for (const uint32_t lane : Lanes{passage.lanes}) {
      precedes = precedes || launch.timeline.knows(released_, {time, warp.thread(lane)}, true);
    }
    if (precedes) continue;
    throw Error(ErrorCode::fault,
                fmt::format("wrong parity in kernel {}: {} waits for parity {} of {}, which passes "
                            "only until phase {} ends, and nothing orders the wait before that",
                            launch.program.name, warp.describe(first_lane(passage.lanes)),
                            1 - phase_ % 2, name(), phase_))
        .at(launch.program.code[passage.stamp.site].location)
        .with_help("the parity of phase n is n % 2; and let no phase end before the last was seen");
  }
}

void Mbarrier::end_if_complete(Warp& warp, uint32_t lane) {
  warp.block.cluster.note_progress();
  if (pending_ > 0 || open_.copied_bytes < open_.expected_bytes) return;
  if (open_.copied_bytes > open_.expected_bytes) {
    throw warp.fault("wrong byte count", lane, fmt::format("overruns a phase of {}", name()))
        .with_witness(describe_state())
        .with_help("expect the bytes of all the phase's copies; a box counts whole, edge or not");
  }
  check_late_waits();
  Timeline& timeline = warp.launch.timeline;
  open_.end = {timeline.tick(), 0, 0, kCopy};
  ended_ = released_ = timeline.join(released_, timeline.end_of(open_.end));
  before_last_ = std::exchange(last_, std::exchange(open_, {}));
  pending_ = count_;
  ++phase_;
}

void Mbarrier::arrive(Warp& warp, uint32_t lane, uint32_t count, bool drops) {
  if (count == 0 || count > pending_) {
    throw warp
        .fault("invalid arrival", lane,
               fmt::format("arrives {} time(s) at {}, whose phase lacks {} arrival(s)", count,
                           name(), pending_))
        .with_witness(describe_state())
        .with_help(
            "wait for a phase to end before arriving for the next, and check its byte count");
  }
  pending_ -= count;
  if (drops) count_ -= count;
  open_.parts.push_back({warp.launch.timeline.now() - 1, warp.thread(lane), warp.site()});
  end_if_complete(warp, lane);
}

void Mbarrier::expect_bytes(Warp& warp, uint32_t lane, int64_t bytes) {
  if (bytes < 0) {
    open_.copied_bytes -= bytes;
  } else {
    open_.expected_bytes += bytes;
    open_.expect_site = warp.site();
  }
  if (std::abs(open_.expected_bytes - open_.copied_bytes) > kMaxCount) {
    throw warp.fault("wrong byte count", lane,
                     fmt::format("takes the count of {} beyond {} bytes", name(), kMaxCount));
  }
  end_if_complete(warp, lane);
}

void Mbarrier::complete_copy(AsyncOperation& copy, uint32_t bytes) {
  Warp& warp = copy.warp;
  if (phase_ > 0 && !follows(warp, copy.lane, last_)) {
    const bool surplus = pending_ == count_ && open_.expected_bytes == 0;
    throw warp
        .fault(surplus ? "wrong byte count" : "race", copy.lane,
               fmt::format("starts a copy of {} bytes, which may count toward phase {} or {} of {}",
                           bytes, phase_ - 1, phase_, name()))
        .with_witness(
            fmt::format("in phase {}, {} without it", phase_ - 1, describe_bytes_of(last_)))
        .with_help("expect the bytes of all the phase's copies, or wait for its end first");
  }
  Timeline& timeline = warp.launch.timeline;
  release(timeline, timeline.end_of(copy.stamp));
  release(timeline, timeline.release(warp.block.order, warp.index, lane_bit(copy.lane), false));
  open_.parts.push_back(copy.stamp);
  if (owner_ != &warp.block) {
    remote_copy_ = copy.stamp;
    remote_copy_phase_ = phase_;
  }
  expect_bytes(warp, copy.lane, -int64_t{bytes});
}

bool Mbarrier::test_parity(Warp& warp, uint32_t lane, uint32_t parity) {
  if (phase_ % 2 == parity) return false;
  if (phase_ < 2 || follows(warp, lane, before_last_)) {
    Passage& passage = passages_[warp.index];
    passage = {phase_,
               {warp.launch.timeline.now(), warp.thread(lane), warp.site()},
               lane_bit(lane) | (passage.phase == phase_ ? passage.lanes : 0)};
    return true;
  }
  throw warp
      .fault("wrong parity", lane,
             fmt::format("waits for parity {} of {}, which phase {} has, but may get there before "
                         "the end of phase {} and not wait at all",
                         parity, name(), phase_ - 1, phase_ - 2))
      .with_witness(describe_state())
      .with_help("wait for each phase in turn, and let no phase end before the last was seen");
}

bool Mbarrier::note_seen(uint32_t warp) {
  seen_ = phase_;
  return std::exchange(seen_by_[warp], phase_) == phase_;
}

std::optional<Stamp> Mbarrier::unseen_remote_copy() const {
  return seen_ <= remote_copy_phase_ ? remote_copy_ : std::nullopt;
}

Mbarrier& mbarrier_at(Warp& warp, uint32_t lane, const std::byte* bytes) {
  auto& barriers = warp.block.cluster.mbarriers;
  const auto found = barriers.find(bytes);
  if (found == barriers.end() || std::memcmp(bytes, &Mbarrier::kValid, sizeof(uint64_t)) != 0) {
    throw warp.fault("invalid mbarrier", lane,
                     "uses one that is not initialized, or is invalidated or overwritten");
  }
  return found->second;
}

}  // namespace loopwright::sim
