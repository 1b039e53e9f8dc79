#include "arith/simplifier/polynomials.h"

#include <algorithm>
#include <utility>

namespace loopwright::arith {
namespace {

constexpr int kMaxDivisionSteps = 16;

class Unfolder {
 public:
  explicit Unfolder(Terms& terms) : terms_(terms) {}

  Linear unfold(const Linear& value) {
    Linear sum = value.constant();
    for (const Term& term : value.terms()) sum.add(unfold_atom(term.atom), term.factor);
    return sum;
  }
  std::vector<Linear> take_divisors() { return std::move(divisors_); }

 private:
  Linear unfold_atom(AtomId id) {
    const Atom& atom = terms_[id];
    if (!atom.is_product() && !atom.is_division()) return Linear::of(id);
    const Linear a = unfold(atom.a);
    const Linear b = unfold(atom.b);
    if (atom.is_product()) return terms_.polynomial(a, b);
    if (std::find(divisors_.begin(), divisors_.end(), atom.b) == divisors_.end()) {
      divisors_.push_back(atom.b);
    }
    const Linear steps = quotient(a, b);
    return atom.kind == AtomKind::quotient ? steps : a - terms_.polynomial(steps, b);
  }

  Linear quotient(const Linear& a, const Linear& b) {
    const auto [whole, rest] = long_division(terms_, a, b);
    if (rest.is_atom()) {
      const Atom& inner = terms_[rest.terms()[0].atom];
      if (inner.kind == AtomKind::quotient) {
        return whole + quotient(inner.a, terms_.polynomial(inner.b, b));
      }
    }
    return whole + terms_.quotient(rest, b);
  }

  Terms& terms_;
  std::vector<Linear> divisors_;
};

}  // namespace

LongDivision long_division(Terms& terms, const Linear& a, const Linear& b) {
  const Linear divisor = terms.polynomial(b);
  LongDivision result{0, terms.polynomial(a)};
  if (divisor.is_constant()) {
    if (divisor == 0) return result;
    for (const Term& term : result.rest.terms()) {
      if (term.factor % divisor.constant() != 0) continue;
      result.quotient.add_term(term.atom, term.factor / divisor.constant());
    }
    result.rest.add(result.quotient, -divisor.constant());
    return result;
  }
  const Term lead = *std::max_element(
      divisor.terms().begin(), divisor.terms().end(), [&](const Term& x, const Term& y) {
        return terms.factors(x.atom).size() < terms.factors(y.atom).size();
      });
  for (int step = 0; step < kMaxDivisionSteps; ++step) {
    Linear part;
    for (const Term& term : result.rest.terms()) {
      if (term.factor % lead.factor != 0) continue;
      if (const std::optional<Linear> rest = terms.cofactor(term.atom, lead.atom)) {
        part = *rest * (term.factor / lead.factor);  // The last is likely of the highest degree.
      }
    }
    if (part == 0) break;
    result.quotient.add(part);
    result.rest.add(terms.polynomial(part, divisor), -1);
  }
  return result;
}

Unfolded unfold(Terms& terms, const Linear& value) {
  Unfolder unfolder(terms);
  Linear result = unfolder.unfold(value);
  return {std::move(result), unfolder.take_divisors()};
}

std::optional<Linear> without_inner_remainder(Terms& terms, const Atom& atom) {
  if (atom.kind != AtomKind::remainder || atom.b.is_constant()) return std::nullopt;
  for (const Term& term : atom.a.terms()) {
    const Atom& inner = terms[term.atom];
    if (inner.kind != AtomKind::remainder || inner.b != atom.b) continue;
    return terms.remainder(atom.a + (inner.a - Linear::of(term.atom)) * term.factor, atom.b);
  }
  return std::nullopt;
}

}  // namespace loopwright::arith
