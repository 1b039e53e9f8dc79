// A choice does nothing but compare and select, so its laws hold for every ordered type once they
// hold for integers, where the analyzer decides them.

#include "schedule/legality/reducer.h"

#include <algorithm>
#include <limits>

#include "arith/access/access.h"
#include "arith/analyzer.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

using Tuple = std::vector<Expr>;

bool is_choice(const Expr& expr) {
  return expr.op() == Op::select || expr.op() == Op::if_then_else;
}

Error not_a_reduction(const Block& block, const std::string& cause) {
  return refusal("finds no reduction in block \"{}\": {}", block.name, cause);
}

/// Runs the statements on symbols, which gives each element that they store its final value.
std::vector<Accumulator> run_symbolically(const Block& block, const Body& body) {
  std::vector<Accumulator> stored;
  Substitution lets;
  const auto find = [&](const Expr& element) {
    return std::find_if(stored.begin(), stored.end(),
                        [&](const Accumulator& one) { return identical(one.element, element); });
  };
  const auto evaluate = [&](const Expr& expr) {
    const Expr current = rewrite(expr, [&](const Expr& node) {
      return find(node) == stored.end() ? node : find(node)->next;
    });
    return substitute(current, lets);
  };
  for (const Stmt& stmt : body) {
    const Let* let = stmt.as<Let>();
    const Store* store = stmt.as<Store>();
    if ((let == nullptr && store == nullptr) || (let ? let->value : store->value).has_effect()) {
      throw not_a_reduction(block, "it does more than compute values and store them");
    }
    if (let != nullptr) {
      lets.emplace_back(let->var, evaluate(let->value));
      continue;
    }
    const Expr element = substitute(store->buffer.load(store->indices), lets);
    const Expr next = evaluate(store->value);
    if (find(element) == stored.end()) stored.push_back({element});
    find(element)->next = next;
  }
  return stored;
}

class ReducerFinder {
 public:
  ReducerFinder(const Block& block, const Views& views) : block_(block), views_(views) {}

