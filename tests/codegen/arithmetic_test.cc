// The IR's arithmetic in generated C, for every operator and type, as scalars and as vectors.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <functional>

#include "codegen/compile.h"
#include "ir/interpreter/evaluate.h"
#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright {
namespace {

using Formula = std::function<Expr(const Expr& a, const Expr& b)>;

/// A function that stores each formula of A[i] and B[i] in a tensor of its own, `lanes` at a time.
/// It is in lowered form, so no pass stands between it and the emitter.
Kernel elementwise(DType type, const std::vector<Formula>& formulas, int lanes, int vector_bytes) {
  const Var n("n");
  const Var i("i");
  const Buffer a("A", type, {n});
  const Buffer b("B", type, {n});
  const Expr at = lanes == 1 ? Expr(i) : ramp(i * lanes, 1, lanes);
  Function function = {.name = "each", .params = {a, b}, .sizes = {n}};
  Body body;
  for (const Formula& formula : formulas) {
    const Expr value = formula(a(at), b(at));
    function.params.emplace_back(Buffer("Out" + std::to_string(body.size()), value.dtype(), {n}));
    body.emplace_back(Store{function.params.back().buffer, {at}, value});
  }
  return compile(function.with_body({For{i, {0, n / lanes}, body}}),
                 Target::cpu().with_vector_bytes(vector_bytes), {.pipeline = Pipeline()});
}

std::vector<Scalar> edge_values(DType type) {
  std::vector<Scalar> values = {Scalar::lowest(type), Scalar::highest(type)};
  for (const int64_t n : {0L, 1L, -1L, 2L, 7L, -7L, 33L, 160L, 2049L, 16842753L, 1500000000L,
                          (1L << 60) + (1L << 52) + 1}) {
    values.push_back(Scalar::from_int(type, n));
  }
  for (const double x : {-0.0, 0.5, 2.5, -3.9, 1e-7, 1e-40, 65520.0, 0x1p31, 0x1p63,
                         1 + 0x1p-11 + 0x1p-40, double{INFINITY}, -double{INFINITY}, double{NAN}}) {
    if (is_float(type)) values.push_back(Scalar::from_float(type, x));
  }
  return values;
}

struct Case {
  std::string name;
  Formula formula;
  std::function<Scalar(const Scalar& a, const Scalar& b)> expected;
  bool is_exact = true;
};

bool applies(Op op, DType type) {
  switch (op_info(op).group) {
    case OpClass::special:
      return false;
    case OpClass::numeric:
      return type != boolean;
    case OpClass::integer:
      return is_integer(type);
    case OpClass::bitwise:
      return !is_float(type);
    case OpClass::comparison:
      return true;
    case OpClass::logical:
      return type == boolean;
    default:
      return is_float(type);
  }
}

std::vector<Case> cases_for(DType type) {
  std::vector<Case> cases;
  for (int code = 0; code < static_cast<int>(Op::ramp); ++code) {
    const auto op = static_cast<Op>(code);
    if (!applies(op, type)) continue;
    const auto count = static_cast<size_t>(op_info(op).arity);
    cases.push_back(
        {std::string(op_info(op).name),
         [=](const Expr& a, const Expr& b) {
           return make_op(op, std::span<const Expr>(std::vector{a, b, a}).first(count));
         },
         [=](const Scalar& a, const Scalar& b) {
           return evaluate_op(op, std::span<const Scalar>(std::vector{a, b, a}).first(count));
         },
         op != Op::min && op != Op::max && op <= Op::sqrt});
  }
  for (int code = 0; code <= static_cast<int>(f64); ++code) {
    const auto to = static_cast<DType>(code);
    cases.push_back({"cast to " + std::string(to_string(to)),
                     [=](const Expr& a, const Expr&) { return cast(to, a); },
                     [=](const Scalar& a, const Scalar&) { return a.cast(to); }});
  }
  const auto is_less = [](const Scalar& a, const Scalar& b) {
    return evaluate_op(Op::lt, std::vector{a, b}).as_bool();
  };
  cases.push_back(
      {"select",
       [](const Expr& a, const Expr& b) {
         return select(!make_op(Op::lt, {a, b}), cast(f64, a), cast(f64, b));
       },
       [=](const Scalar& a, const Scalar& b) { return (is_less(a, b) ? b : a).cast(f64); }});
  return cases;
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

class EachType : public testing::TestWithParam<int> {};

TEST_P(EachType, EveryOperatorAndCastAgreesWithTheConstantFolder) {
  const auto type = static_cast<DType>(GetParam());
  const std::vector<Scalar> values = edge_values(type);
  const std::vector<Case> cases = cases_for(type);
  std::vector<Formula> formulas;
  for (const Case& each : cases) formulas.push_back(each.formula);
  // Nine lanes are cut into vectors and one scalar. The count is odd, so each pair meets both.
  constexpr int kLanes = 9;
  const int64_t pairs = std::ssize(values) * std::ssize(values);
  const int64_t period = pairs % 3 == 0 ? pairs + 1 : pairs;
  const Tensor a = Tensor::empty(type, {period * kLanes});
  const Tensor b = Tensor::empty(type, a.shape());
  for (int64_t i = 0; i < a.size(); ++i) {
    a.set(i, values[i % period % values.size()]);
    b.set(i, values[i % period / values.size() % values.size()]);
  }
  const Kernel kernel = elementwise(type, formulas, kLanes, 64);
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
                    << to_string(b.get(i)) << " in lane " << i % kLanes << " is "
                    << to_string(actual) << ", not " << to_string(expected);
      break;
    }
  }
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
    elementwise(f32, {[&](const Expr& a, const Expr&) { return cast(f32, cast(half, a)); }}, 8, 32)(
        x, x, y);
    for (int64_t i = 0; i < x.size(); ++i)
      ASSERT_TRUE(agree(x.get(i).cast(half).cast(f32), y.get(i), true)) << to_string(x.get(i));
  }
}

