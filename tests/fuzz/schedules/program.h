#pragma once

#include <string>
#include <vector>

#include "fuzz/schedules/dice.h"
#include "ir/function.h"

namespace loopwright::fuzz {

/// A program as text, in pieces that shrinking can drop. All its data is int32, so that every
/// legal schedule gives exactly the same result.
struct Program {
  std::string header;
  std::vector<std::string> stages;
  std::vector<Sizes> sizes;  ///< Those to run it at.

  std::string text() const;
};

/// Stencils, reductions, padding, gathers, guards and in-place updates, some with false labels.
Program random_program(Dice& dice);

}  // namespace loopwright::fuzz
