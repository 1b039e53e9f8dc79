#pragma once

#include <memory>
#include <set>

#include "codegen/check/rounding.h"
#include "codegen/check/trial.h"

namespace loopwright {

/// All that a kernel is checked against.
struct Trials {
  Kernel reference;
  std::vector<Compared> compared;
  std::vector<std::shared_ptr<const Trial>> all;
};

/// Adds to the one trial of `trials` until a wrong kernel would show, by drawing the tensors that
/// `drawn` names anew. `fixed` is the reference's function at the trial's sizes. Throws
/// Error(check_failed) if no inputs are found on which it would.
void add_trials(Trials& trials, const Function& fixed, const Rounding& rounding,
                const std::set<std::string>& drawn, uint64_t seed);

}  // namespace loopwright
