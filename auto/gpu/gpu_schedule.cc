// Contractions go first, since they absorb the blocks before and after them. Rows are then fused
// from the last block backwards, which finds the longest chains. The rest is a kernel each.
//
// Whether threads can share a reduction, and whether shared memory suffices, is only decided in
// lowering. Where that refuses the result, each rule is tried again, and undone if it is the cause.

#include <algorithm>

#include "auto/analysis/callees.h"
#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/auto_schedule.h"
#include "auto/gpu/gpu_rules.h"
#include "auto/gpu/gpu_tensor_cores.h"
#include "ir/traverse.h"
#include "transforms/pass.h"

namespace loopwright::automatic {
namespace {

enum class Order : uint8_t { forwards, backwards };

/// Whether the passes that give loops to threads and buffers to the chip accept the function.
bool can_be_mapped(const Function& function, const Target& target) {
  return try_step(
      [&] { Pipeline::lowering(target).stop_after("plan_on_chip").run(function, target); });
}

void schedule_kernels(const Planner& planner, const Target& target, bool checks_each) {
  Schedule& schedule = planner.schedule;
  const Sizes& hints = planner.hints;
  const GpuMachine& machine = *target.gpu_machine();
  // Offers `rule` each block that the rules before it have left.
  const auto offer = [&](Order order, Callback<bool(const Pattern&)> rule) {
    std::vector<BlockRef> blocks = top_blocks(schedule);
    if (order == Order::backwards) std::reverse(blocks.begin(), blocks.end());
    for (const BlockRef& block : blocks) {
      const Pattern pattern = classify(schedule, block, hints);
      if (!is_unscheduled(pattern)) continue;
      std::optional<Schedule> before;
      if (checks_each) before = schedule;
      if (rule(pattern) && before && !can_be_mapped(schedule.function(), target))
        schedule = *std::move(before);
    }
  };
  inline_cheap_blocks(planner);
  offer(Order::forwards, [&](const Pattern& pattern) {
    return pattern.contraction && (schedule_on_tensor_cores(schedule, pattern, machine, hints) ||
                                   tile_contraction(schedule, pattern, machine, hints));
  });
  offer(Order::backwards,
        [&](const Pattern& pattern) { return fuse_rows(schedule, pattern, machine, hints); });
  offer(Order::forwards, [&](const Pattern& pattern) {
    if (pattern.reduces()) {
      return fuse_rows(schedule, pattern, machine, hints) ||
             reduce_columns(schedule, pattern, machine, hints);
    }
    return pattern.kind == Kind::transpose ? tile_transpose(schedule, pattern)
                                           : widen_elementwise(schedule, pattern);
  });
}

}  // namespace

void schedule_for_gpu(const Planner& planner, const Target& target) {
  Schedule& schedule = planner.schedule;
  Schedule before = schedule;
  const size_t noted = planner.explanation.size();
  schedule_kernels(planner, target, false);
  if (can_be_mapped(schedule.function(), target) || !can_be_mapped(before.function(), target))
    return;
  schedule = std::move(before);
  planner.explanation.resize(noted);
  schedule_kernels(planner, target, true);
}

}  // namespace loopwright::automatic
