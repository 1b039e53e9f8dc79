#include "arith/simplifier/decide.h"

#include <algorithm>

#include "arith/solver/search.h"

namespace loopwright::arith {
namespace {

constexpr int64_t kStepsPerQuestion = 20000;

Outcome quick_search(Knowledge& knowledge, Condition condition, const Linear& objective) {
  int64_t& allowance = knowledge.allowance();
  if (allowance <= 0 && !knowledge.contradictory()) return {.bound = knowledge.range(objective).lo};
  Outcome outcome = search(knowledge, condition, objective,
                           {.steps = std::min(allowance, kStepsPerQuestion), .guesses = 0});
  allowance -= outcome.steps;
  return outcome;
}

/// Whether a term is a product of variables with no upper bound, as the start of a row is.
bool has_open_product(Knowledge& knowledge, const Linear& value) {
  return std::ranges::any_of(value.terms(), [&](const Term& term) {
    const Atom& atom = knowledge.terms()[term.atom];
    if (atom.kind == AtomKind::alias) return has_open_product(knowledge, atom.a);
    return atom.is_product() && !is_finite(knowledge.range(term.atom).hi);
  });
}

}  // namespace

bool has_exact_range(Knowledge& knowledge, const Linear& value) {
  const Terms& terms = knowledge.terms();
  return std::all_of(value.terms().begin(), value.terms().end(),
                     [&](const Term& term) { return terms[term.atom].is_leaf(); }) &&
         (terms.leaves(value) & knowledge.related()) == 0;
}

bool intervals_suffice(Knowledge& knowledge, Condition condition) {
  const ConditionNode& node = knowledge.terms()[condition];
  return !node.is_conjunction && !(condition.negated && node.limits.is_bounded()) &&
         has_exact_range(knowledge, node.value);
}

bool surely(Knowledge& knowledge, Condition condition) {
  if (const std::optional<bool> known = knowledge.truth(condition)) return *known;
  return !intervals_suffice(knowledge, condition) &&
         quick_search(knowledge, !condition, 0).is_empty();
}

std::optional<bool> decide(Knowledge& knowledge, Condition condition) {
  if (const std::optional<bool> known = knowledge.truth(condition)) return known;
  if (surely(knowledge, condition)) return true;
  if (surely(knowledge, !condition)) return false;
  return std::nullopt;
}

std::optional<int64_t> fixed_quotient(Knowledge& knowledge, const Linear& value, int64_t divisor) {
  const Span steps = quotients(knowledge.range(value), divisor);
  if (steps.is_point()) return steps.lo;
  // A search for a bound of an open product spends all its steps, and hardly ever finds one.
  if (has_exact_range(knowledge, value) || knowledge.allowance() <= 0 ||
      has_open_product(knowledge, value) || plainly_varies(knowledge, value, divisor)) {
    return std::nullopt;
  }
  const int64_t least = quick_search(knowledge, Condition::constant(true), value).bound;
  if (!is_finite(least)) return std::nullopt;
  const int64_t step = div_down(least, divisor);
  if (!surely(knowledge, knowledge.terms().below(value, checked_mul_add(divisor, step, divisor)))) {
    return std::nullopt;
  }
  return step;
}

}  // namespace loopwright::arith
