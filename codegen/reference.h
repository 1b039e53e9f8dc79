#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compile.h"

namespace loopwright {

/// What an unscheduled function gives for some arguments, with which to check compiled kernels.
///
///     Reference(schedule.reference(), arguments).check(compile(schedule.function(), target));
///
/// Integers must be equal, and so must infinities and NaNs. A float may be off by what reordering
/// the function's reductions and fusing its multiply-adds explain; docs/running.md has the rule.
class Reference {
 public:
  /// Runs `function` on copies of `arguments`, which are on the CPU: in the interpreter, or
  /// compiled for the CPU where that would be slow.
  Reference(const Function& function, ParamValues arguments, const Externs& externs = {});

  /// Where the function ran.
  const Target& target() const;

  /// Runs `kernel` on copies of the arguments, and compares as below.
  double check(const Kernel& kernel) const;
  /// Compares the tensors that a call left in `arguments`, and its `results`. Returns the greatest
  /// absolute difference. Throws Error(check_failed), with an element that differs by too much.
  double compare(ParamValues arguments, std::span<const Tensor> results) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace loopwright
