#pragma once

#include <span>

#include "ir/op.h"
#include "runtime/scalar.h"

namespace loopwright {

/// The IR's arithmetic: `op` on scalars, for every operator whose class is not `special`.
Scalar evaluate_op(Op op, std::span<const Scalar> operands);

}  // namespace loopwright
