#pragma once

#include "arith/reducer/reducer.h"

namespace loopwright {

struct SymbolicStores {
  /// Each `element` that is stored, with its final value `next` in terms of what memory held
  /// before. That is right only if elements which are spelled differently are different.
  std::vector<Accumulator> stored;
  std::vector<Buffer> scratch;  ///< The temporaries that the code declares.
};

/// Runs statements on symbols. A loop of a few iterations is written out, and a branch becomes
/// choices. Nothing if they do more than compute values and store them.
std::optional<SymbolicStores> run_on_symbols(const Body& body);

}  // namespace loopwright
