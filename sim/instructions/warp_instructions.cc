// Instructions that exchange values between lanes. They do not order the lanes' own accesses to
// memory, but they pass on what a lane has acquired, as NVIDIA's libraries expect.

#include "sim/instructions/numbers.h"

namespace loopwright::sim {
namespace {

/// Makes the instruction wait for the lanes in its last operand, offering operand 1 to them.
/// Then `action(warp, lanes, members)` runs for each set of living members.
template <class Action>
void exchange(Decoder& d, size_t last, Action action) {
  d.require_one({"sync"});
  // No step runs before the lanes meet, so the action applies any `!`.
  Operand offer = d.operand(1);
  offer.negated = false;
  d.instruction.flow = Flow::meet_lanes;
  d.instruction.members = d.source(last);
  d.instruction.value = d.source(offer, Type::b32);
  d.emit([=](Warp& warp, Mask lanes) {
    for (Mask rest = lanes; rest != 0;) {
      const Mask group = warp.members(first_lane(rest)) & warp.alive();
      warp.launch.timeline.pool(warp.block.order, warp.index, group);
      action(warp, rest & group, group);
      rest &= ~group;
    }
  });
}

enum class Shuffle : uint8_t { up, down, butterfly, index };

/// The lane that `lane` reads from, unless that is outside its segment of the warp.
std::optional<uint32_t> partner_of(Shuffle mode, uint32_t lane, uint64_t operand, uint64_t shape) {
  const auto self = static_cast<int>(lane);
  const auto given = static_cast<int>(operand & 31);
  const auto segment = static_cast<int>(shape >> 8 & 31);
  const int bound = (self & segment) | (static_cast<int>(shape & 31) & ~segment);
  const int partners[] = {self - given, self + given, self ^ given,
                          (self & segment) | (given & ~segment)};
  const int partner = partners[static_cast<int>(mode)];
  if (mode == Shuffle::up ? partner < bound : partner > bound) return std::nullopt;
  return partner;
}

void fill(Row& row, Mask lanes, uint64_t value) {
  for (const uint32_t lane : Lanes{lanes}) row[lane] = value;
}

void shuffle(Decoder& d) {
  const auto mode = static_cast<Shuffle>(d.require_one({"up", "down", "bfly", "idx"}));
  d.take_type();
  const std::pair<Slot, Slot> results = d.target_pair();
  const Slot operand = d.source(2);
  const Slot shape = d.source(3);
  exchange(d, 4, [=](Warp& warp, Mask lanes, Mask members) {
    for (const uint32_t lane : Lanes{lanes}) {
      const auto partner = partner_of(mode, lane, warp.in(operand)[lane], warp.in(shape)[lane]);
      const uint32_t from = partner.value_or(lane);
      warp.out(results.first)[lane] = contains(members, from) ? warp.offered()[from] : kUndefined;
      warp.out(results.second)[lane] = partner ? 1 : 0;
    }
  });
}

void vote(Decoder& d) {
  const size_t mode = d.require_one({"all", "any", "uni", "ballot"});
  d.take_type();
  const Mask flip = d.operand(1).negated ? kAllLanes : 0;
  exchange(d, 2, [=, result = d.target()](Warp& warp, Mask lanes, Mask members) {
    const Mask yes = (true_lanes(warp.offered(), members) ^ flip) & members;
    const uint64_t outcomes[] = {yes == members, yes != 0, yes == members || yes == 0, yes};
    fill(warp.out(result), lanes, outcomes[mode]);
  });
}

void match(Decoder& d) {
  const bool wants_all = d.require_one({"any", "all"}) == 1;
  const Extend<uint64_t> x{64 - 8 * size_of(d.take_type())};
  exchange(d, 2, [=, results = d.target_pair()](Warp& warp, Mask lanes, Mask members) {
    for (const uint32_t lane : Lanes{lanes}) {
      Mask same = 0;
      for (const uint32_t other : Lanes{members}) {
        if (x(warp.offered()[other]) == x(warp.offered()[lane])) same |= lane_bit(other);
      }
      warp.out(results.first)[lane] = !wants_all || same == members ? same : 0;
      warp.out(results.second)[lane] = same == members ? 1 : 0;
    }
  });
}

void reduce(Decoder& d) {
  const size_t mode = d.require_one({"add", "min", "max", "and", "or", "xor"});
  const bool has_sign = is_signed(d.take_integer_type());
  exchange(d, 2, [=, result = d.target()](Warp& warp, Mask lanes, Mask members) {
    auto a = static_cast<uint32_t>(warp.offered()[first_lane(members)]);
    for (const uint32_t other : Lanes{members & (members - 1)}) {
      const auto b = static_cast<uint32_t>(warp.offered()[other]);
      const bool less = has_sign ? static_cast<int32_t>(a) < static_cast<int32_t>(b) : a < b;
      const uint32_t outcomes[] = {a + b, less ? a : b, less ? b : a, a & b, a | b, a ^ b};
      a = outcomes[mode];
    }
    fill(warp.out(result), lanes, a);
  });
}

/// Hardware does not say which lane it picks. Here it is the first.
void elect(Decoder& d) {
  d.require_one({"sync"});
  d.instruction.flow = Flow::meet_lanes;
  d.instruction.members = d.source(1);
  d.emit([results = d.target_pair()](Warp& warp, Mask lanes) {
    for (const uint32_t lane : Lanes{lanes}) {
      const uint32_t leader = first_lane(warp.members(lane) & warp.alive());
      warp.out(results.first)[lane] = leader;
      warp.out(results.second)[lane] = lane == leader ? 1 : 0;
    }
  });
}

void active_mask(Decoder& d) {
  d.take_type();
  d.emit([result = d.target()](Warp& warp, Mask lanes) { fill(warp.out(result), lanes, lanes); });
}

constexpr Opcode kWarpOpcodes[] = {
    {"shfl", shuffle},           {"vote", vote},   {"match", match}, {"redux", reduce},
    {"activemask", active_mask}, {"elect", elect},
};

}  // namespace

std::span<const Opcode> warp_opcodes() { return kWarpOpcodes; }

}  // namespace loopwright::sim
