#include "auto/analysis/irregular.h"

#include <algorithm>

#include "arith/access/dependence.h"
#include "arith/reducer/reducer.h"
#include "auto/analysis/steps.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/plain_nest.h"

namespace loopwright::automatic {
namespace {

int64_t capped_product(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::min(static_cast<double>(a) * static_cast<double>(b), 1e12));
}

bool is_from_data(const Access& access, const Expr& index) {
  return std::ranges::any_of(access.unknowns, [&](const Var& var) { return uses(index, var); });
}

bool is_picked_by_data(const Access& access) {
  return std::ranges::any_of(access.indices,
                             [&](const Expr& index) { return is_from_data(access, index); });
}

/// Whether `read` looks back along a loop, or at a running value that another write follows.
bool goes_on_from(const Access& read, const Access& write, std::span<const Access> accesses) {
  for (size_t at = 0; at < write.indices.size(); ++at) {
    if (!identical(read.indices[at], write.indices[at]) && !write.indices[at].as_int()) return true;
  }
  const auto moves = [](const Access& access, const Var& var) {
    return std::ranges::any_of(access.indices, [&](const Expr& index) { return uses(index, var); });
  };
  return std::ranges::any_of(accesses, [&](const Access& other) {
    const auto is_ahead = [&](const AccessLoop& loop) {
      return !moves(write, loop.var) && (moves(other, loop.var) || is_picked_by_data(other));
    };
    return other.write && other.buffer != write.buffer &&
           std::ranges::any_of(other.loops, is_ahead);
  });
}

/// What the block would be if its loops turn out to carry conflicts. This needs no solver.
std::optional<Irregular::Kind> likely_kind(std::span<const Access> accesses) {
  bool recurs = false, reads_output = false, all_update = true, may_collide = false, picks = false;
  for (const Access& write : accesses) {
    if (!write.write || write.in_init) continue;
    all_update = all_update && write.reduction;
    picks = picks || is_picked_by_data(write);
    may_collide = may_collide || std::ranges::any_of(write.indices, [](const Expr& index) {
                    return !index.operands().empty();
                  });
    for (const Access& read : accesses) {
      if (read.write || read.buffer != write.buffer) continue;
      reads_output = true;
      recurs = recurs || (!is_picked_by_data(write) && goes_on_from(read, write, accesses));
    }
  }
  if (recurs) return Irregular::Kind::scan;
  if (std::ranges::any_of(accesses, &Access::in_init)) return std::nullopt;
  if (all_update && (picks || may_collide)) return Irregular::Kind::updates;
  return picks && !reads_output ? std::optional(Irregular::Kind::writes) : std::nullopt;
}

}  // namespace

std::vector<LoopRef> Irregular::loops_that(bool carry) const {
  std::vector<LoopRef> some;
  for (const Loop& one : loops) {
    if (one.carries == carry) some.push_back(one.loop);
  }
  return some;
}

int64_t Irregular::points(bool carry) const {
  int64_t count = 1;
  for (const Loop& one : loops) count = capped_product(count, one.carries == carry ? one.size : 1);
  return count;
}

std::optional<Irregular> as_irregular(const Planner& planner, const BlockRef& block) {
  const std::shared_ptr<const Function> function = around(planner.schedule, block);
  const Path path = find_path(*function, block);
  if (path.size() < 3) return std::nullopt;
  const size_t top = perfect_nest_depth(path);
  const auto is_scheduled = [](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    return loop != nullptr && (loop->kind != LoopKind::serial || loop->is_tagged());
  };
  if (top + 1 == path.size() || std::ranges::any_of(path, is_scheduled)) return std::nullopt;
  const std::vector<Access> accesses = collect_accesses(*function, {path[top]});
  const std::optional<Irregular::Kind> kind = likely_kind(accesses);
  if (!kind || path.back().contains(StmtKind::loop)) return std::nullopt;

  const Access* write = nullptr;
  Irregular nest{*kind};
  for (const Access& access : accesses) {
    nest.element_bytes = std::max(nest.element_bytes, size_of(access.buffer.dtype()));
    const bool is_better = write == nullptr || access.buffer.rank() > write->buffer.rank() ||
                           (write->reduction && !access.reduction);
    if (access.write && !access.in_init && is_better) write = &access;
  }
  if (write == nullptr) return std::nullopt;
  nest.output = write->buffer;
  bool moves_with_conflicts = is_picked_by_data(*write);
  std::vector<Var> carrying;
  for (size_t at = top; at + 1 < path.size(); ++at) {
    const For& loop = *path[at].as<For>();
    const bool carries = carried_conflict(*function, std::span(path).first(at + 1)).has_value();
    nest.loops.push_back({LoopRef(loop.var), loop.range.extent,
                          estimate(loop.range.extent, planner.hints), carries,
                          !write->indices.empty() && uses(write->indices.back(), loop.var)});
    if (carries) carrying.push_back(loop.var);
  }
  for (size_t at = 0; at < write->indices.size(); ++at) {
    const Expr& index = write->indices[at];
    const bool moves =
        std::ranges::any_of(carrying, [&](const Var& var) { return uses(index, var); });
    moves_with_conflicts = moves_with_conflicts || moves;
    if (moves || is_from_data(*write, index))
      nest.table = capped_product(nest.table, estimate(nest.output.shape()[at], planner.hints));
  }
  const bool is_scan = *kind == Irregular::Kind::scan;
  if (carrying.empty() || (is_scan ? carrying.size() > 1 : !moves_with_conflicts))
    return std::nullopt;
  return nest;
}

void put_conflicts_inside(Schedule& schedule, const Irregular& nest) {
  if (std::ranges::is_sorted(nest.loops, {}, &Irregular::Loop::carries)) return;
  std::vector<LoopRef> order = nest.loops_that(false);
  std::ranges::copy(nest.loops_that(true), std::back_inserter(order));
  schedule.reorder(order);
}

void require_fine_rounding(const Schedule& schedule, const BlockRef& block) {
  walk(Block{.body = schedule.get(block).body}, [](const Stmt& stmt) {
    const Store* store = stmt.as<Store>();
    if (store == nullptr || !is_float(store->value.dtype()) || size_of(store->value.dtype()) > 2)
      return;
    const std::optional<Op> op = reduction_of(*store, Views());
    if (op == Op::add || op == Op::mul) {
      throw Error(ErrorCode::refused,
                  "in another order, a sum of 16-bit floats would round too differently");
    }
  });
}

}  // namespace loopwright::automatic
