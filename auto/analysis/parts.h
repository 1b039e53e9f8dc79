#pragma once

#include <bitset>
#include <vector>

#include "auto/analysis/pattern.h"

// The subexpressions of a block, by the axes along which they vary. One that ignores an axis is
// reused along it, whatever it computes: a bare load, a conversion, a gather or a dequantized
// weight.

namespace loopwright::automatic {

/// By their positions in the pattern.
using AxisSet = std::bitset<32>;

AxisSet axes_of(const Pattern& pattern, const Expr& expr);
AxisSet axis_set(std::span<const size_t> axes);
/// The product of their sizes.
double points_of(const Pattern& pattern, AxisSet axes);

/// A subexpression that cache_value can compute ahead.
struct Part {
  Expr value;
  std::vector<int64_t> position;
  AxisSet axes;
  int cost = 0;
  std::vector<const Operand*> inputs = {};  ///< Those that it loads, in the pattern.

  bool reads_only(Operand::Source source) const;
};

/// `value`, which stands at `position`.
Part part_at(const Pattern& pattern, const Expr& value, std::vector<int64_t> position);
/// The largest subexpressions whose axes are `wanted`, without repeats.
std::vector<Part> parts_of(const Pattern& pattern, Callback<bool(AxisSet)> wanted);
/// The part's one load, if it has no other and always makes it.
std::optional<Part> sole_load(const Pattern& pattern, const Part& part);

}  // namespace loopwright::automatic
