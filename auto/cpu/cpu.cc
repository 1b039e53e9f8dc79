#include "auto/cpu/cpu.h"

#include <algorithm>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"

namespace loopwright::automatic {

namespace {

/// What the stages of a stencil may cost for each point, once one is inlined into the other.
constexpr int64_t kMaxInlinedStencil = 24;

/// Computing a cheap stage again is quicker than storing it, since neighbouring rows are unrolled
/// together and share its values.
void inline_into_stencil(const Cpu& cpu, const Pattern& pattern) {
  const auto is_conditional = [](const Operand& input) { return input.conditional; };
  const std::vector<BlockRef> readers = consumers(cpu.schedule, pattern.block);
  if (pattern.reduces() || pattern.kind == Kind::transpose || readers.size() != 1 ||
      std::any_of(pattern.inputs.begin(), pattern.inputs.end(), is_conditional)) {
    return;
  }
  const Pattern reader = classify(cpu.schedule, readers.front(), cpu.hints);
  if (reader.kind == Kind::stencil && writes_temporaries(cpu.schedule, pattern) &&
      reader.reads_per_element(pattern.output().buffer) *
              (pattern.cost + std::ssize(pattern.inputs)) <=
          kMaxInlinedStencil) {
    cpu.schedule.compute_inline(pattern.block);
  }
}

}  // namespace

void schedule_for_cpu(const Cpu& cpu) {
  inline_cheap_blocks(cpu.schedule, cpu.hints);
  std::vector<BlockRef> blocks = top_blocks(cpu.schedule);
  // A block that an earlier one has taken into its loops is no longer a plain nest of its own.
  const auto for_each_free = [&](Callback<void(const Pattern&)> schedule_block) {
    for (const BlockRef& block : blocks) {
      const Pattern pattern = classify(cpu.schedule, block, cpu.hints);
      if (pattern.kind == Kind::unknown || pattern.nested || pattern.axes.empty()) continue;
      try_step([&] { schedule_block(pattern); });
    }
  };
  for_each_free([&](const Pattern& pattern) {
    if (const std::optional<Tiling> tiling = best_tiling(cpu.machine, pattern)) {
      try_steps(cpu.schedule, [&] { tile_reduction(cpu, pattern, *tiling); });
    }
  });
  for_each_free([&](const Pattern& pattern) { inline_into_stencil(cpu, pattern); });
  blocks = top_blocks(cpu.schedule);
  for_each_free([&](const Pattern& pattern) { factor_out_lanes(cpu, pattern); });
  blocks = top_blocks(cpu.schedule);
  std::reverse(blocks.begin(), blocks.end());
  for_each_free([&](const Pattern& pattern) { fuse_rows(cpu, pattern); });
}

}  // namespace loopwright::automatic
