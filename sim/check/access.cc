#include "sim/check/access.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "sim/check/crowds.h"

namespace loopwright::sim {
namespace {

using Kind = Access::Kind;

/// `report()` makes the Error, which is costly and mostly not needed.
template <class Report>
void note_unwritten(Warp& warp, const Access& access, uint32_t lane, uint32_t bytes,
                    Report report) {
  if (access.unwritten == nullptr) {
    if (!warp.launch.uninitialized_read) warp.launch.uninitialized_read = report();
    return;
  }
  Doubt& doubt = access.unwritten->doubt;
  if (doubt.lanes == 0) doubt.read = std::make_shared<const Error>(report());
  doubt.lanes |= lane_bit(lane);
  access.unwritten->bytes[lane] = bytes;
}

/// Checks one instruction's accesses to shared or to global memory, a lane at a time.
template <bool kShared, bool kAsync = false>
class Checker {
 public:
  /// Shared addresses are those of `owner`.
  Checker(Warp& warp, Block& owner, const Access& access, uint32_t site,
          AsyncOperation* operation = nullptr)
      : warp_(warp),
        owner_(owner),
        operation_(operation),
        access_(access),
        timeline_(warp.launch.timeline),
        order_(warp.block.order),
        site_(site) {}

  [[gnu::always_inline]] std::byte* check(uint32_t lane, uint64_t address, uint64_t length) {
    lane_ = lane;
    address_ = address;
    length_ = length;
    thread_ = warp_.thread(lane);
    region_ = kShared ? owner_.find_shared(static_cast<uint32_t>(address))
                      : warp_.launch.memory.find(address);
    if (region_ == nullptr || !region_->holds(address - region_->base, length)) {
      fail("out of bounds");
    }
    if ((address & (access_.size - 1)) != 0) fail_misaligned();
    const uint64_t offset = address - region_->base;
    if (!kShared && region_->read_only) {
      if (access_.writes()) fail("out of bounds", ", which is read-only");
      return region_->bytes() + offset;
    }
    if (!kShared) {
      note_use(offset);
    } else if (access_.writes()) {
      owner_.quiet_reads(*region_).before_write(timeline_, order_, *region_);
    }
    check_history(offset);
    uint8_t* states = region_->states() + offset;
    if (access_.kind == Kind::begin_copy || !all_written(states, length)) update_states(states);
    if (access_.data != nullptr) std::memcpy(region_->bytes() + offset, data(), length);
    return region_->bytes() + offset;
  }

 private:
  Stamp stamp() const {
    return kAsync ? operation_->stamp : Stamp{timeline_.now(), thread_, site_};
  }
  const Warp& reported() const {
    return kAsync ? warp_.block.warps[operation_->issuers[operation_->blamed].warp] : warp_;
  }
  const std::byte* data() const { return (*access_.data)[lane_].data(); }

  void note_use(uint64_t offset) {
    if (region_->shadow.empty()) {
      warp_.launch.touched.push_back(region_);
      region_->make_shadow();
    }
    (access_.writes() ? region_->written : region_->read).add({offset, offset + length_});
  }

  [[gnu::noinline]] void update_states(uint8_t* states) {
    if (std::find(states, states + length_, kInFlight) != states + length_) {
      throw fault("race", " while an asynchronous copy to them is in flight")
          .with_help("wait for the copy's group, and pass a barrier if another thread started it");
    }
    if ((access_.kind == Kind::read || access_.kind == Kind::update) && !access_.may_be_unwritten) {
      uint32_t bytes = 0;
      for (uint32_t i = 0; i < length_; ++i) bytes |= (states[i] == kUnwritten ? 1U : 0U) << i;
      note_unwritten(warp_, access_, lane_, bytes,
                     [&] { return fault("uninitialized read", ", which nothing has written"); });
    }
    if (access_.writes()) {
      std::memset(states, access_.kind == Kind::begin_copy ? kInFlight : kWritten, length_);
    }
  }

