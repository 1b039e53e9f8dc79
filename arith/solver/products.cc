#include "arith/solver/products.h"

#include <algorithm>
#include <numeric>

namespace loopwright::arith {
namespace {

constexpr size_t kMaxPairs = 1500;
constexpr size_t kMaxBases = 20;
constexpr size_t kMaxLemmas = 12;

// Adds `value` unless a multiple of it is there.
void add_direction(std::vector<Linear>& list, const Linear& value) {
  if (value.is_constant()) return;
  const int64_t divisor = std::gcd(value.content(), value.constant());
  Linear direction = value.divided(value.terms()[0].factor > 0 ? divisor : -divisor);
  if (std::find(list.begin(), list.end(), direction) == list.end()) {
    list.push_back(std::move(direction));
  }
}

// The first factor of a direction is positive.
bool is_difference(const Linear& direction) {
  return std::any_of(direction.terms().begin(), direction.terms().end(),
                     [](const Term& term) { return term.factor < 0; });
}

using Side = ProductLemmas::Side;

// The premises that hold at `value`: an end of the range, or else a comparison with 0, 1 or -1.
absl::InlinedVector<Side, 6> sides_of(int64_t value, const Span& range) {
  absl::InlinedVector<Side, 6> sides;
  if (range.has_lo()) sides.push_back({range.lo, 1, true});
  if (range.has_hi()) sides.push_back({range.hi, -1, true});
  for (const int64_t step : {1, 0, -1}) {
    if (value >= step && step > range.lo) sides.push_back({step, 1, false});
    if (value <= -step && -step < range.hi) sides.push_back({-step, -1, false});
  }
  return sides;
}

}  // namespace

ProductLemmas::ProductLemmas(Knowledge& knowledge, const Model& model,
                             std::span<const ConditionNode* const> tests)
    : knowledge_(knowledge),
      terms_(knowledge.terms()),
      model_(model),
      tested_(model.atoms().size()) {
  for (const ConditionNode* test : tests) {
    for (const Term& term : test->value.terms()) tested_[model.column(term.atom)] = true;
  }
  // Sums that occur as a factor or a divisor, such as `n - 2`, have signs that their atoms lack.
  std::vector<Linear> sums;
  for (AtomId id : model.atoms()) {
    const Atom& atom = terms_[id];
    if (atom.kind == AtomKind::product) add_direction(sums, terms_.polynomial(atom.a));
    if (atom.kind == AtomKind::product || atom.kind == AtomKind::quotient) {
      add_direction(sums, terms_.polynomial(atom.b));
    }
  }
  for (AtomId shared : model.atoms()) {
    const std::vector<Linear> candidates = cofactors(shared, tests);
    if (candidates.empty()) continue;
    for (const Linear& sum : sums) {
      if (!sum.is_term() && sum.factor_of(shared) != 0) add_pairs(sum, candidates);
    }
    add_pairs(Linear::of(shared), candidates);
  }
}

// The forms A for which A * shared is worth a lemma, the most promising first.
std::vector<Linear> ProductLemmas::cofactors(AtomId shared,
                                             std::span<const ConditionNode* const> tests) {
  std::vector<std::pair<AtomId, AtomId>> multiples;  // Each with its cofactor.
  for (AtomId id : model_.atoms()) {
    if (id == shared || terms_[id].kind != AtomKind::monomial) continue;
    if (const std::optional<Linear> rest = terms_.cofactor(id, shared)) {
      multiples.emplace_back(id, rest->terms()[0].atom);
    }
  }
  if (multiples.empty()) return {};

  std::vector<Linear> bases;
  std::vector<Linear> shifted;  // As i + 1, from (i + 1) * n.
  std::vector<Linear> result;
  for (const ConditionNode* test : tests) {
    Linear group;
    size_t cofactors_used = 0;
    for (const auto& [multiple, rest] : multiples) {
      group.add_term(rest, test->value.factor_of(multiple));
      cofactors_used += test->value.factor_of(rest) != 0 ? 1 : 0;
    }
    add_direction(bases, group);
    add_direction(shifted, group + test->value.factor_of(shared));
    // A quotient by n is compared with 9 * m if something is compared with 9 * m * n. Directions
    // have lost that factor.
    Linear count = group.is_constant() ? Linear(test->value.factor_of(shared)) : group;
    const int64_t scale = count.is_constant() ? count.constant() : count.terms()[0].factor;
    if (scale < 0) count = -count;
    for (const auto& [multiple, rest] : multiples) {
      if (std::abs(scale) > 1 && count.terms().size() < 2 && count.factor_of(rest) == 0 &&
          terms_[rest].is_division()) {
        add_direction(shifted, Linear::of(rest) - count);
      }
    }
    if (cofactors_used == test->value.terms().size()) {
      if (test->limits.has_lo()) add_direction(result, test->value - test->limits.lo);
      if (test->limits.has_hi()) add_direction(result, test->value - test->limits.hi);
    }
  }
  for (const auto& [multiple, rest] : multiples) add_direction(bases, Linear::of(rest));
  if (bases.size() > kMaxBases) bases.resize(kMaxBases);
  for (size_t i = 0; i < bases.size(); ++i) {
    add_direction(result, bases[i]);
    for (size_t k = 0; k < i; ++k) add_direction(result, bases[i] - bases[k]);
  }
  for (const Linear& base : shifted) add_direction(result, base);
  return result;
}

void ProductLemmas::add_pairs(const Linear& d, std::span<const Linear> candidates) {
  if (!model_.has(d)) return;
  const Factor shared{d, knowledge_.range(d)};
  for (const Linear& a : candidates) {
    if (pairs_.size() == kMaxPairs || !model_.has(a)) continue;
    Linear product = terms_.polynomial(a, d);
    if (model_.has(product))
      pairs_.push_back({{a, knowledge_.range(a)}, shared, std::move(product), rank_of(a)});
  }
}

// A digit is a loop variable or a quotient, as opposed to a size.
ProductLemmas::Rank ProductLemmas::rank_of(const Linear& a) const {
  const auto digits = std::count_if(a.terms().begin(), a.terms().end(), [&](const Term& term) {
    const Atom& atom = terms_[term.atom];
    return knowledge_.depth(term.atom) > 0 || (atom.is_division() && !atom.b.is_constant());
  });
  if (digits == 0 || !is_difference(a)) return Rank::other;
  return digits == std::ssize(a.terms()) ? Rank::digits : Rank::digit_and_size;
}

// `rank` is that of the lemmas which doubt only A.
void ProductLemmas::add_violated(size_t index, Rank rank, std::vector<Lemma>& lemmas) const {
  const Pair& pair = pairs_[index];
  const int64_t a = model_.value(pair.a.value);
  const int64_t d = model_.value(pair.d.value);
  const Wide error = model_.value(pair.product) - Wide{a} * d;
  if (error == 0) return;
  if (a == 0 && rank < Rank::certain) lemmas.push_back({index, {0, 0, false}, {0, 0, true}, rank});
  int taken = 0;
  for (const Side& t : sides_of(d, pair.d.range)) {
    for (const Side& s : sides_of(a, pair.a.range)) {
      const bool certain = s.certain && t.certain;
      if ((!certain && rank == Rank::useless) || !is_finite(Wide{s.at} * t.at)) continue;
      const Wide modelled = Wide{narrow(Wide{a} - s.at)} * narrow(Wide{d} - t.at) + error;
      if (modelled * s.sign * t.sign >= 0) continue;
      lemmas.push_back({index, s, t,
                        certain     ? std::min(rank, Rank::certain)
                        : t.certain ? rank
                                    : Rank::other});
      if (certain || ++taken == 2) return;
    }
  }
}

std::vector<ProductLemmas::Lemma> ProductLemmas::violated(std::span<const Row> rows,
                                                          Budget& budget) {
  budget.spend(std::ssize(pairs_) / 8);
  std::vector<bool> mentioned = tested_;
  for (const Row& row : rows) {
    for (const Term& term : row.value->terms()) mentioned[model_.column(term.atom)] = true;
  }
  const auto is_mentioned = [&](const Term& term) {
    return mentioned[model_.column(term.atom)] || terms_[term.atom].kind != AtomKind::monomial;
  };
  std::vector<Lemma> lemmas;
  for (size_t index = 0; index < pairs_.size(); ++index) {
    const Pair& pair = pairs_[index];
    const std::span<const Term> a = pair.a.value.terms();
    const auto constrains_a = [&](const Row& row) {
      return std::equal(a.begin(), a.end(), row.value->terms().begin(), row.value->terms().end(),
                        [](const Term& x, const Term& y) { return x.atom == y.atom; });
    };
    Rank rank = Rank::useless;
    if (std::all_of(pair.product.terms().begin(), pair.product.terms().end(), is_mentioned)) {
      rank = is_difference(pair.a.value) && std::any_of(rows.begin(), rows.end(), constrains_a)
                 ? Rank::constrained
                 : pair.rank;
    }
    add_violated(index, rank, lemmas);
  }
  std::stable_sort(lemmas.begin(), lemmas.end(),
                   [](const Lemma& x, const Lemma& y) { return x.rank < y.rank; });
  if (lemmas.size() > kMaxLemmas) lemmas.resize(kMaxLemmas);
  // Lemmas about sizes alone breed more of their kind, and wait until there are no others.
  if (!lemmas.empty() && lemmas[0].rank < Rank::certain) {
    std::erase_if(lemmas, [](const Lemma& lemma) { return lemma.rank >= Rank::certain; });
  }
  return lemmas;
}

Alternatives ProductLemmas::clause(const Lemma& lemma) {
  const Pair& pair = pairs_[lemma.pair];
  if (lemma.a.sign == 0) {
    return {terms_.below(pair.a.value, 0), terms_.below(0, pair.a.value),
            terms_.equal(pair.product, 0)};
  }
  const Linear a = pair.a.value - lemma.a.at;
  const Linear d = pair.d.value - lemma.d.at;
  const Linear product = pair.product - pair.a.value * lemma.d.at - d * lemma.a.at;
  Alternatives alternatives;
  if (!lemma.a.certain) alternatives.push_back(terms_.below(a * lemma.a.sign, 0));
  if (!lemma.d.certain) alternatives.push_back(terms_.below(d * lemma.d.sign, 0));
  alternatives.push_back(terms_.at_most(0, product * (lemma.a.sign * lemma.d.sign)));
  return alternatives;
}

}  // namespace loopwright::arith
