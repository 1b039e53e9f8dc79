#pragma once

#include <optional>
#include <vector>

#include "arith/analyzer.h"

// What the analyzer can prove of the lanes of a vector expression.

namespace loopwright {

/// The scalar expression of one lane. What it cannot see into becomes a new variable.
Expr lane_of(const Expr& expr, const Expr& lane);

/// Bounds that hold in every lane.
Bounds lane_bounds(Analyzer& analyzer, const Expr& expr);
/// Whether every lane is a value of the integer type.
bool lanes_fit(Analyzer& analyzer, const Expr& expr, DType type);
/// Whether a load of rank 1 is inside its buffer in every lane.
bool is_inside_in_all_lanes(Analyzer& analyzer, const Expr& load);

/// The value of each lane of an integer or a bool, if all are constants.
std::optional<std::vector<int64_t>> constant_lanes(Analyzer& analyzer, const Expr& expr);
/// The value of a scalar index, if the facts leave only one.
std::optional<int64_t> proved_constant(Analyzer& analyzer, const Expr& expr);

/// A vector of indices as a scalar plus a constant for each lane.
struct LaneOffsets {
  Expr base;
  std::vector<int64_t> offsets;  ///< The least is 0. A lane that is off has -1.
  int64_t span = 0;              ///< One more than the greatest.
};
/// `on` has a 0 for each lane to leave out, and is empty if there is none. Some lane is on.
std::optional<LaneOffsets> lane_offsets(Analyzer& analyzer, const Expr& index,
                                        const std::vector<int64_t>& on = {});

/// The remainder, in the first lane, of a division by a constant.
struct Phase {
  Expr value;
  int64_t period = 0;
};
/// That of the first division in a pure index whose remainder is not known.
std::optional<Phase> unknown_phase(Analyzer& analyzer, const Expr& index);

/// `cast(i32, index)`, computed in int32 as far as that is proved to give the same.
Expr in_32_bits(Analyzer& analyzer, const Expr& index);

/// Integers that are each `width` bits of a load, from the bit that `shifts` gives for the lane.
struct BitFields {
  Expr load;
  std::vector<int64_t> shifts;
  int width = 0;
};
std::optional<BitFields> as_bit_fields(Analyzer& analyzer, const Expr& expr);

}  // namespace loopwright
