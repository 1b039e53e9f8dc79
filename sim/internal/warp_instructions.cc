// Instructions that exchange values between lanes. They do not order memory.

#include "loopwright/sim/internal/numbers.h"

namespace loopwright::sim {
namespace {

/// Makes the instruction wait for the lanes in its last operand, offering operand 1 to them.
/// Then `action(warp, lane, members)` runs for each lane, with the members that are alive.
template <class Action>
void exchange(Decoder& d, size_t last, Action action) {
  d.require_one({"sync"});
  const Slot members = d.source(last);
  // No step runs before the lanes meet, so the action applies any `!`.
  Operand offer = d.operand(1);
  offer.negated = false;
  d.instruction.flow = Flow::meet_lanes;
  d.instruction.members = members;
  d.instruction.value = d.source(offer, Type::b32);
  d.emit([=](Warp& warp, Mask lanes) {
    for (const uint32_t lane : Lanes{lanes}) {
      action(warp, lane, static_cast<Mask>(warp.in(members)[lane]) & warp.alive());
    }
  });
}

void shuffle(Decoder& d) {
  enum Mode : uint8_t { kUp, kDown, kButterfly, kIndex };
  const size_t mode = d.require_one({"up", "down", "bfly", "idx"});
  d.take_type();
  const std::pair<Slot, Slot> results = d.target_pair();
  exchange(
      d, 4,
      [=, operand = d.source(2), shape = d.source(3)](Warp& warp, uint32_t lane, Mask members) {
        const auto self = static_cast<int>(lane);
        const auto given = static_cast<int>(warp.in(operand)[lane] & 31);
        const auto segment = static_cast<int>(warp.in(shape)[lane] >> 8 & 31);
        const int bound =
            (self & segment) | (static_cast<int>(warp.in(shape)[lane] & 31) & ~segment);
        const int partners[] = {self - given, self + given, self ^ given,
                                (self & segment) | (given & ~segment)};
        const bool in_range = mode == kUp ? partners[mode] >= bound : partners[mode] <= bound;
        const uint32_t from = in_range ? static_cast<uint32_t>(partners[mode]) : lane;
        warp.out(results.first)[lane] = contains(members, from) ? warp.offered()[from] : kUndefined;
        warp.out(results.second)[lane] = in_range ? 1 : 0;
      });
}

void vote(Decoder& d) {
  const size_t mode = d.require_one({"all", "any", "uni", "ballot"});
  d.take_type();
  const Mask flip = d.operand(1).negated ? kAllLanes : 0;
  exchange(d, 2, [=, result = d.target()](Warp& warp, uint32_t lane, Mask members) {
    const Mask yes = (true_lanes(warp.offered(), members) ^ flip) & members;
    const uint64_t outcomes[] = {yes == members, yes != 0, yes == members || yes == 0, yes};
    warp.out(result)[lane] = outcomes[mode];
  });
}

void match(Decoder& d) {
  const bool wants_all = d.require_one({"any", "all"}) == 1;
  const Extend<uint64_t> x{64 - 8 * size_of(d.take_type())};
  exchange(d, 2, [=, results = d.target_pair()](Warp& warp, uint32_t lane, Mask members) {
    Mask same = 0;
    for (const uint32_t other : Lanes{members}) {
      if (x(warp.offered()[other]) == x(warp.offered()[lane])) same |= lane_bit(other);
    }
    warp.out(results.first)[lane] = !wants_all || same == members ? same : 0;
    warp.out(results.second)[lane] = same == members ? 1 : 0;
  });
}

void reduce(Decoder& d) {
  const size_t mode = d.require_one({"add", "min", "max", "and", "or", "xor"});
  const bool has_sign = is_signed(d.take_integer_type());
  exchange(d, 2, [=, result = d.target()](Warp& warp, uint32_t lane, Mask members) {
    auto a = static_cast<uint32_t>(warp.offered()[lane]);
    for (const uint32_t other : Lanes{members & ~lane_bit(lane)}) {
      const auto b = static_cast<uint32_t>(warp.offered()[other]);
      const bool less = has_sign ? static_cast<int32_t>(a) < static_cast<int32_t>(b) : a < b;
      const uint32_t outcomes[] = {a + b, less ? a : b, less ? b : a, a & b, a | b, a ^ b};
      a = outcomes[mode];
    }
    warp.out(result)[lane] = a;
  });
}

void active_mask(Decoder& d) {
  d.take_type();
  d.emit([result = d.target()](Warp& warp, Mask lanes) {
    for (const uint32_t lane : Lanes{lanes}) warp.out(result)[lane] = lanes;
  });
}

constexpr Opcode kOpcodes[] = {
    {"shfl", shuffle},           {"vote", vote}, {"match", match}, {"redux", reduce},
    {"activemask", active_mask},
};

}  // namespace

std::span<const Opcode> warp_opcodes() { return kOpcodes; }

}  // namespace loopwright::sim
