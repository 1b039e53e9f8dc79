// Floats are brought to a normal form: a sum of constants times integer powers of atoms, where an
// atom is whatever is no sum, product, quotient or widening.

#include "arith/reducer/proportion.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "ir/operators.h"

namespace loopwright {
namespace {

/// The power of each atom, by its number. None is 0.
using AtomPowers = std::map<size_t, int>;
using RealPolynomial = std::map<AtomPowers, double>;

/// A product of sums with more terms than this is an atom.
constexpr size_t kMaxRealTerms = 64;

RealPolynomial plus(RealPolynomial sum, const RealPolynomial& other, double sign) {
  for (const auto& [powers, coefficient] : other) {
    if ((sum[powers] += sign * coefficient) == 0) sum.erase(powers);
  }
  return sum;
}

RealPolynomial times(const RealPolynomial& a, const RealPolynomial& b) {
  RealPolynomial product;
  for (const auto& [left, x] : a) {
    for (const auto& [right, y] : b) {
      AtomPowers powers = left;
      for (const auto& [atom, power] : right) {
        if ((powers[atom] += power) == 0) powers.erase(atom);
      }
      product = plus(std::move(product), {{powers, x * y}}, 1);
    }
  }
  return product;
}

RealPolynomial inverse_of(const RealPolynomial::value_type& term) {
  AtomPowers powers = term.first;
  for (auto& [atom, power] : powers) power = -power;
  return {{powers, 1 / term.second}};
}

class RealForms {
 public:
  RealPolynomial of(const Expr& expr) {
    switch (expr.op()) {
      case Op::constant:
        if (!std::isfinite(expr.value().as_float())) break;
        return plus({}, {{{}, expr.value().as_float()}}, 1);
      case Op::cast:
        if (!is_float(expr.operand(0).dtype()) ||
            size_of(expr.operand(0).dtype()) >= size_of(expr.dtype())) {
          break;
        }
        return of(expr.operand(0));
      case Op::neg:
        return plus({}, of(expr.operand(0)), -1);
      case Op::add:
      case Op::sub: {
        RealPolynomial left = of(expr.operand(0));
        return plus(std::move(left), of(expr.operand(1)), expr.op() == Op::add ? 1 : -1);
      }
      case Op::mul:
      case Op::div: {
        const RealPolynomial left = of(expr.operand(0));
        RealPolynomial right = of(expr.operand(1));
        if (expr.op() == Op::div)
          right = inverse_of(*(right.size() == 1 ? right : atom(expr.operand(1))).begin());
        if (left.size() * right.size() > kMaxRealTerms) break;
        return times(left, right);
      }
      default:
        break;
    }
    return atom(expr);
  }

  Expr raise(const RealPolynomial::value_type& term, DType type) const {
    Expr value = constant(type, term.second);
    for (const auto& [number, power] : term.first) {
      const Expr factor = cast(type, atoms_[number]);
      for (int left = std::abs(power); left > 0; --left)
        value = power > 0 ? value * factor : value / factor;
    }
    return value;
  }

 private:
  RealPolynomial atom(const Expr& expr) {
    const auto known =
        std::ranges::find_if(atoms_, [&](const Expr& other) { return identical(other, expr); });
    const auto number = static_cast<size_t>(known - atoms_.begin());
    if (known == atoms_.end()) atoms_.push_back(expr);
    return {{AtomPowers{{number, 1}}, 1.0}};
  }

  std::vector<Expr> atoms_;
};

}  // namespace

Expr ratio_of(const Expr& a, const Expr& b) {
  if (!is_float(a.dtype()) || !is_float(b.dtype())) return {};
  RealForms forms;
  const RealPolynomial top = forms.of(a);
  const RealPolynomial bottom = forms.of(b);
  if (top.size() != bottom.size()) return {};
  for (const auto& term : bottom) {
    const RealPolynomial ratio = times({*top.begin()}, inverse_of(term));
    if (ratio.size() == 1 && times(ratio, bottom) == top)
      return forms.raise(*ratio.begin(), a.dtype());
  }
  return {};
}

}  // namespace loopwright
