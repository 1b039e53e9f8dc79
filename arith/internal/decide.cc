#include "loopwright/arith/internal/decide.h"

#include <algorithm>

#include "loopwright/arith/internal/search.h"

namespace loopwright::arith {
namespace {

constexpr Effort kQuick{.steps = 4000, .guesses = 0};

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
         search(knowledge, !condition, 0, kQuick).is_empty();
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
  if (has_exact_range(knowledge, value)) return std::nullopt;
  const int64_t least = search(knowledge, Condition::constant(true), value, kQuick).bound;
  if (!is_finite(least)) return std::nullopt;
  const int64_t step = div_down(least, divisor);
  if (!surely(knowledge, knowledge.terms().below(value, checked_mul_add(divisor, step, divisor)))) {
    return std::nullopt;
  }
  return step;
}

}  // namespace loopwright::arith
