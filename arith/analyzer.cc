#include "arith/analyzer.h"

#include <fmt/core.h>

#include <algorithm>

#include "arith/simplifier/decide.h"
#include "arith/simplifier/simplifier.h"
#include "arith/solver/search.h"
#include "arith/terms/domains.h"
#include "arith/terms/knowledge.h"
#include "ir/traverse.h"
#include "runtime/interrupt.h"

namespace loopwright {
namespace {

using arith::Condition;
using arith::Effort;
using arith::Linear;
using arith::Outcome;
using arith::Reach;

constexpr Effort kFull{.steps = 200000, .guesses = 24};
constexpr Effort kWitness{.steps = kFull.steps, .guesses = kFull.guesses, .probes = false};
constexpr Effort kProofOnly{.steps = kFull.steps, .guesses = 0};
constexpr Effort kRelaxationOnly{.steps = kFull.steps, .guesses = 0, .depth = 0};
// An expression with more min, max and select than this has too many partitions to begin on.
constexpr int kMaxChoices = 32;

void check_integer(const Expr& expr, std::string_view role) {
  if (!expr.defined()) {
    throw Error(ErrorCode::invalid_argument, fmt::format("{} is missing", role));
  }
  if (!arith::is_analysable(expr.dtype())) {
    throw Error(ErrorCode::invalid_argument, fmt::format("{} must be an integer or a bool, not {}",
                                                         role, to_string(expr.type())));
  }
}

bool has_many_choices(const Expr& expr) {
  if (expr.tree_size() <= 2 * kMaxChoices) return false;
  int count = 0;
  walk(expr, [&](const Expr& node) {
    const Op op = node.op();
    count += op == Op::min || op == Op::max || op == Op::select || op == Op::if_then_else ? 1 : 0;
  });
  return count > kMaxChoices;
}

}  // namespace

// A question is put to the facts that are connected with it. If they allow a point, the other facts
// must allow one too before it counts.
struct Analyzer::State {
  Outcome others(Condition condition, const Linear& objective, Effort effort) {
    Outcome outcome = search(knowledge, condition, objective, effort, Reach::others);
    if (outcome.is_empty()) impossible_at = knowledge.version();
    return outcome;
  }

  bool facts_are_impossible() {
    if (checked_at != knowledge.version()) others(Condition::constant(true), 0, kProofOnly);
    checked_at = knowledge.version();
    return impossible_at == knowledge.version();
  }

  Verdict satisfy(const Expr& expr, bool wanted) {
    check_interrupt();
    check_integer(expr, "a condition");
    const Condition condition = wanted ? knowledge.condition(expr) : !knowledge.condition(expr);
    if (knowledge.truth(condition) == false) return {Answer::no};
    const Outcome near = search(knowledge, condition, 0, kWitness);
    if (near.is_empty()) return {Answer::no};
    const Outcome far = others(condition, 0, kWitness);
    if (far.is_empty()) return {Answer::no};
    if (!near.point || !far.point) return {Answer::unknown};
    return {Answer::yes, to_point(expr, near, far)};
  }

  // A variable that neither search saw is free within its interval.
  Point to_point(const Expr& expr, const Outcome& near, const Outcome& far) {
    std::vector<std::pair<arith::AtomId, int64_t>> values = *near.point;
    values.insert(values.end(), far.point->begin(), far.point->end());
    std::vector<arith::AtomId> unseen = knowledge.narrowed();
    for (const Var& var : free_vars(expr)) {
      if (arith::is_analysable(var.dtype())) unseen.push_back(knowledge.value(var).terms()[0].atom);
    }
    for (arith::AtomId id : unseen) values.emplace_back(id, knowledge.range(id).nearest_zero());
    std::stable_sort(values.begin(), values.end(),
                     [](const auto& a, const auto& b) { return a.first < b.first; });
    Point point;
    for (size_t k = 0; k < values.size(); ++k) {
      const Expr& leaf = knowledge.terms()[values[k].first].expr;
      if (leaf.defined() && leaf.op() == Op::var &&
          (k == 0 || values[k - 1].first != values[k].first)) {
        point.emplace_back(Var::from(leaf), values[k].second);
      }
    }
    return point;
  }

  // Whether an equation follows from congruences, as an alignment does, or from joining the digits
  // of a split index. Either takes the solver many steps.
  bool is_identity(const Expr& expr, Condition goal) {
    if (expr.op() != Op::eq || goal.negated) return false;
    const arith::ConditionNode& node = knowledge.terms()[goal];
    const arith::Span values = align(knowledge.range(node.value), knowledge.congruence(node.value));
    if (!values.is_empty() && node.limits.contains(values)) return true;
    return plainly_equal(knowledge, expr.operand(0), expr.operand(1));
  }

