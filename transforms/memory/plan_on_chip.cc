#include <fmt/core.h>

#include <map>

#include "arith/analyzer.h"
#include "ir/instructions/warpgroup_calls.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/arena.h"
#include "transforms/memory/layout.h"

// Each kernel, each worker of a parallel loop, and the rest of the function have arenas of their
// own: one for "shared", and one for each custom scope.

namespace loopwright {
namespace {

bool has_own_arena(const Stmt& stmt) {
  const For* loop = stmt.as<For>();
  return stmt.kind() == StmtKind::launch || (loop != nullptr && loop->kind == LoopKind::parallel);
}

class OnChipPlanner {
 public:
  OnChipPlanner(const Function& function, const Target& target)
      : target_(target),
        views_(function.root),
        analyzer_(function),
        returned_(returned_owners(function, views_)) {}

  Body plan(const Body& body) {
    std::map<std::string, std::vector<Stmt>> by_scope;
    for (const Stmt& stmt : body) collect(stmt, by_scope);
    Body result;
    if (!by_scope.empty()) {
      const Timeline timeline(body, views_);
      const std::vector<Buffer> rings = ring_buffers(Block{.body = body});
      for (const auto& [scope, allocs] : by_scope)
        result.push_back(pack(scope, allocs, timeline, rings));
    }
    append(result, flat_map(body, [&](const Stmt& stmt) { return Body{replace(stmt)}; }));
    return result;
  }

 private:
  struct Slot {
    Buffer arena;
    int64_t byte_offset;
  };

  void collect(const Stmt& root, std::map<std::string, std::vector<Stmt>>& by_scope) {
    walk_pruned(root, [&](const Stmt& stmt) {
      if (is_planned(stmt)) {
        const Scope& scope = stmt.as<Alloc>()->buffer.scope();
        by_scope[scope.kind() == Scope::Kind::shared ? "shared" : scope.name()].push_back(stmt);
      }
      return stmt.contains(StmtKind::alloc) && !has_own_arena(stmt);
    });
  }

  bool is_planned(const Stmt& stmt) {
    const Alloc* alloc = stmt.as<Alloc>();
    if (alloc == nullptr || alloc->storage != Storage::scoped) return false;
    const Buffer& buffer = alloc->buffer;
    if (!is_on_chip(buffer.scope()) || is_among(buffer, returned_)) return false;
    if (most_bytes(buffer)) return true;
    if (!target_.capacity(buffer.scope().name())) return false;
    throw Error(ErrorCode::limit,
                fmt::format("nothing bounds the size of {}, so it may not fit in scope \"{}\"",
                            buffer.name(), buffer.scope().name()))
        .at(stmt.location())
        .with_witness(
            fmt::format("it takes {} bytes", to_string(analyzer_.simplify(storage_bytes(buffer)))))
        .with_help("tile the loops that use it, or state a bound on the sizes");
  }

  std::optional<int64_t> most_bytes(const Buffer& buffer) {
    const Expr bytes = storage_bytes(buffer);
    return bytes.as_int() ? bytes.as_int() : analyzer_.bounds(bytes).max;
  }

  Stmt pack(const std::string& scope, const std::vector<Stmt>& allocs, const Timeline& timeline,
            const std::vector<Buffer>& rings) {
    std::vector<ArenaRequest> requests;
    int64_t alignment = 1;
    for (const Stmt& alloc : allocs) {
      const Buffer& buffer = alloc.as<Alloc>()->buffer;
      const Timeline::Life* life = timeline.find(buffer);
      const int64_t bytes = std::max<int64_t>(*most_bytes(buffer), 0);
      requests.push_back({bytes, arena_alignment(bytes, buffer.info().alignment),
                          life ? life->steps : Interval{-1, -1}});
      if (is_among(buffer, rings))
        requests.back().life = {0, static_cast<int>(timeline.steps().size())};
      alignment = std::max(alignment, requests.back().alignment);
    }
    const ArenaPlan plan = pack_arena(requests);
    check_capacity(scope, plan, requests, allocs);

    // The CUDA compiler may widen a load to the whole aligned 16 bytes around it.
    const int64_t bytes = target_.is_gpu() ? (plan.bytes + 15) / 16 * 16 : plan.bytes;
    std::string name = scope + "_arena";
    std::replace(name.begin(), name.end(), '.', '_');
    const Buffer arena(BufferInfo{.name = std::move(name),
                                  .dtype = u8,
                                  .shape = {bytes},
                                  .scope = scope,
                                  .alignment = static_cast<int>(alignment)});
    for (size_t at = 0; at < allocs.size(); ++at) {
      slots_[allocs[at].as<Alloc>()->buffer] = {arena, plan.offsets[at]};
    }
    return Stmt(Alloc{arena}, allocs[0].location());
  }

