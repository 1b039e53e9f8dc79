#pragma once

#include "ir/text/expr_reader.h"

namespace loopwright {

/// `T.q_multiply_shift(...)` and `T.q_multiply_shift_per_axis(...)` as integer arithmetic.
Expr read_q_multiply_shift(ExprReader& reader, const python::Node& call);
Expr read_q_multiply_shift_per_axis(ExprReader& reader, const python::Node& call);

}  // namespace loopwright
