#include "arith/solver/elimination.h"

#include <algorithm>
#include <cstdlib>

#include "arith/solver/cases.h"
#include "ir/operators.h"

namespace loopwright::arith {
namespace {

// Each case doubles the size of the expression that joins it to the others.
constexpr int kMaxBoundSize = 2000;

// `value op 0`, for op le or eq, written with positive terms on both sides, as in `i < n`. A
// quotient stays beside its numerator, with which it may make a remainder.
Expr compare_with_zero(Cases& cases, Op op, const Linear& value) {
  const Terms& terms = cases.knowledge().terms();
  Linear positive;
  int64_t quotient_factor = 0;
  for (const Term& term : value.terms()) {
    if (term.factor > 0) positive.add_term(term.atom, term.factor);
    if (terms[term.atom].is_division()) quotient_factor = term.factor;
  }
  if (quotient_factor != 0) positive = quotient_factor < 0 ? value.with_constant(0) : 0;
  Linear negative = positive - value;
  if (op == Op::le &&
      (negative.constant() < 0 || (negative.is_constant() && quotient_factor == 0))) {
    op = Op::lt;
    negative.add(1);
  }
  if (!positive.is_constant())
    return make_op(op, {cases.to_expr(positive), cases.to_expr(negative)});
  const Expr sides[] = {-negative.constant(), cases.to_expr(negative.with_constant(0))};
  return op == Op::eq ? make_op(op, {sides[1], sides[0]}) : make_op(op, sides);
}

// The conjunction of the constraints, without those that the others and the facts imply.
Expr to_condition(Analyzer& analyzer, Cases& cases, const Case& constraints) {
  std::vector<Expr> parts;
  for (const auto& [value, limits] : constraints) {
    if (limits.is_point()) {
      parts.push_back(compare_with_zero(cases, Op::eq, value - limits.lo));
      continue;
    }
    if (limits.has_lo()) parts.push_back(compare_with_zero(cases, Op::le, limits.lo - value));
    if (limits.has_hi()) parts.push_back(compare_with_zero(cases, Op::le, value - limits.hi));
  }
  for (size_t k = parts.size(); k-- > 0;) {
    const Expr part = std::exchange(parts[k], bool_constant(true));
    if (!analyzer.proves(!all_of(parts) || part)) parts[k] = part;
  }
  return analyzer.simplify(all_of(parts));
}

bool mentions(const Terms& terms, AtomId id, AtomId leaf) {
  const std::span<const Term> inner = terms[id].a.terms();
  return id == leaf || std::any_of(inner.begin(), inner.end(), [&](const Term& term) {
           return mentions(terms, term.atom, leaf);
         });
}

std::vector<Term> terms_with(const Terms& terms, const Linear& value, AtomId leaf) {
  std::vector<Term> found;
  for (const Term& term : value.terms()) {
    if (mentions(terms, term.atom, leaf)) found.push_back(term);
  }
  return found;
}

// The least `y` for which value >= 0, if y occurs once and the value rises with it.
std::optional<Linear> least_solution(Terms& terms, const Linear& value, AtomId y) {
  const std::vector<Term> found = terms_with(terms, value, y);
  if (found.size() != 1) return std::nullopt;
  const auto [id, factor] = found[0];
  // The atom is at least -room if its factor is positive, and at most room if it is negative.
  const Linear room = terms.quotient(value - Linear::of(id, factor), std::abs(factor));
  if (id == y) return factor > 0 ? std::optional(-room) : std::nullopt;
  const Atom& quotient = terms[id];
  const int64_t divisor = quotient.b.constant();
  return least_solution(
      terms, factor > 0 ? quotient.a + room * divisor : (room + 1) * divisor - 1 - quotient.a, y);
}

// A bound that counts only where `applies` holds.
struct Candidate {
  Expr applies;
  Expr bound;
};

// The tightest lower bound on y in one case, times `sign`.
Candidate bound_in_case(Analyzer& analyzer, Cases& cases, const Case& constraints, AtomId y,
                        int sign) {
  Terms& terms = cases.knowledge().terms();
  Case guard;
  Expr bound;
  const auto take = [&](const Linear& nonnegative) {
    const std::optional<Linear> least = least_solution(terms, nonnegative, y);
    if (!least) return;
    const Expr one = cases.to_expr(*least * sign);
    bound = !bound.defined() ? one : sign > 0 ? max(bound, one) : min(bound, one);
  };
  for (const Constraint& constraint : constraints) {
    const auto& [value, limits] = constraint;
    if (terms_with(terms, value, y).empty()) guard.push_back(constraint);
    if (limits.has_lo()) take(value - limits.lo);
    if (limits.has_hi()) take(limits.hi - value);
  }
  return {to_condition(analyzer, cases, guard), bound};
}

struct End {
  Expr bound;
  bool exact = false;
};

// The minimum of `value` if `sign` is 1, and its maximum if it is -1.
//
// The y that some point's sign * value does not exceed are those from the least on. So each case of
// that set bounds y from below, and the least is the least bound among the cases that apply.
End piecewise_end(Analyzer& analyzer, std::span<const Var> hidden, const Expr& condition,
                  const Expr& value, int sign) {
  const Var y("y");
  Cases cases(hidden, condition && value * sign <= y);
  const AtomId y_atom = cases.knowledge().value(y).terms()[0].atom;
  Candidate all{bool_constant(false), 0};
  Expr reached = bool_constant(false);
  for (const Case& constraints : cases.all()) {
    const Candidate one = bound_in_case(analyzer, cases, constraints, y_atom, sign);
    if (one.applies.is_constant(0)) continue;
    if (!one.bound.defined()) throw GiveUp{};
    const Analyzer::Frame frame(analyzer);
    const Expr applies = analyzer.simplify(all.applies || one.applies);
    reached = reached || to_condition(analyzer, cases, constraints);
    analyzer.assume(applies);
    const Expr outer = sign > 0 ? min(all.bound, one.bound) : max(all.bound, one.bound);
    all = {applies, analyzer.simplify(
                        select(one.applies, select(all.applies, outer, one.bound), all.bound))};
    if (all.bound.tree_size() > kMaxBoundSize) throw GiveUp{};
  }
  return {all.bound, analyzer.proves(!reached || substitute(reached, {{y, all.bound * sign}}))};
}

}  // namespace

std::optional<Expr> quantifier_free(Analyzer& analyzer, std::span<const Var> hidden,
                                    const Expr& condition) {
  std::vector<Expr> outside;
  std::vector<Expr> inside;
  for (const Expr& part : conjuncts(condition)) {
    const bool is_inside =
        std::any_of(hidden.begin(), hidden.end(), [&](const Var& var) { return uses(part, var); });
    (is_inside ? inside : outside).push_back(part);
  }
  try {
    Cases cases(hidden, all_of(inside));
    Expr any = bool_constant(false);
    for (const Case& constraints : cases.all())
      any = any || to_condition(analyzer, cases, constraints);
    return analyzer.simplify(all_of(outside) && any);
  } catch (const GiveUp&) {
    return std::nullopt;
  }
}

Extremes extremes(Analyzer& analyzer, std::span<const Var> hidden, const Expr& condition,
                  const Expr& value) {
  const Bounds overall = [&] {
    const Analyzer::Frame frame(analyzer);
    analyzer.assume(condition);
    return analyzer.bounds(value);
  }();
  if (overall.empty) return {0, -1, true};
  const std::vector<Var> used = free_vars(condition && value == 0);
  const bool has_parameters =
      !condition.is_pure() || std::any_of(used.begin(), used.end(), [&](const Var& var) {
        return std::none_of(hidden.begin(), hidden.end(),
                            [&](const Var& h) { return h.same_as(var); });
      });
  Extremes result{.exact = true};
  const auto end = [&](std::optional<int64_t> constant_bound, int sign) {
    try {
      if (has_parameters) {
        const End found = piecewise_end(analyzer, hidden, condition, value, sign);
        result.exact &= found.exact;
        return found.bound;
      }
    } catch (const GiveUp&) {
      // The bound over all values of the parameters is what is left.
    }
    result.exact &= overall.exact && !has_parameters;
    return constant_bound ? Expr(*constant_bound) : Expr();
  };
  result.min = end(overall.min, 1);
  result.max = end(overall.max, -1);
  return result;
}

}  // namespace loopwright::arith
