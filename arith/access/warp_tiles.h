#pragma once

#include <optional>
#include <vector>

#include "arith/analyzer.h"
#include "ir/instructions/intrinsic.h"
#include "ir/stmt.h"

// The loop nests that one tensor-core instruction computes. `tensorize` checks a nest and marks it,
// but leaves its loops, so the function still runs anywhere. Lowering matches the nest again, so
// nothing is taken on trust.

namespace loopwright {

/// The two dimensions of a buffer that a tile spans.
struct Plane {
  size_t rows = 0;
  size_t columns = 0;
  bool operator==(const Plane&) const = default;
};

struct Tile {
  Buffer buffer;
  std::vector<Expr> corner;
  Plane plane;
  TileLayout layout;
};

/// `c[m, n] += a[m, k] * b[n, k]`, where each tile's rows are its first index here.
struct MatrixProduct {
  const IntrinsicInfo* instruction = nullptr;
  Tile c;
  Tile a;
  Tile b;
  Expr guard;  ///< Of the whole nest.
};

/// The same with a tile of `columns` and `depth`, as one warp sees a product of its warpgroup. The
/// layouts are those of one tile of sums, and of one step.
struct GroupMatrixProduct : MatrixProduct {
  int columns = 0;
  int depth = 0;
};

/// A copy from shared memory. The columns of both tiles run along the source's last dimension.
struct MatrixLoad {
  const IntrinsicInfo* instruction = nullptr;
  Tile to;
  Tile from;
  Expr guard;
};

// Each takes a nest with no blocks, and finds the first row of the table of instructions that
// computes it. If none does, it throws Error(refused) with what differs from the first that might.

MatrixProduct match_product(Analyzer& analyzer, const Stmt& nest);
GroupMatrixProduct match_group_product(Analyzer& analyzer, const Stmt& nest);
MatrixLoad match_load(Analyzer& analyzer, const Stmt& nest);
Tile match_fill(Analyzer& analyzer, const Stmt& nest);

/// Whether a step of `var` moves `index` by exactly 1.
bool moves_by_one(Analyzer& analyzer, const Expr& index, const Var& var);

}  // namespace loopwright
