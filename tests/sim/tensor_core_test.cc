#include "sim/instructions/tensor_core.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace loopwright::sim {
namespace {

struct KnownSums {
  int architecture;
  bool warpgroup;
  Type operand;
  Type result;
  uint32_t depth;
  uint32_t digest;
};

/// From another model of the hardware, by tools/tensor_core_sums.py, which draws the same numbers.
constexpr KnownSums kKnownSums[] = {
    {75, false, Type::f16, Type::f32, 8, 0x1cb97699},
    {80, false, Type::f16, Type::f32, 16, 0xc51f4c59},
    {80, false, Type::f16, Type::f16, 16, 0x08086000},
    {80, false, Type::bf16, Type::f32, 16, 0xf254be6c},
    {80, false, Type::tf32, Type::f32, 8, 0x39a52103},
    {89, false, Type::e4m3, Type::f32, 32, 0x194e7000},
    {89, false, Type::e5m2, Type::f32, 32, 0x9cf03400},
    {89, false, Type::e4m3, Type::f16, 32, 0xfd2ca000},
    {90, false, Type::f16, Type::f32, 16, 0x947aaf00},
    {90, false, Type::f16, Type::f16, 16, 0xffc10000},
    {90, false, Type::bf16, Type::f32, 16, 0xa458ea09},
    {90, false, Type::tf32, Type::f32, 8, 0x60a1a1de},
    {90, true, Type::f16, Type::f32, 16, 0x947aaf00},
    {90, true, Type::f16, Type::f16, 16, 0xffc10000},
    {90, true, Type::bf16, Type::f32, 16, 0xa458ea09},
    {90, true, Type::tf32, Type::f32, 8, 0x60a1a1de},
    {90, true, Type::e4m3, Type::f32, 32, 0xa5de6000},
    {90, true, Type::e5m2, Type::f32, 32, 0x0d5fec00},
    {90, true, Type::e4m3, Type::f16, 32, 0x8e4c4000},
    {120, false, Type::e4m3, Type::f32, 32, 0x952db1aa},
    {120, false, Type::e5m2, Type::f32, 32, 0x60ac20a6},
    {120, false, Type::e4m3, Type::f16, 32, 0x33194000},
};

/// Near 1, of any size, the least, or with products near the least; some are zero.
uint32_t draw(Type type, int spread, uint64_t& state) {
  const uint32_t exponent = type == Type::e4m3                        ? 4
                            : type == Type::e5m2 || type == Type::f16 ? 5
                                                                      : 8;
  const uint32_t top = 1U << exponent, fraction = 8 * size_of(type) - 1 - exponent;
  const std::pair<uint32_t, uint32_t> ranges[] = {
      {top / 2 - 3, 4}, {0, top}, {0, 3}, {top / 5, top / 16}};
  state = state * 6364136223846793005 + 1442695040888963407;
  const uint64_t r = state >> 16;
  const uint64_t field =
      (r >> 47) * top + ranges[spread].first + (r >> 24) % 256 % ranges[spread].second;
  return (r >> 40) % 8 == 0 ? 0 : static_cast<uint32_t>(field << fraction | r % (1U << fraction));
}

TEST(TensorCores, SumAsTheHardwareDoesToTheBit) {
  constexpr uint32_t kSide = 16;
  for (const KnownSums& known : kKnownSums) {
    uint64_t state = 1;
    uint32_t digest = 0;
    for (int spread = 0; spread < 4; ++spread) {
      Factors a(known.operand, known.depth, kSide), b(known.operand, known.depth, kSide);
      for (Factors* factors : {&a, &b}) {
        for (uint32_t i = 0; i < known.depth * kSide; ++i) {
          const uint32_t code = draw(known.operand, spread, state);
          factors->set(i, 1, &code, 1);
        }
      }
      uint32_t sums[kSide * kSide];
      for (uint32_t& sum : sums)
        sum = sum_of_bits(known.result, draw(known.result, std::min(spread, 2), state));
      add_product({known.result, false, known.architecture, known.warpgroup}, a, b, sums);
      for (const uint32_t sum : sums) {
        digest = digest * 1000003 +
                 (std::isnan(std::bit_cast<float>(sum)) ? std::bit_cast<uint32_t>(7.0F) : sum);
      }
    }
    EXPECT_EQ(digest, known.digest) << "row " << &known - kKnownSums;
  }
}

}  // namespace
}  // namespace loopwright::sim
