// A step that only compares keys and selects can learn nothing but their order. So running it on
// each way in which a sorted list may have ties, and each place of the candidate among them,
// decides whether it is the insertion that keeps the earlier of equal keys first. Such insertions
// leave the first entries of a stable sort, and merging the lists of two runs gives those of both.

#include "arith/reducer/ranking.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "arith/reducer/symbolic_run.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

constexpr size_t kMostRanks = 8;

bool is_pick(const Expr& expr) {
  const Op op = expr.op();
  return op == Op::select || op == Op::if_then_else || op == Op::min || op == Op::max;
}

class RankingFinder {
 public:
  RankingFinder(const Block& block, const Views& views) : block_(block), views_(views) {}

  std::optional<Reducer> run() {
    if (!read_accumulators() || !find_columns()) return std::nullopt;
    std::vector<std::vector<size_t>>& columns = ranking_.columns;
    for (size_t key = 0; key < columns.size(); ++key) {
      std::swap(columns[0], columns[key]);
      for (const bool greatest_first : {true, false}) {
        ranking_.greatest_first = greatest_first;
        if (!inserts()) continue;
        reducer_.commutative = columns.size() == 1;
        reducer_.ranking = ranking_;
        return std::move(reducer_);
      }
    }
    return std::nullopt;
  }

 private:
  /// A key by its order, or a payload by which one it is. A condition is 0 or 1.
  struct Sample {
    double value = 0;
    bool can_be_compared = false;
  };

  std::vector<Accumulator>& all() { return reducer_.accumulators; }

  bool reads_storage(const Expr& expr) const {
    if (expr.is_pure()) return false;
    const auto is_it = [&](const Buffer& own) { return views_.owner(expr.buffer()) == own; };
    return (expr.buffer().defined() && std::ranges::any_of(storage_, is_it)) ||
           std::ranges::any_of(expr.operands(), [&](const Expr& x) { return reads_storage(x); });
  }

  std::optional<size_t> position_of(const Expr& element) {
    for (size_t at = 0; at < all().size(); ++at) {
      if (identical(all()[at].element, element)) return at;
    }
    return std::nullopt;
  }

  /// Whether the element stays in place, and is none of the others.
  bool is_apart(const Accumulator& one) {
    const auto moves = [&](const BlockIter& iter) {
      return iter.kind == IterKind::reduce && uses(one.element, iter.var);
    };
    const auto may_be_same = [&](const Accumulator& other) {
      if (&other == &one || other.element.buffer() != one.element.buffer()) return false;
      for (size_t at = 0; at < one.element.operands().size(); ++at) {
        const std::optional<int64_t> mine = one.element.operand(at).as_int();
        const std::optional<int64_t> theirs = other.element.operand(at).as_int();
        if (mine && theirs && mine != theirs) return false;
      }
      return true;
    };
    return one.element.type().lanes == 1 && views_.find(one.element.buffer()) == nullptr &&
           std::ranges::all_of(one.element.operands(), &Expr::is_pure) &&
           std::ranges::none_of(block_.iters, moves) && std::ranges::none_of(all(), may_be_same);
  }

  bool read_accumulators() {
    const std::optional<SymbolicStores> init = run_on_symbols(block_.init);
    if (!init || init->stored.size() < 2) return false;
    for (const Accumulator& one : init->stored)
      storage_.push_back(views_.owner(one.element.buffer()));
    const If* branch = block_.body.size() == 1 ? block_.body[0].as<If>() : nullptr;
    const bool guarded = branch != nullptr && branch->else_body.empty() &&
                         !branch->condition.has_effect() && !reads_storage(branch->condition);
    if (guarded) reducer_.guard = branch->condition;
    const std::optional<SymbolicStores> step =
        run_on_symbols(guarded ? branch->then_body : block_.body);
    if (!step || reads_storage(block_.predicate)) return false;
    storage_.insert(storage_.end(), step->scratch.begin(), step->scratch.end());
    for (const Accumulator& one : step->stored) {
      if (std::ranges::count(step->scratch, one.element.buffer()) == 0) all().push_back(one);
    }
    for (const Accumulator& first : init->stored) {
      const std::optional<size_t> at = position_of(first.element);
      if (!at || first.next.op() != Op::constant) return false;
      Accumulator& one = all()[*at];
      one.start = first.next;
      one.earlier = Var("earlier", one.element.type());
      one.later = Var("later", one.element.type());
    }
    return all().size() == init->stored.size() &&
           std::ranges::all_of(all(), [&](const Accumulator& one) { return is_apart(one); });
  }

