#include "runtime/cached.h"

#include "runtime/cache/kernel_cache.h"

namespace loopwright {

std::optional<std::string> find_cached(std::string_view key) { return KernelCache().find(key); }

void store_cached(std::string_view key, std::string_view bytes) { KernelCache().store(key, bytes); }

}  // namespace loopwright
