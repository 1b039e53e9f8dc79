#pragma once

#include <unordered_set>

#include "ir/analysis/view.h"

namespace loopwright {

/// The owners between whose elements `code` chooses, where it writes one of them. None may be
/// `__restrict__`. CUDA 13.0 turns `c ? a[i] : b[i]` into one load through a chosen pointer, and if
/// either is read-only takes that load to be so too. It then drops stores to the other.
std::unordered_set<Buffer> chosen_beside_written(const Stmt& code, const Views& views,
                                                 const std::unordered_set<Buffer>& written);

}  // namespace loopwright
