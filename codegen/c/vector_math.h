#pragma once

#include <string>
#include <string_view>

#include "ir/op.h"
#include "runtime/dtype.h"

// Math functions as *formulas*: the statements of a C function on the vectors `a` and `b`.
// docs/guides/running.md states their errors. These placeholders stand in a formula:
//
//   $type, $ints, $words    the vector's type, and signed and unsigned integers of its shape
//   $word, $sign, $lanes    one unsigned lane, its highest bit, and the number of lanes
//   $select, $splat, $any   a choice by a mask, a scalar in all lanes, and whether a lane is on
//   $lesser, $greater       `a < b ? a : b` and `a > b ? a : b`
//   $brief                  1 if a formula on doubles is to give a float32
//   any other name          the operator or the formula of that name

namespace loopwright {

bool has_vector_math(Op op, DType type);

/// Empty if float32 is computed by the brief formula on doubles, and then rounded.
std::string formula_on_singles(Op op);

struct MathFormula {
  std::string text;  ///< Empty if there is none.
  int arity = 0;
};

/// A brief formula takes only the values of a float32, and is good to some bits more than that has.
MathFormula formula_on_doubles(std::string_view name, bool brief);

}  // namespace loopwright
