#include "auto/analysis/steps.h"

#include <algorithm>

namespace loopwright::automatic {

bool try_step(Callback<void()> step) {
  try {
    step();
    return true;
  } catch (const Error&) {
    return false;
  }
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

}  // namespace loopwright::automatic
