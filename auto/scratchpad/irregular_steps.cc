#include "auto/scratchpad/irregular_steps.h"

#include <fmt/core.h>

#include <algorithm>

#include "arith/access/dependence.h"
#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/scratchpad/group_steps.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic::scratchpad {
namespace {

bool is_outside(const Buffer& buffer, const Scope& scope) {
  return buffer.scope() != scope && buffer.scope().kind() != Scope::Kind::local;
}

/// Whether the statement's own expressions and stores, or those in its bodies but outside any
/// block, touch such memory other than to copy to or from the scope.
bool computes_outside(const Stmt& top, const Scope& scope) {
  bool found = false;
  walk_pruned(top, [&](const Stmt& stmt) {
    if (stmt.kind() == StmtKind::call || (stmt.kind() == StmtKind::block && !stmt.same_as(top)))
      return false;
    const Store* store = stmt.as<Store>();
    const bool copies =
        stmt.kind() == StmtKind::copy ||
        (store != nullptr && store->value.op() == Op::load && used_buffers(stmt).size() == 2);
    const std::vector<Buffer> used =
        used_buffers(map_bodies(stmt, [](const Body&) { return Body(); }));
    const auto count =
        std::ranges::count_if(used, [&](const Buffer& b) { return is_outside(b, scope); });
    const bool declares = stmt.kind() == StmtKind::block || declared_buffer(stmt).defined();
    found |= !declares && stmt.kind() != StmtKind::copy && count > (copies ? 1 : 0);
    return true;
  });
  return found;
}

void move_inwards(std::span<const LoopRef> loops, Callback<void(const LoopRef&)> move) {
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    if (try_step([&] { move(*loop); })) return;
  }
}

}  // namespace

std::vector<BlockRef> blocks_outside(const Schedule& schedule, const Stage& stage,
                                     const Scope& scope) {
  if (computes_outside(Block{.body = {stage.stmt}}, scope)) {
    throw Error(ErrorCode::unsupported,
                fmt::format("this statement is in no block, so it cannot be moved to scope \"{}\"",
                            scope.name()))
        .at(stage.stmt.location())
        .with_help("put it in a block that declares what it reads and writes");
  }
  std::vector<BlockRef> blocks;
  walk(stage.stmt, [&](const Stmt& stmt) {
    if (stmt.kind() == StmtKind::block && computes_outside(stmt, scope))
      blocks.push_back(by_name(schedule, BlockRef(*stmt.as<Block>())));
  });
  return blocks;
}

std::vector<BlockRef> copy_around(Schedule& schedule, const StageGraph& graph, const Stage& stage,
                                  const std::vector<BlockRef>& blocks, size_t depth,
                                  const Scope& scope) {
  const auto is_private = [&](const Buffer& buffer) {
    return !escapes(schedule.function(), Views(schedule.function().root), buffer) &&
           std::ranges::none_of(graph.stages, [&](const Stage& other) {
             return &other != &stage && uses(other.stmt, buffer);
           });
  };
  for (const BlockRef& block : blocks) {
    for (const Buffer& buffer : written_buffers(schedule.get(block))) {
      if (is_outside(buffer, scope) && is_private(buffer))
        schedule.set_scope(block, buffer_ref(schedule, block, buffer, BufferRef::Side::write),
                           scope);
    }
  }
  std::vector<BlockRef> copies;
  for (const BlockRef& block : blocks) {
    std::vector<LoopRef> loops = schedule.get_loops(block);
    const LoopRef around_all =
        loops.empty() ? schedule.add_unit_loop(block) : schedule.add_unit_loop(loops[0]);
    loops.resize(std::min(loops.size(), depth));
    loops.insert(loops.begin(), around_all);
    const auto fetch = [&](const BlockRef& copy) {
      copies.push_back(copy);
      move_inwards(loops, [&](const LoopRef& loop) { schedule.compute_at(copy, loop); });
    };
    for (const Buffer& buffer : written_buffers(schedule.get(block))) {
      if (!is_outside(buffer, scope)) continue;
      const BlockRef out = schedule.cache_write(
          block, buffer_ref(schedule, block, buffer, BufferRef::Side::write), scope);
      copies.push_back(out);
      move_inwards(loops, [&](const LoopRef& loop) { schedule.reverse_compute_at(out, loop); });
      for (const BlockRef& producer : producers(schedule, out)) {
        if (producer.name() == out.name() + "_in") fetch(by_name(schedule, producer));
      }
    }
    for (const Buffer& buffer : read_buffers(schedule.get(block))) {
      if (!is_outside(buffer, scope)) continue;
      fetch(schedule.cache_read(block, buffer_ref(schedule, block, buffer, BufferRef::Side::read),
                                scope, {block}));
    }
    if (computes_outside(schedule.get(block), scope))
      throw Error(ErrorCode::refused, "a temporary of its own is in another scope");
  }
  return copies;
}

}  // namespace loopwright::automatic::scratchpad
