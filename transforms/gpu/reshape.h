#pragma once

#include <vector>

#include "ir/traverse.h"

namespace loopwright::gpu {

/// `body` with the accesses of `from`, and the regions that blocks declare on it, sent to `to`. The
/// two differ in leading dimensions only: those of `to` get `leading`, and those of `from` are
/// dropped. Its Alloc is replaced too, if `body` holds it.
Body with_leading_indices(const Body& body, const Buffer& from, const Buffer& to,
                          const std::vector<Expr>& leading);

/// `buffer` with further leading dimensions.
Buffer with_dimensions(const Buffer& buffer, const std::vector<Expr>& extents);

}  // namespace loopwright::gpu
