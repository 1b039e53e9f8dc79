#pragma once

#include "ir/traverse.h"

namespace loopwright {

/// The load that is all that `store` stores; undefined if it computes anything.
Expr moved_element(const Store& store);

/// For the block at the end of `path`, whose one store only moves an element of a temporary: the
/// function in which the temporary's writers work in the destination, and the block and the
/// temporary are gone. Refuses unless that is proved to keep the result.
Function with_move_folded(const Function& function, const Path& path);

}  // namespace loopwright
