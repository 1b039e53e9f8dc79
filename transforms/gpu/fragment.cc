#include "transforms/gpu/fragment.h"

#include "ir/operators.h"
#include "transforms/gpu/nest.h"

namespace loopwright::gpu {
namespace {

constexpr int kCoresInTile = 4;
constexpr int kRegisterBytes = 4;

}  // namespace

Fragment::Fragment(const Tile& tile, bool is_rhs)
    : plane_(tile.plane), is_rhs_(is_rhs), run_(tile.buffer.dtype() == i8 ? 4 : 2) {
  std::vector<Expr> shape = tile.buffer.shape();
  shape[plane_.rows] = ceildiv(shape[plane_.rows], kTileRows);
  shape[plane_.columns] = ceildiv(shape[plane_.columns], 2 * core_columns());
  shape.insert(shape.begin(), kWarpSize);
  shape.emplace_back(kCoresInTile * run_);
  registers_ = Buffer(BufferInfo{.name = tile.buffer.name(),
                                 .dtype = tile.buffer.dtype(),
                                 .shape = std::move(shape),
                                 .scope = Scope(Scope::Role::fragment),
                                 .alignment = kRegisterBytes});
}

Expr Fragment::lane_of(std::span<const Expr> element) const {
  return element[plane_.rows] % kCoreRows * kRunsInCore +
         element[plane_.columns] / run_ % kRunsInCore;
}

std::vector<Expr> Fragment::register_of(std::span<const Expr> element, const Expr& lane) const {
  const Expr& row = element[plane_.rows];
  const Expr& column = element[plane_.columns];
  const Expr lower = row / kCoreRows % 2;
  const Expr right = column / core_columns() % 2;
  std::vector<Expr> indices(element.begin(), element.end());
  indices[plane_.rows] = row / kTileRows;
  indices[plane_.columns] = column / (2 * core_columns());
  indices.insert(indices.begin(), lane);
  indices.push_back((is_rhs_ ? lower * 2 + right : right * 2 + lower) * run_ + column % run_);
  return indices;
}

Expr Fragment::starts_tile(std::span<const Expr> corner) const {
  return corner[plane_.rows] % kTileRows == 0 && corner[plane_.columns] % (2 * core_columns()) == 0;
}

Region Fragment::tile_at(std::span<const Expr> corner, const Expr& lane) const {
  Region region = Region::point(registers_, register_of(corner, lane));
  region.ranges.back() = {0, registers_.shape().back()};
  return region;
}

std::pair<Expr, Expr> Fragment::halves_of(const Expr& core) const {
  return is_rhs_ ? std::pair(core / 2, core % 2) : std::pair(core % 2, core / 2);
}

}  // namespace loopwright::gpu
