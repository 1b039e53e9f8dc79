// With S stages, `for k: fetch(k); use(k)` becomes
//
//     for k in the first S - 1: fetch(k); commit
//     for k: wait until S - 2 groups are left; barrier; fetch(k + S - 1); commit; use(k)
//
// where iteration k has slot k % S of each fetched buffer. A fetch past the end is skipped, but its
// group is committed, so the wait always ends group k. The one barrier both publishes slot k, and
// frees the slot of k - 1 for the next fetch.

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include <bit>

#include "arith/access/dependence.h"
#include "arith/access/facts.h"
#include "arith/access/pipeline.h"
#include "ir/instructions/warpgroup_calls.h"
#include "ir/operators.h"
#include "transforms/gpu/nest.h"
#include "transforms/gpu/passes.h"
#include "transforms/gpu/reshape.h"
#include "transforms/gpu/uniform.h"
#include "transforms/gpu/unproved.h"

namespace loopwright::gpu {
namespace {

/// Null if the target has none.
const IntrinsicInfo* async_copy_of(const PassContext& context) {
  return intrinsic_for(IntrinsicKind::async_copy, context.target.gpu_machine());
}

class Pipeliner {
 public:
  Pipeliner(const Function& function, PassContext& context)
      : context_(context),
        views_(function.root),
        analyzer_(function),
        copy_(async_copy_of(context)) {}

  Body visit(const Stmt& original) {
    if (original.kind() == StmtKind::launch) enter_kernel(original);
    if (!original.contains(StmtKind::loop)) return {original};
    const For* loop = original.as<For>();
    const bool uniform = loop != nullptr && uniform_.holds(loop->var);
    const Stmt stmt =
        map_with_facts(analyzer_, original, [&](const Stmt& child) { return visit(child); });
    if (original.kind() == StmtKind::launch) axes_.clear();
    if (loop == nullptr || loop->marks.pipeline_stages == 1) return {stmt};
    For plain = *stmt.as<For>();
    const int64_t stages = std::exchange(plain.marks.pipeline_stages, 1);
    const int64_t useful =
        std::min(kMaxPipelineStages, plain.range.extent.as_int().value_or(kMaxPipelineStages));
    return pipeline(stmt.with(std::move(plain)), std::min(stages, useful), uniform);
  }

 private:
  void enter_kernel(const Stmt& launch) {
    axes_ = launch.as<Launch>()->axes;
    uniform_ = Uniformity(launch);
  }

  Body pipeline(const Stmt& stmt, int64_t stages, bool uniform) {
    if (stages < 2) return {stmt};
    const For& loop = *stmt.as<For>();
    std::vector<Buffer> own;
    for (const Stmt& child : loop.body) {
      const Alloc* alloc = child.as<Alloc>();
      if (alloc != nullptr && is_indexed_only(stmt, alloc->buffer)) own.push_back(alloc->buffer);
    }
    const Fetches fetches = leading_fetches(stmt, views_, own);
    const bool in_order = loop.kind == LoopKind::serial || loop.kind == LoopKind::unrolled;
    if (!axes_.empty() && uniform && in_order && !fetches.statements.empty()) {
      return overlap(stmt, fetches, stages);
    }
    context_.remark(fmt::format("loop {} is not pipelined: {}", loop.var.name(),
                                uniform ? "it fills no shared buffer of its own that can run ahead"
                                        : "its range may differ between threads"),
                    stmt.location());
    return {stmt};
  }

  Body overlap(const Stmt& stmt, const Fetches& fetches, int64_t stages) {
    For loop = *stmt.as<For>();
    Body fetch = fetches.statements;
    Body use = fetches.rest;
    std::erase_if(use, [&](const Stmt& child) {
      const Alloc* alloc = child.as<Alloc>();
      return alloc != nullptr && absl::c_linear_search(fetches.buffers, alloc->buffer);
    });
    Body result;
    for (Expr* bound : {&loop.range.min, &loop.range.extent})
      *bound = with_saved_loads(*bound, stmt, result);
    for (const Buffer& buffer : fetches.buffers) {
      const bool in_flight = copy_ != nullptr && is_written_once(loop, fetches.statements, buffer);
      const Buffer slots = with_dimensions(
          in_flight ? with_scope(buffer, Scope(Scope::Role::in_flight)) : buffer, {stages});
      result.push_back(stmt.with(Alloc{slots}));
      for (Body* part : {&fetch, &use}) {
        *part = with_leading_indices(*part, buffer, slots, {loop.var % stages});
      }
    }
    const auto fetch_at = [&](const Expr& iteration) {
      Body body = guarded(iteration < loop.range.min + loop.range.extent,
                          duplicate(substitute(fetch, {{loop.var, iteration}})), stmt.location());
      if (copy_ != nullptr) body.push_back(call_statement(stmt, copy_->completion->commit));
      return body;
    };
    const Var early = loop.var.fresh(loop.var.name() + "_early");
    result.push_back(
        stmt.with(For{early, {loop.range.min, stages - 1}, fetch_at(early), LoopKind::unrolled}));
    loop.body.clear();
    if (copy_ != nullptr)
      loop.body.push_back(call_statement(stmt, copy_->completion->wait, {stages - 2}));
    loop.body.push_back(call_statement(stmt, intrinsic_for(IntrinsicKind::barrier).name));
    append(loop.body, fetch_at(loop.var + (stages - 1)));
    append(loop.body, std::move(use));
    result.push_back(stmt.with(std::move(loop)));
    return result;
  }

