// With S stages, `for k: fetch(k); use(k); put(k)` becomes
//
//     for k in the first S - 1: start fetch(k)
//     for k: start fetch(k + S - 1); wait for fetch(k) and put(k - S); use(k); start put(k)
//     wait for every put
//
// where iteration k has slot k % S of each buffer that is fetched or put, and a tag for each slot.
// A circular buffer is widened instead. Without a copy engine a fetch is done when it starts, and a
// put stays as it is. Any other copy that an engine serves is waited for at once.

#include <fmt/core.h>

#include "arith/access/dependence.h"
#include "arith/access/facts.h"
#include "arith/access/pipeline.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/gpu/reshape.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/engine_copies.h"

namespace loopwright {
namespace {

/// The buffers that each engine has in flight.
using InFlight = std::vector<std::pair<const CopyEngine*, std::vector<Buffer>>>;

void add_in_flight(InFlight& all, const EngineCopy& copy) {
  auto found = std::ranges::find(all, copy.engine, &InFlight::value_type::first);
  if (found == all.end()) found = all.insert(all.end(), {copy.engine, {}});
  found->second.insert(found->second.end(), {copy.to, copy.from});
}

Body waits_for(const InFlight& all, const Expr& tag, const Stmt& place) {
  Body body;
  for (const auto& [engine, buffers] : all)
    append(body, wait_for_copies(*engine, tag, buffers, place.location()));
  return body;
}

/// A call that fails a check ends there, and must leave nothing in flight.
bool may_stop_early(const Stmt& loop) {
  return (loop.summary().flags & detail::Summary::kCheck) != 0;
}

/// The temporaries that the loop declares and reaches by indices alone.
std::vector<Buffer> indexed_temporaries(const Stmt& stmt) {
  std::vector<Buffer> own;
  for (const Stmt& child : stmt.as<For>()->body) {
    const Alloc* alloc = child.as<Alloc>();
    if (alloc != nullptr && alloc->storage == Storage::scoped &&
        is_indexed_only(stmt, alloc->buffer)) {
      own.push_back(alloc->buffer);
    }
  }
  return own;
}

class CopyPipeliner {
 public:
  CopyPipeliner(const Function& function, PassContext& context)
      : function_(function), context_(context), views_(function.root), analyzer_(function) {}

  Stmt run() {
    const Stmt root = visit(function_.root)[0];
    return map_buffers(root, [&](const Buffer& buffer) {
      return widened_.contains(buffer) ? widened_.at(buffer) : buffer;
    });
  }

 private:
  Body visit(const Stmt& stmt) {
    if (const EngineCopy copy = served_copy(stmt); copy.engine != nullptr) {
      Body body = start_copy(analyzer_, stmt, *copy.engine, 0);
      append(body, wait_for_copies(*copy.engine, 0, {copy.to, copy.from}, stmt.location()));
      return body;
    }
    if (const For* loop = stmt.as<For>(); loop != nullptr && loop->marks.pipeline_stages > 1) {
      if (std::optional<Body> overlapped = pipeline(stmt)) return *std::move(overlapped);
    }
    return {map_with_facts(analyzer_, stmt, [&](const Stmt& child) { return visit(child); })};
  }

  /// Nothing orders the transfers in flight, so they must write no element twice.
  EngineCopy served_copy(const Stmt& stmt) {
    const EngineCopy copy = engine_copy_of(stmt, context_.target);
    const bool is_served = copy.engine != nullptr && !views_.find(copy.to) &&
                           !views_.find(copy.from) && is_written_once(stmt, copy.to);
    return is_served ? copy : EngineCopy();
  }

  /// And never read.
  bool is_written_once(const Stmt& stmt, const Buffer& buffer) {
    const std::vector<Access> accesses = collect_accesses({stmt}, views_, buffer);
    return accesses.size() == 1 && !find_conflict(analyzer_, accesses[0], accesses[0],
                                                  [](const Access& a, const Access& b) {
                                                    return earlier_iteration(a, b, a.loops.size());
                                                  });
  }

