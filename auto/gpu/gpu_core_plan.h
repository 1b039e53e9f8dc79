#pragma once

#include <string>

#include "auto/gpu/gpu_matrices.h"
#include "ir/instructions/intrinsic.h"

// Which tensor-core instruction computes a contraction, and in what tiles.

namespace loopwright::automatic {

/// The widest access, which is also a row of `ldmatrix` and the unit of a swizzle.
inline constexpr int kPieceBytes = GpuMachine::kWidestAccess;

/// How a block's tile is cut along m or n.
struct WarpSide {
  int64_t tile = 0;
  int64_t warps = 2;
  int64_t tiles = 4;  ///< Of one warp.

  int64_t extent() const { return warps * tiles * tile; }
};

struct CorePlan {
  IntrinsicInfo::Product product;
  const IntrinsicInfo::GroupProduct* group = nullptr;  ///< Null unless warpgroups multiply.
  const IntrinsicInfo* load = nullptr;  ///< What loads its operands; null if there is none.
  WarpSide m, n;
  int64_t steps = 2;  ///< Of the instruction along the reduction, for each fetch.
  int64_t parts = 1;  ///< The thread blocks that share one reduction.
  int stages = 4;     ///< At most.
  /// Whether a kernel first copies the operand into rows that are aligned.
  std::array<bool, 2> aligns = {};

  int64_t depth() const { return steps * product.a.columns; }
  Extents tile() const { return {m.extent(), n.extent(), depth()}; }
  int64_t stage_bytes() const {
    return (m.extent() + n.extent()) * depth() * size_of(product.a.dtype);
  }
  std::string describe() const;
};

/// The instructions of the machine that compute the block, the best first. Throws a refusal if
/// there is none.
std::vector<const IntrinsicInfo*> instructions_for(const Gpu& gpu, const Pattern& pattern);
/// The type in which one of those takes its left operand.
DType operand_type(const IntrinsicInfo& instruction);

/// A tile has `least_columns` that an epilogue reads together.
CorePlan plan_cores(const Gpu& gpu, const Pattern& pattern, const IntrinsicInfo& instruction,
                    int64_t least_columns);

}  // namespace loopwright::automatic
