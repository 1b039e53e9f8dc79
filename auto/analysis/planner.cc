#include "auto/analysis/planner.h"

#include "auto/analysis/steps.h"

namespace loopwright::automatic {

Pattern Planner::classify(const BlockRef& block) const {
  Pattern pattern = automatic::classify(schedule, block, hints);
  for (Operand& input : pattern.inputs) {
    if (precomputed.contains(input.buffer)) input.source = Operand::Source::constant;
  }
  return pattern;
}

bool Planner::attempt(const Pattern& pattern, const std::string& plan,
                      Callback<void()> steps) const {
  const size_t first = explanation.size();
  note(pattern, plan);
  const std::optional<Error> refusal = refusal_of([&] { schedule.together(steps); });
  if (!refusal) return true;
  explanation.resize(first + 1);
  explanation.back().obstacle = refusal->message();
  if (!refusal->witness().empty()) explanation.back().obstacle += " (" + refusal->witness() + ")";
  return false;
}

void Planner::note(const Pattern& pattern, std::string plan, std::string obstacle) const {
  explanation.push_back(
      {function, pattern.block.name(), pattern.location, std::move(plan), std::move(obstacle)});
}

}  // namespace loopwright::automatic
