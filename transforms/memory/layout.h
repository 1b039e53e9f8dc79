#pragma once

#include <optional>
#include <vector>

#include "ir/buffer.h"

// How a temporary is laid out in memory.

namespace loopwright {

/// A larger temporary goes on the heap.
inline constexpr int64_t kMaxStackBufferBytes = 16 << 10;

/// Whether the scope is one that plan_on_chip packs into an arena.
bool is_on_chip(const Scope& scope);

/// The declared strides, or else the dense ones padded to the buffer's stride alignments.
std::vector<Expr> padded_strides(const Buffer& buffer);

/// How many elements its storage spans, with padding and with room for its swizzle.
Expr storage_elements(const Buffer& buffer);
Expr storage_bytes(const Buffer& buffer);

/// Whether it has a constant size of at most kMaxStackBufferBytes.
bool fits_on_stack(const Buffer& buffer);

/// Whether its elements are row-major, with no gaps and no swizzle.
bool is_dense(const Buffer& buffer);

/// The flat offset that `swizzle` sends `offset` to.
Expr apply_swizzle(const Swizzle& swizzle, const Expr& offset);

}  // namespace loopwright
