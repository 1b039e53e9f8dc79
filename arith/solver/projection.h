#pragma once

#include <cstdint>
#include <vector>

#include "arith/solver/checked.h"
#include "arith/solver/system.h"

namespace loopwright::arith {

/// A column that is a function of earlier ones: (numerator . x + constant) // divisor.
struct Quotient {
  std::vector<int64_t> numerator;
  int64_t constant = 0;
  int64_t divisor = 1;
};

/// One piece of a projection. The system has the original columns and then one for each quotient.
/// No row mentions an eliminated column, and the boxes of those mean nothing.
struct Piece {
  System system;
  std::vector<Quotient> quotients;
};

/// Pieces whose union is exactly the set of values of the other columns for which the `hidden`
/// columns have values. Pieces may overlap or be empty. May throw GiveUp.
std::vector<Piece> project(System system, std::vector<bool> hidden, Budget& budget);

}  // namespace loopwright::arith
