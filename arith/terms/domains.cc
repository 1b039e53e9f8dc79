#include "arith/terms/domains.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace loopwright::arith {
namespace {

// The divisors in `b` are positive.
Span positive_quotients(const Span& a, const Span& b) {
  const Span far = b.has_hi() ? quotients(a, b.hi) : Span{a.lo < 0 ? -1 : 0, a.hi < 0 ? -1 : 0};
  return join(quotients(a, b.lo), far);
}

Span positive_remainders(const Span& a, const Span& b) {
  if (b.is_point()) {
    const Span steps = quotients(a, b.lo);
    if (steps.is_point()) return {mod_down(a.lo, b.lo), mod_down(a.hi, b.lo)};
  }
  if (a.lo >= 0 && a.hi < b.lo) return a;
  return {0, std::min(b.has_hi() ? b.hi - 1 : kInfinity, a.lo >= 0 ? a.hi : kInfinity)};
}

// Joins what positive, negative and zero divisors give; `sign` is that of op(-a, -b) / op(a, b).
Span by_sign(const Span& a, const Span& b, Span (*op)(const Span&, const Span&), int sign) {
  Span result = b.contains(0) ? Span::point(0) : Span::none();
  if (b.hi > 0) result = join(result, op(a, meet(b, Span::at_least(1))));
  if (b.lo < 0) result = join(result, op(-a, meet(-b, Span::at_least(1))) * sign);
  return result;
}

Wide wide_gcd(Wide a, Wide b) {
  if (is_finite(a) && is_finite(b)) {
    return std::gcd(static_cast<int64_t>(a), static_cast<int64_t>(b));
  }
  while (b != 0) a = std::exchange(b, a % b);
  return a < 0 ? -a : a;
}

// The x with x * a = 1 modulo m, for coprime a and m.
int64_t inverse(int64_t a, int64_t m) {
  Wide x = 1;
  Wide next_x = 0;
  for (int64_t r = mod_down(a, m), next_r = m; next_r != 0;) {
    const int64_t q = r / next_r;
    r = std::exchange(next_r, r - q * next_r);
    x = std::exchange(next_x, x - q * next_x);
  }
  return static_cast<int64_t>(x % m);
}

}  // namespace

Span quotients(const Span& a, const Span& b) { return by_sign(a, b, positive_quotients, 1); }
Span remainders(const Span& a, const Span& b) { return by_sign(a, b, positive_remainders, -1); }

Span conjunctions(const Span& a, const Span& b) {
  if (a.lo < 0 && b.lo < 0) return mixtures(a, b);
  return {0, std::min(a.lo >= 0 ? a.hi : kInfinity, b.lo >= 0 ? b.hi : kInfinity)};
}

// No bit is set above the highest that an operand has, or, for negative ones, lacks.
Span mixtures(const Span& a, const Span& b) {
  const Span both = join(a, b);
  const int64_t largest = both.has_lo() ? std::max(both.hi, ~both.lo) : kInfinity;
  const auto ones = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(largest) + 1) - 1);
  return Span::outward(both.lo >= 0 ? 0 : ~ones, ones);
}

Congruence reduced(Wide modulus, Wide remainder) {
  if (modulus == 1 || !is_finite(modulus)) return {};
  if (modulus != 0 && (remainder < 0 || remainder >= modulus))
    remainder -= modulus * div_down(remainder, static_cast<int64_t>(modulus));
  if (!is_finite(remainder)) return {};
  return {static_cast<int64_t>(modulus), static_cast<int64_t>(remainder)};
}

Congruence operator+(const Congruence& a, const Congruence& b) {
  return reduced(std::gcd(a.modulus, b.modulus), Wide{a.remainder} + b.remainder);
}

Congruence operator*(const Congruence& a, const Congruence& b) {
  const Wide cross = wide_gcd(Wide{a.modulus} * b.remainder, Wide{b.modulus} * a.remainder);
  return reduced(wide_gcd(Wide{a.modulus} * b.modulus, cross), Wide{a.remainder} * b.remainder);
}

Congruence join(const Congruence& a, const Congruence& b) {
  return reduced(wide_gcd(std::gcd(a.modulus, b.modulus), Wide{a.remainder} - b.remainder),
                 a.remainder);
}

// The Chinese remainder theorem: a.remainder + a.modulus * k, for the k that satisfy b.
Congruence meet(const Congruence& a, const Congruence& b) {
  if (a.modulus == 0 || b.modulus == 1) return a;
  if (b.modulus == 0 || a.modulus == 1) return b;
  const Congruence k = unscale(reduced(b.modulus, Wide{b.remainder} - a.remainder), a.modulus);
  const Congruence both =
      reduced(Wide{a.modulus} * k.modulus, a.remainder + Wide{a.modulus} * k.remainder);
  return both.modulus > a.modulus ? both : a;
}

Congruence unscale(const Congruence& a, int64_t factor) {
  const int64_t shared = std::gcd(a.modulus, factor);
  if (a.remainder % shared != 0) return {};  // There is no such x.
  if (a.modulus == 0) return {0, a.remainder / factor};
  const int64_t modulus = a.modulus / shared;
  return reduced(modulus, Wide{a.remainder / shared} * inverse(factor / shared, modulus));
}

Span align(const Span& values, const Congruence& congruence) {
  if (congruence.modulus == 0) return meet(values, Span::point(congruence.remainder));
  const auto gap = [&](Wide from, Wide to) {
    return reduced(congruence.modulus, to - from).remainder;
  };
  return Span::outward(
      values.has_lo() ? Wide{values.lo} + gap(values.lo, congruence.remainder) : values.lo,
      values.has_hi() ? Wide{values.hi} - gap(congruence.remainder, values.hi) : values.hi);
}

}  // namespace loopwright::arith
