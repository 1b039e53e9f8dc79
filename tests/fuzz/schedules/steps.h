#pragma once

#include <string>
#include <vector>

#include "fuzz/schedules/dice.h"
#include "schedule/schedule.h"

namespace loopwright::fuzz {

/// A line of a schedule file that finds its own blocks and loops, so that shrinking can drop
/// others.
struct RandomStep {
  std::string primitive;
  std::string line;
};

/// The primitives that random_step() draws from: all that may not change a result.
std::vector<std::string> fuzzed_primitives();

/// A step with plausible arguments for `function`, chosen with no regard to legality.
RandomStep random_step(Dice& dice, const Function& function);

/// Gives `schedule` the intrinsic that the tensorize steps name.
void add_fuzzed_intrinsic(Schedule& schedule);

}  // namespace loopwright::fuzz
