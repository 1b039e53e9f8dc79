#pragma once

#include <string>

#include "fuzz/programs/draft.h"

namespace loopwright::fuzz {

/// As "T.int8(3)".
std::string number(DType type, const std::string& value);
std::string converted(DType to, DType from, const std::string& value);

/// Writes expressions over the iterators of one block. Every read is in bounds for all sizes, zero
/// included, and every operation is exact or correctly rounded.
class Formulas {
 public:
  Formulas(Dice& dice, Draft& draft, Axes axes)
      : dice_(dice), draft_(draft), axes_(std::move(axes)) {}

  /// With `depth` levels of operators at most.
  std::string value(DType type, int depth);
  /// One that meets Values::small.
  std::string small_value(DType type);
  std::string condition(int depth);
  /// An element of `array` at, near or far from the block's own place.
  std::string read(Array& array);
  /// An index below `limit` that comes from data. `limit` is fixed, or that of an axis.
  std::string gathered(const Extent& limit);

 private:
  /// Mostly the latest result that can be read here; sometimes a new input.
  Array& source(DType type);
  bool can_read(const Array& array) const;
  Axes some_axes();
  std::string leaf(DType type);
  std::string literal(DType type);
  std::string float_operation(DType type, int depth);
  std::string integer_operation(DType type, int depth);
  /// Adds to `guards` what must hold for the index to be in bounds.
  std::string moved(const Axis& axis, std::vector<std::string>& guards);

  Dice& dice_;
  Draft& draft_;
  Axes axes_;
};

}  // namespace loopwright::fuzz
