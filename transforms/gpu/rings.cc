// The tiles that one run of statements reads share a ring. Each slot has two mbarriers:
//
//     producer: wait(empty[slot]); expect the bytes at full[slot]; start the copies; advance
//     consumer: wait(full[slot]); the statements; each warp arrives at empty[slot]; advance
//
// Both sides keep their own slot and parity, and pass the same fetches in the same order, whatever
// loops and branches are around. So a ring runs on from one loop, or one tile of a persistent
// block, to the next. Nothing deadlocks: to get to a statement, the consumers need only the fetches
// before it, and a fetch needs only a release that comes before it.
//
// A producer warp runs the loops and branches around the fetches by itself. Without one, the first
// thread fetches for iteration k + stages - 1 at the end of iteration k.
//
// A tile that is the same for all the blocks of a cluster is cut into a band of rows for each,
// which copies it to all. A slot is then empty when the warps of all of them have released it.

#include "transforms/gpu/rings.h"

#include <absl/algorithm/container.h>

#include <bit>

#include "arith/access/pipeline.h"
#include "ir/analysis/pointers.h"
#include "ir/instructions/warpgroup_calls.h"
#include "ir/operators.h"
#include "transforms/gpu/group_products.h"
#include "transforms/gpu/panels.h"
#include "transforms/gpu/reshape.h"

namespace loopwright::gpu {
namespace {

std::optional<TileFetch> fetch_of(const Stmt& stmt) {
  const Block* block = stmt.as<Block>();
  if (block == nullptr || block->body.size() != 1) return std::nullopt;
  const Evaluate* call = block->body[0].as<Evaluate>();
  return call != nullptr ? TileFetch::of(call->value) : std::nullopt;
}

/// One side's place in a ring, in registers.
class Cursor {
 public:
  Cursor(const std::string& name, int64_t stages)
      : state_(name, i32, {kFields}, "local"), stages_(stages) {}

  Body start(const Stmt& place, int first_parity) const {
    return {place.with(Alloc{state_}), set(place, kSlot, constant(i32, 0)),
            set(place, kParity, constant(i32, first_parity)), set(place, kLast, constant(i32, 0))};
  }
  Expr slot() const { return as_slot(kSlot); }
  Expr last_slot() const { return as_slot(kLast); }
  Expr parity() const { return state_(int{kParity}); }

  Body advance(const Stmt& place) const {
    const Expr now = state_(int{kSlot});
    const Expr wraps = now == constant(i32, stages_ - 1);
    return {set(place, kLast, now), set(place, kParity, parity() ^ cast(i32, wraps)),
            set(place, kSlot, select(wraps, constant(i32, 0), now + 1))};
  }

 private:
  enum Field : uint8_t { kSlot, kParity, kLast };
  static constexpr int kFields = 3;

  Stmt set(const Stmt& place, Field field, const Expr& value) const {
    return place.with(Store{state_, {int{field}}, value});
  }
  /// The mask shows the analyzer that it is small.
  Expr as_slot(Field field) const {
    const auto mask = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(stages_))) - 1;
    return stages_ == 1 ? Expr(0) : to_index(state_(int{field}) & constant(i32, mask));
  }

  Buffer state_;
  int64_t stages_;
};

struct Ring {
  Ring(const std::string& name, int64_t stages)
      : mbarriers(name + "_mbarriers", u64, {2, stages}, "shared"),
        filling(name + "_filling", stages),
        reading(name + "_reading", stages) {}

  Expr full(const Expr& slot) const { return address_of(mbarriers, {0, slot}); }
  Expr empty(const Expr& slot) const { return address_of(mbarriers, {1, slot}); }

  Buffer mbarriers;
  Cursor filling;
  Cursor reading;
  int64_t blocks = 1;  ///< Those that fill and empty it together.
};

/// The tiles of one ring, and the positions in their body of the statements that deal with them.
struct TileGroup {
  std::vector<TileFetch> fetches;
  Stmt place;
  size_t fetched = 0;
  size_t first = 0;
  size_t last = 0;
};

