#include "arith/terms/raise.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

namespace loopwright::arith {
namespace {

// Loop variables come before sizes, as in `i * n`.
Expr raise_product(Knowledge& knowledge, AtomId id) {
  const Atom& atom = knowledge.terms()[id];
  absl::InlinedVector<Linear, 4> factors;
  for (AtomId factor : atom.factors) factors.push_back(Linear::of(factor));
  if (factors.empty()) factors = {atom.a, atom.b};
  const auto rank = [&](const Linear& x) { return std::pair(knowledge.depth(x), !x.is_atom()); };
  std::stable_sort(factors.begin(), factors.end(),
                   [&](const Linear& x, const Linear& y) { return rank(x) > rank(y); });
  Expr product = raise(knowledge, factors[0]);
  for (size_t k = 1; k < factors.size(); ++k) {
    product = make_op(Op::mul, {product, raise(knowledge, factors[k])});
  }
  return product;
}

Expr raise_atom(Knowledge& knowledge, AtomId id) {
  const Atom& atom = knowledge.terms()[id];
  if (atom.expr.defined()) return atom.expr;
  if (atom.is_product()) return raise_product(knowledge, id);
  const Op op = atom.kind == AtomKind::quotient    ? Op::floordiv
                : atom.kind == AtomKind::remainder ? Op::floormod
                : atom.kind == AtomKind::min       ? Op::min
                                                   : Op::max;
  return make_op(op, {raise(knowledge, atom.a), raise(knowledge, atom.b)});
}

Expr raise_term(Knowledge& knowledge, AtomId id, int64_t factor) {
  Expr atom = raise_atom(knowledge, id);
  if (factor == 1) return atom;
  return factor == -1 ? make_op(Op::neg, {atom}) : make_op(Op::mul, {atom, factor});
}

}  // namespace

Expr raise(Knowledge& knowledge, const Linear& value) {
  if (value.is_constant()) return value.constant();
  // Among terms of one depth, those that take the larger steps come first.
  using Rank = std::tuple<int, bool, int64_t, AtomId>;
  absl::InlinedVector<std::pair<Rank, int64_t>, 8> order;
  for (const Term& term : value.terms()) {
    order.emplace_back(Rank(knowledge.depth(term.atom), !knowledge.terms()[term.atom].is_product(),
                            -std::abs(term.factor), term.atom),
                       term.factor);
  }
  std::sort(order.begin(), order.end());
  const auto positive =
      std::find_if(order.begin(), order.end(), [](const auto& term) { return term.second > 0; });
  int64_t constant = value.constant();
  Expr sum;
  if (positive != order.end()) {
    std::rotate(order.begin(), positive, positive + 1);
  } else if (constant > 0) {
    sum = std::exchange(constant, 0);
  }
  for (const auto& [rank, factor] : order) {
    const AtomId id = std::get<3>(rank);
    sum = sum.defined() ? make_op(factor > 0 ? Op::add : Op::sub,
                                  {sum, raise_term(knowledge, id, std::abs(factor))})
                        : raise_term(knowledge, id, factor);
  }
  return constant == 0 ? sum : make_op(constant > 0 ? Op::add : Op::sub, {sum, std::abs(constant)});
}

}  // namespace loopwright::arith
