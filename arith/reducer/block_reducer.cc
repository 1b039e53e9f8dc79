// The reducer of a block, and the accumulators that rfactor adds to it.

#include <fmt/core.h>

#include <algorithm>

#include "arith/reducer/laws.h"
#include "arith/reducer/moments.h"
#include "arith/reducer/ranking.h"
#include "arith/reducer/reducer.h"
#include "arith/reducer/symbolic_run.h"
#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright {
namespace {

using Tuple = std::vector<Expr>;

bool is_choice(const Expr& expr) {
  return expr.op() == Op::select || expr.op() == Op::if_then_else;
}

/// Whether the value is always that of one of its last two operands.
bool picks_operand(const Expr& expr) {
  return is_choice(expr) || expr.op() == Op::min || expr.op() == Op::max;
}

Error not_a_reduction(const Block& block, const std::string& cause) {
  return Error(ErrorCode::refused,
               fmt::format("finds no reduction in block \"{}\": {}", block.name, cause));
}

/// Runs the statements on symbols, which gives each element that they store its final value.
std::vector<Accumulator> run_symbolically(const Block& block, const Body& body) {
  std::optional<SymbolicStores> stores = run_on_symbols(body);
  if (!stores || !stores->scratch.empty())
    throw not_a_reduction(block, "it does more than compute values and store them");
  return std::move(stores->stored);
}

/// Whether a branch's condition reads a buffer that it stores to, so that it is part of a choice.
bool tests_own_stores(const If& branch) {
  bool tests = false;
  walk(Block{.body = branch.then_body}, [&](const Stmt& stmt) {
    tests |= stmt.kind() == StmtKind::store && uses(branch.condition, stmt.as<Store>()->buffer);
  });
  return tests;
}

class ReducerFinder {
 public:
  ReducerFinder(const Block& block, const Views& views) : block_(block), views_(views) {}

  Reducer run() {
    const If* branch = block_.body.size() == 1 ? block_.body[0].as<If>() : nullptr;
    const bool guarded =
        branch != nullptr && branch->else_body.empty() && !tests_own_stores(*branch);
    reducer_.guard = guarded ? branch->condition : bool_constant(true);
    all() = run_symbolically(block_, guarded ? branch->then_body : block_.body);
    inits_ = run_symbolically(block_, block_.init);
    check_elements();
    const bool chooses = std::any_of(all().begin(), all().end(),
                                     [](const Accumulator& one) { return is_choice(one.next); });
    for (Accumulator& one : all()) {
      one.earlier = Var("earlier", one.element.type());
      one.later = Var("later", one.element.type());
    }
    if (!chooses && may_be_moments() && complete_moments(reducer_, block_))
      return std::move(reducer_);
    for (Accumulator& one : all()) {
      if (chooses && picks_operand(one.next)) {
        add_candidate(one);
      } else {
        analyse_fold(one);
      }
    }
    for (Accumulator& one : all()) {
      if (!one.combined.defined()) one.combined = abstract(one.next);
    }
    return std::move(reducer_);
  }

 private:
  std::vector<Accumulator>& all() { return reducer_.accumulators; }

  int reads_of_accumulators(const Expr& expr) {
    int count = 0;
    walk(expr, [&](const Expr& node) {
      if (!node.buffer().defined()) return;
      for (const Accumulator& one : all()) {
        count += views_.owner(node.buffer()) == views_.owner(one.element.buffer()) ? 1 : 0;
      }
    });
    return count;
  }