/// What stands for some statements on each side. `before` and `after` go around their loop.
struct Sides {
  Body consumer;
  Body producer;
  Body before;
  Body after;
};

/// What is around a body.
struct Around {
  int64_t stages = 1;         ///< Of the nearest loop.
  const For* loop = nullptr;  ///< If it is that loop's own body.
  bool is_apart = false;      ///< The blocks of a cluster may differ in whether they run it.
};

/// Without the Lets that nothing after them uses.
Body without_idle_lets(const Body& body) {
  Body kept;
  for (auto stmt = body.rbegin(); stmt != body.rend(); ++stmt) {
    const Let* let = stmt->as<Let>();
    if (let == nullptr ||
        absl::c_any_of(kept, [&](const Stmt& one) { return uses(one, let->var); }))
      kept.insert(kept.begin(), *stmt);
  }
  return kept;
}

class RingBuilder {
 public:
  RingBuilder(const std::vector<LaunchAxis>& axes, const BlockRoles& roles)
      : axes_(axes), roles_(roles), is_first_(position_along(axes, is_thread_axis) == 0) {
    for (const LaunchAxis& axis : axes) {
      if (axis.thread != Thread::block_x) continue;
      apart_.push_back(axis.var);
      rank_ = axis.var % roles.cluster;
    }
  }

  RingKernel build(const Body& body) {
    walk(grouped(body), [&](const Stmt& stmt) {
      if (const std::optional<TileFetch> fetch = fetch_of(stmt)) waiting_.push_back({*fetch, stmt});
    });
    if (waiting_.empty()) return {.consumer = body};
    const Stmt place = waiting_[0].second;
    const auto is_own_alloc = [&](const Stmt& stmt) {
      const Alloc* alloc = stmt.as<Alloc>();
      return alloc != nullptr && absl::c_any_of(waiting_, [&](const auto& one) {
               return one.first.to == alloc->buffer;
             });
    };
    Sides sides = visit(
        rewrite(body, [&](const Stmt& stmt) { return is_own_alloc(stmt) ? Body() : Body{stmt}; }),
        {});
    kernel_.consumer = std::move(sides.consumer);
    kernel_.producer = duplicate(sides.producer);
    prepared_.push_back(call_statement(place, "publish_mbarriers"));
    kernel_.start.push_back(place.with(If{is_first_, std::move(prepared_)}));
    // No block may signal a neighbour that has not started, or that has ended.
    if (kernel_.cluster > 1)
      kernel_.end = {call_statement(place, "sync_cluster", {kernel_.cluster})};
    kernel_.start.push_back(
        kernel_.cluster > 1 ? kernel_.end[0]
                            : call_statement(place, intrinsic_for(IntrinsicKind::barrier).name));
    return std::move(kernel_);
  }

