#pragma once

#include <optional>

#include "ir/buffer.h"

namespace loopwright {

/// A call of the intrinsic `atomic_update`: `*address = *address op operand`, as one step.
struct AtomicCall {
  Expr address;
  Op op;
  Expr operand;

  Expr call() const;
  /// Nothing if `expr` is something else. Throws if its arguments have the wrong form.
  static std::optional<AtomicCall> of(const Expr& expr);
};

}  // namespace loopwright
