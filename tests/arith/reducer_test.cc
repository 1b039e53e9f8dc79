#include "arith/reducer/reducer.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ir/operators.h"

namespace loopwright {
namespace {

void expect_identity(const Reducer& reducer, const Scalar& scalar) {
  const Expr value(scalar);
  EXPECT_TRUE(identical(reducer.combine(reducer.start(), value), value));
  EXPECT_TRUE(identical(reducer.combine(value, reducer.start()), value));
}

TEST(Fold, StartsFromItsIdentity) {
  for (const Op op : {Op::add, Op::mul, Op::min, Op::max, Op::bit_and, Op::bit_or, Op::bit_xor}) {
    for (const DType type : {i8, u8, i32, u32, i64}) {
      expect_identity(Reducer::fold(op, type), Scalar::lowest(type));
      expect_identity(Reducer::fold(op, type), Scalar::highest(type));
    }
  }
  for (const Op op : {Op::logical_and, Op::logical_or, Op::bit_and, Op::bit_or, Op::bit_xor}) {
    for (const bool value : {false, true})
      expect_identity(Reducer::fold(op, boolean), Scalar::from_bool(value));
  }
  for (const Op op : {Op::add, Op::mul, Op::min, Op::max}) {
    for (const double value : {0.0, -0.0, 2.5, HUGE_VAL, -HUGE_VAL}) {
      expect_identity(Reducer::fold(op, f32), Scalar::from_float(f32, value));
      if (op == Op::min || op == Op::max)
        expect_identity(Reducer::extreme_of_numbers(op, f32), Scalar::from_float(f32, value));
    }
  }
}

}  // namespace
}  // namespace loopwright
