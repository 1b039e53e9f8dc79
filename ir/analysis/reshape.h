#pragma once

#include <string>
#include <vector>

#include "ir/buffer.h"

namespace loopwright {

/// As in "[4, n]".
std::string shape_text(const std::vector<Expr>& shape);

/// The strides with which `shape` visits the elements of `source` in order, if that is laid out by
/// `source_strides`. Throws if there are none.
std::vector<Expr> reshaped_strides(const Buffer& source, const std::vector<Expr>& source_strides,
                                   const std::vector<Expr>& shape);

}  // namespace loopwright
