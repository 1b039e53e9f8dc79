#include "schedule/legality/formula.h"

#include <algorithm>

#include "arith/access/access.h"
#include "arith/reducer/reducer.h"
#include "arith/reducer/repair.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "schedule/legality/definition.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

/// What `next` combines with `element` by `op`.
Expr term_beside(const Expr& next, const Expr& element, Op op) {
  const size_t side = uses(next.operand(0), element.buffer()) ? 0 : 1;
  if (next.op() == Op::cast) throw refusal("cannot follow {} through a cast", to_string(element));
  const Expr other = next.op() == Op::sub ? -next.operand(1) : next.operand(1 - side);
  if (identical(next.operand(side), element)) return other;
  return apply_op(op, {term_beside(next.operand(side), element, op), other});
}

/// A store under a condition gives the element what it holds wherever that fails.
Store assignment_in(const Body& body, const std::string& block) {
  const If* branch = body.size() == 1 ? body[0].as<If>() : nullptr;
  if (branch == nullptr || !branch->else_body.empty() || branch->condition.has_effect())
    return only_store(body, block);
  Store store = assignment_in(branch->then_body, block);
  store.value = if_then_else(branch->condition, store.value, store.buffer.load(store.indices));
  return store;
}

}  // namespace

Formula formula_of(const Stmt& stmt, const Views& views) {
  const Block& block = *stmt.as<Block>();
  const auto reduces = [](const BlockIter& iter) { return iter.kind == IterKind::reduce; };
  if (block.trusted || has_pointer(stmt) || effects_of(stmt, views).calls_extern)
    throw refusal("cannot see all that block \"{}\" does", block.name);
  if (block.init.empty() && std::ranges::any_of(block.iters, reduces)) {
    throw refusal("needs block \"{}\" to have an init", block.name)
        .with_help("compose_reduction gives it one");
  }
  if (block.init.empty()) {
    const Store store = assignment_in(block.body, block.name);
    // In place, only a point's own element is sure to hold its value from before the block.
    walk(store.value, [&](const Expr& load) {
      if (load.op() != Op::load || views.owner(load.buffer()) != views.owner(store.buffer) ||
          identical(load, store.buffer.load(store.indices))) {
        return;
      }
      throw refusal("needs the points of block \"{}\" to be independent, and it reads {}",
                    block.name, to_string(load));
    });
    return {store};
  }

  const Reducer reducer = analyse_reducer(block, views);
  const Accumulator& one = reducer.accumulators[0];
  const std::span<const Expr> indices = one.element.operands();
  Store store = {one.element.buffer(), {indices.begin(), indices.end()}, one.next};
  const std::optional<Op> op = reduction_of(store, views);
  const Store init = only_store(block.init, block.name);
  if (reducer.accumulators.size() != 1 || !op || is_storage(store.buffer.dtype()) ||
      !identical(init.buffer.load(init.indices), one.element) ||
      contains(effects_of(Evaluate{init.value}, views).reads, views.owner(store.buffer))) {
    throw refusal("needs block \"{}\" to be a plain sum, product, min or max", block.name);
  }
  const Expr nothing = start_of_part(*op, init.value);
  store.value = if_then_else(reducer.guard, term_beside(one.next, one.element, *op), nothing);
  Substitution first;
  for (const BlockIter& iter : block.iters) {
    if (reduces(iter)) first.emplace_back(iter.var, iter.domain.min);
  }
  return {store, op, substitute(init.value, first)};
}

bool fills_by_iterators(const Block& block, const Store& store) {
  std::vector<Expr> left = store.indices;
  for (const BlockIter& iter : block.iters) {
    if (iter.kind == IterKind::reduce) continue;
    const auto index = std::ranges::find_if(left, [&](auto& one) { return one.same_as(iter.var); });
    if (index == left.end() && iter.domain.extent.is_constant(1)) continue;
    if (index == left.end() || !iter.domain.min.is_constant(0) ||
        !identical(iter.domain.extent, store.buffer.shape()[index - left.begin()])) {
      return false;
    }
    *index = 0;
  }
  for (size_t at = 0; at < left.size(); ++at) {
    const bool is_replaced = !left[at].same_as(store.indices[at]);
    if (!is_replaced && !(left[at].is_constant(0) && store.buffer.shape()[at].is_constant(1)))
      return false;
  }
  return true;
}

}  // namespace loopwright
