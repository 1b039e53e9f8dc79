#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <span>
#include <utility>

#include "arith/solver/checked.h"

namespace loopwright::arith {

/// The number of an atom in its Terms table. An atom's operands have lower numbers.
using AtomId = int32_t;

struct Term {
  AtomId atom;
  int64_t factor;

  bool operator==(const Term&) const = default;
  template <class H>
  friend H AbslHashValue(H state, const Term& term) {
    return H::combine(std::move(state), term.atom, term.factor);
  }
};

/// The normal form of an integer expression: a constant plus multiples of atoms, in order of atom,
/// none of them zero. Its arithmetic throws GiveUp on overflow.
class Linear {
 public:
  Linear(int64_t constant = 0) : constant_(constant) {}
  static Linear of(AtomId atom, int64_t factor = 1);

  std::span<const Term> terms() const { return {terms_.data(), terms_.size()}; }
  int64_t constant() const { return constant_; }
  bool is_constant() const { return terms_.empty(); }
  /// Whether it is one multiple of an atom, with no constant.
  bool is_term() const { return terms_.size() == 1 && constant_ == 0; }
  bool is_atom() const { return is_term() && terms_[0].factor == 1; }
  int64_t factor_of(AtomId atom) const;
  /// The greatest common divisor of the factors; 0 for a constant.
  int64_t content() const;

  Linear& add_term(AtomId atom, int64_t factor);
  Linear& add(const Linear& other, int64_t times = 1);
  Linear& operator*=(int64_t factor);
  /// Divides the factors, which must be multiples of `divisor`, and rounds the constant down.
  Linear divided(int64_t divisor) const;
  Linear with_constant(int64_t constant) const;

  bool operator==(const Linear&) const = default;
  template <class H>
  friend H AbslHashValue(H state, const Linear& linear) {
    return H::combine(std::move(state), linear.terms_, linear.constant_);
  }

 private:
  absl::InlinedVector<Term, 4> terms_;
  int64_t constant_;
};

inline Linear operator+(Linear a, const Linear& b) { return std::move(a.add(b)); }
inline Linear operator-(Linear a, const Linear& b) { return std::move(a.add(b, -1)); }
inline Linear operator*(Linear a, int64_t factor) { return std::move(a *= factor); }
inline Linear operator-(Linear a) { return std::move(a *= -1); }

}  // namespace loopwright::arith
