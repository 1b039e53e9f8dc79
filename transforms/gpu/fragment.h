#pragma once

#include <vector>

#include "arith/access/warp_tiles.h"

namespace loopwright::gpu {

/// A buffer of scope "warp" that a matrix product uses, and the registers that take its place.
class Fragment {
 public:
  explicit Fragment(const Tile& tile);

  const Plane& plane() const { return plane_; }
  const TileLayout& layout() const { return layout_; }
  const Buffer& registers() const { return registers_; }

  /// The lane that holds an element of the warp's buffer, and its indices in registers().
  Expr lane_of(std::span<const Expr> element) const;
  std::vector<Expr> register_of(std::span<const Expr> element, const Expr& lane) const;
  /// Whether a tile of the buffer's own starts at `corner`, and a lane's registers of it.
  Expr starts_tile(std::span<const Expr> corner) const;
  Region tile_at(std::span<const Expr> corner, const Expr& lane) const;
  /// The row and the column, among the cores of a tile, of that which holds its `core`th run.
  std::pair<Expr, Expr> place_of(const Expr& core) const;

 private:
  Plane plane_;
  TileLayout layout_;
  Buffer registers_;
};

}  // namespace loopwright::gpu