/// The greatest error of the vector form of `op`, in ULPs of the exact result, over floats of every
/// sign and exponent. Infinities and NaNs must be right.
double worst_error(Op op, int vector_bytes) {
  const Tensor x = Tensor::empty(f32, {1 << 17});
  const Tensor y = Tensor::empty(f32, x.shape());
  for (uint32_t i = 0; i < x.size(); ++i)
    x.data<float>()[i] =
        std::bit_cast<float>((i << 15) | (i % 256 == 0 ? 0 : i * 2654435761U >> 17));
  elementwise(f32, {[&](const Expr& a, const Expr&) { return make_op(op, {a}); }}, 16,
              vector_bytes)(x, x, y);
  double worst = 0;
  for (int64_t i = 0; i < x.size(); ++i) {
    const Scalar wide = x.get(i).cast(f64);
    const double exact = evaluate_op(op, {&wide, 1}).as_float();
    const double actual = y.data<float>()[i];
    if (actual == static_cast<float>(exact) || (std::isnan(actual) && std::isnan(exact))) continue;
    if (!std::isfinite(exact) || !std::isfinite(actual)) return INFINITY;
    worst = std::max(
        worst, std::abs(actual - exact) / std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23));
  }
  return worst;
}

TEST(VectorMath, StaysWithinItsStatedError) {
  for (const int bytes : {16, 32, 64}) {
    EXPECT_LE(worst_error(Op::exp, bytes), 1.5);
    EXPECT_LE(worst_error(Op::log, bytes), 1.5);
    EXPECT_LE(worst_error(Op::tanh, bytes), 1.5);
    EXPECT_LE(worst_error(Op::erf, bytes), 1.5);
    EXPECT_LE(worst_error(Op::rsqrt, bytes), 1.5);
    EXPECT_LE(worst_error(Op::sigmoid, bytes), 3);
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
