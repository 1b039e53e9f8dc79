#pragma once

#include <algorithm>
#include <cstdint>

#include "ir/expr.h"
#include "runtime/callback.h"

// Interval arithmetic on plain numbers, for searches and counts that ask too often for the
// analyzer.

namespace loopwright {

/// The integers from `first` to `last`. A condition is 0, 1 or both.
struct Span {
  /// Stands for no limit, and leaves room to add.
  static constexpr int64_t kFar = int64_t{1} << 60;

  int64_t first = kFar;
  int64_t last = -kFar;

  static Span anything() { return {-kFar, kFar}; }
  bool empty() const { return first > last; }
  int64_t size() const { return empty() ? 0 : last - first + 1; }
  bool operator==(const Span&) const = default;
  /// The least span that holds both.
  Span operator|(const Span& other) const {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {std::min(first, other.first), std::max(last, other.last)};
  }
  Span operator&(const Span& other) const {
    return {std::max(first, other.first), std::min(last, other.last)};
  }
};

/// Holds each value of an index or a condition, where the variables are in the spans that `of_var`
/// gives, none of them empty. It is exact at a point, and for an index that is monotone in each of
/// its terms. What is read from data may be anything.
Span span_of(const Expr& expr, Callback<Span(const Expr& var)> of_var);

}  // namespace loopwright
