#pragma once

#include <optional>
#include <vector>

#include "arith/analyzer.h"
#include "ir/stmt.h"

// The loop nests that one tensor-core instruction computes. `tensorize` checks a nest and marks it,
// but leaves its loops, so the function still runs anywhere. Lowering matches the nest again, so
// nothing is taken on trust.

namespace loopwright {

inline constexpr int kFirstMmaCapability = 80;
inline constexpr int kTileRows = 16;
/// How many elements a row of a tile has: 32 bytes of an operand, and 16 sums.
constexpr int tile_columns(DType dtype) { return dtype == i8 ? 32 : 16; }

/// The type in which the tensor cores sum products of `operand`; none if they do not take it.
constexpr DType sum_type_for(DType operand) {
  return operand == i8 ? i32 : operand == f16 || operand == bf16 ? f32 : DType::none;
}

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
};

/// `c[m, n] += a[m, k] * b[n, k]`, where each tile's rows are its first index here.
struct MatrixProduct {
  Tile c;
  Tile a;
  Tile b;
  Expr guard;  ///< Of the whole nest.
};

/// A copy from shared memory. The columns of both tiles run along the source's last dimension.
struct MatrixLoad {
  Tile to;
  Tile from;
  Expr guard;
};

// Each takes a nest with no blocks, and throws Error(refused) with what differs.

MatrixProduct match_product(Analyzer& analyzer, const Stmt& nest);
MatrixLoad match_load(Analyzer& analyzer, const Stmt& nest);
Tile match_fill(Analyzer& analyzer, const Stmt& nest);

/// Whether a step of `var` moves `index` by exactly 1.
bool moves_by_one(Analyzer& analyzer, const Expr& index, const Var& var);

}  // namespace loopwright
