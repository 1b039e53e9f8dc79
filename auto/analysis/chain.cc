#include "auto/analysis/chain.h"

#include <algorithm>
#include <set>

#include "arith/reducer/idle_steps.h"
#include "auto/analysis/chain_search.h"
#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "ir/operators.h"
#include "schedule/legality/fold_chain.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

/// Gives a fold one reduced iterator, and if `follows_store` a block its store's indices as its
/// spatial ones.
void respell(Schedule& schedule, const ChainMember& entry, bool follows_store) {
  const Block& block = *entry.block.as<Block>();
  const std::vector<BlockIter> reduced = reduced_iterators(block);
  const std::vector<Expr>& indices = entry.formula->store.indices;
  const bool joins_steps = entry.is_fold && reduced.size() > 1;
  follows_store = follows_store && std::ranges::any_of(indices, [](const Expr& index) {
                    return !index.operands().empty();
                  });
  if (!joins_steps && !follows_store) return;
  std::vector<Expr> layout = follows_store ? indices : std::vector<Expr>();
  for (const BlockIter& iter : block.iters) {
    if (!follows_store && iter.kind != IterKind::reduce) layout.push_back(iter.var);
  }
  Expr joined = 0;
  for (const BlockIter& iter : reduced) {
    joined = joined * iter.domain.extent + (iter.var - iter.domain.min);
    if (!joins_steps) layout.push_back(iter.var);
  }
  if (joins_steps) layout.push_back(joined);
  remap_iterators(schedule, by_name(schedule, BlockRef(block)), std::move(layout));
}

/// The terms of a chain, over the iterators of its last block.
struct ChainTerms {
  std::vector<Expr> earlier;
  Expr last;
  std::vector<StepReduction> scores;
  bool is_masked = false;
};

/// Throws what fuse_reductions would.
ChainTerms terms_of(const Schedule& schedule, const Chain& chain) {
  const Function& function = schedule.function();
  const Views views(function.root);
  std::vector<Path> earlier;
  for (const BlockRef& block : chain.earlier) earlier.push_back(require_path(function, block));
  const FoldChain read(function, views, require_path(function, chain.last.block), earlier);
  const IdleSteps idle = idle_steps(derive_repair(read.folds(), read.varying(), true));
  ChainTerms terms = {.last = read.folds().back().term,
                      .is_masked = !idle.condition.is_constant(0)};
  terms.scores = read.step_reductions();
  for (const StepReduction& scores : terms.scores) terms.earlier.push_back(scores.fold.term);
  for (const Fold& fold : std::span(read.folds()).first(read.folds().size() - 1))
    terms.earlier.push_back(fold.term);
  return terms;
}

/// Splits the spatial axes that the scores' indices divide. False if there are none.
bool split_packed_heads(Schedule& schedule, const Pattern& last, const Expr& scores) {
  std::vector<Expr> layout;
  for (const Axis& axis : last.axes) {
    std::set<int64_t, std::greater<>> divisors;
    walk(scores, [&](const Expr& load) {
      if (load.op() != Op::load) return;
      walk(load, [&](const Expr& node) {
        if (node.op() != Op::floordiv && node.op() != Op::floormod) return;
        const bool is_nested = node.operand(0).op() == Op::floordiv;
        const Expr& whole = is_nested ? node.operand(0).operand(0) : node.operand(0);
        const Expr unit = is_nested ? node.operand(0).operand(1) : Expr(1);
        if (whole.same_as(axis.var)) divisors.insert((unit * node.operand(1)).as_int().value_or(1));
      });
    });
    Expr rest = axis.var;
    int64_t size = axis.is_constant() && !axis.reduces ? axis.size : 1;
    for (const int64_t divisor : divisors) {
      if (divisor <= 1 || divisor >= size || size % divisor != 0) continue;
      layout.push_back(rest / divisor);
      rest = axis.var % divisor;
      size = divisor;
    }
    layout.push_back(rest);
  }
  if (layout.size() == last.axes.size()) return false;
  remap_iterators(schedule, last.block, std::move(layout));
  return true;
}

