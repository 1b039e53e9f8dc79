#pragma once

// Integer arithmetic that never wraps. Finite values lie strictly between -kInfinity and
// kInfinity, so negating one is always safe.

#include <cstdint>
#include <limits>

namespace loopwright::arith {

__extension__ using Wide = __int128;

inline constexpr int64_t kInfinity = std::numeric_limits<int64_t>::max();

/// Thrown when a number overflows or a budget is spent. It never leaves this folder: the entry
/// points catch it and answer "unknown".
struct GiveUp {};

constexpr bool is_finite(Wide value) { return -kInfinity < value && value < kInfinity; }

inline int64_t narrow(Wide value) {
  if (!is_finite(value)) [[unlikely]] {
    throw GiveUp{};
  }
  return static_cast<int64_t>(value);
}

inline int64_t checked_add(int64_t a, int64_t b) { return narrow(Wide{a} + b); }
inline int64_t checked_mul(int64_t a, int64_t b) { return narrow(Wide{a} * b); }
/// a + b * c.
inline int64_t checked_mul_add(int64_t a, int64_t b, int64_t c) { return narrow(a + Wide{b} * c); }

// The divisor of these is not zero.
template <typename T>
constexpr T div_down(T a, int64_t b) {
  const T quotient = a / b;
  return quotient * b != a && (a < 0) != (b < 0) ? quotient - 1 : quotient;
}
template <typename T>
constexpr T div_up(T a, int64_t b) {
  return -div_down<T>(-a, b);
}
/// The remainder of div_down, which has the sign of `b`.
constexpr int64_t mod_down(int64_t a, int64_t b) {
  const int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// A count of steps that several solver calls share. It makes giving up independent of the machine.
class Budget {
 public:
  explicit Budget(int64_t steps) : left_(steps) {}

  void spend(int64_t steps) {
    left_ -= steps;
    if (left_ < 0) [[unlikely]] {
      throw GiveUp{};
    }
  }
  int64_t left() const { return left_; }

 private:
  int64_t left_;
};

}  // namespace loopwright::arith
