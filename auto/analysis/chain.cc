#include "auto/analysis/chain.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "ir/operators.h"
#include "schedule/legality/dataflow.h"
#include "schedule/legality/fold_chain.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/plain_nest.h"

namespace loopwright::automatic {
namespace {

/// A stage before an operand is computed for each tile of rows if it costs no more than this.
constexpr int kMaxOperandCost = 4;
/// The search from one block gives up after this many elements.
constexpr size_t kMaxVisits = 200;

bool has_exponential(const Stmt& stmt) {
  bool found = false;
  walk_exprs(stmt, [&](const Expr& node) {
    found = found || node.op() == Op::exp || node.op() == Op::exp2 || node.op() == Op::exp10;
  });
  return found;
}

int cost_without_loads(const Expr& expr) {
  if (expr.op() == Op::load || expr.is_pure()) return 0;
  int cost = cost_of_operator(expr);
  for (const Expr& operand : expr.operands()) cost += cost_without_loads(operand);
  return cost;
}

std::vector<BlockIter> reduced_iterators(const Block& block) {
  std::vector<BlockIter> iters = block.iters;
  std::erase_if(iters, [](const BlockIter& iter) { return iter.kind != IterKind::reduce; });
  return iters;
}

Expr steps_of(const Block& block) {
  Expr count = 1;
  for (const BlockIter& iter : reduced_iterators(block)) count = count * iter.domain.extent;
  return count;
}

/// The statements of a function's body, as formulas where they are plain nests.
class Formulas {
 public:
  struct Entry {
    Stmt block;
    std::optional<Formula> formula;
  };

  explicit Formulas(const Function& function) : views_(function.root) {
    for (const Stmt& stmt : function.body()) {
      for (const Buffer& buffer : effects_of(stmt, views_).writes)
        writers_[buffer].push_back(entries_.size());
      Path path = {function.root, stmt};
      while (path.back().kind() == StmtKind::loop && loop_at(path).body.size() == 1)
        path.push_back(loop_at(path).body[0]);
      Entry& entry = entries_.emplace_back(Entry{path.back()});
      if (entry.block.kind() == StmtKind::block && plain_nest_depth(function, path) == 1)
        try_step([&] { entry.formula = formula_of(entry.block, views_); });
    }
  }

  const std::vector<Entry>& entries() const { return entries_; }
  const Views& views() const { return views_; }

  /// The formula that gives the statement at `reader` its values of `buffer`.
  std::optional<size_t> source(size_t reader, const Buffer& buffer) const {
    const auto all = writers_.find(views_.owner(buffer));
    if (all == writers_.end()) return std::nullopt;
    const auto next = std::ranges::lower_bound(all->second, reader);
    if (next == all->second.begin() || !entries_[next[-1]].formula) return std::nullopt;
    return next[-1];
  }

 private:
  Views views_;
  std::vector<Entry> entries_;
  std::unordered_map<Buffer, std::vector<size_t>> writers_;
};

/// Follows a sum's loads back through elementwise blocks. It only keeps track of which indices move
/// with the step, so any layout will do.
class ChainSearch {
 public:
  ChainSearch(const Formulas& formulas, size_t last) : formulas_(formulas), last_(last) {
    const Block& block = block_of(last);
    Substitution steps;
    for (const BlockIter& iter : reduced_iterators(block)) steps.emplace_back(iter.var, step_);
    const Expr term = substitute(formula_at(last).store.value, steps);
    has_exponential_ = has_exponential(formulas.entries()[last].block);
    add_sources(last, sources_);
    follow(last, term, Route::open);
  }

  bool is_chain() const { return has_exponential_ && !folds.empty() && visits_ < kMaxVisits; }

  std::set<size_t> folds;
  std::set<size_t> members;  ///< With the folds.

 private:
  enum class Route : uint8_t {
    open,     ///< From the last block, on the way to weights or to values.
    weights,  ///< From the term of an earlier reduction.
    operand,  ///< From scores.
  };