 private:
  Sides visit(Body body, const Around& around) {
    const std::vector<TileGroup> groups = take_groups(body);
    // A fetch may use what a Let further down declares.
    for (const Stmt& stmt : body) {
      const Let* let = stmt.defined() ? stmt.as<Let>() : nullptr;
      if (let != nullptr && uses_any(let->value, apart_)) apart_.push_back(let->var);
    }
    Sides sides;
    std::vector<Sides> ahead(body.size());
    std::vector<Body> behind(body.size());
    for (const TileGroup& group : groups) {
      Ring ring(group.fetches[0].to.name(), around.stages);
      const Var slot(group.fetches[0].to.name() + "_slot");
      const Body filling = fill(ring, group, around, slot, body);
      if (roles_.has_producer || around.stages > 1) {
        append(ahead[group.fetched].producer, filling);
      } else {
        ahead[group.fetched].before.push_back(group.place.with(If{is_first_, filling}));
      }
      append(ahead[group.first].consumer,
             {group.place.with(Let{slot, ring.reading.slot()}),
              call_statement(group.place, "wait_for_phase",
                             {ring.full(slot), ring.reading.parity()})});
      const std::optional<OverlappedProduct> product =
          groups.size() == 1 ? lone_product(body, group, around) : std::nullopt;
      if (product) {
        const auto& [first, count] = around.loop->range;
        body[group.last] = product->start;
        behind[group.last].push_back(
            release(ring, group.place, ring.reading.last_slot(), around.loop->var > first));
        sides.before = product->before;
        sides.after = product->after;
        sides.after.push_back(release(ring, group.place, ring.reading.last_slot(), count > 0));
      } else {
        behind[group.last].push_back(release(ring, group.place, slot, bool_constant(true)));
      }
      append(behind[group.last], ring.reading.advance(group.place));
    }
    for (size_t at = 0; at < body.size(); ++at) {
      append(sides.producer, std::move(ahead[at].producer));
      append(sides.consumer, std::move(ahead[at].before));
      append(sides.consumer, std::move(ahead[at].consumer));
      if (body[at].defined()) add(body[at], around, sides);
      append(sides.consumer, std::move(behind[at]));
    }
    sides.producer = without_idle_lets(sides.producer);
    return sides;
  }

