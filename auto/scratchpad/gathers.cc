#include "auto/scratchpad/gathers.h"

#include <algorithm>

#include "auto/analysis/steps.h"
#include "auto/scratchpad/group.h"

namespace loopwright::automatic::scratchpad {
namespace {

/// A box may hold this many elements for each load, and take this share of the capacity.
constexpr double kMaxSparseness = 4;
constexpr double kMaxBoxShare = 0.25;

bool is_better_gathered(const Member& input, const Member& stage, int64_t capacity) {
  const int loads = input.uses[0].reading->loads;
  if (input.most_for_one_run <= kMaxSparseness * loads) return false;
  return input.most_for_one_run * input.element_bytes >
             kMaxBoxShare * static_cast<double>(capacity) ||
         stage.elements * stage.steps * loads < input.elements;
}

bool find_load(const Expr& expr, const Buffer& buffer, std::vector<int64_t>& position) {
  if (expr.op() == Op::load && expr.buffer() == buffer) return true;
  for (size_t at = 0; at < expr.operands().size(); ++at) {
    position.push_back(static_cast<int64_t>(at));
    if (find_load(expr.operand(at), buffer, position)) return true;
    position.pop_back();
  }
  return false;
}

/// Empty if the block has none.
std::vector<int64_t> position_of_load(const Block& block, const Buffer& buffer) {
  for (size_t at = 0; at < block.body.size(); ++at) {
    const Stmt& stmt = block.body[at];
    std::vector<int64_t> position = {static_cast<int64_t>(at)};
    if (find_load(stmt.as<Let>() ? stmt.as<Let>()->value : stmt.as<Store>()->value, buffer,
                  position))
      return position;
  }
  return {};
}

}  // namespace

std::vector<BlockId> separate_gathers(const Planner& planner, int64_t capacity) {
  Schedule& schedule = planner.schedule;
  const StageGraph graph = read_stages(planner, {});
  std::vector<BlockId> gathers;
  for (size_t at = 0; at < graph.stages.size(); ++at) {
    const Stage& stage = graph.stages[at];
    if (!stage.is_regular) continue;
    const Group alone(graph, at, at);
    for (const Member& input : std::span(alone.members()).subspan(1)) {
      if (!is_better_gathered(input, alone.members()[0], capacity)) continue;
      const Buffer& buffer = graph.values[input.value].buffer;
      std::vector<BlockId> made;
      const bool is_taken = planner.attempt(stage.pattern, "gathering from " + buffer.name(), [&] {
        for (Block block = schedule.get(stage.pattern.block);;
             block = schedule.get(stage.pattern.block)) {
          const std::vector<int64_t> position = position_of_load(block, buffer);
          if (position.empty()) return;
          if (position.size() == 1 && block.body.size() == 1) return made.push_back(block.id);
          made.push_back(schedule.get(schedule.cache_value(stage.pattern.block, position)).id);
        }
      });
      if (is_taken) gathers.insert(gathers.end(), made.begin(), made.end());
    }
  }
  return gathers;
}

}  // namespace loopwright::automatic::scratchpad
