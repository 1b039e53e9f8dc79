#include "auto/gpu/gpu_rules.h"

#include <algorithm>

#include "arith/access/access.h"
#include "arith/reducer/reducer.h"
#include "auto/analysis/steps.h"

namespace loopwright::automatic {
namespace {

int64_t reach(const Pattern& pattern, const Operand& operand) {
  std::vector<size_t> used;
  for (size_t axis = 0; axis < pattern.axes.size(); ++axis) {
    if (operand.uses(axis)) used.push_back(axis);
  }
  return pattern.points(used);
}

}  // namespace

bool threads_can_reduce(const Schedule& schedule, const Pattern& pattern) {
  const Body body = schedule.get(pattern.block).body;
  const Store* store = body.size() == 1 ? body[0].as<Store>() : nullptr;
  return store != nullptr &&
         reduction_of(*store, Views(around(schedule, pattern.block)->root)).has_value();
}

const Operand* largest_input(const Pattern& pattern) {
  const Operand* largest = nullptr;
  for (const Operand& input : pattern.inputs) {
    if (largest == nullptr || reach(pattern, input) > reach(pattern, *largest)) largest = &input;
  }
  return largest;
}

int64_t widest_lanes(const Pattern& pattern) {
  int64_t bytes = size_of(pattern.output().buffer.dtype());
  for (const Operand& input : pattern.inputs) {
    bytes = std::max<int64_t>(bytes, size_of(input.buffer.dtype()));
  }
  return GpuMachine::kWidestAccess / bytes;
}

std::vector<LoopRef> pick(std::span<const LoopRef> loops, std::span<const size_t> positions) {
  std::vector<LoopRef> picked;
  for (const size_t at : positions) picked.push_back(loops[at]);
  return picked;
}

LoopRef fused(Schedule& schedule, const std::vector<LoopRef>& loops) {
  return loops.size() == 1 ? loops[0] : schedule.fuse(loops);
}

}  // namespace loopwright::automatic
