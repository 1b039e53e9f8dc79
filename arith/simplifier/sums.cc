#include "arith/simplifier/sums.h"

#include <algorithm>
#include <cstdlib>

#include "arith/simplifier/decide.h"
#include "arith/simplifier/polynomials.h"

namespace loopwright::arith {
namespace {

// Turns x - x // c * c back into x % c wherever that is shorter.
Linear refold(Terms& terms, const Linear& unfolded) {
  Linear best = unfolded;
  for (auto term = unfolded.terms().rbegin(); term != unfolded.terms().rend(); ++term) {
    const Atom& atom = terms[term->atom];
    if (atom.kind != AtomKind::quotient || !atom.b.is_constant()) continue;
    const int64_t c = atom.b.constant();
    const int64_t factor = best.factor_of(term->atom);
    if (factor % c != 0) continue;
    const Linear zero = atom.a - Linear::of(term->atom, c) - terms.remainder(atom.a, c);
    Linear candidate = best + zero * (factor / c);
    if (terms.size(candidate) < terms.size(best)) best = std::move(candidate);
  }
  return best;
}

Linear join_digits(Knowledge& knowledge, const Linear& sum) {
  Terms& terms = knowledge.terms();
  LeafSet seen = 0;
  LeafSet shared = 0;
  for (const Term& term : sum.terms()) {
    shared |= seen & terms[term.atom].leaves;
    seen |= terms[term.atom].leaves;
  }
  Linear group;
  bool unfolds = false;
  for (const Term& term : sum.terms()) {
    const Atom& atom = terms[term.atom];
    if ((atom.leaves & shared) == 0) continue;
    group.add_term(term.atom, term.factor);
    unfolds |= atom.is_division() || atom.is_product();
  }
  if (!unfolds) return sum;
  const Unfolded unfolded = unfold(terms, group);
  Linear joined = sum - group + refold(terms, unfolded.value);
  if (terms.size(joined) >= terms.size(sum)) return sum;
  for (const Linear& divisor : unfolded.divisors) {
    if (!surely(knowledge, terms.below(0, divisor))) return sum;
  }
  return joined;
}

// Variables stay even if the facts fix them: callers find their loops by them.
Linear replace_known_terms(Knowledge& knowledge, const Linear& sum) {
  Linear result = sum.constant();
  for (const Term& term : sum.terms()) {
    const Atom& atom = knowledge.terms()[term.atom];
    if (!atom.is_leaf() && knowledge.range(term.atom).is_point()) {
      result.add(knowledge.range(term.atom).lo, term.factor);
      continue;
    }
    if (atom.kind == AtomKind::quotient && atom.b.is_constant() &&
        term.factor % atom.b.constant() == 0) {
      const int64_t c = atom.b.constant();
      const Congruence known = knowledge.congruence(atom.a);
      if (known.modulus % c == 0) {
        result.add(atom.a - mod_down(known.remainder, c), term.factor / c);
        continue;
      }
    }
    result.add_term(term.atom, term.factor);
  }
  return result;
}

// min(n, 8 * t + 8) - 8 * t is min(n - 8 * t, 8).
Linear absorb_into_extremum(Terms& terms, const Linear& sum) {
  for (const Term& term : sum.terms()) {
    const Atom& atom = terms[term.atom];
    if (!atom.is_extremum() || std::abs(term.factor) != 1) continue;
    const Linear rest = sum - Linear::of(term.atom, term.factor);
    if (rest == 0) continue;
    const bool is_min = (atom.kind == AtomKind::min) == (term.factor > 0);
    const Linear a = atom.a * term.factor + rest;
    const Linear b = atom.b * term.factor + rest;
    if (terms.size(a) + terms.size(b) + 1 < terms.size(sum)) {
      return terms.extremum(is_min ? AtomKind::min : AtomKind::max, a, b);
    }
  }
  return sum;
}

// The condition under which an extremum of this kind may take a and drop b.
Condition wins(Terms& terms, AtomKind kind, const Linear& a, const Linear& b) {
  return kind == AtomKind::min ? terms.at_most(a, b) : terms.at_most(b, a);
}

// `value`, less the operands of its nested extrema that `rival` beats by intervals alone.
Linear without_beaten(Knowledge& knowledge, AtomKind kind, const Linear& value,
                      const Linear& rival) {
  Terms& terms = knowledge.terms();
  if (!value.is_atom() || terms[value.terms()[0].atom].kind != kind) return value;
  const Atom& atom = terms[value.terms()[0].atom];
  const auto beaten = [&](const Linear& x) {
    return knowledge.truth(wins(terms, kind, rival, x)) == true;
  };
  if (beaten(atom.b)) return without_beaten(knowledge, kind, atom.a, rival);
  const Linear b = without_beaten(knowledge, kind, atom.b, rival);
  return beaten(atom.a) ? b
                        : terms.extremum(kind, without_beaten(knowledge, kind, atom.a, rival), b);
}

}  // namespace

Linear tidy_sum(Knowledge& knowledge, const Linear& sum) {
  Terms& terms = knowledge.terms();
  if (std::all_of(sum.terms().begin(), sum.terms().end(),
                  [&](const Term& term) { return terms[term.atom].is_leaf(); })) {
    return sum;
  }
  return absorb_into_extremum(terms, join_digits(knowledge, replace_known_terms(knowledge, sum)));
}

Linear simplify_extremum(Knowledge& knowledge, AtomKind kind, const Linear& a, const Linear& b) {
  Terms& terms = knowledge.terms();
  const Condition a_wins = wins(terms, kind, a, b);
  const Condition b_wins = wins(terms, kind, b, a);
  // Where the facts make them equal, the shorter is the one to keep.
  if (terms.size(b) < terms.size(a) && surely(knowledge, b_wins)) return b;
  if (surely(knowledge, a_wins)) return a;
  if (terms.size(b) >= terms.size(a) && surely(knowledge, b_wins)) return b;
  const Linear first = without_beaten(knowledge, kind, a, b);
  return terms.extremum(kind, first, without_beaten(knowledge, kind, b, first));
}

}  // namespace loopwright::arith
