#pragma once

#include <algorithm>
#include <vector>

#include "ir/analysis/view.h"
#include "ir/traverse.h"

// What is accessed through pointers, where no index shows it.

namespace loopwright {

inline bool has_pointer(const Stmt& stmt) {
  return (stmt.summary().flags & detail::Summary::kPointer) != 0;
}

inline bool is_trusted(const Block& block) { return block.trusted && block.reads && block.writes; }

/// A block's reads or its writes; none if it does not declare them.
inline std::span<const Region> declared_regions(const std::optional<std::vector<Region>>& regions) {
  return regions ? std::span(*regions) : std::span<const Region>();
}

inline bool is_among(const Buffer& buffer, const std::vector<Buffer>& buffers) {
  return std::find(buffers.begin(), buffers.end(), buffer) != buffers.end();
}

/// If `expr` is a call, visits the buffers that its arguments point into. The mask of a pointer is
/// only a hint, so an extern function is taken to read and write them all.
void for_each_pointer(const Expr& expr,
                      Callback<void(const Buffer&, bool reads, bool writes)> visit);

/// The owners for which the declared regions of a block stand for accesses: all that it declares if
/// it is trusted, and otherwise those that it takes a pointer into, other than in a nested block
/// that declares them too. A block has to declare both its reads and its writes for this.
/// One that calls an extern function is also taken at whatever it declares and does not name.
std::vector<Buffer> declared_owners(const Stmt& block, const Views& views);

}  // namespace loopwright
