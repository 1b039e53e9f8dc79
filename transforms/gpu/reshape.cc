#include "transforms/gpu/reshape.h"

#include "transforms/gpu/nest.h"

namespace loopwright::gpu {

Body with_leading_indices(const Body& body, const Buffer& from, const Buffer& to,
                          const std::vector<Expr>& leading) {
  const auto kept = static_cast<ptrdiff_t>(to.rank() - leading.size());
  const auto move_region = [&](Region& region) {
    if (region.buffer != from) return;
    std::vector<Range> ranges;
    for (const Expr& index : leading) ranges.push_back({index, 1});
    ranges.insert(ranges.end(), region.ranges.end() - kept, region.ranges.end());
    region = {to, std::move(ranges)};
  };
  const Stmt redirected =
      redirect_accesses(grouped(body), from, to, [&](std::span<const Expr> own) {
        std::vector<Expr> indices = leading;
        indices.insert(indices.end(), own.end() - kept, own.end());
        return indices;
      });
  return rewrite(redirected.as<Block>()->body, [&](const Stmt& stmt) -> Body {
    const Alloc* alloc = stmt.as<Alloc>();
    if (alloc != nullptr && alloc->buffer == from) return {stmt.with(Alloc{to})};
    if (stmt.kind() != StmtKind::block || !uses(stmt, from)) return {stmt};
    Block block = *stmt.as<Block>();
    for (auto* regions : {&block.reads, &block.writes}) {
      if (*regions) std::for_each((*regions)->begin(), (*regions)->end(), move_region);
    }
    return {stmt.with(std::move(block))};
  });
}

Buffer with_dimensions(const Buffer& buffer, const std::vector<Expr>& extents) {
  BufferInfo info = buffer.info();
  info.shape.insert(info.shape.begin(), extents.begin(), extents.end());
  for (StrideAlignment& alignment : info.stride_alignments) {
    alignment.axis += static_cast<int>(extents.size());
  }
  return Buffer(std::move(info));
}

}  // namespace loopwright::gpu