  // Whether the interval of `value` is its exact range, so that no search is needed.
  bool is_plain(const Linear& value) {
    return has_exact_range(knowledge, value) && knowledge.range(value).is_bounded() &&
           std::all_of(value.terms().begin(), value.terms().end(), [&](const arith::Term& term) {
             return knowledge.terms()[term.atom].kind == arith::AtomKind::free;
           });
  }

  arith::Knowledge knowledge;
  uint64_t checked_at = 0;
  uint64_t impossible_at = 0;
};

Analyzer::Analyzer() : state_(std::make_unique<State>()) {}

Analyzer::Analyzer(const Function& function) : Analyzer() {
  arith::Knowledge& knowledge = state_->knowledge;
  for (const Var& size : function.sizes) {
    knowledge.assume(knowledge.terms().within(knowledge.value(size), arith::Span::at_least(0)));
  }
  for (const Expr& fact : function.facts) assume(fact);
}

Analyzer::Analyzer(Analyzer&&) noexcept = default;
Analyzer& Analyzer::operator=(Analyzer&&) noexcept = default;
Analyzer::~Analyzer() = default;

Analyzer::Frame::Frame(Analyzer& analyzer)
    : analyzer_(analyzer), mark_(analyzer.state_->knowledge.mark()) {}
Analyzer::Frame::~Frame() { analyzer_.state_->knowledge.restore(mark_); }

void Analyzer::bind(const Var& var, const Range& range) {
  check_integer(var, "a bound variable");
  check_integer(range.min, "the start of a range");
  check_integer(range.extent, "the extent of a range");
  state_->knowledge.bind(var, range);
}

void Analyzer::define(const Var& var, const Expr& value) {
  if (!var.defined() || !value.defined()) {
    throw Error(ErrorCode::invalid_argument, "a definition needs a variable and a value");
  }
  state_->knowledge.define(var, value);
}

void Analyzer::assume(const Expr& condition) {
  check_integer(condition, "a fact");
  state_->knowledge.assume(state_->knowledge.condition(condition));
}

Bounds Analyzer::bounds(const Expr& expr) {
  check_interrupt();
  check_integer(expr, "an expression to bound");
  constexpr Bounds kEmpty{.exact = true, .empty = true};
  constexpr Condition kTrue;
  arith::Knowledge& knowledge = state_->knowledge;
  const Linear value = knowledge.value(expr);
  const Outcome far = state_->others(kTrue, value, kFull);
  if (far.is_empty()) return kEmpty;
  arith::Span span = knowledge.range(value);
  bool exact = far.point.has_value();
  if (!state_->is_plain(value)) {
    const Effort effort = has_many_choices(expr) ? kRelaxationOnly : kFull;
    const Outcome least = search(knowledge, kTrue, value, effort);
    if (least.is_empty()) return kEmpty;
    const Outcome greatest = search(knowledge, kTrue, -value, effort);
    span = {least.bound, -greatest.bound};
    exact = exact && least.is_exact() && greatest.is_exact();
    if (!exact && !span.is_empty()) span = arith::align(span, knowledge.congruence(value));
    if (span.is_empty()) return kEmpty;
  }
  return {span.has_lo() ? std::optional(span.lo) : std::nullopt,
          span.has_hi() ? std::optional(span.hi) : std::nullopt, exact};
}

Congruence Analyzer::congruence(const Expr& expr) {
  check_integer(expr, "an expression to find the congruence of");
  return state_->knowledge.congruence(state_->knowledge.value(expr));
}

Verdict Analyzer::prove(const Expr& condition) {
  Verdict refutation = state_->satisfy(condition, false);
  if (refutation.answer != Answer::unknown) {
    refutation.answer = refutation.answer == Answer::yes ? Answer::no : Answer::yes;
  }
  return refutation;
}

bool Analyzer::proves(const Expr& condition) {
  check_interrupt();
  check_integer(condition, "a condition");
  arith::Knowledge& knowledge = state_->knowledge;
  const Condition goal = knowledge.condition(condition);
  const std::optional<bool> known = knowledge.truth(goal);
  if (known == true) return true;
  if (!known && !intervals_suffice(knowledge, goal) &&
      (state_->is_identity(condition, goal) ||
       search(knowledge, !goal, 0, kProofOnly).is_empty())) {
    return true;
  }
  return state_->facts_are_impossible();
}

Verdict Analyzer::satisfy(const Expr& condition) { return state_->satisfy(condition, true); }

Expr Analyzer::simplify(const Expr& expr) {
  check_interrupt();
  if (!expr.defined()) throw Error(ErrorCode::invalid_argument, "there is nothing to simplify");
  return arith::simplify(state_->knowledge, expr);
}

}  // namespace loopwright
