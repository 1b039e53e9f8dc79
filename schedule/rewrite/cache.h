#pragma once

#include <span>
#include <string>

#include "schedule/rewrite/nest.h"

// What the primitives that make caches share.

namespace loopwright {

/// A dense buffer like `buffer` in `scope`, named after the two.
Buffer cache_for(const Buffer& buffer, const Scope& scope);

/// A block that copies one element, with an iterator for each dimension. A Nest binds them.
Stmt copy_block(const std::string& name, const Buffer& destination, const Buffer& source);

/// Loops over the box that `accesses` touch, which are of one buffer.
Nest box_of(Analyzer& analyzer, std::span<const Access> accesses);

/// The accesses that `body` makes of `buffer` by that name, or through views that it declares.
std::vector<Access> accesses_by_name(const Body& body, const Buffer& buffer);

/// `stmt` using `cache` in place of `buffer`. Refuses where that would change what a pointer or a
/// strided view addresses.
Stmt with_cache(const Stmt& stmt, const Views& views, const Buffer& buffer, const Buffer& cache);

/// Refuses unless each element of `buffer` that the block `reader` reads has a value by then.
void check_has_values(const Function& function, const BlockId& reader, const Buffer& buffer);

/// `stmt` with `change` applied to each of `blocks` that it holds.
Stmt change_blocks(const Stmt& stmt, std::span<const Path> blocks,
                   Callback<Stmt(const Stmt&)> change);

/// The position in `body` after the declarations that it starts with.
size_t after_declarations(const Body& body);

}  // namespace loopwright
