#include "arith/solver/bits.h"

#include <algorithm>
#include <array>
#include <bit>

namespace loopwright::arith {
namespace {

// Wider fields would give the solver coefficients that overflow.
constexpr int kMaxFieldBits = 30;
constexpr size_t kMaxPairedAtoms = 16;
constexpr size_t kMaxBrokenLaws = 16;

using Triple = std::array<Linear, 3>;

Triple operands_and_result(const Terms& terms, AtomId id) {
  return {terms[id].a, terms[id].b, Linear::of(id)};
}

Condition order_facts(Knowledge& knowledge, AtomId id) {
  Terms& terms = knowledge.terms();
  const auto [a, b, self] = operands_and_result(terms, id);
  if (knowledge.range(a).lo < 0 || knowledge.range(b).lo < 0) return Condition::constant(true);
  const AtomKind kind = terms[id].kind;
  if (kind == AtomKind::bit_and) return terms.both(terms.at_most(self, a), terms.at_most(self, b));
  const bool clears = kind == AtomKind::bit_xor;
  return terms.both(
      terms.at_most(self, a + b),
      terms.both(terms.at_most(clears ? a - b : a, self), terms.at_most(clears ? b - a : b, self)));
}

// The bits of the result where `mask` surely has none.
Condition field_facts(Knowledge& knowledge, AtomId id, const Linear& value, const Linear& mask) {
  Terms& terms = knowledge.terms();
  const Linear self = Linear::of(id);
  const Linear kept = terms[id].kind == AtomKind::bit_and ? Linear() : value;
  Condition facts = Condition::constant(true);
  const Span masks = knowledge.range(mask);
  if (Span{0, (1 << kMaxFieldBits) - 1}.contains(masks) && !masks.is_empty()) {
    const auto period = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(masks.hi) + 1));
    if (!Span{0, period - 1}.contains(knowledge.range(kept))) {
      facts = terms.within(self - terms.quotient(kept, period) * period, {0, period - 1});
    }
  }
  const Congruence known = knowledge.congruence(mask);
  const int zeros = std::countr_zero(static_cast<uint64_t>(known.modulus | known.remainder));
  if (zeros == 0) return facts;
  const int64_t unit = int64_t{1} << std::min(zeros, kMaxFieldBits);
  return terms.both(facts, terms.equal(terms.remainder(self - kept, unit), 0));
}

// If the triples agree at the point in two places and not in the third, the clause that they must.
void add_broken_law(Terms& terms, const Model& model, const Triple& first, const Triple& second,
                    bool results_only, std::vector<Alternatives>& laws) {
  std::vector<size_t> differing;
  for (size_t at = 0; at < 3; ++at) {
    if (model.value(first[at]) != model.value(second[at])) differing.push_back(at);
  }
  if (differing.size() != 1 || (results_only && differing[0] != 2)) return;
  Alternatives& law = laws.emplace_back();
  for (size_t at = 0; at < 3; ++at) {
    if (at == differing[0] || first[at] == second[at]) continue;
    law.push_back(terms.below(first[at], second[at]));
    law.push_back(terms.below(second[at], first[at]));
  }
  law.push_back(terms.equal(first[differing[0]], second[differing[0]]));
}

// The values that have the bits of `value` from `shift` up.
Span same_leading_bits(int64_t value, int shift) {
  const int64_t low_bits = (int64_t{1} << shift) - 1;
  return {narrow(value & ~low_bits), narrow(value | low_bits)};
}

}  // namespace

int64_t apply_bitwise(AtomKind kind, int64_t a, int64_t b) {
  return kind == AtomKind::bit_and ? a & b : kind == AtomKind::bit_or ? a | b : a ^ b;
}

Condition bit_facts(Knowledge& knowledge, AtomId id) {
  Terms& terms = knowledge.terms();
  const Atom& atom = terms[id];
  const Condition order = order_facts(knowledge, id);
  const Condition first = field_facts(knowledge, id, atom.a, atom.b);
  return terms.both(order, terms.both(first, field_facts(knowledge, id, atom.b, atom.a)));
}

std::vector<Alternatives> broken_bit_laws(Terms& terms, const Model& model) {
  std::vector<AtomId> atoms;
  for (AtomId id : model.atoms()) {
    if (terms[id].is_bitwise() && atoms.size() < kMaxPairedAtoms) atoms.push_back(id);
  }
  // The first two pair operands with operands, which is all that `&` and `|` allow.
  constexpr size_t kPairings[][3] = {{0, 1, 2}, {1, 0, 2}, {2, 1, 0},
                                     {0, 2, 1}, {1, 2, 0}, {2, 0, 1}};
  std::vector<Alternatives> laws;
  for (const auto& pairing : kPairings) {
    for (size_t at = 0; at < atoms.size(); ++at) {
      const AtomKind kind = terms[atoms[at]].kind;
      const bool is_xor = kind == AtomKind::bit_xor;
      if (!is_xor && pairing[2] != 2) continue;
      for (size_t before = 0; before < at; ++before) {
        if (terms[atoms[before]].kind != kind) continue;
        const Triple other = operands_and_result(terms, atoms[before]);
        add_broken_law(terms, model, operands_and_result(terms, atoms[at]),
                       {other[pairing[0]], other[pairing[1]], other[pairing[2]]}, !is_xor, laws);
      }
    }
  }
  // Where operands are the very same, the law has fewer cases, and is likelier to be what is
  // needed.
  std::stable_sort(laws.begin(), laws.end(), [](const Alternatives& a, const Alternatives& b) {
    return a.size() < b.size();
  });
  laws.resize(std::min(laws.size(), kMaxBrokenLaws));
  return laws;
}

Alternatives leading_bits_lemma(Terms& terms, const Model& model, AtomId id) {
  const Atom& atom = terms[id];
  const int64_t right = apply_bitwise(atom.kind, model.value(atom.a), model.value(atom.b));
  const int leading_zeros = std::countl_zero(static_cast<uint64_t>(right ^ model.value(id)));
  const int shift = std::min(63 - leading_zeros, kMaxFieldBits);
  Alternatives cases = {terms.within(Linear::of(id), same_leading_bits(right, shift))};
  for (const Linear* operand : {&atom.a, &atom.b}) {
    if (operand->is_constant()) continue;
    const Span near = same_leading_bits(model.value(*operand), shift);
    cases[0] = terms.both(cases[0], terms.within(*operand, near));
    cases.push_back(terms.below(*operand, near.lo));
    cases.push_back(terms.below(near.hi, *operand));
  }
  return cases;
}

}  // namespace loopwright::arith
