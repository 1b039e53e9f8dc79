#pragma once

#include <optional>
#include <string>

#include "arith/access/access.h"
#include "arith/analyzer.h"

// More of what accesses.h asks about conflicts.

namespace loopwright {

/// The temporaries that the statement declares, at any depth.
std::vector<Buffer> allocated_in(const Stmt& top);

/// The temporaries that are private to the loop at the end of `path`, a path from the function's
/// root: they are declared inside it, or are used only inside it, are not returned, and take no
/// value from another iteration. Lowering gives each iteration its own.
std::vector<Buffer> private_buffers(const Function& function, const Views& views,
                                    std::span<const Stmt> path);

}  // namespace loopwright