  /// The tiles whose uses no one statement of `body` holds. Their fetches leave it, and a statement
  /// that was nothing else becomes undefined.
  std::vector<TileGroup> take_groups(Body& body) {
    std::vector<TileGroup> groups;
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      const Buffer tile = next->first.to;
      const auto uses_it = [&](const Stmt& stmt) { return stmt.defined() && uses(stmt, tile); };
      const auto holder = absl::c_find_if(body, uses_it);
      if (holder == body.end() || (absl::c_count_if(body, uses_it) == 1 && !fetch_of(*holder))) {
        ++next;
        continue;
      }
      const Body rest = rewrite({*holder}, [&](const Stmt& stmt) {
        const std::optional<TileFetch> fetch = fetch_of(stmt);
        return fetch && fetch->to == tile ? Body() : Body{stmt};
      });
      *holder = rest.empty() ? Stmt() : rest[0];
      TileGroup own = {{next->first}, next->second};
      own.fetched = own.first = own.last = holder - body.begin();
      if (absl::c_any_of(body, uses_it)) {
        own.first = absl::c_find_if(body, uses_it) - body.begin();
        own.last = body.rend() - std::find_if(body.rbegin(), body.rend(), uses_it) - 1;
      }
      const auto same = absl::c_find_if(groups, [&](const TileGroup& other) {
        return other.first == own.first && other.last == own.last;
      });
      if (same == groups.end()) {
        groups.push_back(std::move(own));
      } else {
        same->fetches.push_back(next->first);
        same->fetched = std::max(same->fetched, own.fetched);
      }
      next = waiting_.erase(next);
    }
    return groups;
  }

  /// The product that is all the work of a loop, and reads only this ring. The slot before can then
  /// be released while it runs.
  static std::optional<OverlappedProduct> lone_product(const Body& body, const TileGroup& group,
                                                       const Around& around) {
    const auto works = [](const Stmt& stmt) { return stmt.defined(); };
    if (around.loop == nullptr || around.stages < 2 || group.fetches.size() != 2 ||
        absl::c_count_if(body, works) != 1 || !works(body[group.last]) ||
        !(around.loop->range.min + around.loop->range.extent).is_pure()) {
      return std::nullopt;
    }
    return overlapped(body[group.last]);
  }

  static Stmt release(const Ring& ring, const Stmt& place, const Expr& slot, const Expr& taken) {
    return call_statement(place, "release_slot", {ring.blocks, ring.empty(slot), taken});
  }

  /// How many blocks share the fetch.
  int64_t sharers(const TileFetch& fetch, const Around& around) const {
    const auto differs = [&](const TensorAxis& axis) { return uses_any(axis.tile, apart_); };
    const bool is_shared =
        !around.is_apart && absl::c_none_of(fetch.axes, differs) &&
        Panels::of(fetch.to)->rows % (TileLayout::kCoreRows * roles_.cluster) == 0;
    return is_shared ? roles_.cluster : 1;
  }

  /// Declares the ring, sends the reads in `body` to `read_slot`, and returns what fills a slot.
  Body fill(Ring& ring, const TileGroup& group, const Around& around, const Var& read_slot,
            Body& body) {
    const Stmt& place = group.place;
    const Var slot(read_slot.name());
    Body copies;
    int64_t bytes = 0;
    for (const TileFetch& fetch : group.fetches) {
      const Buffer slots = with_dimensions(fetch.to, {around.stages});
      kernel_.start.push_back(place.with(Alloc{slots}));
      for (Stmt& stmt : body) {
        if (stmt.defined() && uses(stmt, fetch.to))
          stmt = with_leading_indices({stmt}, fetch.to, slots, {read_slot})[0];
      }
      const int64_t blocks = sharers(fetch, around);
      ring.blocks = std::max(ring.blocks, blocks);
      append(copies, copy(fetch, place, blocks, slots, slot, ring.full(slot)));
      bytes += *fold(fetch.to.element_count()).as_int() * size_of(fetch.to.dtype());
    }
    declare(ring, place);
    Body filling = {
        place.with(Let{slot, ring.filling.slot()}),
        call_statement(place, "wait_for_phase", {ring.empty(slot), ring.filling.parity()}),
        call_statement(place, "expect_bytes", {ring.full(slot), bytes})};
    append(filling, std::move(copies));
    append(filling, ring.filling.advance(place));
    return filling;
  }

  void declare(const Ring& ring, const Stmt& place) {
    kernel_.cluster = std::max(kernel_.cluster, ring.blocks);
    kernel_.start.push_back(place.with(Alloc{ring.mbarriers}));
    // The phase before the first counts as ended, so all the slots start empty.
    append(kernel_.start, ring.filling.start(place, 1));
    append(kernel_.start, ring.reading.start(place, 0));
    const Var slot("slot");
    const Expr warps = count_along(axes_, is_thread_axis) / kWarpSize;
    prepared_.push_back(place.with(
        For{slot,
            {0, ring.mbarriers.shape()[1]},
            {call_statement(place, "start_mbarrier", {ring.full(slot), 1}),
             call_statement(place, "start_mbarrier", {ring.empty(slot), warps * ring.blocks})},
            LoopKind::unrolled}));
  }

  /// One box for each panel.
  Body copy(const TileFetch& fetch, const Stmt& place, int64_t blocks, const Buffer& slots,
            const Expr& slot, const Expr& mbarrier) {
    const Panels panels = *Panels::of(fetch.to);
    const int64_t rows = panels.rows / blocks;
    TensorDescription tensor = {maps_++,
                                address_of(fetch.from, std::vector<Expr>(fetch.from.rank(), 0)),
                                panels.row_bytes(), fetch.axes};
    TensorLoad load = {.blocks = blocks, .map = tensor.number, .mbarrier = mbarrier};
    for (TensorAxis& axis : tensor.axes) load.corner.push_back(std::exchange(axis.tile, 1));
    tensor.axes[fetch.rows].tile = rows;
    tensor.axes.back().tile = panels.width;
    prepared_.push_back(place.with(Evaluate{tensor.call()}));

    std::vector<Expr> to(slots.rank(), 0);
    to[0] = slot;
    if (blocks > 1) to.end()[-2] = rank_ * rows;
    load.corner[fetch.rows] = load.corner[fetch.rows] + to.end()[-2];
    Body copies;
    for (int64_t column = 0; column < panels.columns; column += panels.width) {
      to.back() = column;
      load.to = address_of(slots, to);
      load.corner.back() = fetch.axes.back().tile + column;
      copies.push_back(place.with(Evaluate{load.call()}));
    }
    return copies;
  }

  void add(const Stmt& stmt, Around around, Sides& sides) {
    if (stmt.kind() == StmtKind::let) sides.producer.push_back(stmt);
    const auto is_inside = [&](const auto& one) { return uses(stmt, one.first.to); };
    if (absl::c_none_of(waiting_, is_inside)) return sides.consumer.push_back(stmt);
    for_each_child(
        stmt, [&](const Expr& expr) { around.is_apart |= uses_any(expr, apart_); },
        [](const Body&) {});
    around.loop = stmt.as<For>();
    if (around.loop != nullptr) return add_loop(stmt, around, sides);
    std::vector<Body> producers;
    sides.consumer.push_back(map_bodies(stmt, [&](const Body& body) {
      Sides inner = visit(body, around);
      producers.push_back(std::move(inner.producer));
      return std::move(inner.consumer);
    }));
    if (absl::c_all_of(producers, [](const Body& body) { return body.empty(); })) return;
    size_t next = 0;
    sides.producer.push_back(map_bodies(stmt, [&](const Body&) { return producers[next++]; }));
  }

  void add_loop(const Stmt& stmt, Around around, Sides& sides) {
    For loop = *around.loop;
    const bool in_order = loop.kind == LoopKind::serial || loop.kind == LoopKind::unrolled;
    around.stages = in_order ? std::min(loop.marks.pipeline_stages, kMaxPipelineStages) : 1;
    if (!in_order) loop.kind = LoopKind::serial;
    Sides inner = visit(loop.body, around);
    loop.body = std::move(inner.consumer);
    // What else it fetches is left to pipeline_loops.
    const auto is_staged = [](const Stmt& one) {
      return one.kind() == StmtKind::alloc &&
             one.as<Alloc>()->buffer.scope().kind() == Scope::Kind::shared;
    };
    const auto stages_some = [&](const Stmt& one) {
      const If* branch = one.as<If>();
      return is_staged(one) || (branch != nullptr && absl::c_any_of(branch->then_body, is_staged));
    };
    if (absl::c_none_of(loop.body, stages_some)) loop.marks.pipeline_stages = 1;
    if (!inner.producer.empty() && roles_.has_producer) {
      sides.producer.push_back(stmt.with(For{loop.var, loop.range, std::move(inner.producer)}));
    } else if (!inner.producer.empty()) {
      const auto fetch_at = [&](const Expr& iteration) {
        return stmt.with(If{is_first_ && iteration < loop.range.min + loop.range.extent,
                            duplicate(substitute(inner.producer, {{loop.var, iteration}}))});
      };
      const Var early = loop.var.fresh(loop.var.name() + "_early");
      sides.consumer.push_back(
          stmt.with(For{early, {loop.range.min, around.stages - 1}, {fetch_at(early)}}));
      loop.body.push_back(fetch_at(loop.var + (around.stages - 1)));
    }
    append(sides.consumer, std::move(inner.before));
    sides.consumer.push_back(stmt.with(std::move(loop)));
    append(sides.consumer, std::move(inner.after));
  }

  const std::vector<LaunchAxis>& axes_;
  const BlockRoles roles_;
  const Expr is_first_;
  Expr rank_ = 0;           ///< Of the block in its cluster.
  std::vector<Var> apart_;  ///< What may differ between the blocks of a cluster.
  std::vector<std::pair<TileFetch, Stmt>> waiting_;  ///< The fetches that have no ring yet.
  RingKernel kernel_;
  Body prepared_;  ///< What the first thread does before the others start.
  int64_t maps_ = 0;
};

}  // namespace

bool has_finished_rings(const Stmt& launch) {
  const std::vector<Buffer> rings = ring_buffers(launch);
  return !rings.empty() && absl::c_all_of(rings, [](const Buffer& one) { return one.rank() == 1; });
}

RingKernel with_rings(const std::vector<LaunchAxis>& axes, const Body& body,
                      const BlockRoles& roles) {
  return RingBuilder(axes, roles).build(body);
}

}  // namespace loopwright::gpu
