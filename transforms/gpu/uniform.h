#pragma once

#include <vector>

#include "ir/traverse.h"

namespace loopwright::gpu {

/// Tells what has one value for all the threads of a block.
class Uniformity {
 public:
  Uniformity() = default;
  explicit Uniformity(const Stmt& launch);

  /// Threads that read one address of global memory agree, since the kernel has no race.
  bool holds(const Expr& expr) const;

 private:
  std::vector<Var> divergent_;
};

/// A pure expression for the value that `expr` has now. The Lets that read memory join `before`.
Expr with_saved_loads(const Expr& expr, const Stmt& place, Body& before);

}  // namespace loopwright::gpu
