#pragma once

#include <vector>

#include "../ir/function.h"

namespace loopwright {

/// What one run of a block may read and write, in terms of its iterators.
struct BlockRegions {
  std::vector<Region> reads;
  std::vector<Region> writes;
};

/// One region for each buffer, in order of first access; a view counts as its owner. A reduction
/// with an init does not list what it accumulates in among its reads. Throws if the block is not in
/// the function.
BlockRegions infer_regions(const Function& function, const BlockId& block);

/// Throws if a block provably touches an element outside the regions that it declares, or binds an
/// iterator outside its domain whatever the sizes are.
void check_blocks(const Function& function);

}  // namespace loopwright
