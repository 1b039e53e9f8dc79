#pragma once

#include <optional>
#include <vector>

#include "arith/access/warp_tiles.h"

namespace loopwright::gpu {

/// The warps along `axis` each hold `length` consecutive indices of one dimension of a buffer.
struct WarpShare {
  Thread axis = Thread::none;
  size_t dimension = 0;
  int64_t length = 1;
};

/// A buffer of scope "warp", and the registers that take its place. It is a matrix, cut into tiles,
/// or has one value for each row of such a matrix, which all the lanes of that row hold.
class Fragment {
 public:
  Fragment(const Buffer& buffer, const Plane& plane, const TileLayout& layout,
           std::vector<WarpShare> shares);
  Fragment(const Buffer& buffer, size_t rows, std::vector<WarpShare> shares);

  bool is_matrix() const { return columns_.has_value(); }
  size_t rows() const { return rows_; }
  const std::vector<WarpShare>& shares() const { return shares_; }
  /// Its first index names the thread.
  const Buffer& registers() const { return registers_; }
  /// Those of one warp.
  int64_t warp_bytes() const { return warp_bytes_; }

  /// Whether `lane` holds an element of the buffer, and its indices in registers().
  Expr is_held_by(std::span<const Expr> element, const Expr& lane) const;
  std::vector<Expr> register_of(std::span<const Expr> element, const Expr& lane) const;

  // Of a matrix.

  Plane plane() const { return {rows_, *columns_}; }
  const TileLayout& layout() const { return layout_; }
  /// Whether a tile of the buffer's own starts at `corner`, and a lane's registers of it.
  Expr starts_tile(std::span<const Expr> corner) const;
  Region tile_at(std::span<const Expr> corner, const Expr& lane) const;
  /// The row and the column, among the cores of a tile, of that which holds its `core`th run.
  std::pair<Expr, Expr> place_of(const Expr& core) const;

 private:
  void declare(const Buffer& buffer);

  size_t rows_;
  std::optional<size_t> columns_;
  TileLayout layout_;
  std::vector<WarpShare> shares_;
  std::vector<Expr> warps_;  ///< How many there are for each share.
  Buffer registers_;
  int64_t warp_bytes_ = 0;
};

}  // namespace loopwright::gpu
