#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "compile.h"

namespace loopwright {

struct ThoroughOptions {
  /// The tensor parameters whose arguments are only random, and may be drawn anew.
  std::set<std::string> random = {};
  uint64_t seed = 0;
  Externs externs = {};
};

/// What an unscheduled function gives for some arguments, with which to check compiled kernels.
///
///     Reference(schedule.reference(), arguments).check(compile(schedule.function(), target));
///
/// Integers must be equal, and so must infinities and NaNs. A float may be off by what reordering
/// its reductions and fusing its multiply-adds explain; docs/guides/running.md has the rule.
class Reference {
 public:
  /// Runs `function` on copies of `arguments`, which are on the CPU: in the interpreter, or
  /// compiled for the CPU where that would be slow.
  Reference(const Function& function, ParamValues arguments, const Externs& externs = {});

  /// The same, with as many further sets of inputs as it takes for a wrong kernel to show: integers
  /// of their types' whole range, and floats on which the results are finite and steady. Throws
  /// Error(check_failed) if none are found, or if rounding would explain any result.
  static Reference thorough(const Function& function, ParamValues arguments,
                            const ThoroughOptions& options = {});

  /// Where the function ran.
  const Target& target() const;
  /// One for the arguments, and one for each further set.
  size_t input_sets() const;

  /// Runs `kernel` on copies of each set of inputs, and compares as below. The difference that it
  /// returns is that on the arguments.
  double check(const Kernel& kernel) const;
  /// The same for the further sets alone.
  void check_further(const Kernel& kernel) const;
  /// Compares the tensors that a call left in `arguments`, and its `results`. Returns the greatest
  /// absolute difference. Throws Error(check_failed), with an element that differs by too much.
  double compare(ParamValues arguments, std::span<const Tensor> results) const;

 private:
  struct State;
  explicit Reference(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace loopwright
