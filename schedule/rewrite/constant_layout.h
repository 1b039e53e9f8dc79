#pragma once

#include <optional>
#include <vector>

#include "ir/constant.h"
#include "schedule/index_map.h"

namespace loopwright {

/// A constant of `shape` that has each element of `old` where `map` sends it. The others have the
/// value of `padding`, or else zero.
Constant with_layout(const Constant& old, const IndexMap& map, const std::vector<Expr>& shape,
                     const std::optional<IndexMap>& padding);

}  // namespace loopwright