  const Block& block_of(size_t at) const { return *formulas_.entries()[at].block.as<Block>(); }
  const Formula& formula_at(size_t at) const { return *formulas_.entries()[at].formula; }

  /// Adds the buffers that a block reads, itself or through elementwise blocks.
  void add_sources(size_t reader, std::unordered_set<Buffer>& sources) const {
    walk(formula_at(reader).store.value, [&](const Expr& load) {
      if (load.op() != Op::load || sources.size() >= kMaxVisits) return;
      const std::optional<size_t> at = formulas_.source(reader, load.buffer());
      const bool is_in_place = load.buffer() == formula_at(reader).store.buffer;
      const bool is_new = sources.insert(formulas_.views().owner(load.buffer())).second;
      if ((is_new || is_in_place) && at && !formula_at(*at).op) add_sources(*at, sources);
    });
  }

  /// A reduction of something else may have as many steps by chance.
  bool folds_the_same(size_t at) const {
    if (!identical(steps_of(block_of(at)), steps_of(block_of(last_)))) return false;
    std::unordered_set<Buffer> own;
    add_sources(at, own);
    return std::ranges::any_of(own, [&](const Buffer& one) { return sources_.contains(one); });
  }

  /// Whether `expr` needs the result of a fold.
  bool follow(size_t reader, const Expr& expr, Route route) {
    bool needs_fold = false;
    walk(expr, [&](const Expr& load) {
      if (load.op() == Op::load) needs_fold = follow_load(reader, load, route) || needs_fold;
    });
    return needs_fold;
  }

  bool follow_load(size_t reader, const Expr& load, Route route) {
    const std::optional<size_t> at = formulas_.source(reader, load.buffer());
    if (!at || ++visits_ >= kMaxVisits) return false;
    const std::optional<std::vector<Expr>> indices = formulas_.views().owner_indices(
        load.buffer(), {load.operands().begin(), load.operands().end()});
    const Formula& formula = formula_at(*at);
    if (!indices || !std::ranges::all_of(*indices, &Expr::is_pure) ||
        formulas_.views().find(formula.store.buffer) != nullptr) {
      return false;
    }
    const bool moves = uses(load, step_);
    const std::tuple key(*at, moves, route);
    if (const auto known = seen_.find(key); known != seen_.end()) return known->second;

    Substitution steps;
    for (const BlockIter& iter : block_of(*at).iters) {
      bool is_step = iter.kind == IterKind::reduce && !moves;
      for (size_t d = 0; d < indices->size(); ++d)
        is_step |= uses(formula.store.indices[d], iter.var) && uses((*indices)[d], step_);
      if (is_step) steps.emplace_back(iter.var, step_);
    }
    const Expr value = substitute(formula.store.value, steps);
    return seen_[key] = formula.op ? follow_reduction(*at, value, moves, route)
                                   : follow_stage(*at, value, moves, route);
  }

  bool follow_reduction(size_t at, const Expr& term, bool moves, Route route) {
    const bool is_fold = !moves && folds_the_same(at);
    if (route == Route::operand || !(is_fold || (moves && route == Route::weights))) return false;
    members.insert(at);
    if (is_fold) folds.insert(at);
    follow(at, term, is_fold ? Route::weights : Route::operand);
    return is_fold;
  }

  bool follow_stage(size_t at, const Expr& value, bool moves, Route route) {
    const bool is_cheap = cost_without_loads(value) <= kMaxOperandCost;
    if (route == Route::operand && !is_cheap) return false;
    const std::set<size_t> members_before = members;
    const auto seen_before = seen_;
    const bool needs_fold = follow(at, value, route);
    if (needs_fold || route == Route::weights)
      has_exponential_ = has_exponential_ || has_exponential(formulas_.entries()[at].block);
    if (needs_fold || route == Route::operand || (moves && (is_cheap || route == Route::weights))) {
      members.insert(at);
    } else {
      // What feeds a stage that stays outside stays there too.
      members = members_before;
      seen_ = seen_before;
    }
    return needs_fold;
  }

