#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "runtime/cuda/cuda_driver.h"

namespace loopwright::sim {

/// The bytes of a CUtensorMap, which are opaque to programs. Dimension 0 is the contiguous one.
struct TensorMap {
  static constexpr uint32_t kMaxRank = 5;
  static constexpr uint64_t kAlignment = 64;

  uint64_t address = 0;
  uint64_t unused = 0;  ///< Libraries patch a bit here, to work around a fault of some drivers.
  std::array<uint64_t, kMaxRank> extents = {};
  std::array<uint64_t, kMaxRank - 1> strides = {};  ///< In bytes, from dimension 1 on.
  std::array<uint32_t, kMaxRank> box = {};
  std::array<uint8_t, kMaxRank> steps = {};
  uint8_t rank = 0;
  uint8_t interleave = 0;
  uint8_t swizzle = 0;
  CuTensorMapDataType type = {};
  CuTensorMapFill fill = {};

  uint32_t element_bytes() const;
  /// The width of the swizzle's pattern; 16 if there is none.
  uint32_t swizzle_bytes() const { return 16U << swizzle; }
  /// The rule of cuTensorMapEncodeTiled that the map breaks; empty if there is none.
  std::string problem() const;
};
static_assert(sizeof(TensorMap) == sizeof(CuTensorMap));

/// Where the 16 bytes at `address` of shared memory go under a pattern that is `width` bytes wide.
constexpr uint32_t swizzled(uint32_t address, uint32_t width) {
  return address ^ (address >> 3 & (width - 16));
}

}  // namespace loopwright::sim
