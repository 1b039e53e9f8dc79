#include "loopwright/arith/internal/products.h"

#include <algorithm>
#include <numeric>

namespace loopwright::arith {
namespace {

constexpr size_t kMaxPairs = 1500;
constexpr size_t kMaxBases = 20;

// Adds `value` unless a multiple of it is there.
void add_direction(std::vector<Linear>& list, const Linear& value) {
  if (value.is_constant()) return;
  const int64_t divisor = std::gcd(value.content(), value.constant());
  Linear direction = value.divided(value.terms()[0].factor > 0 ? divisor : -divisor);
  if (std::find(list.begin(), list.end(), direction) == list.end()) {
    list.push_back(std::move(direction));
  }
}

// A premise `sign * (x - at) >= 0` that holds at the model's point.
struct Side {
  int64_t at;
  int sign;
  bool certain;  // It holds everywhere.
};

// From each direction, the nearest of -1, 0 and 1, and the end of the range.
absl::InlinedVector<Side, 6> sides_of(int64_t value, const Span& range) {
  absl::InlinedVector<Side, 6> sides;
  if (range.has_lo()) sides.push_back({range.lo, 1, true});
  if (range.has_hi()) sides.push_back({range.hi, -1, true});
  const int64_t below = std::min<int64_t>(value, 1);
  const int64_t above = std::max<int64_t>(value, -1);
  if (below >= -1 && below > range.lo) sides.push_back({below, 1, false});
  if (above <= 1 && above < range.hi) sides.push_back({above, -1, false});
  return sides;
}

}  // namespace

ProductLemmas::ProductLemmas(Knowledge& knowledge, const Model& model,
                             std::span<const ConditionNode* const> tests)
    : knowledge_(knowledge), terms_(knowledge.terms()), model_(model) {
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
  std::vector<Linear> result;
  for (const ConditionNode* test : tests) {
    Linear group;
    size_t cofactors_used = 0;
    for (const auto& [multiple, rest] : multiples) {
      group.add_term(rest, test->value.factor_of(multiple));
      cofactors_used += test->value.factor_of(rest) != 0 ? 1 : 0;
    }
    add_direction(bases, group);
    add_direction(bases, group + test->value.factor_of(shared));
    if (cofactors_used == test->value.terms().size()) {
      if (test->limits.has_lo()) add_direction(result, test->value - test->limits.lo);
      if (test->limits.has_hi()) add_direction(result, test->value - test->limits.hi);
    }
  }
  for (const auto& [multiple, rest] : multiples) add_direction(bases, Linear::of(rest));
  if (bases.size() > kMaxBases) bases.resize(kMaxBases);
  for (size_t i = 0; i < bases.size(); ++i) {
    for (size_t k = 0; k < i; ++k) add_direction(result, bases[i] - bases[k]);
  }
  for (const Linear& base : bases) add_direction(result, base);
  return result;
}

void ProductLemmas::add_pairs(const Linear& d, std::span<const Linear> candidates) {
  if (!model_.has(d)) return;
  const Factor shared{d, knowledge_.range(d)};
  for (const Linear& a : candidates) {
    if (pairs_.size() == kMaxPairs || !model_.has(a)) continue;
    Linear product = terms_.polynomial(a, d);
    if (model_.has(product))
      pairs_.push_back({{a, knowledge_.range(a)}, shared, std::move(product)});
  }
}

std::optional<Condition> ProductLemmas::violated(Budget& budget) {
  budget.spend(std::ssize(pairs_) / 8);
  const Pair* best = nullptr;
  Side best_a{};
  Side best_d{};
  int best_doubts = 3;  // Each premise that may fail is one more branch.
  for (const Pair& pair : pairs_) {
    const int64_t a = model_.value(pair.a.value);
    const int64_t d = model_.value(pair.d.value);
    const Wide error = model_.value(pair.product) - Wide{a} * d;
    if (error == 0) continue;
    for (const Side& s : sides_of(a, pair.a.range)) {
      for (const Side& t : sides_of(d, pair.d.range)) {
        const int doubts = (s.certain ? 0 : 1) + (t.certain ? 0 : 1);
        if (doubts >= best_doubts || !is_finite(Wide{s.at} * t.at * 4)) continue;
        const Wide modelled = Wide{narrow(Wide{a} - s.at)} * narrow(Wide{d} - t.at) + error;
        if (modelled * s.sign * t.sign >= 0) continue;
        std::tie(best, best_a, best_d, best_doubts) = std::tuple(&pair, s, t, doubts);
      }
    }
    if (best_doubts == 0) break;
  }
  if (best == nullptr) return std::nullopt;
  const Linear a = best->a.value - best_a.at;
  const Linear d = best->d.value - best_d.at;
  const Linear product = best->product - best->a.value * best_d.at - d * best_a.at;
  return terms_.either(
      terms_.either(terms_.below(a * best_a.sign, 0), terms_.below(d * best_d.sign, 0)),
      terms_.at_most(0, product * (best_a.sign * best_d.sign)));
}

}  // namespace loopwright::arith