  std::optional<Body> pipeline(const Stmt& stmt) {
    const For& loop = *stmt.as<For>();
    const std::vector<Buffer> own = indexed_temporaries(stmt);
    const bool on_gpu = context_.target.is_gpu();
    const auto is_shared = [](const Buffer& buffer) {
      return buffer.scope().kind() == Scope::Kind::shared;
    };
    // That is for pipeline_loops, once the threads are known.
    if (on_gpu && std::ranges::any_of(effects_of(stmt, views_).writes, is_shared))
      return std::nullopt;
    const int64_t stages = std::min({loop.marks.pipeline_stages, kMaxPipelineStages,
                                     loop.range.extent.as_int().value_or(kMaxPipelineStages)});
    if (stages < 2) return std::nullopt;
    const std::vector<Ring> rings = rings_around(stmt, stages - 1);
    std::vector<Buffer> staged = own;
    for (const Ring& ring : rings) staged.push_back(ring.buffer);
    Fetches fetches = leading_fetches(stmt, views_, staged, FetchScopes::any);
    const bool in_order = loop.kind == LoopKind::serial || loop.kind == LoopKind::unrolled;
    if (in_order && loop.range.min.is_pure() && loop.range.extent.is_pure() &&
        !fetches.statements.empty()) {
      for (const Ring& ring : rings) widen(ring, fetches);
      return overlap(stmt, fetches, own, stages);
    }
    if (!on_gpu) {
      context_.remark(fmt::format("loop {} is not pipelined: {}", loop.var.name(),
                                  fetches.statements.empty() || !in_order
                                      ? "it fills no buffer of its own that can run ahead"
                                      : "its range is read from data"),
                      stmt.location());
    }
    return std::nullopt;
  }

  /// The loop may have been rewritten, and is proved as it is now.
  std::vector<Ring> rings_around(const Stmt& stmt, int64_t ahead) const {
    const Var& var = stmt.as<For>()->var;
    const Path original = path_to(function_.root, var);
    if (original.empty()) return {};
    std::vector<Ring> rings =
        rings_of(function_, views_, path_to(replace_at(original, {stmt}), var), ahead);
    const std::vector<Buffer> declared = allocated_in(function_.root);
    std::erase_if(rings, [&](const Ring& ring) {
      return !is_among(ring.buffer, declared) || is_among(ring.buffer, allocated_in(stmt));
    });
    return rings;
  }

  /// A ring that is fetched needs no slots, only room for what comes early.
  void widen(const Ring& ring, Fetches& fetches) {
    if (std::erase(fetches.buffers, ring.buffer) == 0) return;
    BufferInfo info = ring.buffer.info();
    info.shape[ring.dimension] = ring.width;
    const Buffer& wide = widened_[ring.buffer] = Buffer(std::move(info));
    const auto wrap = [&](std::span<const Expr> old) {
      std::vector<Expr> indices(old.begin(), old.end());
      indices[ring.dimension] = old[ring.dimension].operand(0) % ring.width;
      return indices;
    };
    for (Body* part : {&fetches.statements, &fetches.rest}) {
      for (Stmt& stmt : *part) stmt = redirect_accesses(stmt, ring.buffer, wide, wrap);
      *part = rewrite(*part, [&](const Stmt& stmt) -> Body {
        if (stmt.kind() != StmtKind::block || !uses(stmt, ring.buffer)) return {stmt};
        Block block = *stmt.as<Block>();
        for (auto* regions : {&block.reads, &block.writes}) {
          if (*regions)
            std::ranges::replace((**regions), ring.buffer, Region::whole(wide), &Region::buffer);
        }
        return {stmt.with(std::move(block))};
      });
    }
  }

  /// Whether a statement of `rest` copies out a buffer that nothing uses afterwards, to elements
  /// that nothing else in the loop touches.
  bool is_put(const Stmt& stmt, const Fetches& fetches, size_t at, const std::vector<Buffer>& own) {
    const Body& rest = fetches.rest;
    const EngineCopy copy = served_copy(rest[at]);
    if (copy.engine == nullptr || may_stop_early(stmt) || !is_among(copy.from, own) ||
        is_among(copy.from, fetches.buffers) || is_among(copy.to, allocated_in(stmt)) ||
        effects_of(stmt, views_).calls_extern) {
      return false;
    }
    for (size_t later = at + 1; later < rest.size(); ++later) {
      if (uses(rest[later], copy.from)) return false;
    }
    return is_written_once(stmt, copy.to);
  }

