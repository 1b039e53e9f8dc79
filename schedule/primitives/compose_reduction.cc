// The inverse of decompose_reduction. The first block moves down to the second, past nothing that
// it conflicts with. Each of its points then waits for the first step of the same point, which
// changes nothing if the points are independent.

#include <algorithm>

#include "ir/analysis/pointers.h"
#include "schedule/legality/block_nest.h"
#include "schedule/legality/dataflow.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/rewrite/nest.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

constexpr int64_t kMostEntries = 8;

/// The iterators of more than one value that `store` indexes by, in the order in which they occur.
std::vector<const BlockIter*> indexing_iterators(const Block& block, const Store& store) {
  std::vector<const BlockIter*> found;
  for (const Var& var : free_vars(store.buffer.load(store.indices))) {
    for (const BlockIter& iter : block.iters) {
      if (iter.var.same_as(var) && !iter.domain.extent.is_constant(1)) found.push_back(&iter);
    }
  }
  return found;
}

/// The body of `first` in terms of the iterators of `second`, whose others become reduce iterators.
/// A last, short iterator that `second` lacks, as over the entries of a top-k, becomes a loop.
Body match_points(const Block& first, Block& second) {
  const Store* start = first.body.empty() ? nullptr : first.body.back().as<Store>();
  const Store* update = nullptr;
  for (const Stmt& root : second.body) {
    walk(root, [&](const Stmt& stmt) {
      const Store* store = stmt.as<Store>();
      if (store != nullptr && start != nullptr && store->buffer == start->buffer) update = store;
    });
  }
  if (update == nullptr || !first.init.empty()) {
    throw refusal("needs block \"{}\" to end with a store to a buffer that block \"{}\" updates",
                  first.name, second.name);
  }
  std::vector<const BlockIter*> from = indexing_iterators(first, *start);
  const std::vector<const BlockIter*> to = indexing_iterators(second, *update);
  Substitution values;
  Body init = first.body;
  if (from.size() == to.size() + 1 && from.back()->domain.min.as_int() &&
      from.back()->domain.extent.as_int().value_or(kMostEntries + 1) <= kMostEntries) {
    const BlockIter& entries = *from.back();
    const Var entry = entries.var.fresh(entries.var.name());
    values.emplace_back(entries.var, entry);
    init = {init.back().with(For{entry, entries.domain, init})};
    from.pop_back();
  }
  for (const BlockIter& iter : first.iters) {
    if (iter.domain.extent.is_constant(1)) values.emplace_back(iter.var, iter.domain.min);
  }
  for (size_t at = 0; at < std::min(from.size(), to.size()); ++at) {
    if (identical(from[at]->domain.min, to[at]->domain.min) &&
        identical(from[at]->domain.extent, to[at]->domain.extent)) {
      values.emplace_back(from[at]->var, to[at]->var);
    }
  }
  if (values.size() != first.iters.size() || from.size() != to.size()) {
    throw refusal("needs block \"{}\" to run once for each element that block \"{}\" updates",
                  first.name, second.name);
  }
  for (BlockIter& iter : second.iters) {
    if (iter.domain.extent.is_constant(1)) continue;
    const IterKind kind = contains(to, &std::as_const(iter)) ? IterKind::spatial : IterKind::reduce;
    if (kind != iter.kind && !second.init.empty())
      throw refusal("would change when the init of block \"{}\" runs", second.name);
    iter.kind = kind;
  }
  return substitute(init, values);
}

void check_may_move_down(const Function& function, const Stmt& nest, std::span<const Stmt> passed) {
  const Views views(function.root);
  const Effects effects = effects_of(nest, views);
  const Aliases outputs(function.root, views, effects.writes);
  const Aliases inputs(function.root, views, effects.reads);
  for (const Stmt& stmt : passed) {
    if (!outputs.used_by(stmt) && !inputs.written_by(stmt) &&
        !(stmt.contains(StmtKind::free) && inputs.used_by(stmt))) {
      continue;
    }
    throw refusal("would move the init past code that uses what it writes, or writes what it reads")
        .at(stmt.location());
  }
}

void compose_reduction(Call& call) {
  const Path first = call.block("init_block");
  const Path second = call.block("update_block");
  const size_t top = require_plain_nest(call.function, first);
  if (require_plain_nest(call.function, second) != top || shared_depth(first, second) != top)
    throw refusal("needs two blocks with loops of their own, in one body");
  const Position from = position_in(first[top - 1], first[top]);
  const Position to = position_in(second[top - 1], second[top]);
  if (&from.body != &to.body || from.index > to.index)
    throw refusal("needs block \"{}\" to come first, in the same body", block_at(first).name);
  for (const Path* path : {&first, &second}) {
    const Stmt& stmt = path->back();
    if (has_pointer(stmt) || block_at(*path).trusted ||
        (stmt.summary().flags & detail::Summary::kEffect) != 0 ||
        !children_of(stmt, StmtKind::block).empty()) {
      throw refusal("needs block \"{}\" to hold no call and no block", block_at(*path).name);
    }
  }
  check_may_move_down(call.function, first[top],
                      std::span(to.body).first(to.index).subspan(from.index + 1));

  Block block = block_at(second);
  const Body init = match_points(block_at(first), block);
  block.init.insert(block.init.begin(), init.begin(), init.end());
  block.reads = block.writes = std::nullopt;
  Body body = to.body;
  body[to.index] = replaced(std::span(second).subspan(top), {second.back().with(block)})[0];
  body.erase(body.begin() + static_cast<ptrdiff_t>(from.index));
  call.replace(std::span(second).first(top), {with_body_of(second[top - 1], second[top], body)});
  BlockNest(call.function, path_to(call.function.root, block.id), top).require_independent_points();
}

}  // namespace

std::vector<Primitive> declared_in_compose_reduction() {
  using enum ValueKind;
  return {
      {.name = "compose_reduction",
       .summary = "Makes one block the init of a later one, which updates its elements.",
       .parameters = {{"init_block", block}, {"update_block", block}},
       .run = compose_reduction},
  };
}

}  // namespace loopwright::primitives
