// T.q_multiply_shift. The expected values are those of TVM 0.27 on LLVM, except where noted.

#include <gtest/gtest.h>

#include <array>

#include "codegen/compile.h"
#include "ir/equal.h"
#include "support/errors.h"
#include "support/run.h"

namespace loopwright {
namespace {

using Products = std::array<int32_t, 8>;

Function requantizing(const std::string& value) {
  return parse_function(R"(
@T.prim_func
def f(X: T.Buffer((8,), "int32"), K: T.Buffer((4,), "int32"), Y: T.Buffer((8,), "int32")):
    for i in T.vectorized(8):
        Y[i] = )" + value +
                        "\n");
}

void expect_products(const std::string& value, const Products& expected) {
  SCOPED_TRACE(value);
  const Function function = requantizing(value);
  EXPECT_TRUE(structural_equal(parse_function(to_text(function)), function));
  for (const bool compiled : {false, true}) {
    const Tensor out = Tensor::zeros(i32, {8});
    const std::vector<ParamValue> arguments = {
        Tensor::of<int32_t>({8}, {1, -1, 6, -6, 1000, -123456789, INT32_MAX, INT32_MIN}),
        Tensor::of<int32_t>({4}, {1395864371, 2, 3, -3}), out};
    compiled ? compile(function, Target::cpu()).call(arguments) : interpret(function, arguments);
    for (int at = 0; at < 8; ++at) EXPECT_EQ(out.get(at).as_int(), expected[at]) << at;
  }
}

constexpr Products kShiftedRight = {0, 0, 0, 0, 81, -10030864, 174483046, -174483046};

TEST(FixedPoint, RoundsHalvesUpAndWraps) {
  expect_products("T.q_multiply_shift(X[i], 1395864371, 31, -3, dtype='int32')", kShiftedRight);
  expect_products("T.q_multiply_shift(X[i], K[0], q=31, s=K[3])", kShiftedRight);
  for (const std::string shift : {"2", "K[1]"}) {
    expect_products("T.q_multiply_shift(X[i], 1395864371, 31, " + shift + ")",
                    {3, -3, 16, -16, 2600, -320987651, 1288490185, -1288490188});
  }
  expect_products("T.q_multiply_shift(X[i], -77777, 15, -1)",
                  {-1, 1, -7, 7, -1187, 146516398, 1746370561, -1746370560});
}

TEST(FixedPoint, OneHalfOnlyShifts) {
  expect_products("T.q_multiply_shift(X[i], 1073741824, 30, -1)",
                  {0, 0, 2, -1, 250, -30864197, -536870912, -536870912});
  expect_products("T.q_multiply_shift(X[i], T.int32(1 << 30), 31, 4)",
                  {8, -8, 48, -48, 8000, -987654312, -8, 0});
  // TVM fails to compile this product by one.
  expect_products("T.q_multiply_shift(X[i], 1 << 30, 31, 1)",
                  {1, -1, 6, -6, 1000, -123456789, INT32_MAX, INT32_MIN});
}

TEST(FixedPoint, PerAxis) {
  const std::string call = "T.q_multiply_shift_per_axis(X[i], K[0], K[1], K[2], 31, ";
  expect_products(call + "T.bool(True), T.bool(True))",
                  {0, 0, 2, -2, 325, -40123456, -375809639, 375809639});
  expect_products(call + "False, False)", kShiftedRight);
}

TEST(FixedPoint, TakesOnlyIntegers) {
  EXPECT_TRUE(throws([] { requantizing("T.q_multiply_shift(X[i], 0.5, 31, 0)"); },
                     ErrorCode::invalid_program, {"takes integers"}));
  EXPECT_TRUE(throws([] { requantizing("T.q_multiply_shift(X[i], 5, 31)"); }, ErrorCode::syntax,
                     {"\"s\""}));
}

}  // namespace
}  // namespace loopwright
