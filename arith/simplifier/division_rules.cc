#include "arith/simplifier/division_rules.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "arith/simplifier/decide.h"
#include "arith/simplifier/polynomials.h"

namespace loopwright::arith {
namespace {

template <class Predicate>
Linear terms_where(const Linear& value, Predicate wanted) {
  Linear some;
  for (const Term& term : value.terms()) {
    if (wanted(term)) some.add_term(term.atom, term.factor);
  }
  return some;
}

Linear multiples_of(const Linear& value, int64_t factor) {
  return terms_where(value, [&](const Term& term) { return term.factor % factor == 0; });
}

// The result for a = whole * b + rest.
Linear after_taking(Knowledge& knowledge, const Division& d, const Linear& whole,
                    const Linear& rest) {
  const Linear result = simplify_division(knowledge, {d.kind, rest, d.b});
  return d.is_quotient() ? whole + result : result;
}

// (8 * x + y) // 4 is 2 * x + y // 4.
std::optional<Linear> take_multiples(Knowledge& knowledge, const Division& d) {
  const int64_t c = d.b.constant();
  const int64_t k = d.a.constant();
  Linear whole = multiples_of(d.a, c);
  if (k % c == 0 || (!d.is_quotient() && std::abs(k) > c)) whole.add(k - mod_down(k, c));
  if (whole == 0) return std::nullopt;
  return after_taking(knowledge, d, whole.divided(c), d.a - whole);
}

// x % 4 is x - 4 if the facts put x in [4, 8).
std::optional<Linear> one_period(Knowledge& knowledge, const Division& d) {
  const std::optional<int64_t> step = fixed_quotient(knowledge, d.a, d.b.constant());
  if (!step) return std::nullopt;
  return d.is_quotient() ? *step : d.a - d.b * *step;
}

// For y in [0, 4), (4 * x + y) // 12 is x // 3, and (4 * x + y) % 12 is x % 3 * 4 + y.
std::optional<Linear> common_factor(Knowledge& knowledge, const Division& d) {
  const std::optional<Digits> digits = split_digits(knowledge, d.a, d.b.constant());
  if (!digits) return std::nullopt;
  const Linear result =
      simplify_division(knowledge, {d.kind, digits->whole, d.b.constant() / digits->factor});
  return d.is_quotient() ? result : result * digits->factor + digits->rest;
}

// If 16 divides n, (n + y) % 16 is y % 16, and (n + 15) // 16 is n // 16.
std::optional<Linear> aligned_terms(Knowledge& knowledge, const Division& d) {
  const int64_t c = d.b.constant();
  const Congruence all = knowledge.congruence(d.a);
  if (!d.is_quotient() && all.modulus % c == 0) return mod_down(all.remainder, c);
  const Linear aligned = terms_where(d.a, [&](const Term& term) {
    const Congruence known = knowledge.congruence(Linear::of(term.atom, term.factor));
    return known.modulus != 0 && known.modulus % c == 0 && known.remainder % c == 0;
  });
  const Linear rest = d.a - aligned;
  if (aligned == 0 || rest == 0) return std::nullopt;
  if (!d.is_quotient()) return simplify_division(knowledge, {d.kind, rest, c});
  const Span steps = quotients(knowledge.range(rest), c);
  if (!steps.is_point()) return std::nullopt;
  return simplify_division(knowledge, {d.kind, aligned, c}) + steps.lo;
}

// (x // 4 + 1) // 3 is (x + 4) // 12.
std::optional<Linear> nested_quotient(Knowledge& knowledge, const Division& d) {
  if (!d.is_quotient() || !d.a.with_constant(0).is_atom()) return std::nullopt;
  const Atom& inner = knowledge.terms()[d.a.terms()[0].atom];
  if (inner.kind != AtomKind::quotient || !inner.b.is_constant()) return std::nullopt;
  return simplify_division(knowledge,
                           {d.kind, inner.a + inner.b * d.a.constant(), inner.b * d.b.constant()});
}

// (x % 6 * 2 + y) % 4 is (x * 2 + y) % 4, as 4 divides 6 * 2.
std::optional<Linear> nested_remainder(Knowledge& knowledge, const Division& d) {
  if (d.is_quotient()) return std::nullopt;
  for (const Term& term : d.a.terms()) {
    const Atom& inner = knowledge.terms()[term.atom];
    if (inner.kind == AtomKind::remainder && inner.b.is_constant() &&
        Wide{term.factor} * inner.b.constant() % d.b.constant() == 0) {
      return simplify_division(
          knowledge, {d.kind, d.a + (inner.a - Linear::of(term.atom)) * term.factor, d.b});
    }
  }
  return std::nullopt;
}

bool is_digit(Knowledge& knowledge, const Linear& value, const Linear& base) {
  Terms& terms = knowledge.terms();
  return surely(knowledge, terms.at_most(0, value)) && surely(knowledge, terms.below(value, base));
}

// (x * n + y) // n is x if y is in [0, n), and x + y // n if n is not 0.
std::optional<Linear> take_symbolic_multiples(Knowledge& knowledge, const Division& d) {
  Terms& terms = knowledge.terms();
  const auto [whole, rest] = long_division(terms, d.a, d.b);
  if (whole == 0) return std::nullopt;
  if (is_digit(knowledge, rest, d.b) || (rest == 0 && !d.is_quotient())) {
    return d.is_quotient() ? whole : rest;
  }
  if (terms.size(rest) >= terms.size(d.a) || !surely(knowledge, !terms.equal(d.b, 0))) {
    return std::nullopt;
  }
  return after_taking(knowledge, d, whole, rest);
}

// x % n is x if x is in [0, n).
std::optional<Linear> first_period(Knowledge& knowledge, const Division& d) {
  if (!is_digit(knowledge, d.a, d.b)) return std::nullopt;
  return d.is_quotient() ? 0 : d.a;
}

constexpr DivisionRule kRules[] = {
    {"take_multiples", false, take_multiples},
    {"one_period", false, one_period},
    {"common_factor", false, common_factor},
    {"aligned_terms", false, aligned_terms},
    {"nested_quotient", false, nested_quotient},
    {"nested_remainder", false, nested_remainder},
    {"take_symbolic_multiples", true, take_symbolic_multiples},
    {"first_period", true, first_period},
};

}  // namespace

std::span<const DivisionRule> division_rules() { return kRules; }

Linear simplify_division(Knowledge& knowledge, const Division& division) {
  const auto& [kind, a, b] = division;
  const bool symbolic = !b.is_constant();
  if (!symbolic && b.constant() < 0) {
    return simplify_division(knowledge, {kind, -a, -b}) * (division.is_quotient() ? 1 : -1);
  }
  if (symbolic ? a != 0 : b.constant() > 1 && !a.is_constant()) {
    for (const DivisionRule& rule : kRules) {
      if (rule.symbolic != symbolic) continue;
      if (std::optional<Linear> result = rule.apply(knowledge, division)) return *std::move(result);
    }
  }
  return knowledge.terms().divide(kind, a, b);
}

std::optional<Digits> split_digits(Knowledge& knowledge, const Linear& value, int64_t multiple) {
  std::optional<Digits> best;
  const auto attempt = [&](int64_t factor) {
    if (factor <= (best ? best->factor : 1)) return;
    const Linear whole = multiples_of(value, factor);
    const Span steps = quotients(knowledge.range(value - whole), factor);
    if (!steps.is_point()) return;
    best = {factor, whole.divided(factor) + steps.lo,
            value - whole - checked_mul(steps.lo, factor)};
  };
  for (const Term& term : value.terms()) attempt(std::gcd(term.factor, multiple));
  attempt(std::gcd(value.content(), multiple));
  return best;
}

}  // namespace loopwright::arith
