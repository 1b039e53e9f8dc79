#pragma once

#include <vector>

#include "arith/access/warp_tiles.h"

// How the tensor cores spread a matrix over the 32 lanes of a warp. A tile is 2 x 2 cores. A core
// has 8 rows of 4 runs, and lane `4 * row + run` holds each run: 2 elements, or 4 of int8.

namespace loopwright::gpu {

inline constexpr int kCoreRows = 8;
inline constexpr int kRunsInCore = 4;

/// A buffer of scope "warp" that a matrix product uses, and the registers that take its place.
class Fragment {
 public:
  /// `is_rhs` says that it is the product's `b`, whose registers come in another order.
  Fragment(const Tile& tile, bool is_rhs);

  const Plane& plane() const { return plane_; }
  bool is_rhs() const { return is_rhs_; }
  const Buffer& registers() const { return registers_; }
  int run() const { return run_; }
  int core_columns() const { return kRunsInCore * run_; }

  /// The lane that holds an element of the warp's buffer, and its indices in registers().
  Expr lane_of(std::span<const Expr> element) const;
  std::vector<Expr> register_of(std::span<const Expr> element, const Expr& lane) const;
  /// Whether a tile of the buffer's own starts at `corner`, and a lane's registers of it.
  Expr starts_tile(std::span<const Expr> corner) const;
  Region tile_at(std::span<const Expr> corner, const Expr& lane) const;
  /// The half of the rows and of the columns of a tile that its `core`th register is in.
  std::pair<Expr, Expr> halves_of(const Expr& core) const;

 private:
  Plane plane_;
  bool is_rhs_;
  int run_;
  Buffer registers_;
};

}  // namespace loopwright::gpu