  void check_elements() {
    if (all().empty()) throw not_a_reduction(block_, "it stores nothing");
    for (const Accumulator& one : all()) {
      const auto moves = [&](const BlockIter& iter) {
        return iter.kind == IterKind::reduce && uses(one.element, iter.var);
      };
      const auto pure = [](const Expr& index) {
        return index.is_pure() && index.type().lanes == 1;
      };
      if (reads_of_accumulators(one.element) != 1 ||
          std::any_of(block_.iters.begin(), block_.iters.end(), moves) ||
          !std::all_of(one.element.operands().begin(), one.element.operands().end(), pure)) {
        throw not_a_reduction(block_, "its steps do not all update " + to_string(one.element));
      }
    }
    if (reducer_.guard.has_effect() ||
        reads_of_accumulators(reducer_.guard && block_.predicate) > 0) {
      throw not_a_reduction(block_, "its guard depends on what it updates");
    }
    for (const Accumulator& init : inits_) {
      if (reads_of_accumulators(init.element) == 0) {
        throw not_a_reduction(block_, "its init also writes " + to_string(init.element));
      }
    }
  }

  /// What the init stores there, if that does not depend on an accumulator.
  Expr initial_value(const Accumulator& one) {
    for (const Accumulator& init : inits_) {
      if (identical(init.element, one.element) && reads_of_accumulators(init.next) == 0)
        return init.next;
    }
    return {};
  }

  /// They start from zero, and are no plain sums.
  bool may_be_moments() {
    const auto is_zero = [&](const Accumulator& one) {
      const Expr init = initial_value(one);
      return init.defined() && init.op() == Op::constant && init.value().as_float() == 0;
    };
    const auto mixes = [&](const Accumulator& one) { return reads_of_accumulators(one.next) > 1; };
    return std::ranges::all_of(all(), is_zero) && std::ranges::any_of(all(), mixes);
  }

  void analyse_fold(Accumulator& one) {
    const std::span<const Expr> indices = one.element.operands();
    const std::optional<Op> op =
        reduction_of({one.element.buffer(), {indices.begin(), indices.end()}, one.next}, views_);
    if (!op || reads_of_accumulators(one.next) != 1) {
      throw not_a_reduction(block_, fmt::format("{} = {} is not known to be associative",
                                                to_string(one.element), to_string(one.next)));
    }
    const Reducer fold = Reducer::fold(*op, one.element.dtype());
    one.combined = fold.combine(one.earlier, one.later);
    one.start = fold.start();
    // Partial results are shown to the user, so they start as plainly as they can. A schedule need
    // not keep the sign of a zero, and taking an extreme's init more than once changes nothing.
    const Expr init = initial_value(one);
    if (op == Op::add) one.start = constant(one.element.dtype(), 0);
    if ((op == Op::min || op == Op::max) && init.defined() && init.op() == Op::constant)
      one.start = init;
  }

  /// Whether `value` is always the element or one candidate, which it notes.
  bool keeps_or_replaces(Accumulator& one, const Expr& value) {
    if (identical(value, one.element)) return true;
    if (reads_of_accumulators(value) == 0) {
      if (!one.candidate.defined()) one.candidate = value;
      return identical(value, one.candidate);
    }
    if (!picks_operand(value)) return false;
    const std::span<const Expr> arms = value.operands().last(2);
    return keeps_or_replaces(one, arms[0]) && keeps_or_replaces(one, arms[1]);
  }

  void add_candidate(Accumulator& one) {
    one.start = initial_value(one);
    if (!keeps_or_replaces(one, one.next) || !one.candidate.defined() || !one.start.defined()) {
      throw not_a_reduction(block_,
                            fmt::format("{} needs an init, and to keep or replace its value",
                                        to_string(one.element)));
    }
    leaves_.emplace_back(one.element, one.earlier);
    leaves_.emplace_back(one.candidate, one.later);
  }

  /// `expr` over partial results, in place of the elements and this step's candidates.
  Expr abstract(const Expr& expr) {
    for (const auto& [leaf, var] : leaves_) {
      if (identical(leaf, expr)) return var;
    }
    const OpClass group = op_info(expr.op()).group;
    if (!picks_operand(expr) && expr.op() != Op::isnan && group != OpClass::comparison &&
        group != OpClass::logical) {
      throw not_a_reduction(block_, fmt::format("its choice depends on {}", to_string(expr)));
    }
    return map_operands(expr, [&](const Expr& operand) { return abstract(operand); });
  }

