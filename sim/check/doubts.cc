#include "sim/check/doubts.h"

#include <fmt/core.h>

#include "sim/execute/machine.h"

namespace loopwright::sim {
namespace {

void report(Warp& warp, const Instruction& user, const Doubt& doubt) {
  std::optional<Error>& first = warp.launch.uninitialized_read;
  if (doubt.lanes == 0 || first) return;
  first = *doubt.read;
  first->with_witness(fmt::format("{} uses such a value at {}",
                                  warp.describe(first_lane(doubt.lanes)),
                                  to_string(user.location)));
}

}  // namespace

Doubt Doubts::of(Slot slot, Mask among) const {
  const auto index = static_cast<size_t>(slot);
  if (index >= registers_.size() || (registers_[index].lanes & among) == 0) return {};
  return {registers_[index].lanes & among, registers_[index].read, registers_[index].bytes};
}

void Doubts::add(Slot slot, const Doubt& doubt) {
  if (doubt.lanes == 0) return;
  const auto index = static_cast<size_t>(slot);
  if (index >= registers_.size()) registers_.resize(index + 1);
  Doubt& known = registers_[index];
  const auto bytes = static_cast<uint8_t>(doubt.bytes | (known.lanes != 0 ? known.bytes : 0));
  known = {known.lanes | doubt.lanes, doubt.read, bytes};
}

void Doubts::follow(Warp& warp, const Instruction& instruction, Mask reached, Mask active) {
  if (instruction.guard) report(warp, instruction, of(*instruction.guard, reached));
  const std::vector<Slot>& inputs = instruction.inputs;
  // The lanes whose result depends on input `i`.
  const auto needing = [&](size_t i) {
    if (instruction.dependence == Dependence::selection && i < 2) {
      const Mask first = true_lanes(warp.in(inputs[2]), active);
      return i == 0 ? first : active & ~first;
    }
    if (instruction.dependence < Dependence::conjunction) return active;
    const Slot other = inputs[1 - i];
    const Mask yes = true_lanes(warp.in(other), active);
    const Mask open = instruction.dependence == Dependence::conjunction ? yes : active & ~yes;
    return open | of(other, active).lanes;
  };
  Doubt result;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (of(inputs[i], active).lanes == 0) continue;
    const Doubt input = of(inputs[i], needing(i));
    if (input.lanes != 0) result = {result.lanes | input.lanes, input.read};
  }
  if (instruction.dependence == Dependence::effect) {
    report(warp, instruction, result);
    result = {};
  }
  const uint8_t part = instruction.part_bytes;
  uint32_t bytes = part != 0 && inputs.size() == 1 ? of(inputs[0], active).bytes : 0;
  for (const Slot output : instruction.outputs) {
    const auto index = static_cast<size_t>(output);
    if (index < registers_.size()) registers_[index].lanes &= ~active;
    if (part == 0 || (bytes & ((1U << part) - 1)) != 0) add(output, result);
    bytes >>= part;
  }
}

}  // namespace loopwright::sim
