#pragma once

#include "ir/op.h"

namespace loopwright {

/// The statements of a C function that computes `op` on `a`, a vector of float32, with no branch
/// and no call. Null if there is none. In them, $floats, $ints and $words stand for vector types,
/// and $select, $splat, $lesser, $greater and $exp for helpers. docs/running.md states their
/// errors.
const char* find_vector_math(Op op);

}  // namespace loopwright
