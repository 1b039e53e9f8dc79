#pragma once

#include <cstddef>

namespace loopwright {

/// Asks the system to back a large allocation with huge pages, where it has them. A kernel that
/// strides over a matrix otherwise spends much of its time translating addresses.
void prefer_huge_pages(void* data, size_t bytes);

}  // namespace loopwright
