#include "arith/terms/terms.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <numeric>

namespace loopwright::arith {
namespace {

constexpr size_t kMaxDegree = 8;
constexpr size_t kMaxPolynomialTerms = 256;
constexpr size_t kUsualLeaves = 24;
constexpr int kMaxSize = 1 << 20;
// Sums up to this are far from the ends of a 64-bit type, and leave the solver room.
constexpr int64_t kWrap64Limit = int64_t{1} << 61;

// Divides `value` by what its factors and constant share, sign included, and returns that.
int64_t make_primitive(Linear& value) {
  int64_t divisor = std::gcd(value.content(), value.constant());
  // The sign moves out only if nothing is positive, so that `n - i` stays as it is.
  if (std::all_of(value.terms().begin(), value.terms().end(),
                  [](const Term& term) { return term.factor < 0; }) &&
      value.constant() <= 0) {
    divisor = -divisor;
  }
  value = value.divided(divisor);
  return divisor;
}

bool precedes(const Linear& a, const Linear& b) {
  const auto key = [](const Term& term) { return std::pair(term.atom, term.factor); };
  if (std::equal(a.terms().begin(), a.terms().end(), b.terms().begin(), b.terms().end())) {
    return a.constant() < b.constant();
  }
  return std::lexicographical_compare(
      a.terms().begin(), a.terms().end(), b.terms().begin(), b.terms().end(),
      [&](const Term& x, const Term& y) { return key(x) < key(y); });
}

}  // namespace

Terms::Terms() {
  nodes_.add();
  by_expr_.reserve(kUsualLeaves);
}

LeafSet Terms::leaves(const Linear& value) const {
  LeafSet set = 0;
  for (const Term& term : value.terms()) set |= atoms_[term.atom].leaves;
  return set;
}

int Terms::size(const Linear& value) const {
  int sum = value.constant() != 0 || value.is_constant() ? 1 : 0;
  for (const Term& term : value.terms()) {
    sum = std::min(kMaxSize, sum + atoms_[term.atom].size + (std::abs(term.factor) == 1 ? 1 : 2));
  }
  return sum;
}

std::optional<AtomId> Terms::find(const Expr& expr) const {
  const auto found = by_expr_.find(expr);
  if (found == by_expr_.end()) return std::nullopt;
  return found->second;
}

Atom& Terms::add_atom(AtomKind kind, LeafSet leaves, int size) {
  Atom& atom = atoms_.add();
  atom.kind = kind;
  atom.leaves = leaves;
  atom.size = size;
  return atom;
}

AtomId Terms::leaf(const Expr& expr, AtomKind kind, Span limits) {
  const auto [at, added] = by_expr_.try_emplace(expr, atom_count());
  if (added) {
    Atom& atom = add_atom(kind, LeafSet{1} << (leaf_count_++ % 64), expr.tree_size());
    atom.limits = limits;
    atom.expr = expr;
  }
  return at->second;
}

AtomId Terms::alias(const Expr& expr, Linear value) {
  const auto [at, added] = by_expr_.try_emplace(expr, atom_count());
  if (added) {
    Atom& atom = add_atom(AtomKind::alias, leaves(value), expr.tree_size());
    atom.a = std::move(value);
    atom.expr = expr;
  }
  return at->second;
}

AtomId Terms::intern(AtomKind kind, const Linear& a, const Linear& b, int64_t detail) {
  const auto found = by_operands_.find(Key{kind, detail, &a, &b});
  if (found != by_operands_.end()) return found->second;
  Atom& atom = add_atom(kind, leaves(a) | leaves(b), size(a) + size(b));
  atom.a = a;
  atom.b = b;
  by_operands_.emplace(Key{kind, detail, &atom.a, &atom.b}, atom_count() - 1);
  return atom_count() - 1;
}

Linear Terms::divide(AtomKind kind, const Linear& a, const Linear& b) {
  const bool is_quotient = kind == AtomKind::quotient;
  if (a == 0 || b == 0) return 0;
  if (b.is_constant()) {
    const int64_t divisor = b.constant();
    if (divisor < 0) return divide(kind, -a, -divisor) * (is_quotient ? 1 : -1);
    if (a.content() % divisor == 0) {
      return is_quotient ? a.divided(divisor) : mod_down(a.constant(), divisor);
    }
  }
  return Linear::of(intern(kind, a, b));
}

Linear Terms::extremum(AtomKind kind, const Linear& a, const Linear& b) {
  if (std::equal(a.terms().begin(), a.terms().end(), b.terms().begin(), b.terms().end())) {
    return (a.constant() <= b.constant()) == (kind == AtomKind::min) ? a : b;
  }
  return Linear::of(intern(kind, a, b));
}

Linear Terms::select(Condition condition, const Linear& a, const Linear& b) {
  if (condition.is(true) || a == b) return a;
  if (condition.negated) return select(!condition, b, a);
  const AtomId id = intern(AtomKind::select, a, b, condition.node);
  atoms_[id].condition = condition;
  atoms_[id].leaves |= (*this)[condition].leaves;
  return Linear::of(id);
}

Linear Terms::wrap64(const Linear& a, bool is_signed) {
  const Span limits{is_signed ? -kWrap64Limit : 0, kWrap64Limit};
  if (a.is_constant() && (is_signed || a.constant() >= 0)) return a;
  const AtomId id = intern(AtomKind::wrap64, a, 0, is_signed ? 1 : 0);
  atoms_[id].limits = limits;
  return Linear::of(id);
}

Linear Terms::bitwise(AtomKind kind, const Linear& a, const Linear& b) {
  return Linear::of(precedes(b, a) ? intern(kind, b, a) : intern(kind, a, b));
}

Linear Terms::product(const Linear& a, const Linear& b) {
  if (a.is_constant()) return b * a.constant();
  if (b.is_constant()) return a * b.constant();
  const auto is_plain = [&](const Linear& x) {
    return x.is_term() && atoms_[x.terms()[0].atom].kind != AtomKind::product;
  };
  if (is_plain(a) && is_plain(b)) return polynomial(a, b);
  Linear x = a;
  Linear y = b;
  const int64_t factor = checked_mul(make_primitive(x), make_primitive(y));
  if (precedes(y, x)) std::swap(x, y);
  return Linear::of(intern(AtomKind::product, x, y), factor);
}

Linear Terms::polynomial(const Linear& a, const Linear& b) {
  if (a.terms().size() * b.terms().size() > kMaxPolynomialTerms) throw GiveUp{};
  const auto expand = [&](const Linear& value) {
    Linear sum = value.constant();
    for (const Term& term : value.terms()) {
      const Atom& atom = atoms_[term.atom];
      sum.add(atom.kind == AtomKind::product ? polynomial(atom.a, atom.b) : Linear::of(term.atom),
              term.factor);
    }
    return sum;
  };
  const Linear x = expand(a);
  const Linear y = expand(b);
  if (x.terms().size() * y.terms().size() > kMaxPolynomialTerms) throw GiveUp{};
  Linear sum = x * y.constant() + y.with_constant(0) * x.constant();
  for (const Term& s : x.terms()) {
    const Factors left = factors(s.atom);
    for (const Term& t : y.terms()) {
      const Factors right = factors(t.atom);
      Factors all;
      std::merge(left.begin(), left.end(), right.begin(), right.end(), std::back_inserter(all));
      sum.add(monomial(all), checked_mul(s.factor, t.factor));
    }
  }
  return sum;
}

Factors Terms::factors(AtomId atom) const {
  return atoms_[atom].kind == AtomKind::monomial ? atoms_[atom].factors : Factors{atom};
}

Linear Terms::monomial(std::span<const AtomId> factors) {
  if (factors.size() > kMaxDegree) throw GiveUp{};
  if (factors.size() <= 1) return factors.empty() ? 1 : Linear::of(factors[0]);
  const AtomId id = intern(AtomKind::monomial, monomial(factors.first(factors.size() - 1)),
                           Linear::of(factors.back()));
  atoms_[id].factors.assign(factors.begin(), factors.end());
  return Linear::of(id);
}

std::optional<Linear> Terms::cofactor(AtomId multiple, AtomId divisor) {
  const Factors all = factors(multiple);
  const Factors some = factors(divisor);
  if (!std::includes(all.begin(), all.end(), some.begin(), some.end())) return std::nullopt;
  Factors rest;
  std::set_difference(all.begin(), all.end(), some.begin(), some.end(), std::back_inserter(rest));
  return monomial(rest);
}

Condition Terms::within(const Linear& value, Span limits) {
  if (value.is_constant()) return Condition::constant(limits.contains(value.constant()));
  const int64_t divisor = value.content();
  limits = unscale(shift(limits, -Wide{value.constant()}), divisor);
  if (limits.is_empty() || limits.is_everything()) return Condition::constant(!limits.is_empty());
  ConditionNode& node = nodes_.add();
  for (const Term& term : value.terms()) {
    node.value.add_term(term.atom, divisor == 1 ? term.factor : term.factor / divisor);
  }
  node.limits = limits;
  node.leaves = leaves(value);
  return {static_cast<int32_t>(nodes_.size() - 1)};
}

Condition Terms::both(Condition a, Condition b) {
  if (a.is(true) || b.is(false)) return b;
  if (b.is(true) || a.is(false)) return a;
  ConditionNode& node = nodes_.add();
  node.is_conjunction = true;
  node.first = a;
  node.second = b;
  node.leaves = (*this)[a].leaves | (*this)[b].leaves;
  return {static_cast<int32_t>(nodes_.size() - 1)};
}

Condition Terms::definition(AtomId id) {
  Atom& atom = atoms_[id];
  if (!atom.definition) atom.definition = define(id);
  return *atom.definition;
}

Condition Terms::define(AtomId id) {
  const Atom& atom = atoms_[id];
  const Linear self = Linear::of(id);
  switch (atom.kind) {
    case AtomKind::alias:
      return equal(self, atom.a);
    case AtomKind::quotient:
      return define_quotient(self, atom);
    case AtomKind::remainder: {
      const Linear rest = atom.a - polynomial(quotient(atom.a, atom.b), atom.b);
      const Condition zero = equal(atom.b, 0);
      return either(both(!zero, equal(self, rest)), both(zero, equal(self, 0)));
    }
    case AtomKind::product:
      return equal(self, polynomial(self));
    case AtomKind::min:
    case AtomKind::max: {
      const int64_t sign = atom.kind == AtomKind::min ? 1 : -1;
      const Linear over_a = (self - atom.a) * sign;
      const Linear over_b = (self - atom.b) * sign;
      return both(both(at_most(over_a, 0), at_most(over_b, 0)),
                  either(at_most(0, over_a), at_most(0, over_b)));
    }
    case AtomKind::select:
      return either(both(atom.condition, equal(self, atom.a)),
                    both(!atom.condition, equal(self, atom.b)));
    case AtomKind::wrap64:
      return either(equal(self, atom.a), !within(atom.a, atom.limits));
    default:
      return Condition::constant(true);
  }
}

Condition Terms::define_quotient(const Linear& self, const Atom& atom) {
  const Linear& b = atom.b;
  const Linear rest = atom.a - polynomial(self, b);
  if (b.is_constant()) return within(rest, {0, b.constant() - 1});
  const Condition positive = both(below(0, b), both(at_most(0, rest), below(rest, b)));
  const Condition negative = both(below(b, 0), both(at_most(rest, 0), below(b, rest)));
  return either(positive, either(both(equal(b, 0), equal(self, 0)), negative));
}

}  // namespace loopwright::arith
