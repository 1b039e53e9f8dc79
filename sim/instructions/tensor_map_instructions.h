#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/execute/machine.h"
#include "sim/execute/tensor_map.h"

namespace loopwright::sim {

constexpr uint32_t kPieceBytes = 16;

/// 16 bytes of a bulk copy.
struct Piece {
  uint32_t near;    ///< In the shared memory that a load writes, or that a store reads.
  uint32_t length;  ///< The leading bytes that exist at the other end.
  uint64_t far;
};

/// Reads the map at the generic `address` for `lane`. Throws Error(fault) if it is not valid.
TensorMap read_tensor_map(Warp& warp, uint32_t lane, uint64_t address);

/// The box whose first element has the coordinates `corner`, and lies at `shared`.
std::vector<Piece> cut_box(const Warp& warp, uint32_t lane, const TensorMap& map,
                           std::span<const int64_t> corner, uint32_t shared);

}  // namespace loopwright::sim
