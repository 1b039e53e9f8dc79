#include "transforms/gpu/fragment.h"

#include "ir/operators.h"
#include "transforms/gpu/nest.h"

namespace loopwright::gpu {

Fragment::Fragment(const Tile& tile) : plane_(tile.plane), layout_(tile.layout) {
  std::vector<Expr> shape = tile.buffer.shape();
  shape[plane_.rows] = ceildiv(shape[plane_.rows], layout_.rows);
  shape[plane_.columns] = ceildiv(shape[plane_.columns], layout_.columns);
  shape.insert(shape.begin(), kWarpSize);
  shape.emplace_back(layout_.lane_elements());
  registers_ = Buffer(BufferInfo{.name = tile.buffer.name(),
                                 .dtype = tile.buffer.dtype(),
                                 .shape = std::move(shape),
                                 .scope = Scope(Scope::Role::fragment),
                                 .alignment = TileLayout::kRegisterBytes});
}

Expr Fragment::lane_of(std::span<const Expr> element) const {
  return element[plane_.rows] % TileLayout::kCoreRows * TileLayout::kRunsInCore +
         element[plane_.columns] / layout_.run % TileLayout::kRunsInCore;
}

std::vector<Expr> Fragment::register_of(std::span<const Expr> element, const Expr& lane) const {
  const Expr& row = element[plane_.rows];
  const Expr& column = element[plane_.columns];
  const Expr lower = row / TileLayout::kCoreRows % layout_.cores_down();
  const Expr right = column / layout_.core_columns() % layout_.cores_across();
  std::vector<Expr> indices(element.begin(), element.end());
  indices[plane_.rows] = row / layout_.rows;
  indices[plane_.columns] = column / layout_.columns;
  indices.insert(indices.begin(), lane);
  const Expr core = layout_.is_row_major ? lower * layout_.cores_across() + right
                                         : right * layout_.cores_down() + lower;
  indices.push_back(core * layout_.run + column % layout_.run);
  return indices;
}

Expr Fragment::starts_tile(std::span<const Expr> corner) const {
  return corner[plane_.rows] % layout_.rows == 0 && corner[plane_.columns] % layout_.columns == 0;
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
