#include "sim/execute/tensor_map.h"

#include <fmt/core.h>

namespace loopwright::sim {

uint32_t TensorMap::element_bytes() const {
  constexpr std::array<uint32_t, 13> kSizes = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  const auto index = static_cast<size_t>(type);
  return index < kSizes.size() ? kSizes[index] : 0;
}

std::string TensorMap::problem() const {
  if (element_bytes() == 0) return fmt::format("sm_90 has no data type {}", static_cast<int>(type));
  if (rank < 1 || rank > kMaxRank) return "the rank is not from 1 to 5";
  if (interleave > 2) return "the interleave is not known";
  if (swizzle > 3) return "the swizzle is not one of 32, 64 or 128 bytes";
  if (interleave != 0 && rank < 3) return "an interleaved tensor needs 3 dimensions";
  if (interleave == 2 && swizzle != 1) return "an interleave of 32 bytes needs a swizzle of 32";
  const uint64_t alignment = interleave == 2 ? 32 : 16;
  if (address % alignment != 0) return fmt::format("the address is no multiple of {}", alignment);
  for (uint32_t i = 0; i < rank; ++i) {
    if (extents[i] < 1 || extents[i] > uint64_t{1} << 32) {
      return fmt::format("dimension {} has {} elements, not 1 to 2^32", i, extents[i]);
    }
    if (i > 0 && (strides[i - 1] % alignment != 0 || strides[i - 1] >> 40 != 0)) {
      return fmt::format("dimension {} has a stride of {} bytes, not a multiple of {} below 2^40",
                         i, strides[i - 1], alignment);
    }
    if (box[i] < 1 || box[i] > 256) {
      return fmt::format("the box has {} elements in dimension {}, not 1 to 256", box[i], i);
    }
    if (steps[i] < 1 || steps[i] > 8) {
      return fmt::format("the element stride of dimension {} is not from 1 to 8", i);
    }
  }
  const uint32_t row = box[0] * element_bytes();
  if (interleave == 0 && row % 16 != 0) {
    return fmt::format("a row of the box has {} bytes, which is no multiple of 16", row);
  }
  if (interleave == 0 && swizzle != 0 && row > swizzle_bytes()) {
    return fmt::format("a row of the box has {} bytes, more than the swizzle's {}", row,
                       swizzle_bytes());
  }
  if (fill == CuTensorMapFill::zero) return "";
  if (fill != CuTensorMapFill::nan) return "the fill is not known";
  return type < CuTensorMapDataType::float16 ? "only floats can be filled with NaN" : "";
}

}  // namespace loopwright::sim
