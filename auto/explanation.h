#pragma once

#include <string>
#include <vector>

#include "../runtime/error.h"

namespace loopwright {

/// A plan that an automatic schedule took for a block, or gave up.
struct AutoChoice {
  std::string function;
  std::string block;  ///< Or the loop, where there is no block.
  Location location;
  std::string plan;      ///< As "a tile of 6 x 16 results in registers".
  std::string obstacle;  ///< Why it was given up. Empty if it was taken.
};

using Explanation = std::vector<AutoChoice>;

/// The choices, block by block, in the order of their first mention.
std::string to_text(const Explanation& explanation);

}  // namespace loopwright
