#include "arith/solver/system.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace loopwright::arith {
namespace {

// Narrowing can creep toward a contradiction one unit at a time; elimination gets there at once.
constexpr int kTighteningRounds = 3;
constexpr int kMaxRows = 600;

// The least value of a sum of terms, of which some may have none.
struct Floor {
  Wide finite = 0;
  int infinite = 0;

  void add(int64_t factor, int64_t end) {
    if (!is_finite(end)) {
      ++infinite;
    } else if (__builtin_add_overflow(finite, Wide{factor} * end, &finite)) {
      throw GiveUp{};
    }
  }
};

// The end of `box` at which factor * x is least.
int64_t low_end(const Span& box, int64_t factor) { return factor > 0 ? box.lo : box.hi; }

// Narrows the box of one term of a sum that is at least `floor` and at most `limit`.
bool narrow_term(Span& box, int64_t factor, const Floor& floor, int64_t limit) {
  const int64_t end = low_end(box, factor);
  if (floor.infinite != (is_finite(end) ? 0 : 1)) return false;
  const Wide room = limit - floor.finite + (is_finite(end) ? Wide{factor} * end : 0);
  const int64_t far = low_end(box, -factor);
  if (!is_finite(room) || (is_finite(far) && Wide{factor} * far <= room)) return false;
  box = meet(box, unscale(Span::at_most(static_cast<int64_t>(room)), factor));
  return true;
}

// The limits of a row, negated if need be so that the column's coefficient is positive.
Span oriented(const Span& limits, int64_t coefficient) {
  return coefficient > 0 ? limits : -limits;
}

}  // namespace

void System::reserve(int rows) {
  limits_.reserve(rows);
  cells_.reserve(offset(rows));
}

std::span<int64_t> System::add_row(Span limits) {
  limits_.push_back(limits);
  cells_.resize(offset(rows()));
  return row(rows() - 1);
}

void System::add_row(std::span<const int64_t> coefficients, Span limits) {
  std::copy(coefficients.begin(), coefficients.end(), add_row(limits).begin());
}

void System::remove_row(int i) {
  const int last = rows() - 1;
  if (i != last) {
    std::copy_n(row(last).begin(), columns_, row(i).begin());
    limits_[i] = limits_[last];
  }
  limits_.pop_back();
  cells_.resize(offset(last));
}

int System::add_column() {
  System wider(columns_ + 1);
  std::copy(box_.begin(), box_.end(), wider.box_.begin());
  for (int i = 0; i < rows(); ++i) wider.add_row(row(i), limits_[i]);
  *this = std::move(wider);
  return columns_ - 1;
}

Span System::activity(std::span<const int64_t> coefficients) const {
  Span sum = Span::point(0);
  for (int j = 0; j < columns_; ++j) {
    if (coefficients[j] != 0) sum = sum + box_[j] * coefficients[j];
  }
  return sum;
}

System::Verdict System::normalize_row(int i, bool tighten, bool& changed) {
  int64_t* const cells = row(i).data();
  Span& limits = limits_[i];
  absl::InlinedVector<int, 32> used;
  int64_t divisor = 0;
  for (int j = 0; j < columns_; ++j) {
    if (cells[j] == 0) continue;
    if (box_[j].is_point()) {
      limits = shift(limits, -Wide{cells[j]} * box_[j].lo);
      cells[j] = 0;
      continue;
    }
    used.push_back(j);
    if (divisor != 1) divisor = std::abs(cells[j]) == 1 ? 1 : std::gcd(divisor, cells[j]);
  }
  if (used.empty()) return limits.contains(0) ? Verdict::drop : Verdict::empty;
  if (cells[used[0]] < 0) divisor = -divisor;
  if (divisor != 1) {
    for (int j : used) cells[j] = divisor == -1 ? -cells[j] : cells[j] / divisor;
    limits = unscale(limits, divisor);
  }
  if (limits.is_empty()) return Verdict::empty;
  if (used.size() == 1) {
    Span& box = box_[used[0]];
    changed |= !limits.contains(box);
    box = meet(box, limits);
    return box.is_empty() ? Verdict::empty : Verdict::drop;
  }

  Floor least;      // Of the row.
  Floor negated;    // Of minus the row.
  Wide widest = 0;  // The most that one term can vary by.
  for (int j : used) {
    least.add(cells[j], low_end(box_[j], cells[j]));
    negated.add(-cells[j], low_end(box_[j], -cells[j]));
    widest = std::max(widest, Wide{std::abs(cells[j])} * box_[j].width());
  }
  if (least.infinite == 0) {
    if (limits.has_hi() && least.finite > limits.hi) return Verdict::empty;
    if (least.finite >= limits.lo && !limits.is_point()) limits.lo = -kInfinity;
  }
  if (negated.infinite == 0) {
    if (limits.has_lo() && -negated.finite < limits.lo) return Verdict::empty;
    if (-negated.finite <= limits.hi && !limits.is_point()) limits.hi = kInfinity;
  }
  if (limits.is_everything()) return Verdict::drop;
  // A side narrows no term if it leaves room for the widest, or if two terms are unbounded.
  const auto narrows = [&](const Floor& floor, int64_t limit) {
    return limit != kInfinity && floor.infinite < 2 &&
           (floor.infinite == 1 || widest >= kInfinity || limit - floor.finite < widest);
  };
  const bool from_above = tighten && narrows(least, limits.hi);
  const bool from_below = tighten && narrows(negated, -limits.lo);
  if (!from_above && !from_below) return Verdict::keep;
  for (int j : used) {
    // Both sums were taken over the box as it was, so both sides must see that box.
    Span above = box_[j];
    Span below = box_[j];
    changed |= from_above && narrow_term(above, cells[j], least, limits.hi);
    changed |= from_below && narrow_term(below, -cells[j], negated, -limits.lo);
    box_[j] = meet(above, below);
    if (box_[j].is_empty()) return Verdict::empty;
  }
  return Verdict::keep;
}

