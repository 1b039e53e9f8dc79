#pragma once

#include "../ir/function.h"

namespace loopwright {

/// A function in two parts, of which the first need run only once.
struct ConstantWork {
  /// The nests that depend on constants alone, such as the packing of weights. It returns what they
  /// leave for the rest, which is nothing if there is no such nest.
  Function prepare;
  /// The rest. Its last parameters take the results of `prepare`.
  Function main;
};

/// Schedule first, since schedules make such nests. Constants whose elements are not given become
/// parameters of the part that reads them, in `main` after the function's own. So both parts can be
/// compiled once for any weights.
[[nodiscard]] ConstantWork separate_constant_work(const Function& function);

}  // namespace loopwright