  /// Notes the candidate, and the accumulators whose values `value` may be.
  bool add_sources(Accumulator& one, const Expr& value, std::set<size_t>& sources) {
    if (const std::optional<size_t> at = position_of(value)) {
      sources.insert(*at);
      return true;
    }
    if (reads_storage(value)) {
      return is_pick(value) && std::ranges::all_of(value.operands().last(2), [&](const Expr& arm) {
               return add_sources(one, arm, sources);
             });
    }
    if (!one.candidate.defined()) one.candidate = value;
    return identical(one.candidate, value);
  }

  /// A flag or a count that goes beside the list.
  bool is_plain_fold(Accumulator& one) {
    const std::span<const Expr> indices = one.element.operands();
    const Store update = {one.element.buffer(), {indices.begin(), indices.end()}, one.next};
    const std::optional<Op> op = is_pick(one.next) ? std::nullopt : reduction_of(update, views_);
    const auto unless_own = [&](const Expr& node) {
      return identical(node, one.element) ? Expr(one.earlier) : node;
    };
    if (!op || reads_storage(rewrite(one.next, unless_own))) return false;
    const Reducer fold = Reducer::fold(*op, one.element.dtype());
    one.start = fold.start();
    one.combined = fold.combine(one.earlier, one.later);
    return true;
  }

  /// A column is offered one candidate, and each of its entries takes from those before it.
  bool find_columns() {
    std::vector<std::set<size_t>> sources(all().size());
    std::vector<std::vector<size_t>>& columns = ranking_.columns;
    for (size_t at = 0; at < all().size(); ++at) {
      Accumulator& one = all()[at];
      if (is_plain_fold(one)) continue;
      if (!add_sources(one, one.next, sources[at]) || !one.candidate.defined()) return false;
      auto column = std::ranges::find_if(columns, [&](const std::vector<size_t>& entries) {
        return identical(all()[entries[0]].candidate, one.candidate);
      });
      if (column == columns.end()) column = columns.emplace(column);
      column->push_back(at);
      if (!identical(all()[column->front()].start, one.start)) return false;
    }
    for (size_t round = 0; round < kMostRanks; ++round) {
      for (std::set<size_t>& own : sources) {
        for (const size_t from : std::set(own))
          own.insert(sources[from].begin(), sources[from].end());
      }
    }
    for (std::vector<size_t>& column : columns) {
      if (column.size() != columns[0].size()) return false;
      std::ranges::stable_sort(column, {}, [&](size_t at) { return sources[at].size(); });
    }
    return !columns.empty() && columns[0].size() >= 2 && columns[0].size() <= kMostRanks;
  }

  /// Nothing if the expression does more than compare keys and select.
  std::optional<Sample> sample(const Expr& expr) {
    if (const auto known = samples_.find(expr); known != samples_.end()) return known->second;
    const Op op = expr.op();
    if (op == Op::constant && expr.dtype() == boolean) return Sample{expr.is_constant(1) ? 1.0 : 0};
    const OpClass group = op_info(op).group;
    const bool compares = group == OpClass::comparison || op == Op::min || op == Op::max;
    if (!is_pick(expr) && !compares && group != OpClass::logical && op != Op::isnan)
      return std::nullopt;
    std::vector<Sample> x;
    for (const Expr& operand : expr.operands()) {
      const std::optional<Sample> value = sample(operand);
      if (!value || ((compares || op == Op::isnan) && !value->can_be_compared)) return std::nullopt;
      x.push_back(*value);
    }
    return samples_[expr] = applied(op, x);
  }

  static Sample applied(Op op, std::span<const Sample> x) {
    const double a = x[0].value;
    const double b = x.back().value;
    const auto truth = [](bool holds) { return Sample{holds ? 1.0 : 0.0}; };
    switch (op) {
        // clang-format off
      case Op::min: return {std::fmin(a, b), true};
      case Op::max: return {std::fmax(a, b), true};
      case Op::eq: return truth(a == b);
      case Op::ne: return truth(a != b);
      case Op::lt: return truth(a < b);
      case Op::le: return truth(a <= b);
      case Op::gt: return truth(a > b);
      case Op::ge: return truth(a >= b);
      case Op::isnan: return truth(std::isnan(a));
      case Op::logical_not: return truth(a == 0);
      case Op::logical_and: return truth(a != 0 && b != 0);
      case Op::logical_or: return truth(a != 0 || b != 0);
      default: return x[a != 0 ? 1 : 2];
        // clang-format on
    }
  }

