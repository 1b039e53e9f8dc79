// The IR's arithmetic in generated C, for every operator and type, as scalars and as vectors.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numeric>

#include "elementwise.h"
#include "ir/text.h"

namespace loopwright {
namespace {

std::vector<Scalar> edge_values(DType type) {
  std::vector<Scalar> values = {Scalar::lowest(type), Scalar::highest(type)};
  for (const int64_t n : {0L, 1L, -1L, 2L, 7L, -7L, 33L, 160L, 2049L, 16842753L, 1500000000L,
                          3000000001L, (1L << 60) + (1L << 36) + 1, (1L << 60) + (1L << 52) + 1}) {
    values.push_back(Scalar::from_int(type, n));
  }
  for (const double x : {-0.0, 0.5, 2.5, -3.9, 1e-7, 1e-40, 65520.0, 0x1p31, 0x1p63,
                         1 + 0x1p-11 + 0x1p-40, double{INFINITY}, -double{INFINITY}, double{NAN}}) {
    if (is_float(type)) values.push_back(Scalar::from_float(type, x));
  }
  return values;
}

bool agree(const Scalar& expected, const Scalar& actual, bool is_exact) {
  if (expected == actual) return true;
  if (!is_float(expected.dtype())) return false;
  const double x = expected.as_float();
  const double y = actual.as_float();
  if (std::isnan(x) || std::isnan(y)) return std::isnan(x) && std::isnan(y);
  const DType type = expected.dtype();
  const double relative = type == f64 ? 1e-15 : type == f32 ? 4e-7 : type == f16 ? 1e-3 : 8e-3;
  return !is_exact &&
         (x == y || (std::isfinite(x) && std::abs(x - y) <= relative * std::abs(x) + 1e-38));
}

void expect_the_folders_values(DType type, int lanes, int vector_bytes) {
  const std::vector<Scalar> values = edge_values(type);
  const std::vector<Case> cases = cases_for(type);
  std::vector<Formula> formulas;
  for (const Case& each : cases) formulas.push_back(each.formula);
  const int64_t pairs = std::ssize(values) * std::ssize(values);
  // So that each pair meets every lane.
  int64_t period = pairs;
  while (std::gcd(period, lanes) != 1) ++period;
  const Tensor a = Tensor::empty(type, {period * lanes});
  const Tensor b = Tensor::empty(type, a.shape());
  for (int64_t i = 0; i < a.size(); ++i) {
    a.set(i, values[i % period % values.size()]);
    b.set(i, values[i % period / values.size() % values.size()]);
  }
  const Kernel kernel = elementwise(type, formulas, lanes, vector_bytes);
  std::vector<ParamValue> arguments = {a, b};
  for (size_t c = 0; c < cases.size(); ++c)
    arguments.emplace_back(
        Tensor::empty(kernel.function().params[c + 2].buffer.dtype(), a.shape()));
  kernel.call(arguments);
  for (size_t c = 0; c < cases.size(); ++c) {
    for (int64_t i = 0; i < a.size(); ++i) {
      const Scalar expected = cases[c].expected(a.get(i), b.get(i));
      const Scalar actual = std::get<Tensor>(arguments[c + 2]).get(i);
      if (agree(expected, actual, cases[c].is_exact)) continue;
      ADD_FAILURE() << cases[c].name << " of " << to_string(a.get(i)) << " and "
                    << to_string(b.get(i)) << " in lane " << i % lanes << " is "
                    << to_string(actual) << ", not " << to_string(expected);
      break;
    }
  }
}

class EachType : public testing::TestWithParam<int> {};

// Nine lanes are cut into vectors and one scalar.
TEST_P(EachType, EveryOperatorAndCastAgreesWithTheConstantFolder) {
  expect_the_folders_values(static_cast<DType>(GetParam()), 9, 64);
}

TEST_P(EachType, SoDoAWholeRegisterAndTheShortestVector) {
  const auto type = static_cast<DType>(GetParam());
  expect_the_folders_values(type, 32 / (is_float(type) && type != f64 ? 4 : size_of(type)) + 2, 32);
}

INSTANTIATE_TEST_SUITE_P(C, EachType, testing::Range(0, static_cast<int>(f64) + 1),
                         [](const auto& given) {
                           return std::string(to_string(static_cast<DType>(given.param)));
                         });

TEST(Halves, EveryValueAndEveryTieConvertsExactly) {
  for (const DType half : {f16, bf16}) {
    const Tensor x = Tensor::empty(f32, {3 << 16});
    for (int64_t bits = 0; bits < 1 << 16; ++bits) {
      const int64_t next = bits + 1;
      const double low = Scalar::load(half, &bits).as_float();
      const auto tie = static_cast<float>((low + Scalar::load(half, &next).as_float()) / 2);
      const float three[] = {static_cast<float>(low), tie, std::nextafter(tie, 0.0F)};
      std::copy_n(three, 3, x.data<float>() + 3 * bits);
    }
    const Tensor y = Tensor::empty(f32, x.shape());
    const Formula there_and_back = [&](const Expr& a, const Expr&) {
      return cast(f32, cast(half, a));
    };
    // Sixteen lanes take the portable code on a machine without AVX-512.
    for (const int lanes : {1, 8, 16}) {
      elementwise(f32, {there_and_back}, lanes, std::max(32, 4 * lanes))(x, x, y);
      for (int64_t i = 0; i < x.size(); ++i)
        ASSERT_TRUE(agree(x.get(i).cast(half).cast(f32), y.get(i), true)) << to_string(x.get(i));
    }
  }
}

/// Faults that other compilers have shipped, through the whole path.
class EachTarget : public testing::TestWithParam<const char*> {
 protected:
  template <class T>
  std::vector<T> map(const std::string& formula, const std::vector<T>& values) {
    const std::string type = "T.Buffer((" + std::to_string(values.size()) + ",), \"" +
                             std::string(to_string(dtype_of<T>())) + "\")";
    const Function function =
        parse_function("@T.prim_func\ndef f(X: " + type + ", Y: " + type + "):\n  for i in range(" +
                       std::to_string(values.size()) + "):\n    Y[i] = " + formula + "\n");
    const Tensor x = Tensor::of<T>({std::ssize(values)}, values);
    const Tensor y = Tensor::zeros(x.dtype(), x.shape());
    compile(function, Target::parse(GetParam()))(x, y);
    return y.to_vector<T>();
  }
};

TEST_P(EachTarget, DataIntegersWrapAndDivisionRoundsDown) {
  using Ints = std::vector<int32_t>;
  EXPECT_EQ(map<int32_t>("(X[i] + 6) // 7", {INT32_MIN}), Ints{-306783378});
  EXPECT_EQ(map<int32_t>("(X[i] + 1500000000) + 1200000000", {-2000000000}), Ints{700000000});
  EXPECT_EQ(map<int32_t>("T.Select(X[i] + 1 > X[i], 1, 0)", {INT32_MAX, 0}), (Ints{0, 1}));
  EXPECT_EQ(map<int32_t>("T.truncdiv(12 * (i - 1) + 7, 4)", {0, 0}), (Ints{-1, 1}));
  EXPECT_EQ(map<int32_t>("(i - 2) // 3 * 10 + (i - 2) % 3 + 6 // (i - 1)", {0, 0, 0}),
            (Ints{-15, -8, 6}));
  EXPECT_EQ(map<int32_t>("T.max(T.Cast(\"int8\", X[i]), T.int8(20))", {100, 127, 160}),
            (Ints{100, 127, 20}));
  EXPECT_EQ(map<uint32_t>("X[i] * T.uint32(1500000000) + T.uint32(900000000)", {2, 3}),
            (std::vector<uint32_t>{3900000000, 1105032704}));
}

TEST_P(EachTarget, FloatsKeepNanSignedZeroAndTheirLiteralsBits) {
  const std::vector<float> x = {INFINITY, NAN, -3, 2.5};
  const std::vector<float> product = map<float>("X[i] * T.float32(0)", x);
  const std::vector<float> difference = map<float>("X[i] - X[i]", x);
  EXPECT_TRUE(std::isnan(product[0]) && std::isnan(product[1]) && std::isnan(difference[0]) &&
              std::isnan(difference[1]));
  EXPECT_EQ(std::bit_cast<uint32_t>(product[2]), 0x80000000);
  EXPECT_EQ(std::bit_cast<uint32_t>(product[3]), 0);
  EXPECT_EQ(std::bit_cast<uint32_t>(difference[2]), 0);
  EXPECT_EQ(std::bit_cast<uint32_t>(map<float>("T.float32(1.0000001)", {0})[0]), 0x3f800001);
  EXPECT_EQ(map<float>("T.float32(3e-21)", {0})[0], 3e-21F);
  EXPECT_EQ(map<float>("T.max(X[i], T.float32(\"-inf\"))", {NAN})[0], -INFINITY);
}

TEST_P(EachTarget, OffsetsHave64Bits) {
  const Function function = parse_function(R"(
@T.prim_func
def corner(A: T.Buffer((70000, 40000), "int8"), Row: T.Buffer((1,), "int32")):
    A[69999, 39999] = T.int8(5)
    A[Row[0], 39998] = T.int8(6)
)");
  // Only the last page is ever touched.
  const Tensor a = Tensor::empty(i8, {70000, 40000});
  compile(function, Target::parse(GetParam()))(a, Tensor::of<int32_t>({1}, {69999}));
  EXPECT_EQ(a.data<int8_t>()[2799999999], 5);
  EXPECT_EQ(a.data<int8_t>()[2799999998], 6);
}

INSTANTIATE_TEST_SUITE_P(Host, EachTarget, testing::Values("interp", "cpu"),
                         [](const auto& given) { return std::string(given.param); });

}  // namespace
}  // namespace loopwright
