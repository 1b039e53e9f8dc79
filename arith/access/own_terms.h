#pragma once

#include <vector>

#include "arith/access/access.h"

namespace loopwright {

/// An index as a sum of terms that vary with an access's own variables, and a rest that does not.
struct OwnTerms {
  struct Term {
    Expr atom;    ///< An own variable, or an expression of them that is no sum or multiple.
    Expr factor;  ///< Free of own variables.
  };
  std::vector<Term> terms;
  Expr rest = 0;
};

/// The loops, elements and unknowns of one access.
class OwnVars {
 public:
  explicit OwnVars(const Access& access);

  /// Null unless `expr` is the variable of one of the loops or elements.
  const AccessLoop* find(const Expr& expr) const;
  bool occur_in(const Expr& expr) const;
  OwnTerms split(const Expr& index) const;

 private:
  void add_terms(const Expr& expr, const Expr& factor, OwnTerms& sum) const;

  const Access& access_;
  uint64_t bits_ = 0;
};

}  // namespace loopwright
