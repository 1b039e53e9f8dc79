#include "runtime/os/huge_pages.h"

#include <sys/mman.h>

#include <cstdint>

namespace loopwright {

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage) return;
  const size_t skipped = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  // It is only advice, so a refusal changes nothing.
  ::madvise(static_cast<char*>(data) + skipped, (bytes - skipped) / kHugePage * kHugePage,
            MADV_HUGEPAGE);
#endif
}

}  // namespace loopwright
