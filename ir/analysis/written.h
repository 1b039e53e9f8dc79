#pragma once

#include <unordered_set>

#include "ir/analysis/view.h"

namespace loopwright {

/// The parameters and temporaries whose storage `stmt` may write, directly or through views. A
/// pointer writes unless its block's declared writes, or else its own hint, say otherwise.
std::unordered_set<Buffer> written_owners(const Stmt& stmt, const Views& views);

}  // namespace loopwright