  void check_capacity(const std::string& scope, const ArenaPlan& plan,
                      std::span<const ArenaRequest> requests, const std::vector<Stmt>& allocs) {
    const std::optional<int64_t> capacity = target_.capacity(scope);
    if (!capacity || plan.bytes <= *capacity) return;
    const ArenaPeak peak = find_peak(requests);
    std::string alive = fmt::format("{} bytes are alive at the peak:", peak.bytes);
    Location place;
    for (size_t at = 0; at < allocs.size(); ++at) {
      if (!requests[at].life.meets({peak.step, peak.step})) continue;
      alive += fmt::format("\n  {}: {} bytes", allocs[at].as<Alloc>()->buffer.name(),
                           requests[at].bytes);
      if (!place.known()) place = allocs[at].location();
    }
    throw Error(ErrorCode::limit,
                fmt::format("scope \"{}\" needs {} bytes, over its capacity of {}", scope,
                            plan.bytes, *capacity))
        .at(place)
        .with_witness(std::move(alive))
        .with_help("use smaller tiles, or compute these buffers at an inner loop");
  }

  Stmt replace(const Stmt& stmt) {
    if (const Alloc* alloc = stmt.as<Alloc>(); alloc && slots_.contains(alloc->buffer)) {
      const Slot& slot = slots_.at(alloc->buffer);
      const int64_t offset = 8 * slot.byte_offset / bits_of(alloc->buffer.dtype());
      return stmt.with(View{alloc->buffer, slot.arena, {}, offset});
    }
    if (const View* view = stmt.as<View>(); view && view->offset.defined()) {
      // Its offset counts from the start of the storage, which is now that of the arena.
      const auto slot = slots_.find(views_.owner(view->buffer));
      if (slot == slots_.end()) return stmt;
      const int64_t start = 8 * slot->second.byte_offset / bits_of(view->buffer.dtype());
      return stmt.with(View{view->buffer, view->source, {}, view->offset + start});
    }
    if (!stmt.contains(StmtKind::alloc) && !stmt.contains(StmtKind::view)) return stmt;
    if (has_own_arena(stmt)) return map_bodies(stmt, [&](const Body& body) { return plan(body); });
    const size_t before = replaced_;
    const Stmt result = map_nested(stmt, [&](const Stmt& child) {
      Stmt replacement = replace(child);
      if (replacement.kind() != child.kind()) ++replaced_;
      return Body{std::move(replacement)};
    });
    const For* loop = result.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::vectorized || replaced_ == before) return result;
    // Its lanes would share a buffer that was private to each.
    For serial = *loop;
    serial.kind = LoopKind::serial;
    return result.with(std::move(serial));
  }

  const Target& target_;
  Views views_;
  Analyzer analyzer_;
  std::vector<Buffer> returned_;
  std::unordered_map<Buffer, Slot> slots_;
  size_t replaced_ = 0;
};

}  // namespace

Function plan_on_chip(const Function& function, PassContext& context) {
  if (!function.root.contains(StmtKind::alloc)) return function;
  return function.with_body(OnChipPlanner(function, context.target).plan(function.body()));
}

}  // namespace loopwright
