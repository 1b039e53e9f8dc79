#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "sim/instructions/place.h"

namespace loopwright::sim {
namespace {

Place take_mbarrier(Decoder& d, Access::Kind kind, size_t operand) {
  const bool relaxed = d.take("relaxed");
  Place place = take_place(d, kind, operand);
  d.require_one({"b64"});
  place.access.size = sizeof(uint64_t);
  place.semantics.releases = !relaxed;
  d.linker.need(Reach::cluster);
  d.instruction.needs_no_proxy_fence = true;
  return place;
}

uint32_t word(const Warp& warp, Slot slot, uint32_t lane) {
  return static_cast<uint32_t>(warp.in(slot)[lane]);
}

/// An address of another block, or one that is not shared, has no use but to arrive or count bytes.
uint32_t own_address(const Warp& warp, const Place& place, uint32_t lane) {
  const uint64_t address = warp.in(place.address.base)[lane] + place.address.offset;
  const auto low = static_cast<uint32_t>(address);
  if ((place.access.space == Space::shared || address - low == kSharedWindow) &&
      (low >> kRankShift == 0 || !warp.launch.program.needs.hopper)) {
    return low;
  }
  throw warp.fault("invalid mbarrier", lane, "needs one in the shared memory of its own block");
}

void initialize_mbarrier(Decoder& d) {
  const Place place = take_mbarrier(d, Access::Kind::write, 0);
  d.emit([place, count = d.source(1)](Warp& warp, Mask lanes) {
    const Pointers pointers = place.resolve(warp, lanes);
    for (const uint32_t lane : Lanes{lanes}) {
      const uint32_t arrivals = word(warp, count, lane);
      if (arrivals == 0 || arrivals > Mbarrier::kMaxCount) {
        throw warp.fault("invalid mbarrier", lane,
                         fmt::format("makes one for {} arrivals", arrivals));
      }
      warp.block.cluster.mbarriers[pointers[lane]] =
          Mbarrier(warp.block, own_address(warp, place, lane), arrivals);
      std::memcpy(pointers[lane], &Mbarrier::kValid, sizeof(uint64_t));
    }
  });
}

/// It counts as atomic, as libcu++ orders it after the last waits by a relaxed counter alone.
void invalidate_mbarrier(Decoder& d) {
  d.emit([place = take_mbarrier(d, Access::Kind::update, 0)](Warp& warp, Mask lanes) {
    const Pointers pointers = place.resolve(warp, lanes);
    for (const uint32_t lane : Lanes{lanes}) std::memset(pointers[lane], 0, sizeof(uint64_t));
  });
}

/// Calls `action(barrier, lane)` for each lane, once the barrier has what the lanes release.
template <class Action>
void release_to(Warp& warp, Mask lanes, const Place& place, Action action) {
  const Pointers pointers = place.resolve(warp, lanes);
  Timeline& timeline = warp.launch.timeline;
  for (Mask rest = lanes; rest != 0;) {
    const std::byte* bytes = pointers[first_lane(rest)];
    Mask group = 0;
    for (const uint32_t lane : Lanes{rest}) group |= pointers[lane] == bytes ? lane_bit(lane) : 0;
    rest &= ~group;
    Mbarrier& barrier = mbarrier_at(warp, first_lane(group), bytes);
    const Knowledge released =
        timeline.release(warp.block.order, warp.index, group, place.semantics.releases);
    for (const uint32_t lane : Lanes{group}) {
      barrier.release(timeline, released);
      action(barrier, lane);
    }
  }
}

void arrive_at_mbarrier(Decoder& d, bool drops) {
  d.take("noComplete");
  const bool expects = d.take("expect_tx");
  const Place place = take_mbarrier(d, Access::Kind::update, 1);
  const Slot count = d.count() > 2 || expects ? d.source(2) : d.constant(1);
  d.emit([=, token = d.target()](Warp& warp, Mask lanes) {
    release_to(warp, lanes, place, [&](Mbarrier& barrier, uint32_t lane) {
      const uint32_t given = word(warp, count, lane);
      warp.out(token)[lane] = barrier.phase();
      if (expects) barrier.expect_bytes(warp, lane, given);
      barrier.arrive(warp, lane, expects ? 1 : given, drops);
    });
  });
}

void count_bytes(Decoder& d, int64_t sign) {
  Place place = take_mbarrier(d, Access::Kind::update, 0);
  place.semantics.releases = false;
  d.emit([=, bytes = d.source(1)](Warp& warp, Mask lanes) {
    release_to(warp, lanes, place, [&](Mbarrier& barrier, uint32_t lane) {
      barrier.expect_bytes(warp, lane, sign * word(warp, bytes, lane));
    });
  });
}

/// A state that an arrival gave is the number of its phase.
void test_mbarrier(Decoder& d) {
  const bool by_parity = d.take("parity");
  Place place = take_mbarrier(d, Access::Kind::read, 1);
  place.access.atomic = true;
  if (d.count() > 3) d.source(3);  // How long the thread may be suspended.
  d.emit([=, done = d.target(), token = d.source(2)](Warp& warp, Mask lanes) {
    const Pointers pointers = place.resolve(warp, lanes);
    std::pair<Mbarrier*, bool> tested;
    Mask passed = 0;
    Knowledge taught = 0;
    const auto teach = [&] {
      if (passed != 0) warp.launch.timeline.learn(warp.block.order, warp.index, passed, taught);
      passed = 0;
    };
    for (const uint32_t lane : Lanes{lanes}) {
      own_address(warp, place, lane);
      Mbarrier& barrier = mbarrier_at(warp, lane, pointers[lane]);
      const uint64_t given = warp.in(token)[lane];
      MbarrierWait wait = {&barrier, warp.site(), lane, std::nullopt, barrier.phase()};
      if (by_parity) wait.parity = given & 1;
      const bool ended =
          by_parity ? barrier.test_parity(warp, lane, *wait.parity) : barrier.phase() > given;
      warp.out(done)[lane] = ended ? 1 : 0;
      // Reports name the first of the lanes that test the same.
      const bool is_new =
          std::exchange(tested, std::pair(&barrier, ended)) != std::pair(&barrier, ended);
      if (!ended) {
        if (is_new) warp.note_stall(wait);
        continue;
      }
      if (is_new) {
        wait.repeated = barrier.note_seen(warp.index);
        warp.passed_wait = wait;
      }
      if (barrier.knowledge() != taught) teach();
      taught = barrier.knowledge();
      passed |= lane_bit(lane);
    }
    teach();
  });
}

void decode_mbarrier(Decoder& d) {
  if (d.take("init")) return initialize_mbarrier(d);
  if (d.take("inval")) return invalidate_mbarrier(d);
  if (d.take_one({"test_wait", "try_wait"})) return test_mbarrier(d);
  if (const auto kind = d.take_one({"arrive", "arrive_drop"})) {
    return arrive_at_mbarrier(d, *kind == 1);
  }
  count_bytes(d, d.require_one({"expect_tx", "complete_tx"}) == 0 ? 1 : -1);
}

constexpr Opcode kMbarrierOpcodes[] = {{"mbarrier", decode_mbarrier}};

}  // namespace

/// The thread's copies complete here, and other threads learn of them through the barrier.
void decode_arrival_after_copies(Decoder& d) {
  d.require_one({"arrive"});
  const bool counts = d.take("noinc");
  d.emit([=, place = take_mbarrier(d, Access::Kind::update, 0)](Warp& warp, Mask lanes) {
    for (const uint32_t lane : Lanes{lanes}) finish_copies(warp, lane, UINT64_MAX);
    release_to(warp, lanes, place, [&](Mbarrier& barrier, uint32_t lane) {
      if (counts) barrier.arrive(warp, lane, 1, false);
    });
  });
}

std::span<const Opcode> mbarrier_opcodes() { return kMbarrierOpcodes; }

}  // namespace loopwright::sim
