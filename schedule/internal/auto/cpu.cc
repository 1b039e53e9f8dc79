#include "loopwright/schedule/internal/auto/cpu.h"

#include <algorithm>

#include "loopwright/schedule/internal/auto/graph.h"
#include "loopwright/schedule/internal/auto/steps.h"

namespace loopwright::automatic {

void schedule_for_cpu(const Cpu& cpu) {
  inline_cheap_blocks(cpu.schedule, cpu.hints);
  std::vector<BlockRef> blocks = top_blocks(cpu.schedule);
  // A block that an earlier one has taken into its loops is no longer a plain nest of its own.
  const auto for_each_free = [&](Callback<void(const Pattern&)> schedule_block) {
    for (const BlockRef& block : blocks) {
      const Pattern pattern = classify(cpu.schedule, block, cpu.hints);
      if (pattern.kind == Kind::unknown || pattern.nested || pattern.axes.empty()) continue;
      try_steps(cpu.schedule, [&] { schedule_block(pattern); });
    }
  };
  for_each_free([&](const Pattern& pattern) {
    if (const auto tiling = best_tiling(cpu.machine, pattern))
      tile_reduction(cpu, pattern, *tiling);
  });
  for_each_free([&](const Pattern& pattern) { factor_out_lanes(cpu, pattern); });
  blocks = top_blocks(cpu.schedule);
  std::reverse(blocks.begin(), blocks.end());
  for_each_free([&](const Pattern& pattern) { fuse_rows(cpu, pattern); });
}

}  // namespace loopwright::automatic
