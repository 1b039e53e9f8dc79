#pragma once

#include <algorithm>
#include <span>

#include "ir/expr.h"

namespace loopwright {

/// Whether two lists, such as indices or shapes, are identical() element by element.
inline bool same_exprs(std::span<const Expr> a, std::span<const Expr> b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), identical);
}

}  // namespace loopwright
