#pragma once

#include "ir/function.h"

// Declared regions end with their blocks, long before storage is planned. A hold outlasts them: it
// is a statement that takes a pointer and does nothing with it. Every planner counts it as a use,
// and it emits no code.

namespace loopwright {

inline bool is_hold(const Stmt& stmt) {
  const Evaluate* evaluate = stmt.as<Evaluate>();
  return evaluate != nullptr &&
         (evaluate->value.op() == Op::pointer || evaluate->value.op() == Op::address);
}

/// Ends each block with a hold of the buffers that it declares, where its statements alone would
/// let them die sooner.
Function hold_declared_buffers(const Function& function);

}  // namespace loopwright