  [[gnu::always_inline]] void check_history(uint64_t offset) {
    const auto [page, first, end] = region_->cells(offset, length_, access_.size);
    if (access_.atomic && page.atomic.empty()) page.atomic.resize(page.plain.size());
    for (uint64_t cell = first; cell < end; ++cell) {
      PlainHistory& plain = page.plain[cell];
      if (kShared && access_.data != nullptr && plain.write.site == site_ && repeat(page, cell)) {
        continue;
      }
      require_order(plain.write, true, false);
      if (access_.writes()) {
        for (const Stamp read : plain.reads) {
          require_order(read, read.site == plain.write.site, false);
        }
        if (page.crowded) check_crowd(page, cell, kReads);
      }
      if (!page.atomic.empty()) check_atomics(page, cell);
      if (access_.atomic) continue;
      if (access_.writes()) {
        plain = {stamp()};
      } else {
        remember<kShared>(timeline_, order_, page, cell, kReads, stamp());
      }
    }
  }

  /// Compilers let all the threads that hold a copy of a value store it to shared memory, with one
  /// instruction. Any order gives the same, so the later stores count only as reads of the first.
  bool repeat(ShadowPage& page, size_t cell) {
    const Stamp write = page.plain[cell].write;
    if (access_.atomic || timeline_.plainly_ordered<kShared>(order_, write, thread_) ||
        std::memcmp(region_->bytes() + (address_ - region_->base), data(), length_) != 0 ||
        timeline_.knows(order_.threads[thread_].known, write, false)) {
      return false;
    }
    remember<kShared>(timeline_, order_, page, cell, kReads, stamp());
    return true;
  }

  [[gnu::noinline]] void check_atomics(ShadowPage& page, size_t cell) {
    if (access_.atomic) {
      return remember<kShared>(timeline_, order_, page, cell,
                               access_.writes() ? kAtomicWrites : kAtomicReads, stamp());
    }
    AtomicHistory& history = page.atomic[cell];
    for (const Stamp write : history.writes) require_order(write, true, true);
    check_crowd(page, cell, kAtomicWrites);
    if (!access_.writes()) return;
    for (const Stamp read : history.reads) require_order(read, false, true);
    check_crowd(page, cell, kAtomicReads);
    history = {};
  }

  /// A plain write then stands for the crowd.
  [[gnu::noinline]] void check_crowd(ShadowPage& page, size_t cell, Peers peers) {
    if (page.crowds[peers].empty()) return;
    Crowd& crowd = page.crowds[peers][cell];
    const Knowledge known = order_.threads[thread_].known;
    Crowd::Passed& passed = crowd.passed;
    if (kAsync || passed.known != known || passed.barrier_time != order_.barrier_time) {
      passed = {known, order_.barrier_time};
    }
    for (size_t i = passed.count; i < crowd.stamps.size(); ++i) {
      const Stamp past = crowd.stamps[i];
      require_order(
          past,
          peers == kAtomicWrites || (peers == kReads && past.site == page.plain[cell].write.site),
          peers != kReads);
      const bool for_all = past.time < order_.barrier_time || past.thread / kLanes != warp_.index ||
                           !timeline_.is_own(order_, past.time);
      if (!kAsync && for_all && passed.count == i) ++passed.count;
    }
    if (access_.writes() && !access_.atomic) crowd.clear();
  }

  [[gnu::always_inline]] void require_order(Stamp past, bool wrote, bool atomic) {
    if constexpr (kAsync) {
      const auto order = operation_->order_of(past, kShared, wrote, atomic);
      if (order == AsyncOperation::Order::racing) fail_race(past, wrote, atomic);
      if (order == AsyncOperation::Order::unfenced) {
        throw explain_missing_fence(fault("missing proxy fence", ""), warp_, past);
      }
    } else if (!timeline_.plainly_ordered<kShared>(order_, past, thread_)) {
      require_knowledge(past, wrote, atomic);
    }
  }

