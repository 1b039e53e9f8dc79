#include "auto/cpu/cpu.h"

#include <algorithm>

#include "auto/analysis/graph.h"
#include "auto/analysis/normalize.h"
#include "auto/analysis/steps.h"
#include "auto/cpu/cpu_chains.h"
#include "auto/cpu/cpu_irregular.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

/// Whether compiling computes the block, so that a call does not.
bool is_precomputed(const Cpu& cpu, const Pattern& pattern) {
  const auto is_constant = [](const Operand& input) {
    return input.source == Operand::Source::constant;
  };
  return !pattern.inputs.empty() && std::ranges::all_of(pattern.inputs, is_constant) &&
         std::ranges::all_of(pattern.axes, &Axis::is_constant) &&
         writes_temporaries(cpu.schedule, pattern);
}

Cpu with_precomputed(Cpu cpu) {
  if (cpu.schedule.function().constants.empty()) return cpu;
  for (const BlockRef& block : top_blocks(cpu.schedule)) {
    const Pattern pattern = cpu.classify(block);
    const bool is_ahead =
        is_precomputed(cpu, pattern) && !pattern.nested && (pattern.has_init || !pattern.reduces());
    for (const Operand& output : pattern.outputs) {
      if (is_ahead) {
        cpu.precomputed.insert(output.buffer);
      } else {
        cpu.precomputed.erase(output.buffer);
      }
    }
  }
  return cpu;
}

/// A block that an earlier one has taken into its loops is no longer a plain nest of its own.
void for_each_free(const Cpu& cpu, Direction direction, void (*visit)(const Cpu&, const Pattern&)) {
  const auto if_free = [&](const BlockRef& block) {
    const Pattern pattern = cpu.classify(block);
    if (pattern.kind != Kind::unknown && !pattern.nested && !pattern.axes.empty())
      visit(cpu, pattern);
  };
  for_each_top_block(cpu.schedule, if_free, direction);
}

void tile(const Cpu& cpu, const Pattern& pattern) {
  for (const Tiling& tiling : best_tilings(cpu.machine, pattern)) {
    const auto steps = [&] {
      (pattern.axes[tiling.vector_axis].reduces ? tile_dot_products : tile_reduction)(cpu, pattern,
                                                                                      tiling);
    };
    if (cpu.attempt(pattern, describe(pattern, tiling), steps)) return;
  }
}

void schedule_with_producers(const Cpu& cpu, const Pattern& last) {
  if (is_precomputed(cpu, last) && !last.reduces())
    return cpu.note(last, "computing it once, when it is compiled");
  for (const bool may_slide : {true, false}) {
    const Group group = best_group(cpu, last, may_slide);
    if (group.members.size() == 1) break;
    if (cpu.attempt(last, describe(group), [&] { fuse_group(cpu, group); })) return;
    if (group.strip == 0) break;
  }
  cpu.attempt(last, "loops of its own", [&] { schedule_alone(cpu, last); });
}

/// The epilogue of a window, unless that has found another place.
std::optional<Pattern> free_epilogue(const Cpu& cpu, const Pattern& window) {
  if (!window.reduces() || window.nested || !is_window(window)) return std::nullopt;
  std::optional<Pattern> epilogue = epilogue_of(cpu.schedule, window, cpu.hints);
  return epilogue && !epilogue->nested ? epilogue : std::nullopt;
}

void schedule_rest(const Cpu& cpu, const Pattern& last) {
  const auto will_take_it = [&](const BlockRef& block) {
    return free_epilogue(cpu, cpu.classify(block)).has_value();
  };
  if (last.kind == Kind::elementwise &&
      std::ranges::count_if(producers(cpu.schedule, last.block), will_take_it) == 1) {
    return;
  }
  const std::optional<Pattern> epilogue = free_epilogue(cpu, last);
  const BlockRef renamed(cpu.schedule.get(last.block));
  schedule_with_producers(cpu, last);
  if (epilogue &&
      !cpu.attempt(*epilogue, "applying it to each tile of block " + last.block.name(),
                   [&] { apply_to_window(cpu, *epilogue, by_name(cpu.schedule, renamed)); })) {
    schedule_with_producers(cpu, *epilogue);
  }
}

/// A nest that has no pattern may still have independent iterations.
void spread_unknown_nests(const Cpu& cpu) {
  const Function function = cpu.schedule.function();
  for (const Stmt& nest : function.body()) {
    const For* outer = nest.as<For>();
    if (outer == nullptr || nest.contains(StmtKind::call)) continue;
    bool is_scheduled = false;
    double work = 1;
    walk(nest, [&](const Stmt& stmt) {
      const For* loop = stmt.as<For>();
      is_scheduled |= loop != nullptr && (loop->kind != LoopKind::serial || loop->is_tagged());
    });
    if (is_scheduled) continue;
    Stmt last = nest;
    for (; last.kind() == StmtKind::loop;) {
      work *= static_cast<double>(estimate(last.as<For>()->range.extent, cpu.hints));
      const std::vector<Stmt> inner = children_of(last, StmtKind::loop);
      if (inner.empty()) break;
      last = inner.front();
    }
    const std::vector<Stmt> blocks = children_of(nest, StmtKind::block);
    const Pattern subject =
        blocks.empty() ? Pattern{.block = "loop " + outer->var.name(), .location = nest.location()}
                       : cpu.classify(BlockRef(*blocks.front().as<Block>()));
    if (subject.kind != Kind::unknown && !subject.nested) continue;
    cpu.note(subject, "tiles and vectors", "it is not stores in a perfect nest of its own");
    const SizedLoop loop = {LoopRef(outer->var), estimate(outer->range.extent, cpu.hints)};
    spread_over_threads(cpu, {&loop, 1}, static_cast<int64_t>(std::min(work, 1e12)));
  }
}

}  // namespace

void schedule_for_cpu(const Cpu& plain) {
  separate_stages(plain);
  fuse_chains(plain);
  for_each_free(plain, Direction::forwards, expand_window);
  for_each_free(plain, Direction::forwards, inline_padding);
  inline_cheap_blocks(plain);
  inline_operands(plain);
  const Cpu cpu = with_precomputed(plain);
  spread_irregular_blocks(cpu);
  split_packed_axes(cpu);
  for_each_free(cpu, Direction::forwards, arrange_axes);
  spread_unknown_nests(cpu);
  for_each_free(cpu, Direction::forwards, tile);
  for_each_free(cpu, Direction::forwards, hoist_repeated_work);
  for_each_free(cpu, Direction::forwards, inline_into_stencil);
  for_each_free(cpu, Direction::forwards, factor_out_lanes);
  for_each_free(cpu, Direction::backwards, schedule_rest);
}

}  // namespace loopwright::automatic