  const Block& block_;
  const Views& views_;
  Reducer reducer_;
  std::vector<Accumulator> inits_;
  std::vector<std::pair<Expr, Var>> leaves_;
};

/// Whether `laws` hold with NaN, or else for numbers, which the reducer then needs.
bool obeys(Reducer& reducer, Callback<bool()> laws) {
  if (laws()) return true;
  if (std::exchange(reducer.needs_numbers, true)) return false;
  reducer.needs_numbers = laws();
  return reducer.needs_numbers;
}

/// Whether the selects of `value` lead to `kept`, and not to `offered`.
Expr leads_to(const Expr& value, const Expr& kept, const Expr& offered) {
  if (identical(value, offered) || !is_choice(value)) return bool_constant(identical(value, kept));
  const Expr& condition = value.operand(0);
  return (condition && leads_to(value.operand(1), kept, offered)) ||
         (!condition && leads_to(value.operand(2), kept, offered));
}

}  // namespace

Reducer analyse_reducer(const Block& block, const Views& views) {
  if (std::optional<Reducer> ranking = ranking_reducer(block, views)) return *std::move(ranking);
  Reducer reducer = ReducerFinder(block, views).run();
  if (!obeys(reducer, [&] { return choices_split(reducer); })) {
    throw not_a_reduction(block,
                          "its choice is not proved to be associative and to keep the first best");
  }
  reducer.commutative = choices_commute(reducer);
  return reducer;
}

void break_ties_by_position(Reducer& reducer, const Expr& element, const Expr& position) {
  if (reducer.ranking) return break_ranking_ties(reducer, element);
  std::vector<Accumulator>& all = reducer.accumulators;
  const std::vector<Accumulator> models = all;
  const auto is_order = [&](const Accumulator& one) { return identical(one.element, element); };
  const bool is_new = std::none_of(all.begin(), all.end(), is_order);
  if (is_new) {
    all.push_back({.element = element,
                   .start = constant(i64, -1),
                   .earlier = Var("earlier", i64),
                   .later = Var("later", i64),
                   .candidate = cast(i64, position)});
  }
  Accumulator& order = *std::find_if(all.begin(), all.end(), is_order);
  Expr keeps;
  const auto follows = [&](const Accumulator& model) {
    if (!is_choice(model.combined)) return false;
    keeps = leads_to(model.combined, model.earlier, model.later);
    if (is_new) {
      order.next =
          select(leads_to(model.next, model.element, model.candidate), element, order.candidate);
      order.combined = select(keeps, order.earlier, order.later);
    }
    return obeys(reducer, [&] { return choices_follow(reducer, keeps) && choices_split(reducer); });
  };
  if (std::none_of(models.begin(), models.end(), follows)) {
    throw Error(ErrorCode::refused, "would change which of two equal candidates wins")
        .with_help("factor the outermost reduction loop");
  }

  Tuple earlier, later;
  for (const Accumulator& one : all) {
    earlier.push_back(one.earlier);
    later.push_back(one.later);
  }
  const Expr swapped = substitute(keeps, reducer.partial_results(later, earlier));
  const Expr wins = select(order.earlier <= order.later, keeps, !swapped);
  for (Accumulator& one : all) {
    if (one.candidate.defined()) one.combined = select(wins, one.earlier, one.later);
  }
  reducer.commutative = true;
}

void watch_for_nan(Reducer& reducer, const Expr& element) {
  Expr at_start = bool_constant(false);
  Expr at_step = bool_constant(false);
  for (const Accumulator& one : reducer.accumulators) {
    if (!one.candidate.defined() || !is_float(one.element.dtype())) continue;
    at_start = at_start || isnan(one.start);
    at_step = at_step || isnan(one.candidate);
  }
  // Vectors select on a comparison for less than they convert one.
  const auto flag = [](const Expr& met) { return select(met, constant(i32, 1), constant(i32, 0)); };
  const Var earlier("earlier", i32);
  const Var later("later", i32);
  reducer.accumulators.push_back(
      {element, element | flag(at_step), flag(at_start), earlier, later, earlier | later});
}

}  // namespace loopwright