  [[gnu::noinline]] void require_knowledge(Stamp past, bool wrote, bool atomic) {
    if (!timeline_.knows(order_.threads[thread_].known, past, atomic))
      fail_race(past, wrote, atomic);
  }

  [[noreturn, gnu::noinline]] void fail_race(Stamp past, bool wrote, bool atomic) const {
    Stamp present = stamp();
    present.thread = reported().thread(lane_);
    throw explain_race(fault("race", ""), warp_, present, past, wrote, atomic);
  }

  Error fault(std::string_view kind, std::string_view detail) const {
    return reported().fault(
        kind, lane_,
        fmt::format(
            "{} {}{}{}", describe_action(stamp().agent, access_.writes(), access_.atomic),
            describe_bytes(region_, address_, length_),
            &owner_ == &warp_.block ? "" : fmt::format(" in block {} of its cluster", owner_.rank),
            detail));
  }

  [[noreturn, gnu::noinline]] void fail(std::string_view kind, std::string_view detail = "") const {
    throw fault(kind, detail);
  }

  [[noreturn, gnu::noinline]] void fail_misaligned() const {
    fail("misaligned access", fmt::format(", but the address is no multiple of {}", access_.size));
  }

  Warp& warp_;
  Block& owner_;
  AsyncOperation* const operation_;
  const Access access_;
  Timeline& timeline_;
  const BlockOrder& order_;
  const uint32_t site_;
  uint32_t thread_ = 0;
  uint32_t lane_ = 0;
  uint64_t address_ = 0;
  uint64_t length_ = 0;
  Region* region_ = nullptr;
};

std::byte* check_local(Warp& warp, const Access& access, uint32_t lane, uint64_t address) {
  const uint64_t offset = address - kStackBottom;
  const auto fault = [&](std::string_view kind) {
    return warp.fault(kind, lane,
                      fmt::format("{} {} byte(s) at offset {} of its local memory ({} bytes)",
                                  describe_action(kThread, access.writes(), false), access.size,
                                  static_cast<int64_t>(offset), warp.stack_end()));
  };
  if (address < kStackBottom || offset + access.size > warp.stack_end()) {
    throw fault("out of bounds");
  }
  if (address % access.size != 0) throw fault("misaligned access");
  Stack& stack = warp.stacks[lane];
  uint8_t* states = stack.states.data() + offset;
  // The compiler copies structures with their padding, in vectors or byte by byte.
  if (access.writes()) {
    std::memset(states, kWritten, access.size);
  } else if (!access.may_be_unwritten && access.size > 1 &&
             std::count(states, states + access.size, kWritten) == 0) {
    note_unwritten(warp, access, lane, UINT32_MAX, [&] { return fault("uninitialized read"); });
  }
  if (access.data != nullptr) std::memcpy(&stack.bytes[offset], &(*access.data)[lane], access.size);
  return stack.bytes.data() + offset;
}

template <bool kShared>
void check_lanes(Warp& warp, const Access& access, Mask lanes, const Row& addresses,
                 Pointers& pointers) {
  Checker<kShared> checker(warp, warp.block, access, warp.site());
  for (const uint32_t lane : Lanes{lanes}) {
    const uint64_t length = access.lengths != nullptr ? (*access.lengths)[lane] : access.size;
    pointers[lane] = checker.check(lane, addresses[lane], length);
  }
}

/// Checks the lanes whose addresses name a block of the cluster, and returns them.
Mask check_remote(Warp& warp, const Access& access, Mask lanes, const Row& addresses,
                  Pointers& pointers) {
  Mask remote = 0;
  for (const uint32_t lane : Lanes{lanes}) {
    const auto rank = static_cast<uint32_t>(addresses[lane] >> kRankShift);
    if (rank == 0) continue;
    remote |= lane_bit(lane);
    Block& owner = warp.block.cluster.reach(warp, lane, rank - 1);
    pointers[lane] = Checker<true>(warp, owner, access, warp.site())
                         .check(lane, addresses[lane] % (1 << kRankShift), access.size);
    if (&owner == &warp.block) continue;
    const Timeline& timeline = warp.launch.timeline;
    join_crowd(timeline, owner.visits, {timeline.now(), warp.thread(lane), warp.site()});
  }
  return remote;
}

bool read_quietly(Warp& warp, const Access& access, Mask lanes, const Row& addresses,
                  Pointers& pointers) {
  Region* region = warp.block.find_shared(static_cast<uint32_t>(addresses[first_lane(lanes)]));
  if (region == nullptr || access.writes() || access.atomic) return false;
  const Timeline& timeline = warp.launch.timeline;
  const Stamp first = {timeline.now(), warp.thread(0), warp.site()};
  return warp.block.quiet_reads(*region).read(timeline, warp.block.order, *region, first, lanes,
                                              addresses, access.size, pointers);
}

}  // namespace

Pointers access_memory(Warp& warp, const Access& access, Mask lanes, const Row& base,
                       uint64_t offset) {
  Row addresses;
  Mask shared = access.space == Space::shared ? lanes : 0;
  Mask local = access.space == Space::local ? lanes : 0;
  const uint64_t kept = (shared | local) != 0 ? UINT32_MAX : UINT64_MAX;
  for (uint32_t lane = 0; lane < kLanes; ++lane) addresses[lane] = (base[lane] + offset) & kept;
  if (access.space == Space::generic) {
    for (const uint32_t lane : Lanes{lanes}) {
      if (addresses[lane] >> 32 == kSharedWindow >> 32) shared |= lane_bit(lane);
      if (addresses[lane] >> 32 == kLocalWindow >> 32) local |= lane_bit(lane);
    }
    for (const uint32_t lane : Lanes{shared | local}) addresses[lane] &= UINT32_MAX;
  }

  Pointers pointers;
  for (const uint32_t lane : Lanes{local}) {
    pointers[lane] = check_local(warp, access, lane, addresses[lane]);
  }
  SimCounters& counters = warp.counters();
  if (shared != 0) {
    Mask own = shared;
    if (warp.launch.program.needs.hopper) {
      if (access.in_cluster || access.space == Space::generic) {
        own &= ~check_remote(warp, access, shared, addresses, pointers);
      }
      check_lanes<true>(warp, access, own, addresses, pointers);
    } else if (!read_quietly(warp, access, shared, addresses, pointers)) {
      check_lanes<true>(warp, access, shared, addresses, pointers);
    }
    if (access.counted) count_shared(counters, own, addresses, access.size);
  }
  if (const Mask global = lanes & ~(shared | local)) {
    check_lanes<false>(warp, access, global, addresses, pointers);
    if (access.counted && access.space != Space::param && access.space != Space::constant) {
      count_global(access.writes() ? counters.global_stores : counters.global_loads, global,
                   addresses, access.size);
    }
  }
  return pointers;
}

std::byte* access_async(AsyncOperation& operation, const Access& access, Block* owner,
                        uint64_t address, uint32_t length) {
  Warp& warp = operation.warp;
  if (owner != nullptr) {
    return Checker<true, true>(warp, *owner, access, warp.site(), &operation)
        .check(operation.lane, address, length);
  }
  return Checker<false, true>(warp, warp.block, access, warp.site(), &operation)
      .check(operation.lane, address, length);
}

void finish_copies(Warp& warp, uint32_t lane, uint64_t group) {
  std::erase_if(warp.copies[lane].pending, [&](const AsyncCopies::Copy& copy) {
    if (copy.group >= group) return false;
    const Region& region = *warp.block.find_shared(copy.address);
    std::memset(region.states() + (copy.address - region.base), kWritten, copy.size);
    // The write counts as made now, so other threads need a barrier that follows the wait.
    const Access write = {.kind = Kind::write, .size = copy.size};
    Checker<true>(warp, warp.block, write, copy.site).check(lane, copy.address, copy.size);
    return true;
  });
}

}  // namespace loopwright::sim
