#include "sim/check/matrix_registers.h"

#include <fmt/core.h>

#include <algorithm>

#include "sim/execute/machine.h"

namespace loopwright::sim {
namespace {

struct WatchStep final : Step {
  void run(Warp& warp, Mask lanes) const override { warp.matrix_registers().follow(warp, lanes); }
};

[[noreturn]] void fail_in_flight(const Warp& warp, uint32_t lane, const char* action,
                                 bool accumulator, uint32_t site, uint64_t group) {
  const bool committed = group < warp.matrix_groups.open();
  throw warp
      .fault("race", lane,
             fmt::format("{} {} while its wgmma is in flight", action,
                         accumulator ? "an accumulator" : "a register of A"))
      .with_witness(fmt::format("the wgmma at {} {}",
                                to_string(warp.launch.program.code[site].location),
                                committed ? "has not been waited for" : "is in no committed group"))
      .with_help("put wgmma.commit_group and a wgmma.wait_group that covers it between them");
}

}  // namespace

MatrixRegisters::State& MatrixRegisters::state(Slot slot) {
  const auto index = static_cast<size_t>(slot);
  if (index >= states_.size()) states_.resize(index + 1);
  return states_[index];
}

void MatrixRegisters::lend(Warp& warp, std::span<const Slot> slots, uint32_t width) {
  const MatrixGroups& groups = warp.matrix_groups;
  constexpr const char* kHelp = "put a wgmma.fence before it, after any write of its registers";
  if (groups.fences == 0) {
    throw warp.fault("missing wgmma fence", 0, "starts its first wgmma").with_help(kHelp);
  }
  for (const Slot slot : slots) {
    if (slot < 0) continue;
    State& now = state(slot);
    if (now.group > groups.completed && now.width != width) {
      fail_in_flight(warp, 0, "gives another kind of wgmma", now.width != 0, now.site, now.group);
    }
    if (now.fences_needed > groups.fences) {
      throw warp.fault("missing wgmma fence", 0, "starts a wgmma on a register that has changed")
          .with_witness("it is written at " +
                        to_string(warp.launch.program.code[now.write_site].location))
          .with_help(kHelp);
    }
    now = {groups.open(), warp.site(), width};
  }
}

void MatrixRegisters::follow(Warp& warp, Mask lanes) {
  const Instruction& instruction = warp.launch.program.code[warp.site()];
  const MatrixGroups& groups = warp.matrix_groups;
  State result;
  if (!instruction.moves) result = {.fences_needed = groups.fences + 1, .write_site = warp.site()};
  for (const Slot slot : instruction.inputs) {
    if (slot < 0) continue;
    const State input = state(slot);
    const bool busy = input.group > groups.completed;
    if (instruction.moves) {
      if (busy || input.fences_needed > result.fences_needed) result = input;
      result.is_copy = true;
    } else if (busy && input.width != 0) {
      fail_in_flight(warp, first_lane(lanes), "reads", true, input.site, input.group);
    }
  }
  for (const Slot slot : instruction.outputs) {
    State& output = state(slot);
    const bool busy = output.group > groups.completed && !output.is_copy;
    if (busy && result.group <= groups.completed) {
      fail_in_flight(warp, first_lane(lanes), "writes", output.width != 0, output.site,
                     output.group);
    }
    output = result;
    if (busy) output.is_copy = false;
  }
}

void watch_matrix_registers(std::span<Instruction> code, Slot registers,
                            const std::vector<Slot>& operands) {
  std::vector<bool> watched(static_cast<size_t>(registers));
  const auto watch = [&](const std::vector<Slot>& slots) {
    bool added = false;
    for (const Slot slot : slots) {
      if (slot < 0 || watched[static_cast<size_t>(slot)]) continue;
      watched[static_cast<size_t>(slot)] = added = true;
    }
    return added;
  };
  const auto touches = [&](const Instruction& instruction) {
    const auto is_watched = [&](Slot s) { return s >= 0 && watched[static_cast<size_t>(s)]; };
    return std::any_of(instruction.inputs.begin(), instruction.inputs.end(), is_watched) ||
           std::any_of(instruction.outputs.begin(), instruction.outputs.end(), is_watched);
  };
  for (bool grew = watch(operands); grew;) {
    grew = false;
    for (const Instruction& instruction : code) {
      if (!instruction.moves || !touches(instruction)) continue;
      grew |= watch(instruction.inputs);
      grew |= watch(instruction.outputs);
    }
  }
  for (Instruction& instruction : code) {
    if (instruction.until || !touches(instruction)) continue;
    instruction.steps.insert(instruction.steps.begin(), std::make_unique<WatchStep>());
  }
}

}  // namespace loopwright::sim
