// Asynchronous copies of a few bytes for each thread.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/instructions/place.h"

namespace loopwright::sim {
namespace {

using Kind = Access::Kind;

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
  const Operand& last = d.operand(d.count() > (has_policy ? 4 : 3) ? 3 : 2);
  Slot length = d.source(last, Type::b32);
  // In place of a length, a predicate may say to ignore the source.
  if (d.linker.is_predicate(d.statement.scope, last.name)) {
    length = d.map(
        d.temporary(), [size](uint64_t p) { return (p & 1) != 0 ? 0 : size; }, length);
  }
  d.instruction.needs_no_proxy_fence = true;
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
  if (d.take("bulk")) return decode_bulk_copy(d, d.take("reduce"));
  if (d.take("mbarrier")) return decode_arrival_after_copies(d);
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

constexpr Opcode kAsyncOpcodes[] = {{"cp", copy_async}};

}  // namespace

std::span<const Opcode> async_opcodes() { return kAsyncOpcodes; }

}  // namespace loopwright::sim