  /// Whether one fetch writes no element twice. Nothing orders two copies that are in flight.
  bool is_written_once(const For& loop, const Body& fetch, const Buffer& buffer) {
    const Analyzer::Frame frame(analyzer_);
    analyzer_.bind(loop.var, loop.range);
    std::vector<Access> writes = collect_accesses(fetch, views_, buffer);
    if (writes.size() != 1) return false;
    Access& write = writes[0];
    for (const LaunchAxis& axis : axes_) {
      if (is_thread_axis(axis.thread))
        write.loops.insert(write.loops.begin(), {axis.var, {0, axis.extent}});
    }
    return !find_conflict(analyzer_, write, write, [](const Access& first, const Access& second) {
      return earlier_iteration(first, second, first.loops.size());
    });
  }

  PassContext& context_;
  Views views_;
  Analyzer analyzer_;
  const IntrinsicInfo* copy_;
  std::vector<LaunchAxis> axes_;  ///< Of the kernel around; none in host code.
  Uniformity uniform_;
};

/// The first element of an access that one copy can move. The vectorizer has proved a contiguous
/// access to be aligned.
std::optional<Expr> contiguous_start(const Expr& index) {
  if (index.type().lanes == 1) return index;
  if (index.op() == Op::ramp && index.operand(1).is_constant(1)) return index.operand(0);
  return std::nullopt;
}

bool is_zero_bits(const Expr& value) {
  if (value.op() == Op::broadcast) return is_zero_bits(value.operand(0));
  return identical(value, constant(value.dtype(), 0));
}

/// A pure condition, or the check of an index from global memory.
bool can_guard_a_copy(const Expr& condition, const Views& views) {
  bool can = (condition.summary().flags & detail::Summary::kCheck) != 0 && !condition.has_effect();
  walk(condition, [&](const Expr& node) {
    can &=
        node.op() != Op::load || views.owner(node.buffer()).scope().kind() == Scope::Kind::global;
  });
  return can || condition.is_pure();
}

Stmt as_async_copy(const Stmt& stmt, const Views& views, const IntrinsicInfo& copy) {
  const Store* store = stmt.as<Store>();
  if (store == nullptr || store->buffer.scope().role() != Scope::Role::in_flight) return stmt;
  const Expr& value = store->value;
  Expr load = value;
  Expr taken = bool_constant(true);
  while (load.op() == Op::if_then_else && load.operand(0).type().lanes == 1 &&
         can_guard_a_copy(load.operand(0), views) && is_zero_bits(load.operand(2))) {
    taken = taken && load.operand(0);
    load = Expr(load.operand(1));
  }
  const int bytes = value.type().lanes * size_of(value.dtype());
  const IntrinsicInfo::Transfer& moved = *copy.transfer;
  if (load.op() != Op::load || is_packed(value.dtype()) || bytes < moved.least_bytes ||
      bytes > moved.most_bytes || !std::has_single_bit(static_cast<unsigned>(bytes)) ||
      views.owner(load.buffer()).scope().kind() != moved.from) {
    return stmt;
  }
  const std::optional<Expr> to = contiguous_start(store->indices[0]);
  const std::optional<Expr> from = contiguous_start(load.operand(0));
  if (!to || !from) return stmt;
  // An address that is not read may be anything, and is cheaper without a condition.
  const Expr source = from->is_pure() ? *from : if_then_else(taken, *from, 0);
  return call_statement(
      stmt, copy.name,
      {bytes, address_of(store->buffer, {*to}), address_of(load.buffer(), {source}), taken});
}

}  // namespace

Function pipeline_loops(const Function& function, PassContext& context) {
  Function result = without_role(function, Scope::Role::in_flight);
  result.root = Pipeliner(result, context).visit(result.root)[0];
  return result;
}

Function start_async_copies(const Function& function, PassContext& context) {
  const IntrinsicInfo* copy = async_copy_of(context);
  if (copy == nullptr) return function;
  const Views views(function.root);
  return function.with_body(rewrite(
      function.body(), [&](const Stmt& stmt) { return Body{as_async_copy(stmt, views, *copy)}; }));
}

}  // namespace loopwright::gpu