bool System::merge_parallel_rows() {
  for (int i = rows() - 1; i > 0; --i) {
    const int64_t* const cells = row(i).data();
    for (int k = 0; k < i; ++k) {
      if (!std::equal(cells, cells + columns_, row(k).data())) continue;
      limits_[k] = meet(limits_[k], limits_[i]);
      if (limits_[k].is_empty()) return false;
      remove_row(i);
      break;
    }
  }
  return true;
}

bool System::normalize(Budget& budget, bool tighten) {
  if (std::any_of(box_.begin(), box_.end(), [](const Span& box) { return box.is_empty(); })) {
    return false;
  }
  bool changed = true;
  for (int round = 0; changed; ++round) {
    changed = false;
    budget.spend(1 + rows() + rows() * rows() / 32);
    for (int i = rows() - 1; i >= 0; --i) {
      const Verdict verdict = normalize_row(i, tighten && round < kTighteningRounds, changed);
      if (verdict == Verdict::empty) return false;
      if (verdict == Verdict::drop) remove_row(i);
    }
  }
  return merge_parallel_rows();
}

void System::shear(int pivot, std::span<const int64_t> steps) {
  if (!box_[pivot].is_everything()) add_row(box_[pivot])[pivot] = 1;
  box_[pivot] = {};
  for (int i = 0; i < rows(); ++i) {
    const std::span<int64_t> cells = row(i);
    if (cells[pivot] == 0) continue;
    for (int j = 0; j < columns_; ++j) {
      if (steps[j] != 0) cells[j] = checked_mul_add(cells[j], -cells[pivot], steps[j]);
    }
  }
}

// A lower bound a * x >= l and an upper bound b * x <= u leave room for an integer wherever they
// leave room for a real, if a or b is 1, or if they are the sides of a row at least a - 1 wide.
System::Elimination System::preview(int column) const {
  Elimination result;
  int lower = 0;
  int upper = 0;
  int both = 0;
  int coarse_lower = 0;
  int coarse_upper = 0;
  int coarse_wide = 0;
  for (int i = 0; i < rows(); ++i) {
    const int64_t coefficient = cells_[offset(i) + column];
    if (coefficient == 0) continue;
    const Span limits = oriented(limits_[i], coefficient);
    const int64_t size = std::abs(coefficient);
    ++result.rows;
    result.largest = std::max(result.largest, size);
    lower += limits.has_lo();
    upper += limits.has_hi();
    both += limits.is_bounded();
    if (size == 1) continue;
    coarse_lower += limits.has_lo();
    coarse_upper += limits.has_hi();
    coarse_wide += limits.is_bounded() && limits.width() >= size - 1;
  }
  const Span& box = box_[column];
  result.growth = lower * upper - both - (box.has_hi() ? 0 : lower) - (box.has_lo() ? 0 : upper);
  result.exact = coarse_lower * coarse_upper == coarse_wide;
  return result;
}

