#include "transforms/gpu/fragment.h"

#include <utility>

#include "ir/operators.h"
#include "transforms/gpu/nest.h"

namespace loopwright::gpu {

Fragment::Fragment(const Buffer& buffer, const Plane& plane, const TileLayout& layout,
                   std::vector<WarpShare> shares)
    : rows_(plane.rows), columns_(plane.columns), layout_(layout), shares_(std::move(shares)) {
  declare(buffer);
}

Fragment::Fragment(const Buffer& buffer, size_t rows, std::vector<WarpShare> shares)
    : rows_(rows), layout_{.rows = TileLayout::kCoreRows}, shares_(std::move(shares)) {
  declare(buffer);
}

void Fragment::declare(const Buffer& buffer) {
  std::vector<Expr> shape = buffer.shape();
  Expr threads = kWarpSize;
  for (const WarpShare& share : shares_) {
    warps_.push_back(ceildiv(shape[share.dimension], share.length));
    threads = threads * warps_.back();
    shape[share.dimension] = share.length;
  }
  shape[rows_] = ceildiv(shape[rows_], layout_.rows);
  if (columns_) {
    shape[*columns_] = ceildiv(shape[*columns_], layout_.columns);
    shape.emplace_back(layout_.lane_elements());
  }
  Expr bytes = kWarpSize * size_of(buffer.dtype());
  for (const Expr& extent : shape) bytes = bytes * extent;
  warp_bytes_ = fold(bytes).as_int().value_or(INT64_MAX);
  shape.insert(shape.begin(), threads);
  registers_ = Buffer(BufferInfo{.name = buffer.name(),
                                 .dtype = buffer.dtype(),
                                 .shape = std::move(shape),
                                 .scope = Scope(Scope::Role::fragment),
                                 .alignment = TileLayout::kRegisterBytes});
}

Expr Fragment::is_held_by(std::span<const Expr> element, const Expr& lane) const {
  const Expr row = element[rows_] % TileLayout::kCoreRows;
  if (!columns_) return row == lane / TileLayout::kRunsInCore;
  const Expr run = element[*columns_] / layout_.run % TileLayout::kRunsInCore;
  return row * TileLayout::kRunsInCore + run == lane;
}

std::vector<Expr> Fragment::register_of(std::span<const Expr> element, const Expr& lane) const {
  std::vector<Expr> indices(element.begin(), element.end());
  Expr warp = 0;
  for (size_t at = 0; at < shares_.size(); ++at) {
    Expr& index = indices[shares_[at].dimension];
    warp = warp * warps_[at] + index / shares_[at].length;
    index = index % shares_[at].length;
  }
  const Expr row = std::exchange(indices[rows_], indices[rows_] / layout_.rows);
  if (columns_) {
    const Expr column = std::exchange(indices[*columns_], indices[*columns_] / layout_.columns);
    const Expr lower = row / TileLayout::kCoreRows % layout_.cores_down();
    const Expr right = column / layout_.core_columns() % layout_.cores_across();
    const Expr core = layout_.is_row_major ? lower * layout_.cores_across() + right
                                           : right * layout_.cores_down() + lower;
    indices.push_back(core * layout_.run + column % layout_.run);
  }
  indices.insert(indices.begin(), warp * kWarpSize + lane);
  return indices;
}

Expr Fragment::starts_tile(std::span<const Expr> corner) const {
  return corner[rows_] % layout_.rows == 0 && corner[*columns_] % layout_.columns == 0;
}

Region Fragment::tile_at(std::span<const Expr> corner, const Expr& lane) const {
  Region region = Region::point(registers_, register_of(corner, lane));
  region.ranges.back() = {0, registers_.shape().back()};
  return region;
}

std::pair<Expr, Expr> Fragment::place_of(const Expr& core) const {
  if (layout_.is_row_major) return {core / layout_.cores_across(), core % layout_.cores_across()};
  return {core % layout_.cores_down(), core / layout_.cores_down()};
}

}  // namespace loopwright::gpu
