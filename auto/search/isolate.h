#pragma once

#include <atomic>
#include <string>

#include "ir/traverse.h"

namespace loopwright {

struct Isolated {
  bool succeeded = false;
  std::string text;  ///< What the work returned, or else how it failed.
};

/// Runs `work` in a forked process. That process, and any that it starts, is killed after `seconds`
/// or once `stop` is set.
Isolated run_isolated(Callback<std::string()> work, double seconds,
                      const std::atomic<bool>* stop = nullptr);

}  // namespace loopwright
