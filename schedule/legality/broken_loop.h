#pragma once

#include <optional>
#include <string>

#include "ir/function.h"
#include "runtime/error.h"

namespace loopwright {

/// A parallel, vectorized or bound loop whose iterations cannot run at the same time.
struct BrokenLoop {
  std::string name;
  Error refusal;  ///< Of the step that made them do so.
};

/// Looks among the loops that differ between the functions for one that `before` did not have
/// broken.
std::optional<BrokenLoop> find_broken_loop(const Function& before, const Function& after);

}  // namespace loopwright