void assign_roles(Chain& chain, const ChainTerms& terms, const Sizes& hints) {
  const std::vector<Axis>& axes = chain.last.axes;
  chain.key = chain.last.reduced_axes().front();
  chain.is_masked = terms.is_masked;
  std::vector<Var> of_operands;
  for (const StepReduction& scores : terms.scores) {
    Expr steps = 1;
    for (const auto& [var, range] : scores.axes) {
      of_operands.push_back(var);
      steps = steps * range.extent;
    }
    chain.depth += estimate(steps, hints);
  }
  std::vector<size_t> others;
  for (const size_t axis : chain.last.spatial_axes()) {
    const auto has_it = [&](const Expr& term) { return uses(term, axes[axis].var); };
    const bool is_column = axes[axis].size > 1 && std::ranges::none_of(terms.earlier, has_it);
    (is_column ? chain.columns : others).push_back(axis);
    if (is_column) of_operands.push_back(axes[axis].var);
  }
  std::vector<Expr> all = terms.earlier;
  all.push_back(terms.last);
  for (const size_t axis : others) {
    bool is_batch = false;
    for (const Expr& term : all) {
      walk(term, [&](const Expr& load) {
        const auto has_it = [&](const Var& var) { return uses(load, var); };
        is_batch |= load.op() == Op::load && has_it(axes[axis].var) &&
                    has_it(axes[chain.key].var) && std::ranges::any_of(of_operands, has_it);
      });
    }
    (is_batch ? chain.batch : chain.rows).push_back(axis);
  }
}

/// Throws if the blocks cannot be fused.
Chain chain_from(const Planner& planner, const ChainCandidate& candidate) {
  Schedule& schedule = planner.schedule;
  const auto handle = [&](const ChainMember& member) {
    return by_name(schedule, BlockRef(*member.block.as<Block>()));
  };
  Chain chain;
  for (const ChainMember& member : candidate.others) {
    respell(schedule, member, true);
    chain.earlier.push_back(handle(member));
  }
  respell(schedule, candidate.last, false);
  chain.last = planner.classify(handle(candidate.last));
  if (chain.last.reduced_axes().size() != 1)
    throw Error(ErrorCode::refused, "it is not a plain sum over one axis");
  ChainTerms terms = terms_of(schedule, chain);
  if (split_packed_heads(schedule, chain.last, terms.earlier.front())) {
    chain.last = planner.classify(chain.last.block);
    terms = terms_of(schedule, chain);
  }
  assign_roles(chain, terms, planner.hints);
  return chain;
}

}  // namespace

std::vector<Chain> find_chains(const Planner& planner) {
  std::vector<Chain> chains;
  for (const ChainCandidate& candidate : chain_candidates(planner.schedule.function())) {
    const Stmt& block = candidate.last.block;
    Schedule before = planner.schedule;
    Chain chain;
    const std::optional<Error> refusal =
        refusal_of([&] { chain = chain_from(planner, candidate); });
    if (!refusal && !chain.columns.empty()) {
      chains.push_back(std::move(chain));
      continue;
    }
    planner.schedule = std::move(before);
    const Pattern subject = {.block = block.as<Block>()->name, .location = block.location()};
    if (refusal)
      planner.note(subject, "one pass with the reductions before it", refusal->message());
  }
  return chains;
}

Chain join_rows(const Planner& planner, const Chain& chain) {
  const std::vector<Axis>& axes = chain.last.axes;
  Chain joined = {.earlier = chain.earlier, .depth = chain.depth, .is_masked = chain.is_masked};
  std::vector<Expr> layout;
  const auto add = [&](std::vector<size_t>& role, const Expr& value) {
    role.push_back(layout.size());
    layout.push_back(value);
  };
  for (const size_t axis : chain.batch) add(joined.batch, axes[axis].var);
  Expr row = 0;
  for (const size_t axis : chain.rows) row = row * axes[axis].extent + axes[axis].var;
  add(joined.rows, row);
  for (const size_t axis : chain.columns) add(joined.columns, axes[axis].var);
  joined.key = layout.size();
  layout.push_back(axes[chain.key].var);
  remap_iterators(planner.schedule, chain.last.block, std::move(layout));
  joined.last = planner.classify(chain.last.block);
  return joined;
}

}  // namespace loopwright::automatic
