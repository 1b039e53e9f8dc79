#include "auto/analysis/steps.h"

#include <algorithm>

#include "schedule/script/state.h"

namespace loopwright::automatic {

std::optional<Error> refusal_of(Callback<void()> step) {
  try {
    step();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::internal) throw;
    return error;
  }
}

bool try_step(Callback<void()> step) { return !refusal_of(step); }

std::shared_ptr<const Function> around(const Schedule& schedule, const StmtRef& stmt) {
  return state_of(schedule).around(stmt);
}

bool try_steps(Schedule& schedule, Callback<void()> steps) {
  return try_step([&] { schedule.together(steps); });
}

Sample choose(Schedule& schedule, int64_t best, std::vector<int64_t> candidates) {
  candidates.push_back(best);
  std::sort(candidates.begin(), candidates.end());
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  const auto position = std::find(candidates.begin(), candidates.end(), best) - candidates.begin();
  const std::vector<double> weights(candidates.size(), 1.0);
  return schedule.sample_categorical(candidates, weights, static_cast<int>(position));
}

std::vector<LoopRef> loops_of(Schedule& schedule, const Pattern& pattern) {
  const std::vector<LoopRef> loops = schedule.get_loops(pattern.block);
  return {loops.end() - static_cast<ptrdiff_t>(pattern.axes.size()), loops.end()};
}

void remap_iterators(Schedule& schedule, const BlockRef& block, std::vector<Expr> layout) {
  std::vector<Var> iterators;
  for (const BlockIter& iter : schedule.get(block).iters) iterators.push_back(iter.var);
  schedule.transform_block_layout(block, IndexMap(std::move(iterators), std::move(layout)));
}

}  // namespace loopwright::automatic