  const Formulas& formulas_;
  size_t last_;
  Var step_ = Var("step");
  bool has_exponential_ = false;
  size_t visits_ = 0;
  std::unordered_set<Buffer> sources_;
  std::map<std::tuple<size_t, bool, Route>, bool> seen_;
};

/// Gives a block one reduced iterator if `joins_steps`, and its store's indices as its spatial ones
/// if `follows_store`.
void respell(Schedule& schedule, const Formulas::Entry& entry, bool joins_steps,
             bool follows_store) {
  const Block& block = *entry.block.as<Block>();
  const std::vector<BlockIter> reduced = reduced_iterators(block);
  const std::vector<Expr>& indices = entry.formula->store.indices;
  joins_steps = joins_steps && reduced.size() > 1;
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
  std::vector<std::pair<Var, Range>> depth;
};

/// Throws what fuse_reductions would.
ChainTerms terms_of(const Schedule& schedule, const Chain& chain) {
  const Function& function = schedule.function();
  const Views views(function.root);
  std::vector<Path> earlier;
  for (const BlockRef& block : chain.earlier) earlier.push_back(require_path(function, block));
  const FoldChain read(function, views, require_path(function, chain.last.block), earlier);
  derive_repair(read.folds(), read.varying(), true);
  ChainTerms terms = {.last = read.folds().back().term};
  for (const StepReduction& scores : read.step_reductions()) {
    terms.earlier.push_back(scores.fold.term);
    terms.depth.insert(terms.depth.end(), scores.axes.begin(), scores.axes.end());
  }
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
  std::vector<Var> of_operands;
  for (const auto& [var, range] : terms.depth) {
    of_operands.push_back(var);
    chain.depth = std::max<int64_t>(chain.depth, 1) * estimate(range.extent, hints);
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
Chain chain_from(const Planner& planner, const Formulas& formulas, size_t last,
                 const ChainSearch& search) {
  Schedule& schedule = planner.schedule;
  const auto handle = [&](size_t at) {
    return by_name(schedule, BlockRef(*formulas.entries()[at].block.as<Block>()));
  };
  Chain chain;
  for (const size_t at : search.members) {
    respell(schedule, formulas.entries()[at], search.folds.contains(at), true);
    chain.earlier.push_back(handle(at));
  }
  respell(schedule, formulas.entries()[last], true, false);
  chain.last = planner.classify(handle(last));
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

/// Whether it is a sum of floats whose steps read two operands or more.
bool may_be_product(const Block& block, const Formula& formula) {
  if (formula.op != Op::add || !is_float(formula.store.buffer.dtype())) return false;
  std::vector<Expr> loads;
  const std::vector<BlockIter> reduced = reduced_iterators(block);
  walk(formula.store.value, [&](const Expr& node) {
    const auto has_it = [&](const BlockIter& iter) { return uses(node, iter.var); };
    if (node.op() == Op::load && std::ranges::any_of(reduced, has_it)) loads.push_back(node);
  });
  return std::ranges::any_of(loads, [&](const Expr& load) { return !identical(load, loads[0]); });
}

}  // namespace

std::vector<Chain> find_chains(const Planner& planner) {
  const Function function = planner.schedule.function();
  if (!has_exponential(function.root)) return {};
  const Formulas formulas(function);
  std::vector<Chain> chains;
  for (size_t at = 0; at < formulas.entries().size(); ++at) {
    const auto& [block, formula] = formulas.entries()[at];
    if (!formula || !may_be_product(*block.as<Block>(), *formula)) continue;
    const ChainSearch search(formulas, at);
    if (!search.is_chain()) continue;
    Schedule before = planner.schedule;
    Chain chain;
    const std::optional<Error> refusal =
        refusal_of([&, last = at] { chain = chain_from(planner, formulas, last, search); });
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
  Chain joined = {.earlier = chain.earlier, .depth = chain.depth};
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
