#include "auto/scratchpad/gathers.h"

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>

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

using LoadTest = Callback<bool(const Expr&)>;

bool find_load(const Expr& expr, LoadTest is_wanted, std::vector<int64_t>& position) {
  if (expr.op() == Op::load && is_wanted(expr)) return true;
  for (size_t at = 0; at < expr.operands().size(); ++at) {
    position.push_back(static_cast<int64_t>(at));
    if (find_load(expr.operand(at), is_wanted, position)) return true;
    position.pop_back();
  }
  return false;
}

/// Empty if the block has none.
std::vector<int64_t> position_of_load(const Block& block, LoadTest is_wanted) {
  for (size_t at = 0; at < block.body.size(); ++at) {
    const Stmt& stmt = block.body[at];
    std::vector<int64_t> position = {static_cast<int64_t>(at)};
    if (find_load(stmt.as<Let>() ? stmt.as<Let>()->value : stmt.as<Store>()->value, is_wanted,
                  position))
      return position;
  }
  return {};
}

/// Gathers all the wanted loads of `buffer`, or none.
void gather(const Planner& planner, const Stage& stage, const Buffer& buffer, LoadTest is_wanted,
            const Scope& scope, SpecialStages& special) {
  Schedule& schedule = planner.schedule;
  const auto is_one = [&](const Expr& load) { return load.buffer() == buffer && is_wanted(load); };
  std::vector<BlockId> made;
  const bool is_taken = planner.attempt(stage.pattern, "gathering from " + buffer.name(), [&] {
    for (Block block = schedule.get(stage.pattern.block);;
         block = schedule.get(stage.pattern.block)) {
      const std::vector<int64_t> position = position_of_load(block, is_one);
      if (position.empty()) return;
      if (position.size() == 1 && block.body.size() == 1) return made.push_back(block.id);
      made.push_back(schedule.get(schedule.cache_value(stage.pattern.block, position, scope)).id);
    }
  });
  if (is_taken) special.gathers.insert(special.gathers.end(), made.begin(), made.end());
}

/// For each index, a bit for each axis that moves it.
using Course = std::vector<uint64_t>;

Course course_of(std::span<const Expr> indices, const Pattern& pattern) {
  Course course(indices.size());
  for (size_t axis = 0; axis < std::min<size_t>(pattern.axes.size(), 64); ++axis) {
    if (pattern.axes[axis].extent.is_constant(1)) continue;
    for (size_t d = 0; d < indices.size(); ++d) {
      if (uses(indices[d], pattern.axes[axis].var)) course[d] |= uint64_t{1} << axis;
    }
  }
  return course;
}

/// If the loads of `buffer` take several, the one that a gather would serve worst: it cannot take
/// padding, shares nothing among taps, and is laid out in the order of the loops.
std::optional<Course> course_to_keep(const Pattern& pattern, const Buffer& buffer) {
  std::map<Course, std::tuple<bool, int, bool>> ranks;
  for (const Operand& load : pattern.inputs) {
    if (load.buffer != buffer) continue;
    if (!std::ranges::all_of(load.indices, &Expr::is_pure)) return std::nullopt;
    const Course course = course_of(load.indices, pattern);
    auto& [is_padded, taps, is_transposed] = ranks[course];
    is_padded |= load.conditional;
    for (const uint64_t axes : course) taps += std::popcount(axes);
    is_transposed = !std::ranges::is_sorted(course);
  }
  if (ranks.size() < 2) return std::nullopt;
  return std::ranges::max_element(ranks, {}, [](const auto& rank) { return rank.second; })->first;
}

}  // namespace

void separate_gathers(const Planner& planner, const Scope& scope, int64_t capacity,
                      SpecialStages& special) {
  const StageGraph graph = read_stages(planner, special);
  for (size_t at = 0; at < graph.stages.size(); ++at) {
    const Stage& stage = graph.stages[at];
    if (!stage.is_regular) continue;
    const Group alone(graph, at, at);
    for (const Member& input : std::span(alone.members()).subspan(1)) {
      if (!is_better_gathered(input, alone.members()[0], capacity)) continue;
      const auto all = [](const Expr&) { return true; };
      gather(planner, stage, graph.values[input.value].buffer, all, scope, special);
    }
  }
}

bool separate_crossings(const Planner& planner, const Scope& scope, SpecialStages& special) {
  const StageGraph graph = read_stages(planner, special);
  const size_t known = special.gathers.size();
  for (const Stage& stage : graph.stages) {
    for (const Reading& reading : stage.readings) {
      const Buffer& buffer = graph.values[reading.value].buffer;
      const std::optional<Course> kept = course_to_keep(stage.pattern, buffer);
      if (!kept) continue;
      const auto crosses = [&](const Expr& load) {
        return course_of(load.operands(), stage.pattern) != *kept;
      };
      gather(planner, stage, buffer, crosses, scope, special);
    }
  }
  return special.gathers.size() > known;
}

}  // namespace loopwright::automatic::scratchpad
