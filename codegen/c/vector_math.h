#pragma once

#include <string>

#include "ir/op.h"

namespace loopwright {

bool has_vector_math(Op op);

/// The statements of a C function that computes `op` on `a`, a vector of float32, with no branch
/// and no call. In them, $floats, $ints and $words stand for vector types, and $select, $splat,
/// $mul_add, $lesser, $greater and $exp for helpers. docs/guides/running.md states their errors.
std::string vector_math_source(Op op);

}  // namespace loopwright