  Reducer run() {
    const If* branch = block_.body.size() == 1 ? block_.body[0].as<If>() : nullptr;
    const bool guarded = branch != nullptr && branch->else_body.empty();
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
    for (Accumulator& one : all()) {
      const Op op = one.next.op();
      if (chooses && (is_choice(one.next) || op == Op::min || op == Op::max)) {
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

  void analyse_fold(Accumulator& one) {
    const std::span<const Expr> indices = one.element.operands();
    const std::optional<Op> op =
        reduction_of({one.element.buffer(), {indices.begin(), indices.end()}, one.next}, views_);
    if (!op || reads_of_accumulators(one.next) != 1) {
      throw not_a_reduction(block_, fmt::format("{} = {} is not known to be associative",
                                                to_string(one.element), to_string(one.next)));
    }
    one.combined = make_op(*op, {one.earlier, one.later});
    const DType type = one.element.dtype();
    if (op == Op::add || op == Op::mul) {
      one.start = reduction_identity(*op, type);
    } else if (op != Op::min && op != Op::max) {
      one.start = constant(type, op == Op::bit_and || op == Op::logical_and ? -1 : 0);
    } else if (const Expr value = initial_value(one);
               value.defined() && value.op() == Op::constant) {
      one.start = value;  // Taking it more than once changes nothing.
    } else {
      // They ignore a NaN, which makes it their exact identity.
      one.start = is_float(type)
                      ? Expr(Scalar::from_float(type, std::numeric_limits<double>::quiet_NaN()))
                      : reduction_identity(*op, type);
    }
  }

  void add_candidate(Accumulator& one) {
    const std::span<const Expr> arms = one.next.operands().last(2);
    const Expr& input = arms[identical(arms[0], one.element) ? 1 : 0];
    one.start = initial_value(one);
    if (reads_of_accumulators(input) > 0 || !one.start.defined()) {
      throw not_a_reduction(block_,
                            fmt::format("{} needs an init, and to keep or replace its value",
                                        to_string(one.element)));
    }
    leaves_.emplace_back(one.element, one.earlier);
    leaves_.emplace_back(input, one.later);
  }

  /// `expr` over partial results, in place of the elements and this step's candidates.
  Expr abstract(const Expr& expr) {
    for (const auto& [leaf, var] : leaves_) {
      if (identical(leaf, expr)) return var;
    }
    const OpClass group = op_info(expr.op()).group;
    if (!is_choice(expr) && expr.op() != Op::min && expr.op() != Op::max &&
        group != OpClass::comparison && group != OpClass::logical) {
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

/// The accumulators that choose, on tuples of integers.
class Laws {
 public:
  explicit Laws(const Reducer& reducer) {
    bool chooses = false;
    for (const Accumulator& one : reducer.accumulators) {
      const Op op = one.combined.op();
      chooses = chooses || is_choice(one.combined);
      if (is_choice(one.combined) || op == Op::min || op == Op::max) members_.push_back(one);
    }
    if (!chooses) members_.clear();
  }

  bool associative() {
    const Tuple a = any(), b = any(), c = any();
    return equal(join(join(a, b), c), join(a, join(b, c)));
  }
  bool commutative() {
    const Tuple a = any(), b = any();
    return equal(join(a, b), join(b, a));
  }
  /// Meeting the start again changes nothing, so that every partial result may begin with it.
  bool absorbs_start() {
    const Tuple start = any();
    const Tuple partial = join(start, any());
    return equal(join(partial, start), partial);
  }
  /// Every member takes the earlier result where `keeps` holds, and the later one elsewhere.
  bool decided_by(const Expr& keeps) {
    const Tuple a = any(), b = any();
    Tuple chosen;
    for (size_t at = 0; at < a.size(); ++at)
      chosen.push_back(select(on(keeps, a, b), a[at], b[at]));
    return equal(join(a, b), chosen);
  }

 private:
  Tuple any() const {
    Tuple tuple;
    while (tuple.size() < members_.size()) tuple.push_back(Var("x"));
    return tuple;
  }

  Expr on(const Expr& expr, const Tuple& a, const Tuple& b) const {
    for (size_t at = 0; at < members_.size(); ++at) {
      if (expr.same_as(members_[at].earlier)) return a[at];
      if (expr.same_as(members_[at].later)) return b[at];
    }
    Tuple operands;
    for (const Expr& operand : expr.operands()) operands.push_back(on(operand, a, b));
    return apply_op(expr.op(), std::move(operands));
  }

  /// Names each result, which keeps the analyzer's cases from multiplying.
  Tuple join(const Tuple& a, const Tuple& b) {
    Tuple joined = any();
    for (size_t at = 0; at < joined.size(); ++at) {
      analyzer_.define(Var::from(joined[at]), on(members_[at].combined, a, b));
    }
    return joined;
  }

  bool equal(const Tuple& a, const Tuple& b) {
    for (size_t at = 0; at < a.size(); ++at) {
      if (!analyzer_.proves(a[at] == b[at])) return false;
    }
    return true;
  }

  std::vector<Accumulator> members_;
  Analyzer analyzer_;
};

Substitution partial_results(const Reducer& reducer, std::span<const Expr> earlier,
                             std::span<const Expr> later) {
  Substitution values;
  for (size_t at = 0; at < reducer.accumulators.size(); ++at) {
    values.emplace_back(reducer.accumulators[at].earlier, earlier[at]);
    values.emplace_back(reducer.accumulators[at].later, later[at]);
  }
  return values;
}

}  // namespace

std::vector<Expr> Reducer::combine(std::span<const Expr> earlier,
                                   std::span<const Expr> later) const {
  const Substitution values = partial_results(*this, earlier, later);
  std::vector<Expr> combined;
  for (const Accumulator& one : accumulators) combined.push_back(substitute(one.combined, values));
  return combined;
}

Reducer analyse_reducer(const Block& block, const Views& views) {
  Reducer reducer = ReducerFinder(block, views).run();
  if (!Laws(reducer).associative() || !Laws(reducer).absorbs_start()) {
    throw not_a_reduction(block,
                          "its choice is not proved to be associative and to keep the first best");
  }
  reducer.commutative = Laws(reducer).commutative();
  return reducer;
}

void break_ties_by_position(Reducer& reducer, const Expr& element, const Expr& position) {
  std::vector<Accumulator>& all = reducer.accumulators;
  const Accumulator model = *std::find_if(
      all.begin(), all.end(), [](const Accumulator& one) { return is_choice(one.combined); });
  const bool keeps_first = model.combined.operand(1).same_as(model.earlier);
  const auto keeps = [&](const Expr& choice) {
    return keeps_first ? choice.operand(0) : !choice.operand(0);
  };
  Accumulator order{element, select(keeps(model.next), element, cast(i64, position)),
                    constant(i64, -1), Var("earlier", i64), Var("later", i64)};
  order.combined = select(keeps(model.combined), order.earlier, order.later);
  all.push_back(order);
  if (!Laws(reducer).decided_by(keeps(model.combined)) || !Laws(reducer).associative() ||
      !Laws(reducer).absorbs_start()) {
    throw refusal("would change which of two equal candidates wins")
        .with_help("factor the outermost reduction loop");
  }

  Tuple earlier, later;
  for (const Accumulator& one : all) {
    earlier.push_back(one.earlier);
    later.push_back(one.later);
  }
  const Expr swapped = substitute(keeps(model.combined), partial_results(reducer, later, earlier));
  const Expr wins = select(order.earlier <= order.later, keeps(model.combined), !swapped);
  for (Accumulator& one : all) {
    const Op op = one.combined.op();
    if (is_choice(one.combined) || op == Op::min || op == Op::max) {
      one.combined = select(wins, one.earlier, one.later);
    }
  }
  reducer.commutative = true;
}

}  // namespace loopwright
