#include "arith/terms/linear.h"

#include <numeric>

namespace loopwright::arith {

Linear Linear::of(AtomId atom, int64_t factor) {
  Linear result;
  if (factor != 0) result.terms_.push_back({atom, factor});
  return result;
}

int64_t Linear::factor_of(AtomId atom) const {
  for (const Term& term : terms_) {
    if (term.atom == atom) return term.factor;
  }
  return 0;
}

int64_t Linear::content() const {
  int64_t divisor = 0;
  for (const Term& term : terms_) {
    if (term.factor == 1 || term.factor == -1) return 1;
    divisor = std::gcd(divisor, term.factor);
  }
  return divisor;
}

Linear& Linear::add_term(AtomId atom, int64_t factor) {
  if (factor == 0) return *this;
  if (terms_.empty() || terms_.back().atom < atom) {
    terms_.push_back({atom, factor});
    return *this;
  }
  auto at = terms_.begin();
  while (at->atom < atom) ++at;
  if (at->atom != atom) {
    terms_.insert(at, {atom, factor});
  } else if ((at->factor = checked_add(at->factor, factor)) == 0) {
    terms_.erase(at);
  }
  return *this;
}

Linear& Linear::add(const Linear& other, int64_t times) {
  for (const Term& term : other.terms_) add_term(term.atom, checked_mul(term.factor, times));
  constant_ = checked_mul_add(constant_, other.constant_, times);
  return *this;
}

Linear& Linear::operator*=(int64_t factor) {
  if (factor == 0) terms_.clear();
  for (Term& term : terms_) term.factor = checked_mul(term.factor, factor);
  constant_ = checked_mul(constant_, factor);
  return *this;
}

Linear Linear::divided(int64_t divisor) const {
  Linear result = with_constant(div_down(constant_, divisor));
  for (Term& term : result.terms_) term.factor /= divisor;
  return result;
}

Linear Linear::with_constant(int64_t constant) const {
  Linear result = *this;
  result.constant_ = constant;
  return result;
}

}  // namespace loopwright::arith
