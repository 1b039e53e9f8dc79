#pragma once

#include "codegen/check/integer_uses.h"
#include "runtime/tensor.h"

// Seeded random elements, the same on every machine.

namespace loopwright {

void fill_floats(const Tensor& tensor, double least, double greatest, uint64_t seed);
void fill_integers(const Tensor& tensor, const IntegerSpan& span, uint64_t seed);
/// No two are equal, or where the span is too short for that, no two of a row.
void fill_distinct(const Tensor& tensor, const IntegerSpan& span, uint64_t seed);

/// Integers of at most `bits` bits: half of them uniform, and the rest of every lesser width, or at
/// the ends of the range.
void fill_bits(const Tensor& tensor, int bits, bool negative_too, uint64_t seed);
/// Integers near the greatest of the type, whose sums grow fastest.
void fill_high(const Tensor& tensor, uint64_t seed);

}  // namespace loopwright
