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
  if (has_exact_range(knowledge, value) || knowledge.allowance() <= 0 ||
      plainly_varies(knowledge, value, divisor)) {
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
