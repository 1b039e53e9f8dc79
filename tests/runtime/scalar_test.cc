#include "runtime/scalar.h"

#include <gtest/gtest.h>

#include <cmath>

#include "runtime/numbers/small_float.h"

namespace loopwright {
namespace {

TEST(Scalar, IntegersWrap) {
  EXPECT_EQ(Scalar::from_int(i8, 160).as_int(), -96);
  EXPECT_EQ(Scalar::from_int(u32, -1).as_int(), 4294967295);
  EXPECT_EQ(Scalar::from_int(boolean, 256).as_int(), 1);
}

TEST(Scalar, FloatToIntegerSaturates) {
  EXPECT_EQ(Scalar::from_float(i8, 1e9).as_int(), 127);
  EXPECT_EQ(Scalar::from_float(u8, -3.5).as_int(), 0);
  EXPECT_EQ(Scalar::from_float(i32, -3.9).as_int(), -3);
  EXPECT_EQ(Scalar::from_float(i64, INFINITY).as_int(), INT64_MAX);
  EXPECT_EQ(Scalar::from_float(i32, NAN).as_int(), 0);
}

TEST(Scalar, WideIntegersRoundOnce) {
  const int64_t above_tie = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  EXPECT_EQ(Scalar::from_int(f32, above_tie).as_float(), 0x1p60 + 0x1p37);
}

TEST(Half, EveryValueRoundTripsAndTiesGoToEven) {
  const FloatFormat half = info_of(f16).format;
  const FloatFormat brain = info_of(bf16).format;
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const double low = decode_float(half, bits);
    const double high = decode_float(half, bits + 1);
    ASSERT_EQ(encode_float(half, -low), bits | 0x8000);
    ASSERT_EQ(encode_float(half, (low + high) / 2), bits + bits % 2);
    ASSERT_EQ(encode_float(brain, decode_float(brain, bits)), bits);
  }
  EXPECT_EQ(encode_float(half, 65520), 0x7c00);
  EXPECT_TRUE(std::isnan(decode_float(half, encode_float(half, NAN))));
}

TEST(Scalar, TakesAndGivesNumbersOfAnyType) {
  EXPECT_EQ(Scalar(2.5F), Scalar::from_float(f32, 2.5));
  EXPECT_EQ(Scalar(uint8_t{200}), Scalar::from_int(u8, 200));
  EXPECT_EQ(Scalar(-2.5).as_int(), -2);
  EXPECT_EQ(Scalar(-2.5).as_uint(), 0);
}

}  // namespace
}  // namespace loopwright
