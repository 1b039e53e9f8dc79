#include "sim/check/access.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace loopwright::sim {
namespace {

using Kind = Access::Kind;

const char* verb(bool writes, bool atomic) {
  if (atomic) return writes ? "atomically writes" : "atomically reads";
  return writes ? "writes" : "reads";
}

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
template <bool kShared>
class Checker {
 public:
  Checker(Warp& warp, const Access& access, uint32_t site)
      : warp_(warp),
        access_(access),
        timeline_(warp.launch.timeline),
        order_(warp.block.order),
        site_(site) {}

  [[gnu::always_inline]] std::byte* check(uint32_t lane, uint64_t address, uint64_t length) {
    lane_ = lane;
    address_ = address;
    length_ = length;
    thread_ = warp_.thread(lane);
    region_ = kShared ? warp_.block.find_shared(static_cast<uint32_t>(address))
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
      warp_.block.quiet_reads(*region_).before_write(timeline_, order_, *region_);
    }
    check_history(offset);
    uint8_t* states = region_->states() + offset;
    if (access_.kind == Kind::begin_copy || !all_written(states, length)) update_states(states);
    if (access_.data != nullptr) std::memcpy(region_->bytes() + offset, data(), length);
    return region_->bytes() + offset;
  }

 private:
  Stamp stamp() const { return {timeline_.now(), thread_, site_}; }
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
      if (kShared && access_.data != nullptr && plain.write.site == site_ && repeat(plain)) {
        continue;
      }
      require_order(plain.write, true, false);
      if (access_.writes()) {
        for (const Stamp read : plain.reads) {
          require_order(read, read.site == plain.write.site, false);
        }
      }
      if (!page.atomic.empty()) check_atomics(page.atomic[cell]);
      if (access_.atomic) continue;
      if (access_.writes()) {
        plain = {stamp()};
      } else {
        timeline_.remember<kShared>(order_, plain.reads, stamp());
      }
    }
  }

  /// Compilers let all the threads that hold a copy of a value store it to shared memory, with one
  /// instruction. Any order gives the same, so the later stores count only as reads of the first.
  bool repeat(PlainHistory& plain) {
    if (access_.atomic || timeline_.plainly_ordered<kShared>(order_, plain.write, thread_) ||
        std::memcmp(region_->bytes() + (address_ - region_->base), data(), length_) != 0) {
      return false;
    }
    timeline_.remember<kShared>(order_, plain.reads, stamp());
    return true;
  }

  [[gnu::noinline]] void check_atomics(AtomicHistory& history) {
    if (access_.atomic) {
      return timeline_.remember<kShared>(order_, access_.writes() ? history.writes : history.reads,
                                         stamp());
    }
    for (const Stamp write : history.writes) require_order(write, true, true);
    if (!access_.writes()) return;
    for (const Stamp read : history.reads) require_order(read, false, true);
    history = {};
  }

  [[gnu::always_inline]] void require_order(Stamp past, bool wrote, bool atomic) {
    if (!timeline_.plainly_ordered<kShared>(order_, past, thread_)) {
      require_knowledge(past, wrote, atomic);
    }
  }

  [[gnu::noinline]] void require_knowledge(Stamp past, bool wrote, bool atomic) {
    if (timeline_.knows(order_, thread_, past, atomic)) return;
    const Launch& launch = warp_.launch;
    const uint64_t block = timeline_.block_at(past.time);
    throw fault("race", "")
        .with_witness(fmt::format("{} {} there at {}, and nothing orders the two",
                                  launch.describe_thread(block, past.thread), verb(wrote, atomic),
                                  to_string(launch.program.code[past.site].location)))
        .with_help(block == order_.block
                       ? "put a __syncthreads() between them, or make both atomic"
                       : "blocks run in any order: use atomics, or separate kernels");
  }

  Error fault(std::string_view kind, std::string_view detail) const {
    return warp_.fault(kind, lane_,
                       fmt::format("{} {}{}", verb(access_.writes(), access_.atomic),
                                   describe_bytes(region_, address_, length_), detail));
  }

  [[noreturn, gnu::noinline]] void fail(std::string_view kind, std::string_view detail = "") const {
    throw fault(kind, detail);
  }

  [[noreturn, gnu::noinline]] void fail_misaligned() const {
    fail("misaligned access", fmt::format(", but the address is no multiple of {}", access_.size));
  }

  Warp& warp_;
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
                                  verb(access.writes(), false), access.size,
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
  Checker<kShared> checker(warp, access, warp.site());
  for (const uint32_t lane : Lanes{lanes}) {
    const uint64_t length = access.lengths != nullptr ? (*access.lengths)[lane] : access.size;
    pointers[lane] = checker.check(lane, addresses[lane], length);
  }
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
    if (!read_quietly(warp, access, shared, addresses, pointers)) {
      check_lanes<true>(warp, access, shared, addresses, pointers);
    }
    if (access.counted) count_shared(counters, shared, addresses, access.size);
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

void finish_copies(Warp& warp, uint32_t lane, uint64_t group) {
  std::erase_if(warp.copies[lane].pending, [&](const AsyncCopies::Copy& copy) {
    if (copy.group >= group) return false;
    const Region& region = *warp.block.find_shared(copy.address);
    std::memset(region.states() + (copy.address - region.base), kWritten, copy.size);
    // The write counts as made now, so other threads need a barrier that follows the wait.
    const Access write = {.kind = Kind::write, .size = copy.size};
    Checker<true>(warp, write, copy.site).check(lane, copy.address, copy.size);
    return true;
  });
}

}  // namespace loopwright::sim
