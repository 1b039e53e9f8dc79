#include "arith/solver/simplex.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace loopwright::arith {
namespace {

Wide wide_mul(Wide a, int64_t b) {
  Wide product = 0;
  if (__builtin_mul_overflow(a, Wide{b}, &product)) throw GiveUp{};
  return product;
}

}  // namespace

Simplex::Simplex(const System& system, Budget& budget)
    : budget_(budget), columns_(system.columns()), limits_(columns_), values_(columns_) {
  for (int j = 0; j < columns_; ++j) {
    place_.push_back(-1 - j);
    nonbasic_.push_back(j);
  }
  for (int i = 0; i < system.rows(); ++i) {
    cells_.insert(cells_.end(), system.row(i).begin(), system.row(i).end());
    limits_.push_back(system.limits(i));
    place_.push_back(i);
    basic_.push_back(columns_ + i);
  }
}

void Simplex::set_limits(int variable, Span limits) {
  limits_[variable] = limits;
  if (place_[variable] >= 0) return;
  int64_t& value = values_[-1 - place_[variable]];
  value = std::clamp(value, limits.lo, limits.hi);
}

// It stays below 2^126, so that a limit times the denominator can be taken from it.
Wide Simplex::row_value(int i) const {
  constexpr Wide kLargest = Wide{1} << 125;
  Wide sum = 0;
  for (int j = 0; j < columns_; ++j) {
    sum += Wide{cell(i, j)} * values_[j];
    if (sum > kLargest || sum < -kLargest) throw GiveUp{};
  }
  return sum;
}

Wide Simplex::numerator(int variable) const {
  const int place = place_[variable];
  return place >= 0 ? row_value(place) : Wide{values_[-1 - place]} * denominator_;
}

// The column of the first variable that has room to move the row in that direction.
std::optional<int> Simplex::entering(int row, int direction) const {
  std::optional<int> best;
  for (int j = 0; j < columns_; ++j) {
    if (cell(row, j) == 0 || (best && nonbasic_[*best] < nonbasic_[j])) continue;
    const Span& limits = limits_[nonbasic_[j]];
    const bool up = (cell(row, j) > 0) == (direction > 0);
    if (up ? values_[j] < limits.hi : values_[j] > limits.lo) best = j;
  }
  return best;
}

bool Simplex::make_feasible() {
  for (size_t variable = 0; variable < limits_.size();) {
    const Span& limits = limits_[variable];
    const int row = place_[variable];
    const Wide value = row >= 0 && !limits.is_everything() ? row_value(row) : 0;
    const bool low = row >= 0 && limits.has_lo() && value < Wide{limits.lo} * denominator_;
    const bool high = row >= 0 && limits.has_hi() && value > Wide{limits.hi} * denominator_;
    if (!low && !high) {
      ++variable;
      continue;
    }
    const std::optional<int> column = entering(row, low ? 1 : -1);
    if (!column) return false;
    pivot(row, *column, low ? limits.lo : limits.hi);
    variable = 0;
  }
  return true;
}

bool Simplex::minimize(int row) {
  while (const std::optional<int> column = entering(row, -1)) {
    if (!advance(*column, cell(row, *column) > 0 ? -1 : 1)) return false;
  }
  return true;
}

// Moves a nonbasic variable until it or a basic one meets a limit; false if none ever does.
bool Simplex::advance(int column, int direction) {
  budget_.spend(1);
  const Span& own = limits_[nonbasic_[column]];
  int64_t stop = direction > 0 ? own.hi : own.lo;
  Wide distance = (Wide{stop} - values_[column]) * direction;  // Over `speed`.
  int64_t speed = 1;
  int leaving = -1;
  for (int i = 0; i < std::ssize(basic_); ++i) {
    const int64_t rate = cell(i, column) * direction;
    const int64_t limit = rate > 0 ? limits_[basic_[i]].hi : limits_[basic_[i]].lo;
    if (rate == 0 || !is_finite(limit)) continue;
    const Wide room = (Wide{limit} * denominator_ - row_value(i)) * (rate > 0 ? 1 : -1);
    if (is_finite(stop)) {
      const Wide mine = wide_mul(room, speed);
      const Wide best = wide_mul(distance, std::abs(rate));
      if (mine > best || (mine == best && (leaving < 0 || basic_[leaving] < basic_[i]))) continue;
    }
    stop = limit;
    distance = room;
    speed = std::abs(rate);
    leaving = i;
  }
  if (!is_finite(stop)) return false;
  if (leaving < 0) {
    values_[column] = stop;
  } else {
    pivot(leaving, column, stop);
  }
  return true;
}

// The row's variable becomes nonbasic, at `value`.
void Simplex::pivot(int row, int column, int64_t value) {
  budget_.spend(1 + std::ssize(basic_) / 4);
  const int64_t sign = cell(row, column) > 0 ? 1 : -1;
  const int64_t size = cell(row, column) * sign;
  for (int i = 0; i < std::ssize(basic_); ++i) {
    if (i == row) continue;
    const int64_t factor = cell(i, column) * sign;
    for (int j = 0; j < columns_; ++j) {
      const Wide minor = Wide{cell(i, j)} * size - Wide{factor} * cell(row, j);
      cell(i, j) = is_finite(minor) ? static_cast<int64_t>(minor) / denominator_
                                    : narrow(minor / denominator_);
    }
    cell(i, column) = factor;
  }
  for (int j = 0; j < columns_; ++j) cell(row, j) *= -sign;
  cell(row, column) = std::exchange(denominator_, size) * sign;
  std::swap(place_[basic_[row]], place_[nonbasic_[column]]);
  std::swap(basic_[row], nonbasic_[column]);
  values_[column] = value;
}

}  // namespace loopwright::arith
