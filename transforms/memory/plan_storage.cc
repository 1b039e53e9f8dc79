#include <unordered_set>

#include "arith/analyzer.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/layout.h"
#include "transforms/memory/uses.h"

// Small temporaries stay where they are, on the stack. The others go on the heap:
// - One that is declared inside a loop is allocated once, before the outermost loop around it or
//   once for each worker of a parallel loop. Those whose lives do not meet share a slot.
// - At the top of the function, each is allocated before its first use and freed after its last.
//   Where one would be freed just as another of its size is allocated, the second takes it over.

namespace loopwright {
namespace {

/// How much of a thread's stack one function may take.
constexpr int64_t kStackBytes = 128 << 10;

class StoragePlanner {
 public:
  StoragePlanner(const Function& function, const Target& target)
      : target_(target),
        views_(function.root),
        analyzer_(function),
        returned_(returned_owners(function, views_)) {}

  Body plan(const Body& body) {
    int64_t stack_bytes = 0;
    return free_early(flat_map(body, [&](const Stmt& stmt) -> Body {
      if (const Alloc* alloc = stmt.as<Alloc>()) {
        const bool global = alloc->buffer.scope().kind() == Scope::Kind::global;
        if (alloc->storage == Storage::scoped &&
            (global || is_among(alloc->buffer, returned_) || !take_stack(*alloc, stack_bytes))) {
          on_heap_.insert(alloc->buffer);
        }
        return {stmt};
      }
      Hoisted hoisted = hoist({stmt}, stack_bytes);
      for (const Stmt& slot : hoisted.slots) on_heap_.insert(slot.as<Alloc>()->buffer);
      append(hoisted.slots, std::move(hoisted.body));
      return hoisted.slots;
    }));
  }

 private:
  struct Hoisted {
    Body slots;
    Body body;
  };
  struct Slot {
    std::vector<Buffer> members;
    int last_step;
  };

  static bool take_stack(const Alloc& alloc, int64_t& stack_bytes) {
    if (!fits_on_stack(alloc.buffer)) return false;
    const int64_t bytes = *storage_bytes(alloc.buffer).as_int();
    if (stack_bytes + bytes > kStackBytes) return false;
    stack_bytes += bytes;
    return true;
  }

  /// Takes the heap's temporaries out of `body`.
  Hoisted hoist(const Body& body, int64_t stack_bytes) {
    std::vector<Buffer> buffers;
    Hoisted hoisted{{}, find_heap_buffers(body, stack_bytes, buffers)};
    if (buffers.empty()) return hoisted;

    std::unordered_map<Buffer, Buffer> slot_of;
    for (const Slot& slot : assign_slots(buffers, Timeline(body, views_))) {
      const Buffer storage = storage_for(slot.members);
      hoisted.slots.push_back(Alloc{storage});
      for (const Buffer& member : slot.members) slot_of[member] = storage;
    }
    hoisted.body = rewrite(hoisted.body, [&](const Stmt& stmt) -> Body {
      const Alloc* alloc = stmt.as<Alloc>();
      if (alloc == nullptr || !slot_of.contains(alloc->buffer)) return {stmt};
      const Buffer& storage = slot_of.at(alloc->buffer);
      if (storage == alloc->buffer) return {};
      return {stmt.with(View{alloc->buffer, storage, {}, 0})};
    });
    return hoisted;
  }

  /// Lists the temporaries that do not fit on the stack, and plans the parallel loops on the way.
  Body find_heap_buffers(const Body& body, int64_t stack_bytes, std::vector<Buffer>& buffers) {
    return flat_map(body, [&](const Stmt& stmt) -> Body {
      if (!stmt.contains(StmtKind::alloc) || stmt.kind() == StmtKind::launch) return {stmt};
      if (const Alloc* alloc = stmt.as<Alloc>()) {
        // A kernel cannot reach the host's stack.
        if (alloc->storage == Storage::scoped &&
            (target_.is_gpu() || !take_stack(*alloc, stack_bytes))) {
          buffers.push_back(alloc->buffer);
        }
        return {stmt};
      }
      const bool parallel = stmt.as<For>() && stmt.as<For>()->kind == LoopKind::parallel;
      return {map_bodies(stmt, [&](const Body& inner) {
        return parallel ? per_worker(hoist(inner, stack_bytes))
                        : find_heap_buffers(inner, stack_bytes, buffers);
      })};
    });
  }

  static Body per_worker(Hoisted hoisted) {
    Body body;
    for (const Stmt& slot : hoisted.slots) {
      body.push_back(Alloc{slot.as<Alloc>()->buffer, Storage::host});
      hoisted.body.push_back(Free{slot.as<Alloc>()->buffer});
    }
    append(body, std::move(hoisted.body));
    return body;
  }

