#include <dlpack/dlpack.h>
#include <gtest/gtest.h>

#include <cmath>

#include "runtime/npy.h"
#include "runtime/tensor.h"
#include "support/errors.h"

namespace loopwright {
namespace {

double value_of_code(DType type, uint8_t code) { return Scalar::load(type, &code).as_float(); }
uint64_t code_of_value(DType type, double value) { return Scalar(value).cast(type).code(); }

std::vector<int64_t> integers_of(const Tensor& tensor) {
  std::vector<int64_t> values(tensor.size());
  for (int64_t at = 0; at < tensor.size(); ++at) values[at] = tensor.get(at).as_int();
  return values;
}

TEST(Float8, EveryNumberHasItsValueAndTiesGoToEven) {
  for (const auto& [type, mantissa, bias, last] :
       {std::tuple(f8e4m3fn, 3, 7, 0x7e), {f8e5m2, 2, 15, 0x7b}}) {
    const auto defined = [m = mantissa, b = bias](int code) {
      const int exponent = code >> m;
      return std::ldexp(code % (1 << m) + (exponent > 0 ? 1 << m : 0),
                        std::max(exponent, 1) - b - m);
    };
    for (int code = 0; code <= last; ++code) {
      ASSERT_EQ(value_of_code(type, code), defined(code));
      ASSERT_EQ(value_of_code(type, code | 0x80), -defined(code));
      ASSERT_EQ(code_of_value(type, -defined(code)), code | 0x80);
      const double tie = (defined(code) + defined(code + 1)) / 2;
      ASSERT_EQ(code_of_value(type, tie), code + code % 2);
      ASSERT_EQ(code_of_value(type, std::nextafter(tie, 0)), code);
      ASSERT_EQ(code_of_value(type, std::nextafter(tie, INFINITY)), code + 1);
    }
    EXPECT_EQ(Scalar::highest(type).as_float(), defined(last));
  }
}

// The codes are those of ml_dtypes 0.7.
TEST(Float8, HasItsOwnInfinitiesAndNans) {
  EXPECT_EQ(code_of_value(f8e4m3fn, 1e9), 0x7f);
  EXPECT_EQ(code_of_value(f8e4m3fn, -INFINITY), 0xff);
  EXPECT_EQ(code_of_value(f8e4m3fn, NAN), 0x7f);
  EXPECT_TRUE(std::isnan(value_of_code(f8e4m3fn, 0x7f)));
  EXPECT_EQ(code_of_value(f8e5m2, -1e9), 0xfc);
  EXPECT_EQ(code_of_value(f8e5m2, -NAN), 0xfe);
  EXPECT_EQ(value_of_code(f8e5m2, 0x7c), INFINITY);
  for (const uint8_t code : {0x7d, 0x7e, 0x7f}) {
    EXPECT_EQ(Scalar::load(f8e5m2, &code).code(), code);
    EXPECT_EQ(Scalar::load(f8e5m2, &code).cast(f32).code(), 0x7fc00000);
  }
}

TEST(PackedTensor, HoldsTheFirstElementInTheLowHalf) {
  uint8_t bytes[] = {0x21, 0xf8, 0x95};
  const Tensor tensor = Tensor::wrap(bytes, i4, {5});
  EXPECT_EQ(tensor.bytes(), 3);
  EXPECT_EQ(integers_of(tensor), (std::vector<int64_t>{1, 2, -8, -1, 5}));
  EXPECT_EQ(integers_of(tensor.view({2}, {-3}, 4).clone()), (std::vector<int64_t>{5, 2}));
  EXPECT_TRUE(
      throws([&] { tensor.view({2}, {}, 1); }, ErrorCode::invalid_argument, {"inside a byte"}));
  tensor.set(1, 100.0);
  EXPECT_EQ(bytes[0], 0x71);
  tensor.copy_from(Tensor::zeros(i4, {5}));
  EXPECT_EQ(bytes[2], 0x90);
}

TEST(StorageTensor, HasTheCodesOfDlpack) {
  for (const auto& [type, code, bits] :
       {std::tuple(f8e4m3fn, 10, 8), {f8e5m2, 12, 8}, {i4, 0, 4}, {u4, 1, 4}}) {
    DLManagedTensor* managed = Tensor::zeros(type, {3}).to_dlpack();
    EXPECT_EQ(managed->dl_tensor.dtype.code, code);
    EXPECT_EQ(managed->dl_tensor.dtype.bits, bits);
    EXPECT_EQ(Tensor::from_dlpack(managed).dtype(), type);
  }
}

TEST(StorageTensor, IsReadFromBytesThatNameNoType) {
  const auto file = [](const std::string& descr, const std::string& data) {
    const std::string header =
        "{'descr': '" + descr + "', 'fortran_order': False, 'shape': (2,), }\n";
    return std::string("\x93NUMPY\1") + '\0' + static_cast<char>(header.size()) + '\0' + header +
           data;
  };
  const std::vector<int64_t> wanted = {-1, 3};
  EXPECT_EQ(integers_of(parse_npy(file("<V1", "\x0f\x03"), i4)), wanted);
  EXPECT_EQ(integers_of(parse_npy(file("|i1", "\xff\x03"), i4)), wanted);
  EXPECT_EQ(integers_of(parse_npy(file("<V1", "\xb8\x44"), f8e4m3fn)), wanted);
  EXPECT_EQ(integers_of(parse_npy(file("<f1", "\xbc\x42"))), wanted);
  EXPECT_EQ(parse_npy(to_npy(Tensor::zeros(u4, {2})), i4).dtype(), u4);
  EXPECT_TRUE(throws([&] { parse_npy(file("<V1", "ab")); }, ErrorCode::unsupported, {"what type"}));
  EXPECT_TRUE(throws([&] { parse_npy(file("|i1", "\x01\x09"), i4); }, ErrorCode::invalid_argument,
                     {"element 1 is 9"}));
  EXPECT_TRUE(throws([&] { parse_npy(file("|u1", "\x21\x01"), u4); }, ErrorCode::invalid_argument,
                     {"one element in each byte"}));
}

}  // namespace
}  // namespace loopwright
