#include "auto/analysis/chain_search.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "arith/access/access.h"
#include "auto/analysis/steps.h"
#include "ir/operators.h"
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

Expr steps_of(const Block& block) {
  Expr count = 1;
  for (const BlockIter& iter : reduced_iterators(block)) count = count * iter.domain.extent;
  return count;
}

/// The statements of a function's body, as formulas where they are plain nests.
class Formulas {
 public:
  struct Entry : ChainMember {
    bool fills = false;  ///< It has a point for each element of its buffer.
  };

  explicit Formulas(const Function& function) : views_(function.root) {
    for (const Stmt& stmt : function.body()) {
      for (const Buffer& buffer : effects_of(stmt, views_).writes)
        writers_[buffer].push_back(entries_.size());
      Path path = {function.root, stmt};
      while (path.back().kind() == StmtKind::loop && loop_at(path).body.size() == 1)
        path.push_back(loop_at(path).body[0]);
      Entry& entry = entries_.emplace_back(Entry{{path.back()}});
      if (entry.block.kind() == StmtKind::block && plain_nest_depth(function, path) == 1)
        try_step([&] { entry.formula = formula_of(entry.block, views_); });
      if (!entry.formula) continue;
      const Store& store = entry.formula->store;
      Expr points = 1;
      for (const BlockIter& iter : entry.block.as<Block>()->iters) {
        if (iter.kind != IterKind::reduce) points = points * iter.domain.extent;
      }
      entry.fills = views_.find(store.buffer) == nullptr &&
                    (fills_by_iterators(*entry.block.as<Block>(), store) ||
                     Analyzer().simplify(points - store.buffer.element_count()).is_constant(0));
    }
  }

  const std::vector<Entry>& entries() const { return entries_; }
  const Views& views() const { return views_; }

  /// The formula that gives the statement at `reader` its values of `buffer`.
  std::optional<size_t> source(size_t reader, const Buffer& buffer) const {
    const auto all = writers_.find(views_.owner(buffer));
    if (all == writers_.end()) return std::nullopt;
    const auto next = std::ranges::lower_bound(all->second, reader);
    if (next == all->second.begin() || !entries_[next[-1]].fills) return std::nullopt;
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
    if (is_chain()) add_siblings();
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

  /// Another sum of the weights, which may divide the result afterwards, must be in the pass too.
  void add_siblings() {
    for (size_t at = *folds.begin(); at < formulas_.entries().size(); ++at) {
      if (at == last_ || members.contains(at) || !formulas_.entries()[at].fills ||
          !formula_at(at).op || !identical(steps_of(block_of(at)), steps_of(block_of(last_)))) {
        continue;
      }
      std::unordered_set<Buffer> own;
      add_sources(at, own);
      const auto is_read = [&](const Buffer& weights) { return own.contains(weights); };
      if (std::ranges::none_of(weights_, is_read) || !reads_only_its_row(at)) continue;
      folds.insert(at);
      members.insert(at);
    }
  }

  /// Whether some load has all of the block's iterators, as no product's has.
  bool reads_only_its_row(size_t at) const {
    bool found = false;
    walk(formula_at(at).store.value, [&](const Expr& load) {
      found = found || (load.op() == Op::load &&
                        std::ranges::all_of(block_of(at).iters, [&](const BlockIter& iter) {
                          return iter.domain.extent.is_constant(1) || uses(load, iter.var);
                        }));
    });
    return found;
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
    if (!indices || !std::ranges::all_of(*indices, &Expr::is_pure)) return false;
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
    if (!is_fold) weights_.push_back(formula_at(at).store.buffer);
    follow(at, term, is_fold ? Route::weights : Route::operand);
    return is_fold;
  }

  bool follow_stage(size_t at, const Expr& value, bool moves, Route route) {
    const bool is_cheap = cost_without_loads(value) <= kMaxOperandCost;
    if (route == Route::operand && !is_cheap) return false;
    const std::set<size_t> members_before = members;
    const auto seen_before = seen_;
    const bool needs_fold = follow(at, value, route);
    if (needs_fold && moves) weights_.push_back(formula_at(at).store.buffer);
    if (needs_fold || route == Route::weights)
      has_exponential_ = has_exponential_ || has_exponential(formulas_.entries()[at].block);
    const bool may_repeat = is_cheap || route == Route::weights;
    if (needs_fold || route == Route::operand || (moves && may_repeat && !is_table(at, value))) {
      members.insert(at);
    } else {
      // What feeds a stage that stays outside stays there too.
      members = members_before;
      seen_ = seen_before;
    }
    return needs_fold;
  }

  /// Integers that take a math function, as buckets of distances do, or that follow from such. Each
  /// head would compute them again, and the analyzer is slow on them in a subscript.
  bool is_table(size_t at, const Expr& value) {
    bool is_costly = false;
    walk(value, [&](const Expr& node) {
      is_costly |= node.op() == Op::load
                       ? tables_.contains(node.buffer())
                       : is_float(node.dtype()) && cost_of_operator(node) > kMaxOperandCost;
    });
    const Buffer& buffer = formula_at(at).store.buffer;
    if (is_costly && is_integer(buffer.dtype())) tables_.insert(buffer);
    return tables_.contains(buffer);
  }

  const Formulas& formulas_;
  size_t last_;
  Var step_ = Var("step");
  bool has_exponential_ = false;
  size_t visits_ = 0;
  std::unordered_set<Buffer> sources_;
  std::unordered_set<Buffer> tables_;
  std::vector<Buffer> weights_;  ///< The scores, and the stages after them.
  std::map<std::tuple<size_t, bool, Route>, bool> seen_;
};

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

std::vector<BlockIter> reduced_iterators(const Block& block) {
  std::vector<BlockIter> iters = block.iters;
  std::erase_if(iters, [](const BlockIter& iter) { return iter.kind != IterKind::reduce; });
  return iters;
}

std::vector<ChainCandidate> chain_candidates(const Function& function) {
  if (!has_exponential(function.root)) return {};
  const Formulas formulas(function);
  std::vector<ChainCandidate> candidates;
  for (size_t at = 0; at < formulas.entries().size(); ++at) {
    const ChainMember& last = formulas.entries()[at];
    if (!last.formula || !may_be_product(*last.block.as<Block>(), *last.formula)) continue;
    const ChainSearch search(formulas, at);
    if (!search.is_chain()) continue;
    ChainCandidate& candidate = candidates.emplace_back(ChainCandidate{last, {}});
    candidate.last.is_fold = true;
    for (const size_t other : search.members)
      candidate.others.emplace_back(formulas.entries()[other]).is_fold =
          search.folds.contains(other);
  }
  return candidates;
}

}  // namespace loopwright::automatic
