#include "transforms/safety/safety.h"

#include "transforms/safety/bounds.h"
#include "transforms/safety/calls.h"
#include "transforms/safety/unwritten.h"

namespace loopwright {

SafeFunction make_safe(const Function& function, const Target& target) {
  std::vector<Need> needs;
  const auto collect = [&](const SafeFunction& step) {
    needs.insert(needs.end(), step.needs.begin(), step.needs.end());
    return step.function;
  };

  // A step may guard or remove a bad access. The program is no better for that.
  Function given = function;
  if (function.unscheduled && !function.unscheduled->root.same_as(function.root)) {
    Function original = *function.unscheduled;
    original.facts = function.facts;
    given.facts = collect(make_safe(original, Target::interp())).facts;
  }
  given.unscheduled = nullptr;

  Function inlined = collect(safety::inline_checked_calls(given));
  Function safe = collect(safety::check_bounds(inlined, target, function.unscheduled.get()));
  // The checks would hide from the analysis that a write is sure to happen.
  inlined.facts = safe.facts;
  safe.root = safety::with_clearings(safe.root, safety::clearings_of(inlined));
  return {std::move(safe), std::move(needs)};
}

}  // namespace loopwright
