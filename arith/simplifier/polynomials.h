#pragma once

#include <vector>

#include "arith/terms/terms.h"

// Identities of polynomials and their quotients. Everything here may throw GiveUp.

namespace loopwright::arith {

/// a = quotient * b + rest as polynomials, with all in the quotient that b's leading term divides.
struct LongDivision {
  Linear quotient;
  Linear rest;
};
LongDivision long_division(Terms& terms, const Linear& a, const Linear& b);

/// A value as a polynomial in quotients that are not nested, in which the digits of one number
/// cancel: x // 4 * 4 + x % 4 becomes x // 4 * 4 + (x - x // 4 * 4).
struct Unfolded {
  Linear value;
  std::vector<Linear> divisors;  ///< It is the same value where these are positive.
};
Unfolded unfold(Terms& terms, const Linear& value);

/// (x + y) % n for the atom (x % n + y) % n, where n is no constant; nothing for any other atom.
std::optional<Linear> without_inner_remainder(Terms& terms, const Atom& atom);

}  // namespace loopwright::arith
