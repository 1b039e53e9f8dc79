#pragma once

#include <algorithm>
#include <cstdint>

#include "arith/solver/checked.h"

namespace loopwright::arith {

/// The integers from `lo` to `hi` inclusive, where -kInfinity and kInfinity mean "no bound".
/// Operations round outward, so they never fail.
struct Span {
  int64_t lo = -kInfinity;
  int64_t hi = kInfinity;

  static Span point(int64_t value) { return outward(value, value); }
  static Span at_least(int64_t value) { return {value, kInfinity}; }
  static Span at_most(int64_t value) { return {-kInfinity, value}; }
  static Span none() { return {kInfinity, -kInfinity}; }
  static Span outward(Wide lo, Wide hi) {
    return {static_cast<int64_t>(std::clamp<Wide>(lo, -kInfinity, kInfinity - 1)),
            static_cast<int64_t>(std::clamp<Wide>(hi, 1 - kInfinity, kInfinity))};
  }

  bool has_lo() const { return lo != -kInfinity; }
  bool has_hi() const { return hi != kInfinity; }
  bool is_bounded() const { return has_lo() && has_hi(); }
  bool is_everything() const { return !has_lo() && !has_hi(); }
  bool is_empty() const { return lo > hi; }
  bool is_point() const { return lo == hi; }
  bool contains(Wide value) const {
    return (!has_lo() || lo <= value) && (!has_hi() || value <= hi);
  }
  bool contains(const Span& other) const { return lo <= other.lo && other.hi <= hi; }
  /// hi - lo, or kInfinity.
  int64_t width() const {
    return is_bounded() ? static_cast<int64_t>(std::min<Wide>(Wide{hi} - lo, kInfinity))
                        : kInfinity;
  }
  int64_t nearest_zero() const { return std::clamp<int64_t>(0, lo, hi); }

  bool operator==(const Span&) const = default;
};

inline Span meet(const Span& a, const Span& b) {
  return {std::max(a.lo, b.lo), std::min(a.hi, b.hi)};
}
inline Span join(const Span& a, const Span& b) {
  return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)};
}

inline Span operator-(const Span& a) { return {-a.hi, -a.lo}; }
inline Span operator+(const Span& a, const Span& b) {
  return Span::outward(a.has_lo() && b.has_lo() ? Wide{a.lo} + b.lo : -kInfinity,
                       a.has_hi() && b.has_hi() ? Wide{a.hi} + b.hi : kInfinity);
}
inline Span operator-(const Span& a, const Span& b) { return a + -b; }
// An infinite end times a nonzero factor saturates by itself.
inline Span operator*(const Span& a, int64_t factor) {
  const Wide lo = Wide{a.lo} * factor;
  const Wide hi = Wide{a.hi} * factor;
  return factor < 0 ? Span::outward(hi, lo) : Span::outward(lo, hi);
}
inline Span operator*(const Span& a, const Span& b) { return join(a * b.lo, a * b.hi); }

/// The values of x // divisor for x in `a`. The divisor is positive.
inline Span quotients(const Span& a, int64_t divisor) {
  return {a.has_lo() ? div_down(a.lo, divisor) : a.lo, a.has_hi() ? div_down(a.hi, divisor) : a.hi};
}

/// The x for which x * factor is in `a`. The factor is not zero.
inline Span unscale(const Span& a, int64_t factor) {
  if (factor < 0) return unscale(-a, -factor);
  if (factor == 1) return a;
  return {a.has_lo() ? div_up(a.lo, factor) : a.lo, a.has_hi() ? div_down(a.hi, factor) : a.hi};
}

/// a + offset, exactly: it gives up where rounding outward would change a constraint.
inline Span shift(const Span& a, Wide offset) {
  return {a.has_lo() ? narrow(a.lo + offset) : a.lo, a.has_hi() ? narrow(a.hi + offset) : a.hi};
}

}  // namespace loopwright::arith