  /// Whether a step puts `offered` among the keys `list`, which are in order. Lower is better.
  bool inserts_at(std::span<const double> list, double offered) {
    const size_t ranks = list.size();
    const auto entry = [&](size_t column, size_t rank) -> Sample {
      if (column > 0) return {static_cast<double>(column * (ranks + 1) + rank)};
      const double key = rank < ranks ? list[rank] : offered;
      return {ranking_.greatest_first ? -key : key, true};
    };
    samples_.clear();
    const std::vector<std::vector<size_t>>& columns = ranking_.columns;
    for (size_t column = 0; column < columns.size(); ++column) {
      samples_[all()[columns[column][0]].candidate] = entry(column, ranks);
      for (size_t rank = 0; rank < ranks; ++rank)
        samples_[all()[columns[column][rank]].element] = entry(column, rank);
    }
    const auto place = static_cast<size_t>(
        std::ranges::count_if(list, [&](double key) { return !(offered < key); }));
    for (size_t column = 0; column < columns.size(); ++column) {
      for (size_t rank = 0; rank < ranks; ++rank) {
        const Sample wanted = entry(column, rank < place ? rank : rank == place ? ranks : rank - 1);
        const std::optional<Sample> found = sample(all()[columns[column][rank]].next);
        if (!found || found->value != wanted.value ||
            found->can_be_compared != wanted.can_be_compared) {
          return false;
        }
      }
    }
    return true;
  }

  bool inserts() {
    const auto is_flag = [&](const std::vector<size_t>& column) {
      return all()[column[0]].element.dtype() == boolean;
    };
    const Scalar start = all()[ranking_.columns[0][0]].start.value();
    if (std::ranges::any_of(ranking_.columns, is_flag) || std::isnan(start.as_float()))
      return false;
    const size_t ranks = ranking_.columns[0].size();
    reducer_.needs_numbers = false;
    for (unsigned steps = 0; steps < 1U << (ranks - 1); ++steps) {
      std::vector<double> list = {0};
      for (size_t rank = 1; rank < ranks; ++rank)
        list.push_back(list.back() + 2 * (steps >> (rank - 1) & 1));
      for (int offered = -1; offered <= list.back() + 1; ++offered) {
        if (!inserts_at(list, offered)) return false;
      }
      reducer_.needs_numbers |= is_float(start.dtype()) && !inserts_at(list, NAN);
    }
    return true;
  }

  const Block& block_;
  const Views& views_;
  Reducer reducer_;
  Ranking ranking_;
  std::vector<Buffer> storage_;  ///< Of the accumulators, and the block's own temporaries.
  std::unordered_map<Expr, Sample> samples_;
};

/// Equal keys keep the order of the two lists, or else that of their `positions`.
void combine_by_merging(Reducer& reducer, std::span<const size_t> positions) {
  std::vector<Accumulator>& all = reducer.accumulators;
  const std::vector<size_t>& keys = reducer.ranking->columns[0];
  // Whether entry `b` of the later list comes before entry `a` of the earlier.
  const auto beats = [&](size_t a, size_t b) {
    const Expr mine = all[keys[a]].earlier;
    const Expr theirs = all[keys[b]].later;
    const Expr better = reducer.ranking->greatest_first ? mine < theirs : theirs < mine;
    if (positions.empty()) return better;
    return better || (mine == theirs && all[positions[b]].later < all[positions[a]].earlier);
  };
  for (const std::vector<size_t>& column : reducer.ranking->columns) {
    for (size_t rank = 0; rank < column.size(); ++rank) {
      // The entries before this one are `a` of the earlier list, and `b` of the later.
      Expr merged;
      for (size_t b = 0; b <= rank; ++b) {
        const size_t a = rank - b;
        const Expr next = select(beats(a, b), all[column[b]].later, all[column[a]].earlier);
        merged = b == 0 ? next : select(beats(a, b - 1), next, merged);
      }
      all[column[rank]].combined = merged;
    }
  }
}

}  // namespace

std::optional<Reducer> ranking_reducer(const Block& block, const Views& views) {
  std::optional<Reducer> reducer = RankingFinder(block, views).run();
  if (reducer) combine_by_merging(*reducer, {});
  return reducer;
}

void break_ranking_ties(Reducer& reducer, const Expr& element) {
  for (const std::vector<size_t>& column : std::span(reducer.ranking->columns).subspan(1)) {
    const auto is_it = [&](size_t at) {
      return identical(reducer.accumulators[at].element, element);
    };
    if (std::ranges::none_of(column, is_it)) continue;
    combine_by_merging(reducer, column);
    reducer.commutative = true;
    return;
  }
  throw Error(ErrorCode::refused, "would change the order of equal candidates")
      .with_help("factor the outermost reduction loop");
}

}  // namespace loopwright