  /// Colours the intervals greedily, with a slot of the same size where one is free.
  std::vector<Slot> assign_slots(std::vector<Buffer> buffers, const Timeline& timeline) {
    const auto life = [&](const Buffer& buffer) {
      const Timeline::Life* found = timeline.find(buffer);
      return found != nullptr ? found->steps : Interval{-1, -1};
    };
    std::stable_sort(buffers.begin(), buffers.end(), [&](const Buffer& a, const Buffer& b) {
      return life(a).first < life(b).first;
    });
    std::vector<Slot> slots;
    for (const Buffer& buffer : buffers) {
      Slot* chosen = nullptr;
      for (Slot& slot : slots) {
        if (slot.last_step >= life(buffer).first) continue;
        if (chosen == nullptr || identical(bytes_of(slot.members[0]), bytes_of(buffer))) {
          chosen = &slot;
        }
      }
      if (chosen == nullptr) chosen = &slots.emplace_back();
      chosen->members.push_back(buffer);
      chosen->last_step = life(buffer).last;
    }
    return slots;
  }

  Buffer storage_for(const std::vector<Buffer>& members) {
    if (members.size() == 1) return members[0];
    Expr bytes = 0;
    int alignment = sizeof(int64_t);
    for (const Buffer& member : members) {
      if (!identical(bytes, bytes_of(member)))
        bytes = analyzer_.simplify(max(bytes, bytes_of(member)));
      alignment = std::max(alignment, member.info().alignment);
    }
    return Buffer(BufferInfo{.name = members[0].name() + "_storage",
                             .dtype = u8,
                             .shape = {bytes},
                             .alignment = alignment});
  }

  Body free_early(const Body& body) {
    const Views views(Block{.body = body});
    const Users users(body, views);
    std::vector<Body> starting(body.size() + 1);
    std::vector<std::vector<Buffer>> ending(body.size() + 1);
    for (const Stmt& stmt : body) {
      if (!is_on_heap(stmt)) continue;
      const Buffer& buffer = stmt.as<Alloc>()->buffer;
      const std::span<const size_t> positions = users.of(buffer);
      const bool returned = is_among(buffer, returned_);
      if (positions.empty() && !returned) continue;
      starting[positions.empty() ? body.size() : positions.front()].push_back(stmt);
      if (!returned) ending[positions.back()].push_back(buffer);
    }

    Body result;
    std::vector<Buffer> idle;  // Dead, and not yet freed.
    for (size_t at = 0; at <= body.size(); ++at) {
      if (at < body.size() && is_on_heap(body[at])) continue;
      const Body declarations =
          flat_map(starting[at], [&](const Stmt& alloc) { return Body{acquire(alloc, idle)}; });
      for (const Buffer& buffer : std::exchange(idle, {})) result.push_back(Free{buffer});
      append(result, declarations);
      if (at < body.size()) result.push_back(body[at]);
      for (const Buffer& buffer : ending[at]) idle.push_back(storage_of_.at(buffer));
    }
    return result;
  }

  Stmt acquire(const Stmt& alloc, std::vector<Buffer>& idle) {
    const Buffer& buffer = alloc.as<Alloc>()->buffer;
    const auto match = std::find_if(idle.begin(), idle.end(), [&](const Buffer& storage) {
      return identical(bytes_of(storage), bytes_of(buffer)) && storage.scope() == buffer.scope() &&
             storage.info().alignment >= buffer.info().alignment;
    });
    if (match == idle.end() || is_among(buffer, returned_)) {
      storage_of_[buffer] = buffer;
      return alloc.with(Alloc{buffer, Storage::host});
    }
    storage_of_[buffer] = *match;
    idle.erase(match);
    return alloc.with(View{buffer, storage_of_.at(buffer), {}, 0});
  }

  bool is_on_heap(const Stmt& stmt) const {
    return stmt.kind() == StmtKind::alloc && on_heap_.contains(stmt.as<Alloc>()->buffer);
  }

  Expr bytes_of(const Buffer& buffer) {
    Expr& bytes = bytes_[buffer];
    if (!bytes.defined()) bytes = analyzer_.simplify(storage_bytes(buffer));
    return bytes;
  }

  const Target& target_;
  Views views_;
  Analyzer analyzer_;
  std::vector<Buffer> returned_;
  std::unordered_set<Buffer> on_heap_;
  std::unordered_map<Buffer, Buffer> storage_of_;
  std::unordered_map<Buffer, Expr> bytes_;
};

}  // namespace

Function plan_storage(const Function& function, PassContext& context) {
  if (!function.root.contains(StmtKind::alloc)) return function;
  return function.with_body(StoragePlanner(function, context.target).plan(function.body()));
}

}  // namespace loopwright
