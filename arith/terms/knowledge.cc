#include "arith/terms/knowledge.h"

#include <algorithm>
#include <cstdlib>

#include "arith/terms/domains.h"
#include "ir/operators.h"

namespace loopwright::arith {
namespace {

// `sum + values * factor`, in 64 bits where no number is large.
Span add_scaled(const Span& sum, const Span& values, int64_t factor) {
  constexpr uint64_t kHalf = uint64_t{1} << 30;
  const auto biased = [](int64_t x) { return static_cast<uint64_t>(x) + kHalf; };
  if ((biased(sum.lo) | biased(sum.hi) | biased(values.lo) | biased(values.hi) | biased(factor)) >=
      2 * kHalf) {
    return sum + values * factor;
  }
  const int64_t lo = values.lo * factor;
  const int64_t hi = values.hi * factor;
  return factor < 0 ? Span{sum.lo + hi, sum.hi + lo} : Span{sum.lo + lo, sum.hi + hi};
}

}  // namespace

std::optional<Span> allowed_values(const ConditionNode& node, bool negated) {
  const Span& limits = node.limits;
  if (!negated) return limits;
  if (limits.is_bounded()) return std::nullopt;
  // At the very end of the finite numbers this is "no bound", which only loses a fact.
  return limits.has_lo() ? Span::outward(-kInfinity, Wide{limits.lo} - 1)
                         : Span::outward(Wide{limits.hi} + 1, kInfinity);
}

void Knowledge::grow_entries() {
  entries_.resize(2 * terms_.atom_count() + 32);
  trail_.reserve(entries_.size());
}

Knowledge::Learned& Knowledge::learn(AtomId atom) {
  ++version_;
  trail_.push_back({Undo::Kind::atom, atom, entry(atom).learned});
  return entry(atom).learned;
}

void Knowledge::contradict() {
  if (contradictory_) return;
  ++version_;
  contradictory_ = true;
  trail_.push_back({Undo::Kind::contradiction});
}

void Knowledge::restore(size_t mark) {
  for (; trail_.size() > mark; trail_.pop_back()) {
    ++version_;
    const Undo& undo = trail_.back();
    if (undo.kind == Undo::Kind::atom) entries_[undo.atom].learned = undo.before;
    if (undo.kind == Undo::Kind::relation) relations_.pop_back();
    if (undo.kind == Undo::Kind::contradiction) contradictory_ = false;
  }
}

Knowledge::Learned& Knowledge::nest(AtomId variable) {
  Learned& learned = learn(variable);
  if (learned.depth == 0) learned.depth = static_cast<int>(trail_.size());
  return learned;
}

// The range of most loops, which needs no condition. False if the range is of another kind.
bool Knowledge::bind_constants(const Var& var, const Range& range) {
  const auto is_small = [](const Expr& x) {
    return x.op() == Op::constant && x.dtype() == DType::index &&
           Span{INT32_MIN, INT32_MAX}.contains(x.value().as_int());
  };
  if (var.dtype() != DType::index || !is_small(range.min) || !is_small(range.extent)) return false;
  const int64_t first = range.min.value().as_int();
  Span& known = nest(terms_.leaf(var, AtomKind::free, {})).range;
  const Span values = meet(known, {first, first + range.extent.value().as_int() - 1});
  if (values.is_empty()) {
    contradict();
  } else {
    known = values;
  }
  return true;
}

void Knowledge::bind(const Var& var, const Range& range) {
  if (!is_analysable(var.dtype()) || bind_constants(var, range)) return;
  const Linear start = value(range.min);
  const Linear extent = value(range.extent);
  const Linear variable = value(var);
  nest(variable.terms()[0].atom);
  try {
    if (extent.is_constant()) {
      assume(terms_.within(variable - start, {0, extent.constant() - 1}));
    } else {
      assume(terms_.below(0, extent));
      assume(terms_.at_most(start, variable));
      assume(terms_.below(variable, start + extent));
    }
  } catch (const GiveUp&) {
    assume(condition(make_op(
        Op::lt, {make_op(Op::sub, {to_index(var), to_index(range.min)}), to_index(range.extent)})));
  }
}

void Knowledge::define(const Var& var, const Expr& value) {
  if (!is_analysable(var.dtype()) || !is_analysable(value.dtype())) return;
  const Linear definition = this->value(value);
  const Linear variable = this->value(var);
  nest(variable.terms()[0].atom);
  try {
    assume(terms_.equal(variable, definition));
  } catch (const GiveUp&) {
    assume(condition(make_op(Op::eq, {to_index(var), to_index(value)})));
  }
}

void Knowledge::assume(Condition condition) {
  const ConditionNode& node = terms_[condition];
  if (node.is_conjunction && !condition.negated) {
    assume(node.first);
    assume(node.second);
    return;
  }
  if (const std::optional<bool> known = truth(condition)) {
    if (!*known) contradict();
    return;
  }
  if (node.is_conjunction) {
    if (truth(node.first) == true) return assume(!node.second);
    if (truth(node.second) == true) return assume(!node.first);
  } else if (const std::optional<Span> limits = allowed_values(node, condition.negated)) {
    assume_within(node.value, *limits);
    if (node.value.is_term() && terms_[node.value.terms()[0].atom].kind == AtomKind::free) return;
  } else {
    // Excluding one end of an interval, as in `n != 0`, narrows it.
    const Span values = range(node.value);
    if (values.lo >= node.limits.lo)
      return assume(!terms_.within(node.value, {-kInfinity, node.limits.hi}));
    if (values.hi <= node.limits.hi)
      return assume(!terms_.within(node.value, {node.limits.lo, kInfinity}));
  }
  ++version_;
  relations_.push_back(condition);
  trail_.push_back({Undo::Kind::relation});
}

void Knowledge::narrow_atom(AtomId id, Span values) {
  learn(id).range = values;
  // Inside a loop of extent m * n, neither size is 0.
  const Atom& atom = terms_[id];
  if (!atom.is_product() || values.lo < 1 || (range(atom.a).lo < 0 && range(atom.b).lo < 0)) return;
  for (const Linear* factor : {&atom.a, &atom.b}) {
    if (is_finite(Wide{1} - factor->constant())) assume(terms_.within(*factor, Span::at_least(1)));
  }
}

// Narrows each atom by what the others leave for it.
void Knowledge::assume_within(const Linear& value, Span limits) {
  const std::span<const Term> all = value.terms();
  absl::InlinedVector<Span, 8> ranges;
  for (const Term& term : all) ranges.push_back(range(term.atom));
  absl::InlinedVector<Span, 8> after(all.size() + 1, Span::point(0));
  for (size_t k = all.size(); k-- > 0;)
    after[k] = add_scaled(after[k + 1], ranges[k], all[k].factor);
  Span room = limits;
  for (size_t k = 0; k < all.size(); ++k) {
    const Span narrower = meet(ranges[k], unscale(room - after[k + 1], all[k].factor));
    if (narrower.is_empty()) return contradict();
    if (narrower != ranges[k]) narrow_atom(all[k].atom, narrower);
    room = add_scaled(room, ranges[k], -all[k].factor);
  }
  if (!limits.is_point()) return;
  if (all.size() > 1) return learn_congruences(value, {0, limits.lo});
  const Atom& atom = terms_[all[0].atom];
  if (atom.kind == AtomKind::remainder && atom.b.is_constant()) {
    learn_congruences(atom.a, reduced(atom.b.constant(), Wide{limits.lo} * all[0].factor));
  }
}

// From `factor * x + rest = congruence`, learns what it can of each x.
void Knowledge::learn_congruences(const Linear& value, Congruence congruence) {
  const auto takes_any_value = [&](const Term& term) {
    return std::abs(term.factor) == 1 && this->congruence(term.atom).modulus == 1;
  };
  // With two such terms, every `rest` has one.
  if (std::count_if(value.terms().begin(), value.terms().end(), takes_any_value) > 1) return;
  for (const Term& term : value.terms()) {
    Linear rest = value;
    rest.add_term(term.atom, -term.factor);
    const Congruence scaled = congruence + this->congruence(rest) * Congruence{0, -1};
    const Congruence known = this->congruence(term.atom);
    const Congruence better = meet(known, unscale(scaled, term.factor));
    if (better.modulus != known.modulus) learn(term.atom).congruence = better;
  }
}

LeafSet Knowledge::related() const {
  LeafSet set = 0;
  for (Condition relation : relations_) set |= terms_[relation].leaves;
  return set;
}

std::vector<AtomId> Knowledge::narrowed() const {
  std::vector<AtomId> atoms;
  for (const Undo& undo : trail_) {
    if (undo.kind == Undo::Kind::atom) atoms.push_back(undo.atom);
  }
  return atoms;
}

Span Knowledge::update_range(AtomId atom) {
  const Span derived = derive_range(terms_[atom]);
  Entry& known = entries_[atom];
  // If the two are disjoint, the facts are contradictory, which is left for the solver to find.
  const Span both = meet(derived, known.learned.range);
  known.range = both.is_empty() ? known.learned.range : both;
  known.range_version = version_;
  return known.range;
}

Span Knowledge::range(const Linear& value) {
  Span sum = Span::point(value.constant());
  for (const Term& term : value.terms()) sum = add_scaled(sum, range(term.atom), term.factor);
  return sum;
}

Span Knowledge::derive_range(const Atom& atom) {
  if (atom.is_leaf()) return atom.limits;
  const Span a = range(atom.a);
  const Span b = range(atom.b);
  switch (atom.kind) {
    case AtomKind::quotient:
      return quotients(a, b);
    case AtomKind::remainder:
      return remainders(a, b);
    case AtomKind::monomial:
    case AtomKind::product:
      return atom.a == atom.b ? meet(a * b, Span::at_least(0)) : a * b;
    case AtomKind::min:
      return {std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
    case AtomKind::max:
      return {std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
    case AtomKind::select: {
      const std::optional<bool> chosen = truth(atom.condition);
      return !chosen ? join(a, b) : *chosen ? a : b;
    }
    case AtomKind::wrap64:
      return atom.limits.contains(a) ? a : atom.limits.lo == 0 ? Span::at_least(0) : Span{};
    case AtomKind::bit_and:
      return conjunctions(a, b);
    case AtomKind::bit_or:
    case AtomKind::bit_xor:
      return mixtures(a, b);
    default:
      return a;
  }
}

Congruence Knowledge::congruence(AtomId atom) {
  if (entry(atom).congruence_version == version_) return entries_[atom].congruence;
  const Span values = range(atom);
  const Congruence derived =
      values.is_point() ? Congruence{0, values.lo} : derive_congruence(terms_[atom]);
  Entry& known = entries_[atom];
  known.congruence = meet(derived, known.learned.congruence);
  known.congruence_version = version_;
  return known.congruence;
}

Congruence Knowledge::congruence(const Linear& value) {
  Congruence sum{0, value.constant()};
  for (const Term& term : value.terms()) {
    const Congruence known = congruence(term.atom);
    // The commonest case: of the atom itself, nothing is known.
    sum = sum + (known.modulus == 1 ? reduced(std::abs(term.factor), 0)
                                    : known * Congruence{0, term.factor});
    if (sum.modulus == 1) break;
  }
  return sum;
}

Congruence Knowledge::derive_congruence(const Atom& atom) {
  if (atom.is_leaf()) return {};
  const Congruence a = congruence(atom.a);
  const Congruence b = congruence(atom.b);
  switch (atom.kind) {
    case AtomKind::alias:
      return a;
    case AtomKind::quotient:
      if (b.modulus != 0 || b.remainder <= 0 || a.modulus % b.remainder != 0) return {};
      return {a.modulus / b.remainder, div_down(a.remainder, b.remainder)};
    case AtomKind::remainder: {
      const Congruence rest = a + b * Congruence{};
      return range(atom.b).contains(0) ? join(rest, {0, 0}) : rest;
    }
    case AtomKind::monomial:
    case AtomKind::product:
      return a * b;
    case AtomKind::min:
    case AtomKind::max:
    case AtomKind::select:
      return join(a, b);
    case AtomKind::wrap64:
      return atom.limits.contains(range(atom.a)) ? a : a + Congruence{int64_t{1} << 62, 0};
    default:
      return {};
  }
}

std::optional<bool> Knowledge::truth(Condition condition) {
  if (condition.node == 0) return !condition.negated;
  const ConditionNode& node = terms_[condition];
  if (node.is_conjunction) {
    const std::optional<bool> first = truth(node.first);
    if (first == false) return condition.negated;
    const std::optional<bool> second = truth(node.second);
    if (second == false) return condition.negated;
    if (first && second) return !condition.negated;
    return std::nullopt;
  }
  const Span values = range(node.value);
  if (node.limits.contains(values)) return !condition.negated;
  if (meet(node.limits, values).is_empty()) return condition.negated;
  return std::nullopt;
}

int Knowledge::depth(AtomId atom) const {
  const Atom& node = terms_[atom];
  if (!node.is_leaf()) return std::max(depth(node.a), depth(node.b));
  return atom < std::ssize(entries_) ? entries_[atom].learned.depth : 0;
}

int Knowledge::depth(const Linear& value) const {
  int deepest = 0;
  for (const Term& term : value.terms()) deepest = std::max(deepest, depth(term.atom));
  return deepest;
}

}  // namespace loopwright::arith
