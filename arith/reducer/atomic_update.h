#pragma once

#include "arith/reducer/reducer.h"

namespace loopwright {

/// A store as `x = x op operand`.
struct AtomicUpdate {
  Op op;
  Expr operand;
};

/// Refuses a store that no target could make atomic.
AtomicUpdate atomic_update_of(const Store& store, const Views& views);

/// The `y` of a store `x = x op y`, where `op` is what reduction_of() gives.
Expr operand_of_update(const Store& store, Op op);

}  // namespace loopwright
