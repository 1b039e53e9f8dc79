#pragma once

#include "runtime/dtype.h"

namespace loopwright {

/// How an instruction spreads a tile of a matrix over the lanes of a warp. The tile is a grid of
/// cores. A core has 8 rows of 4 runs of elements, and lane `4 * row + run` holds each run.
struct TileLayout {
  static constexpr int kCoreRows = 8;
  static constexpr int kRunsInCore = 4;
  static constexpr int kRegisterBytes = 4;

  /// Each run fills one register.
  static constexpr TileLayout packed(DType type, int height, int width, bool row_major = false) {
    return {type, height, width, kRegisterBytes / size_of(type), row_major};
  }

  DType dtype = DType::none;
  int rows = 0;
  int columns = 0;
  int run = 0;
  /// A lane keeps its runs in the row-major order of their cores, and otherwise column-major.
  bool is_row_major = false;

  constexpr int core_columns() const { return kRunsInCore * run; }
  constexpr int cores_down() const { return rows / kCoreRows; }
  constexpr int cores_across() const { return columns / core_columns(); }
  /// What one lane holds of the tile.
  constexpr int lane_elements() const { return cores_down() * cores_across() * run; }
  constexpr int lane_registers() const { return lane_elements() * size_of(dtype) / kRegisterBytes; }
  bool operator==(const TileLayout&) const = default;
};

}  // namespace loopwright
