#pragma once

namespace loopwright {

/// A loop annotation: a dict from names of buffers to bytes. On a CPU, each vector that the loop
/// loads from such a buffer also prefetches what lies that many bytes further on.
inline constexpr const char* kPrefetchKey = "loopwright.prefetch";

}  // namespace loopwright
