// Contractions go first, since they absorb the blocks before and after them. Rows are then fused
// from the last block backwards, which finds the longest chains. The rest is a kernel each.

#include <algorithm>

#include "auto/analysis/graph.h"
#include "auto/auto_schedule.h"
#include "auto/gpu/gpu_rules.h"
#include "auto/gpu/gpu_tensor_cores.h"
#include "ir/traverse.h"

namespace loopwright {
namespace automatic {
namespace {

enum class Order : uint8_t { forwards, backwards };

/// Offers `rule` each block that the rules before it have left.
void offer(Schedule& schedule, const Sizes& hints, Order order,
           Callback<bool(const Pattern&)> rule) {
  std::vector<BlockRef> blocks = top_blocks(schedule);
  if (order == Order::backwards) std::reverse(blocks.begin(), blocks.end());
  for (const BlockRef& block : blocks) {
    const Pattern pattern = classify(schedule, block, hints);
    if (is_unscheduled(pattern)) rule(pattern);
  }
}

void schedule_kernels(Schedule& schedule, const GpuMachine& machine, const Sizes& hints) {
  inline_cheap_blocks(schedule, hints);
  offer(schedule, hints, Order::forwards, [&](const Pattern& pattern) {
    return pattern.contraction && (schedule_on_tensor_cores(schedule, pattern, machine, hints) ||
                                   tile_contraction(schedule, pattern, machine, hints));
  });
  offer(schedule, hints, Order::backwards,
        [&](const Pattern& pattern) { return fuse_rows(schedule, pattern, machine, hints); });
  offer(schedule, hints, Order::forwards, [&](const Pattern& pattern) {
    if (pattern.reduces()) {
      return fuse_rows(schedule, pattern, machine, hints) ||
             reduce_columns(schedule, pattern, machine, hints);
    }
    return pattern.kind == Kind::transpose ? tile_transpose(schedule, pattern)
                                           : widen_elementwise(schedule, pattern);
  });
}

}  // namespace
}  // namespace automatic

void auto_schedule(Schedule& schedule, const GpuMachine& machine, const Sizes& hints) {
  if (machine.compute_capability < 1 || machine.shared_bytes < 1 || machine.multiprocessors < 1) {
    throw Error(ErrorCode::invalid_argument, "each number of a GpuMachine must be positive");
  }
  automatic::schedule_kernels(schedule, machine, hints);
}

}  // namespace loopwright
