#pragma once

// The arithmetic of tensor cores, as studies of the hardware describe it. They add a block of exact
// products and the old sum in one step: each term is cut off, toward zero, a fixed number of bits
// below the greatest exponent among them. The total is cut off to float32, or rounded to float16.

#include <array>
#include <cstdint>

#include "sim/ptx/ptx.h"

namespace loopwright::sim {

/// An operand of a product, as `depth` rows of `width` numbers: so A is held as its transpose.
class Factors {
 public:
  static constexpr uint32_t kMaxElements = 32 * 256;

  Factors(Type element, uint32_t rows, uint32_t columns)
      : type(element), depth(rows), width(columns) {}

  /// Reads `count` elements from `bytes` into every `stride`th place from `first` on.
  void set(uint32_t first, uint32_t stride, const void* bytes, uint32_t count);
  void negate();

  const Type type;
  const uint32_t depth;
  const uint32_t width;  ///< A multiple of 8.
  std::array<float, kMaxElements> values;
  /// 2 to the exponent that each value has in its format; 0 for a zero.
  std::array<float, kMaxElements> powers;
  bool moderate = true;  ///< Whether all products are sure to be exact in a float.
};

/// Whether tensor cores take these types. They take `f64` too, but not by these rules.
bool takes_types(Type a, Type b, Type result);

struct SumRule {
  Type result = Type::f32;  ///< Or f16, or s32.
  bool saturates = false;
  int architecture = 0;
  bool warpgroup = false;
};

/// Between an element of an accumulator and its entry of `sums`.
uint32_t sum_of_bits(Type type, uint64_t bits);
uint64_t bits_of_sum(Type type, uint32_t sum);

/// Adds the product to `sums`, which has `a.width` rows of the bits of `b.width` floats or
/// integers. A float16 sum is held as the float of the same value.
void add_product(const SumRule& rule, const Factors& a, const Factors& b, uint32_t* sums);

}  // namespace loopwright::sim