// Appends what rows a and b (perhaps the same) say without the column.
void System::combine(int a, int b, int column, Shadow shadow) {
  const int64_t at_a = row(a)[column];
  const int64_t at_b = row(b)[column];
  const Span first = oriented(limits_[a], at_a);
  const Span second = oriented(limits_[b], at_b);
  const int64_t p = std::abs(at_a);
  const int64_t q = std::abs(at_b);
  const Wide margin = shadow == Shadow::dark ? Wide{p - 1} * (q - 1) : 0;
  Span limits;
  if (first.has_lo() && second.has_hi()) {
    limits.lo = narrow(Wide{q} * first.lo - Wide{p} * second.hi + margin);
  }
  if (first.has_hi() && second.has_lo()) {
    limits.hi = narrow(Wide{q} * first.hi - Wide{p} * second.lo - margin);
  }
  if (limits.is_everything()) return;
  const std::span<int64_t> cells = add_row(limits);
  const int64_t* const from_a = row(a).data();
  const int64_t* const from_b = row(b).data();
  const Wide times_a = at_a > 0 ? q : -q;
  const Wide times_b = at_b > 0 ? p : -p;
  for (int j = 0; j < columns_; ++j) {
    if ((from_a[j] | from_b[j]) != 0) cells[j] = narrow(times_a * from_a[j] - times_b * from_b[j]);
  }
}

void System::eliminate(int column, Shadow shadow, Budget& budget) {
  absl::InlinedVector<int, 16> users;
  for (int i = 0; i < rows(); ++i) {
    if (row(i)[column] != 0) users.push_back(i);
  }
  for (size_t a = 0; a < users.size(); ++a) {
    budget.spend(static_cast<int64_t>(a));
    for (size_t b = 0; b < a; ++b) combine(users[a], users[b], column, shadow);
    if (shadow == Shadow::dark) combine(users[a], users[a], column, shadow);
    if (rows() > kMaxRows) throw GiveUp{};
  }
  // Against the column's box, each row keeps its place and widens its limits.
  for (int i : users) {
    int64_t& coefficient = row(i)[column];
    const int64_t most = low_end(box_[column], -coefficient);
    const int64_t least = low_end(box_[column], coefficient);
    Span& limits = limits_[i];
    limits.lo = limits.has_lo() && is_finite(most) ? checked_mul_add(limits.lo, -coefficient, most)
                                                   : -kInfinity;
    limits.hi = limits.has_hi() && is_finite(least)
                    ? checked_mul_add(limits.hi, -coefficient, least)
                    : kInfinity;
    coefficient = 0;
  }
  box_[column] = Span::point(0);
}

// Outside the dark shadow some pair a * x >= l, b * x <= u has a * u - b * l < (a - 1) * (b - 1),
// so a * x - l <= (a * b - a - b) / b. The same holds from above; the shorter list is returned.
std::vector<System::Slices> System::splinters(int column) const {
  std::vector<Slices> sides[2];
  Wide counts[2] = {0, 0};
  for (int side = 0; side < 2; ++side) {
    const int64_t sign = side == 0 ? 1 : -1;
    int64_t opposite = 1;
    for (int i = 0; i < rows(); ++i) {
      const int64_t coefficient = sign * row(i)[column];
      if (coefficient != 0 && oriented(limits_[i], coefficient).has_hi()) {
        opposite = std::max(opposite, std::abs(coefficient));
      }
    }
    for (int i = 0; i < rows(); ++i) {
      const int64_t coefficient = sign * row(i)[column];
      const Span limits = oriented(limits_[i], coefficient);
      if (coefficient == 0 || !limits.has_lo()) continue;
      const int64_t size = std::abs(coefficient);
      const int64_t depth = std::min(size - 1 - div_up(size, opposite), limits.width());
      if (depth < 0) continue;
      sides[side].push_back({i, oriented({limits.lo, checked_add(limits.lo, depth)}, coefficient)});
      counts[side] += depth + 1;
    }
  }
  return std::move(sides[counts[0] <= counts[1] ? 0 : 1]);
}

System System::slice(int row, int64_t value) const {
  System result = *this;
  Span& limits = row >= 0 ? result.limits_[row] : result.box_[-1 - row];
  limits = meet(limits, Span::point(value));
  return result;
}

void reduction_steps(std::span<const int64_t> coefficients, int pivot, std::span<int64_t> steps) {
  const int64_t base = coefficients[pivot];
  const int64_t size = std::abs(base);
  for (size_t j = 0; j < steps.size(); ++j) {
    const int64_t value = base > 0 ? coefficients[j] : -coefficients[j];
    steps[j] = value == 0 || size == 1 ? value : div_down(checked_add(value, size / 2), size);
  }
  steps[pivot] = 0;
}

}  // namespace loopwright::arith
