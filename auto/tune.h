#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "../codegen/compile.h"
#include "../codegen/reference.h"
#include "../schedule/schedule.h"

namespace loopwright {

/// The best schedule so far.
struct TuneResult {
  Trace trace;
  double seconds = 0;       ///< The median time of one call with that trace.
  double auto_seconds = 0;  ///< The same for the automatic schedule.
  int tried = 0;            ///< The candidates that were compiled, the automatic one included.
  int failed = 0;           ///< Those that did not compile, crashed, hung or gave a wrong result.
};

struct TuneOptions {
  /// No candidate starts after this long.
  double budget_seconds = 60;
  /// A candidate that takes longer to compile, check and time counts as hung.
  double candidate_seconds = 30;
  /// A trace whose sampling steps are searched. By default, that of the automatic schedule.
  std::optional<Trace> space = {};
  TensorIntrinsics intrinsics = {};
  CompileOptions compile = {};
  uint64_t seed = 0;
  /// Called after each candidate, with why it failed if it did.
  std::function<void(const TuneResult& best, const std::string& failure)> progress = {};
  /// Setting this, from a signal handler or another thread, ends the search early.
  const std::atomic<bool>* stop = nullptr;
  /// What candidates are checked against. By default, Reference::thorough() of the arguments, none
  /// of which it takes for random.
  std::optional<Reference> reference = {};
};

/// Searches the decisions of sampling steps for the schedule that runs `function` fastest on
/// `arguments`, which are on the CPU and are not changed. Each candidate is checked against the
/// unscheduled function. The result is the automatic schedule unless another beats it side by side.
///
/// Candidates run in forked processes, so that one that crashes or hangs costs only itself. CUDA
/// does not survive a fork: tune for `cuda` before this process has used a GPU.
///
/// Throws Error(unsupported) for `sim`, which cannot tell a time.
TuneResult tune(const Function& function, const Target& target, ParamValues arguments,
                const TuneOptions& options = {});

}  // namespace loopwright
