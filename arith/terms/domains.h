#pragma once

// What the operators do to intervals and congruences. Every result includes all true values.

#include "arith/analyzer.h"
#include "arith/solver/span.h"

namespace loopwright::arith {

/// Of a // b and a % b, which are 0 where b is.
Span quotients(const Span& a, const Span& b);
Span remainders(const Span& a, const Span& b);
/// Of a & b.
Span conjunctions(const Span& a, const Span& b);
/// Of both a | b and a ^ b.
Span mixtures(const Span& a, const Span& b);

/// With the remainder below the modulus; or no information, if a number is too large.
Congruence reduced(Wide modulus, Wide remainder);
Congruence operator+(const Congruence& a, const Congruence& b);
Congruence operator*(const Congruence& a, const Congruence& b);
/// Of a value that satisfies either; and of one that satisfies both.
Congruence join(const Congruence& a, const Congruence& b);
Congruence meet(const Congruence& a, const Congruence& b);
/// Of the x for which x * factor satisfies `a`.
Congruence unscale(const Congruence& a, int64_t factor);
/// `values` with its ends moved inward to the nearest that satisfy `congruence`.
Span align(const Span& values, const Congruence& congruence);

}  // namespace loopwright::arith
