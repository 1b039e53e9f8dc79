// Each iteration of a loop uses a window of one dimension of a buffer, and the window slides
// forward by less than its width. The producer then skips what the last window held, and indices
// are taken modulo the width: an element is in every window from its write to its last read, so no
// other element takes its place in that time.

#include <algorithm>

#include "arith/access/dependence.h"
#include "ir/operators.h"
#include "schedule/legality/dataflow.h"
#include "schedule/legality/sliding_window.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/rewrite/nest.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// That of the loop `wanted`, or if that is empty of the outermost loop that has one.
SlidingWindow find_window(const Function& function, const Views& views, const Path& block,
                          const Buffer& buffer, const Path& wanted) {
  for (size_t size = scope_depth(block) + 2; size < block.size(); ++size) {
    const Path path(block.begin(), block.begin() + static_cast<ptrdiff_t>(size));
    if (path.back().kind() != StmtKind::loop ||
        (!wanted.empty() && !path.back().same_as(wanted.back()))) {
      continue;
    }
    if (std::optional<SlidingWindow> window = sliding_window(function, views, path, buffer))
      return *std::move(window);
  }
  throw(wanted.empty()
            ? refusal("found no loop whose iterations use overlapping tiles of {}", buffer.name())
            : refusal("needs loop {} to hold the block and to use overlapping tiles of {}",
                      loop_at(wanted).var.name(), buffer.name()))
      .with_help("use compute_at on the block first");
}

/// Moves the Alloc of `ring` to just before `loop`, which holds all its uses.
void declare_before(Call& call, const Buffer& ring, const Var& loop) {
  const Path declaration = path_to_declaration(call.function, ring);
  call.function.root = replace_at(declaration, {});
  const Path path = path_to(call.function.root, loop);
  call.replace(path, {declaration.back(), path.back()});
}

/// Whether all else in the loop at `block[depth]` is blocks that leave nothing behind an iteration.
bool holds_only_servants(const Function& function, const Views& views, const Path& block,
                         size_t depth) {
  const Stmt others = Block{.body = removed(std::span(block).subspan(depth))};
  const Effects effects = effects_of(others, views);
  if (effects.writes.empty() || effects.calls_extern) return false;
  const std::vector<Buffer> own =
      private_buffers(function, views, std::span(block).first(depth + 1));
  const auto is_block = [](const Stmt& user) { return user.kind() == StmtKind::block; };
  return std::ranges::all_of(effects.writes, [&](const Buffer& b) { return contains(own, b); }) &&
         std::ranges::all_of(Aliases(function.root, views, own).users_in(others), is_block);
}

/// Has the block run only where `is_new` holds, and with it the blocks in its own loops that only
/// serve it.
void skip_overlap(Call& call, const Views& views, const Path& block, const SlidingWindow& window,
                  const Expr& is_new) {
  size_t top = block.size() - 1;
  for (size_t depth = top;
       --depth >= window.loop.size() && block[depth].kind() == StmtKind::loop;) {
    if (holds_only_servants(call.function, views, block, depth)) top = depth;
    if (uses(is_new, block[depth].as<For>()->var)) break;
  }
  Stmt guarded = Block{.body = {block[top]}};
  for (const Stmt& member : children_of(guarded, StmtKind::block)) {
    Block fields = *member.as<Block>();
    fields.predicate = fields.predicate && is_new;
    guarded = replace_at(path_to(guarded, fields.id), {member.with(fields)});
  }
  call.replace(std::span(block).first(top + 1), guarded.as<Block>()->body);
}

void rolling_buffer(Call& call) {
  const Path block = call.block("block");
  const Buffer buffer =
      call.buffer("write_buffer_index", block.back(), BufferRef::Side::write).buffer;
  const Path wanted = call.value("loop").as<LoopRef>() != nullptr ? call.loop("loop") : Path();
  const Views views(call.function.root);
  require_temporary(call.function, views, buffer, "its shape");
  require_element_accesses(call.function.root, views, buffer);
  const SlidingWindow window = find_window(call.function, views, block, buffer, wanted);
  check_overlap_may_stay(call.function, views, block, buffer, window);

  skip_overlap(call, views, block, window,
               window.is_new(window_index(views, block.back(), buffer, window)));

  BufferInfo info = buffer.info();
  info.shape[window.dimension] = window.width;
  info.strides.clear();
  const Buffer ring(std::move(info));
  const auto wrapped = [&](std::span<const Expr> indices) {
    std::vector<Expr> result(indices.begin(), indices.end());
    result[window.dimension] = result[window.dimension] % window.width;
    return result;
  };
  call.function.root = move_declarations(
      redirect_accesses(call.function.root, buffer, ring, wrapped), buffer, ring, wrapped);
  if (!wanted.empty()) declare_before(call, ring, loop_at(wanted).var);
}

}  // namespace

std::vector<Primitive> declared_in_rolling_buffer() {
  using enum ValueKind;
  return {
      {.name = "rolling_buffer",
       .summary = "Keeps the overlap of consecutive tiles in a circular buffer.",
       .parameters = {{"block", block}, {"write_buffer_index", buffer}, {"loop", loop, Value()}},
       .run = rolling_buffer},
  };
}

}  // namespace loopwright::primitives
