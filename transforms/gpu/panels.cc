#include "transforms/gpu/panels.h"
#include "arith/access/pipeline.h"

#include <bit>
#include <numeric>

#include "ir/analysis/pointers.h"
#include "ir/instructions/warpgroup_calls.h"
#include "ir/operators.h"
#include "transforms/gpu/nest.h"
#include "transforms/gpu/passes.h"
#include "transforms/gpu/reshape.h"

namespace loopwright::gpu {
namespace {

/// What a swizzle moves as one, and what a descriptor counts in.
constexpr int kChunkBytes = 16;
constexpr int64_t kWidestPanelBytes = 128;

int log2_of(int64_t power) { return std::countr_zero(static_cast<uint64_t>(power)); }

Swizzle swizzle_of(const Panels& panels) {
  return {log2_of(panels.row_bytes() / kChunkBytes), log2_of(kChunkBytes / panels.element_bytes),
          log2_of(kWidestPanelBytes / kChunkBytes)};
}

/// The buffers in shared memory whose layout an instruction of `launch` counts on.
std::vector<Buffer> tile_buffers(const Stmt& launch) {
  std::vector<Buffer> buffers;
  const auto add = [&](const Expr& address) {
    if (is_in_panels(address.buffer()) && !is_among(address.buffer(), buffers))
      buffers.push_back(address.buffer());
  };
  walk_pruned(launch, [&](const Stmt& stmt) {
    if (const Evaluate* call = stmt.as<Evaluate>()) {
      if (const std::optional<TensorLoad> load = TensorLoad::of(call->value)) add(load->to);
      if (const std::optional<GroupProductCall> product = GroupProductCall::of(call->value)) {
        add(product->a.address);
        add(product->b.address);
      }
    }
    return has_pointer(stmt);
  });
  return buffers;
}

Body cut(const Body& body, const Buffer& buffer) {
  const Panels panels = *Panels::of(buffer);
  if (panels.width == panels.columns) return body;
  BufferInfo info = buffer.info();
  info.shape.back() = panels.width;
  info.shape.insert(info.shape.end() - 2, panels.columns / panels.width);
  const Buffer result(std::move(info));
  const Stmt redirected =
      redirect_accesses(grouped(body), buffer, result, [&](std::span<const Expr> own) {
        std::vector<Expr> indices(own.begin(), own.end() - 2);
        indices.insert(indices.end(),
                       {own.back() / panels.width, own.end()[-2], own.back() % panels.width});
        return indices;
      });
  return rewrite(redirected.as<Block>()->body, [&](const Stmt& stmt) -> Body {
    if (const Alloc* alloc = stmt.as<Alloc>(); alloc != nullptr && alloc->buffer == buffer)
      return {stmt.with(Alloc{result})};
    if (const View* view = stmt.as<View>(); view != nullptr && view->buffer == buffer)
      return {stmt.with(View{result, view->source, {}, view->offset})};
    // Its regions are in the old indices, and no later pass needs them.
    const Block* block = stmt.as<Block>();
    return block != nullptr && uses(stmt, buffer) ? block->body : Body{stmt};
  });
}

}  // namespace

std::optional<Panels> Panels::of(const Buffer& buffer) {
  if (buffer.rank() < 2 || is_packed(buffer.dtype())) return std::nullopt;
  Panels panels = {size_of(buffer.dtype()), buffer.shape().end()[-2].as_int().value_or(0),
                   buffer.shape().back().as_int().value_or(0)};
  panels.width = std::gcd(panels.columns, kWidestPanelBytes / panels.element_bytes);
  const bool is_whole = panels.rows > 0 && panels.rows % TileLayout::kCoreRows == 0 &&
                        panels.columns > 0 && panels.row_bytes() > kChunkBytes;
  return is_whole ? std::optional(panels) : std::nullopt;
}

Expr Panels::offset(const Expr& row, const Expr& column) const {
  return ((column / width * rows + row) * width + column % width) * element_bytes;
}

uint64_t Panels::descriptor(bool is_transposed, int64_t offset_bytes) const {
  constexpr int kLeadingBit = 16, kStrideBit = 32, kSwizzleBit = 62;
  const auto chunks = [](int64_t bytes) { return static_cast<uint64_t>(bytes / kChunkBytes); };
  // One step of a sum stays within a panel, so only a transposed tile goes from one to the next.
  const uint64_t leading = is_transposed ? chunks(rows * row_bytes()) : 1;
  const auto mode = 1 + static_cast<uint64_t>(log2_of(kWidestPanelBytes / row_bytes()));
  return chunks(offset_bytes) | leading << kLeadingBit |
         chunks(TileLayout::kCoreRows * row_bytes()) << kStrideBit | mode << kSwizzleBit;
}

bool can_choose_layout(const Stmt& kernel, const Buffer& buffer) {
  return allocates(kernel, buffer) && is_indexed_only(kernel, buffer);
}

Buffer in_panels(const Buffer& buffer) {
  BufferInfo info = buffer.info();
  info.alignment = Panels::kAlignment;
  info.stride_alignments.clear();
  info.swizzle = swizzle_of(*Panels::of(buffer));
  return Buffer(std::move(info));
}

bool is_in_panels(const Buffer& buffer) {
  const BufferInfo& info = buffer.info();
  if (info.alignment != Panels::kAlignment || info.scope.kind() != Scope::Kind::shared)
    return false;
  const std::optional<Panels> panels = Panels::of(buffer);
  return panels && info.swizzle == swizzle_of(*panels) && info.stride_alignments.empty();
}

Function cut_panels(const Function& function, PassContext& /*context*/) {
  if (!has_pointer(function.root)) return function;
  return function.with_body(rewrite(function.body(), [&](const Stmt& stmt) -> Body {
    if (stmt.kind() != StmtKind::launch) return {stmt};
    const std::vector<Buffer> buffers = tile_buffers(stmt);
    if (buffers.empty()) return {stmt};
    return {map_bodies(stmt, [&](Body body) {
      for (const Buffer& buffer : buffers) body = cut(body, buffer);
      return body;
    })};
  }));
}

}  // namespace loopwright::gpu
