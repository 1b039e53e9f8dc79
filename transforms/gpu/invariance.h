#pragma once

#include <unordered_set>

#include "arith/access/access.h"
#include "transforms/gpu/nest.h"

namespace loopwright::gpu {

/// The part of a loop's body that every iteration repeats exactly, as a cooperative fetch does.
///
/// A buffer is uniform if each iteration writes it before reading it, and only invariant statements
/// write it. A statement is invariant if it, and the control around it, use neither the loop's
/// variable nor a buffer that the loop writes and that is not uniform. By induction over the body,
/// the defined elements of a uniform buffer are the same in all iterations at each point. So when
/// the iterations run in lockstep, one copy of it serves, and invariant statements need run once.
class Invariance {
 public:
  /// The analyzer has the facts that hold before `loop`, whose nodes are distinct.
  Invariance(Analyzer& analyzer, const Views& views, const Stmt& loop);

  /// For a statement inside the loop. Of one that has a body, it speaks of the header alone.
  bool holds(const Stmt& stmt) const { return !varying_statements_.contains(identity(stmt)); }
  /// Also true of a buffer that the loop does not write.
  bool is_uniform(const Buffer& owner) const { return !varying_buffers_.contains(owner); }

 private:
  bool varies(const Expr& expr, const Views& views) const;
  void mark(const Body& body, bool under_varying_control, const Views& views);
  void propagate(const For& loop, std::span<const Access> accesses, const Views& views);

  std::unordered_set<Var> varying_vars_;
  std::unordered_set<Buffer> varying_buffers_;
  std::unordered_set<const void*> varying_statements_;
};

/// Whether each iteration of `loop` writes all that it reads of `owner`. The analyzer has the facts
/// that hold before the loop.
bool writes_before_reading(Analyzer& analyzer, const Views& views, const Stmt& loop,
                           const Buffer& owner);

}  // namespace loopwright::gpu
