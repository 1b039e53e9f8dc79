// Asynchronous copies, and the barrier objects in shared memory that can wait for them.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/instructions/place.h"

namespace loopwright::sim {
namespace {

using Kind = Access::Kind;

/// An mbarrier, whose bits are opaque to programs.
struct BarrierState {
  uint64_t expected : 31;
  uint64_t pending : 31;
  uint64_t phase : 2;

  void arrive(uint64_t count) {
    pending -= count;
    if (pending > 0) return;
    pending = expected;
    phase ^= 1;
  }
};

Place take_barrier(Decoder& d, Kind kind, size_t operand) {
  Place place = take_place(d, kind, operand);
  d.require_one({"b64"});
  place.access.size = sizeof(BarrierState);
  place.semantics.block_scope = true;
  return place;
}

void initialize_barrier(Decoder& d) {
  const Place place = take_barrier(d, Kind::write, 0);
  d.emit([place, count = d.source(1)](Warp& warp, Mask lanes) {
    const Pointers pointers = place.resolve(warp, lanes);
    for (const uint32_t lane : Lanes{lanes}) {
      const BarrierState state = {warp.in(count)[lane], warp.in(count)[lane], 0};
      std::memcpy(pointers[lane], &state, sizeof state);
    }
  });
}

void arrive(Decoder& d, bool drops) {
  d.take("noComplete");
  Place place = take_barrier(d, Kind::update, 1);
  place.semantics.releases = true;
  const Slot count = d.count() > 2 ? d.source(2) : d.constant(1);
  d.emit([=, token = d.target()](Warp& warp, Mask lanes) {
    place.update(warp, lanes, [&](uint32_t lane, uint64_t old) {
      auto state = std::bit_cast<BarrierState>(old);
      if (drops) state.expected -= warp.in(count)[lane];
      state.arrive(warp.in(count)[lane]);
      warp.out(token)[lane] = old;
      return std::bit_cast<uint64_t>(state);
    });
  });
}

void test_barrier(Decoder& d) {
  const bool by_parity = d.take("parity");
  Place place = take_barrier(d, Kind::read, 1);
  place.access.atomic = true;
  d.emit([=, done = d.target(), token = d.source(2)](Warp& warp, Mask lanes) {
    const Pointers pointers = place.resolve(warp, lanes);
    warp.note_poll();
    for (const uint32_t lane : Lanes{lanes}) {
      BarrierState state;
      std::memcpy(&state, pointers[lane], sizeof state);
      const uint64_t given = warp.in(token)[lane];
      const bool passed =
          state.phase != (by_parity ? given & 1 : std::bit_cast<BarrierState>(given).phase);
      warp.out(done)[lane] = passed ? 1 : 0;
      if (passed)
        warp.launch.timeline.read_atomic(warp.block.order, warp.thread(lane), pointers[lane]);
    }
  });
}

void memory_barrier(Decoder& d) {
  if (d.take("init")) return initialize_barrier(d);
  if (d.take_one({"test_wait", "try_wait"})) return test_barrier(d);
  if (d.take("inval")) {
    take_barrier(d, Kind::write, 0);
  } else {
    arrive(d, d.require_one({"arrive", "arrive_drop"}) == 1);
  }
}

/// The thread's copies complete here, and other threads learn of them through the barrier.
void arrive_after_copies(Decoder& d) {
  d.require_one({"arrive"});
  const bool counts = d.take("noinc");
  Place place = take_barrier(d, Kind::update, 0);
  place.semantics.releases = true;
  d.emit([=](Warp& warp, Mask lanes) {
    for (const uint32_t lane : Lanes{lanes}) finish_copies(warp, lane, UINT64_MAX);
    place.update(warp, lanes, [&](uint32_t, uint64_t old) {
      auto state = std::bit_cast<BarrierState>(old);
      if (counts) state.arrive(1);
      return std::bit_cast<uint64_t>(state);
    });
  });
}

/// The bytes move at once; the checker keeps everyone off them until the wait.
void begin_copy(Decoder& d) {
  Place to = take_place(d, Kind::begin_copy, 0);
  Place from = take_place(d, Kind::read, 1);
  const uint64_t size = d.immediate(2);
  if (to.access.space != Space::shared || from.access.space != Space::global) d.fail_unsupported();
  if (size != 4 && size != 8 && size != 16) d.fail("the size must be 4, 8 or 16");
  to.access.size = from.access.size = static_cast<uint32_t>(size);
  const std::vector<std::string>& modifiers = d.statement.modifiers;
  const bool has_policy = std::count(modifiers.begin(), modifiers.end(), "L2::cache_hint") > 0;
  const Slot length = d.source(d.count() > (has_policy ? 4 : 3) ? 3 : 2);
  d.emit([=](Warp& warp, Mask lanes) {
    Row lengths;
    Mask reading = 0;
    for (const uint32_t lane : Lanes{lanes}) {
      lengths[lane] = warp.in(length)[lane] & UINT32_MAX;
      if (lengths[lane] > size) {
        throw warp.fault("out of bounds", lane,
                         fmt::format("copies {} bytes into {}", lengths[lane], size));
      }
      if (lengths[lane] > 0) reading |= lane_bit(lane);
    }
    Place source = from;
    source.access.lengths = &lengths;
    const Pointers sources = source.resolve(warp, reading);
    const Pointers targets = to.resolve(warp, lanes);
    for (const uint32_t lane : Lanes{lanes}) {
      std::memset(targets[lane], 0, size);
      if (contains(reading, lane)) std::memcpy(targets[lane], sources[lane], lengths[lane]);
      const auto address =
          static_cast<uint32_t>(warp.in(to.address.base)[lane] + to.address.offset);
      AsyncCopies& copies = warp.copies[lane];
      copies.pending.push_back({address, to.access.size, warp.site(), copies.committed_groups});
    }
  });
}

void copy_async(Decoder& d) {
  d.require_one({"async"});
  if (d.take("mbarrier")) return arrive_after_copies(d);
  const bool waits_for_all = d.take("wait_all");
  const bool commits = waits_for_all || d.take("commit_group");
  const bool waits = waits_for_all || d.take("wait_group");
  if (!commits && !waits) {
    d.require_one({"ca", "cg"});
    return begin_copy(d);
  }
  const uint64_t spared = waits && !waits_for_all ? d.immediate(0) : 0;
  d.emit([=](Warp& warp, Mask lanes) {
    for (const uint32_t lane : Lanes{lanes}) {
      uint64_t& groups = warp.copies[lane].committed_groups;
      if (commits) ++groups;
      if (waits && groups > spared) finish_copies(warp, lane, groups - spared);
    }
  });
}

constexpr Opcode kAsyncOpcodes[] = {{"cp", copy_async}, {"mbarrier", memory_barrier}};

}  // namespace

std::span<const Opcode> async_opcodes() { return kAsyncOpcodes; }

}  // namespace loopwright::sim
