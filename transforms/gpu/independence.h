#pragma once

#include <vector>

#include "arith/access/access.h"
#include "transforms/gpu/nest.h"

namespace loopwright::gpu {

/// Loops that are each the whole body of the one before, and what is known of their iterations.
/// The temporaries that are declared inside are private, and do not count.
class LoopChain {
 public:
  /// The site is just before `loop`, whose range is pure.
  LoopChain(Site& site, const Stmt& loop);

  size_t size() const { return loops_.size(); }
  const Stmt& stmt(size_t at) const { return loops_[at]; }
  const For& loop(size_t at) const { return *loops_[at].as<For>(); }

  /// Whether the loop could be the outermost, with its iterations run in any order.
  bool is_independent(size_t at) const;
  /// The same, but for one or more reductions that may be reassociated.
  bool is_reduction(size_t at) const;
  /// How badly neighbouring threads would scatter over global memory if they were that loop's
  /// iterations. It is 0 if they would touch neighbouring elements, or the same one.
  int64_t scatter(size_t at) const;

 private:
  bool can_be_outermost(size_t at) const;
  bool conflicts(size_t at, bool allow_reductions) const;

  Analyzer& analyzer_;
  std::vector<Stmt> loops_;
  std::vector<Access> accesses_;
  bool has_hidden_effect_ = false;
};

}  // namespace loopwright::gpu