  /// Starts the copies in `stmt`. It holds guards and fetches, none of which reads another's
  /// result.
  Body start_all(const Stmt& stmt, const Expr& tag, InFlight& in_flight) {
    if (const EngineCopy copy = served_copy(stmt); copy.engine != nullptr) {
      add_in_flight(in_flight, copy);
      return start_copy(analyzer_, stmt, *copy.engine, tag);
    }
    if (stmt.kind() != StmtKind::branch) return visit(stmt);
    const auto writes_alone = [&](const Stmt& child) {
      return std::ranges::all_of(effects_of(child, views_).writes, [&](const Buffer& buffer) {
        return collect_accesses({stmt}, views_, buffer).size() == 1;
      });
    };
    return {map_with_facts(analyzer_, stmt, [&](const Stmt& child) {
      return writes_alone(child) ? start_all(child, tag, in_flight) : visit(child);
    })};
  }

  Body overlap(const Stmt& stmt, const Fetches& fetches, const std::vector<Buffer>& own,
               int64_t stages) {
    For loop = *stmt.as<For>();
    loop.marks.pipeline_stages = 1;
    const Expr slot = loop.var % stages;
    const int64_t fetch_tags = next_tag_;
    const int64_t put_tags = fetch_tags + stages;
    next_tag_ += 2 * stages;

    std::vector<Buffer> slotted = fetches.buffers;
    std::vector<bool> puts;
    Body use;
    for (size_t at = 0; at < fetches.rest.size(); ++at) {
      if (is_put(stmt, fetches, at, own))
        slotted.push_back(engine_copy_of(fetches.rest[at], context_.target).from);
    }
    for (size_t at = 0; at < fetches.rest.size(); ++at) {
      const Alloc* alloc = fetches.rest[at].as<Alloc>();
      if (alloc != nullptr && is_among(alloc->buffer, slotted)) continue;
      use.push_back(fetches.rest[at]);
      puts.push_back(is_put(stmt, fetches, at, own));
    }
    Body result;
    Body fetch = fetches.statements;
    for (const Buffer& buffer : slotted) {
      const Buffer slots = gpu::with_dimensions(buffer, {stages});
      result.push_back(stmt.with(Alloc{slots}));
      for (Body* part : {&fetch, &use})
        *part = gpu::with_leading_indices(*part, buffer, slots, {slot});
    }

    InFlight fetched;
    InFlight put;
    {
      const Analyzer::Frame frame(analyzer_);
      analyzer_.bind(loop.var, loop.range);
      fetch = flat_map(analyzer_, fetch, [&](const Stmt& one) {
        return may_stop_early(stmt) ? visit(one) : start_all(one, fetch_tags + slot, fetched);
      });
      size_t at = 0;
      use = flat_map(analyzer_, use, [&](const Stmt& one) {
        return puts[at++] ? start_all(one, put_tags + slot, put) : visit(one);
      });
    }
    next_tag_ = fetch_tags;

    const auto fetch_at = [&](const Expr& iteration) {
      return Stmt(If{iteration < loop.range.min + loop.range.extent,
                     duplicate(substitute(fetch, {{loop.var, iteration}}))},
                  stmt.location());
    };
    const Var early = loop.var.fresh(loop.var.name() + "_early");
    result.push_back(stmt.with(For{early, {loop.range.min, stages - 1}, {fetch_at(early)}}));
    loop.body = {fetch_at(loop.var + (stages - 1))};
    append(loop.body, waits_for(fetched, fetch_tags + slot, stmt));
    append(loop.body, waits_for(put, put_tags + slot, stmt));
    append(loop.body, std::move(use));
    const Var late = loop.var.fresh(loop.var.name() + "_late");
    result.push_back(stmt.with(std::move(loop)));
    if (!put.empty())
      result.push_back(stmt.with(For{late, {0, stages}, waits_for(put, put_tags + late, stmt)}));
    return result;
  }

  const Function& function_;
  PassContext& context_;
  Views views_;
  Analyzer analyzer_;
  std::unordered_map<Buffer, Buffer> widened_;
  int64_t next_tag_ = 1;  ///< 0 is for the copies that are waited for at once.
};

}  // namespace

Function pipeline_copies(const Function& function, PassContext& context) {
  bool has_work = !context.target.copy_engines().empty();
  walk_pruned(function.root, [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    has_work = has_work || (loop != nullptr && loop->marks.pipeline_stages > 1);
    return !has_work && stmt.contains(StmtKind::loop);
  });
  if (!has_work) return function;
  Function result = function;
  result.root = CopyPipeliner(function, context).run();
  return result;
}

}  // namespace loopwright
