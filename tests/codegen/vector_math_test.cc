// The errors of the math functions that generated C computes itself.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

#include "elementwise.h"

namespace loopwright {
namespace {

using Exact = long double;

struct Bound {
  Op op;
  Exact (*exact)(Exact a, Exact b);
  double on_singles;
  double on_doubles;  ///< 0 where the C library is called.
};

/// As docs/guides/running.md states them, in ULPs.
const Bound kBounds[] = {{Op::exp, [](Exact a, Exact) { return std::exp(a); }, 1.5, 1.5},
                         {Op::exp2, [](Exact a, Exact) { return std::exp2(a); }, 1.5, 1.5},
                         {Op::log, [](Exact a, Exact) { return std::log(a); }, 1.5, 1.5},
                         {Op::tanh, [](Exact a, Exact) { return std::tanh(a); }, 1.5, 3},
                         {Op::erf, [](Exact a, Exact) { return std::erf(a); }, 1.5, 0},
                         {Op::rsqrt, [](Exact a, Exact) { return 1 / std::sqrt(a); }, 1.5, 1.5},
                         {Op::sigmoid, [](Exact a, Exact) { return 1 / (1 + std::exp(-a)); }, 3, 3},
                         {Op::exp10, [](Exact a, Exact) { return std::pow(10.0L, a); }, 0.6, 0},
                         {Op::log10, [](Exact a, Exact) { return std::log10(a); }, 0.6, 0},
                         {Op::pow, [](Exact a, Exact b) { return std::pow(a, b); }, 0.6, 0},
                         {Op::fmod, [](Exact a, Exact b) { return std::fmod(a, b); }, 0, 0},
                         {Op::log2, [](Exact a, Exact) { return std::log2(a); }, 0.6, 3},
                         {Op::log1p, [](Exact a, Exact) { return std::log1p(a); }, 0.6, 3},
                         {Op::sin, [](Exact a, Exact) { return std::sin(a); }, 0.6, 3},
                         {Op::cos, [](Exact a, Exact) { return std::cos(a); }, 0.6, 3},
                         {Op::tan, [](Exact a, Exact) { return std::tan(a); }, 0.6, 4},
                         {Op::asin, [](Exact a, Exact) { return std::asin(a); }, 0.6, 4},
                         {Op::acos, [](Exact a, Exact) { return std::acos(a); }, 0.6, 4},
                         {Op::atan, [](Exact a, Exact) { return std::atan(a); }, 0.6, 3},
                         {Op::atan2, [](Exact a, Exact b) { return std::atan2(a, b); }, 0.6, 3},
                         {Op::sinh, [](Exact a, Exact) { return std::sinh(a); }, 0.6, 3},
                         {Op::cosh, [](Exact a, Exact) { return std::cosh(a); }, 0.6, 3},
                         {Op::asinh, [](Exact a, Exact) { return std::asinh(a); }, 0.6, 3},
                         {Op::acosh, [](Exact a, Exact) { return std::acosh(a); }, 0.6, 3},
                         {Op::atanh, [](Exact a, Exact) { return std::atanh(a); }, 0.6, 3},
                         {Op::hypot, [](Exact a, Exact b) { return std::hypot(a, b); }, 0.6, 1.5}};

constexpr int kSamples = 1 << 17;

/// Pairs of floats: the special ones, those of every sign and exponent, and those for which the
/// functions are hard: of middling size, near 1, and near the multiples of pi / 2.
template <class T>
std::pair<std::vector<T>, std::vector<T>> samples() {
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  std::vector<T> special = {0,
                            0.5,
                            1,
                            2,
                            3,
                            89,
                            710,
                            Limits::max(),
                            Limits::denorm_min(),
                            Limits::infinity(),
                            Limits::quiet_NaN()};
  for (const T value : std::vector(special)) special.push_back(-value);
  std::vector<T> a;
  std::vector<T> b;
  const auto add = [&](double first, double second) {
    a.push_back(static_cast<T>(first));
    b.push_back(static_cast<T>(second));
  };
  for (const T first : special) {
    for (const T second : special) add(first, second);
  }
  std::mt19937_64 random(1);
  const auto any = [&] { return std::bit_cast<T>(static_cast<Bits>(random())); };
  const auto fraction = [&] { return static_cast<double>(random() >> 11) * 0x1p-52 - 1; };
  while (a.size() < kSamples) {
    const double near_one = 1 + std::ldexp(fraction(), -static_cast<int>(random() % 24));
    const double middling = std::ldexp(fraction(), static_cast<int>(random() % 11));
    const T first = any();
    add(first, any());
    add(middling, std::round(fraction() * 40) / 2);
    add(near_one, fraction() * 100 / std::log(near_one));
    add(static_cast<double>(random() % 1000000) * M_PI_2, middling);
  }
  return {a, b};
}

/// In ULPs of the exact result. Infinities, NaNs and the signs of zeros must be right.
template <class T>
double error_of(T actual, Exact exact) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact) || std::isnan(actual))
    return std::isnan(exact) == std::isnan(actual) ? 0 : INFINITY;
  if (std::signbit(exact) != std::signbit(actual)) return INFINITY;
  if (actual == static_cast<T>(exact)) return 0;
  if (!std::isfinite(exact) || !std::isfinite(actual)) return INFINITY;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1) - (Limits::digits - 1);
  return static_cast<double>(std::abs(actual - exact) / std::ldexp(1.0L, exponent));
}

template <class T>
void expect_stated_errors(int vector_bytes) {
  const DType type = dtype_of<T>();
  const auto [a, b] = samples<T>();
  std::vector<Bound> bounds;
  std::vector<Formula> formulas;
  for (const Bound& bound : kBounds) {
    if (type == f64 && bound.on_doubles == 0) continue;
    bounds.push_back(bound);
    formulas.emplace_back([op = bound.op](const Expr& x, const Expr& y) {
      return op_info(op).arity == 1 ? make_op(op, {x}) : make_op(op, {x, y});
    });
  }
  const auto results = [&, &a = a, &b = b](int lanes) {
    std::vector<ParamValue> arguments = {Tensor::of<T>({kSamples}, a),
                                         Tensor::of<T>({kSamples}, b)};
    for (size_t at = 0; at < bounds.size(); ++at)
      arguments.emplace_back(Tensor::empty(type, {kSamples}));
    elementwise(type, formulas, lanes, vector_bytes).call(arguments);
    return arguments;
  };
  const std::vector<ParamValue> vectors = results(vector_bytes / size_of(type));
  const std::vector<ParamValue> scalars = results(1);
  for (size_t at = 0; at < bounds.size(); ++at) {
    const T* actual = std::get<Tensor>(vectors[at + 2]).template data<T>();
    const T* alone = std::get<Tensor>(scalars[at + 2]).template data<T>();
    std::pair worst(0.0, 0);
    int differing = 0;
    for (int i = 0; i < kSamples; ++i) {
      worst = std::max(worst, std::pair(error_of(actual[i], bounds[at].exact(a[i], b[i])), i));
      differing += error_of(alone[i], actual[i]) != 0;
    }
    const std::string_view name = op_info(bounds[at].op).name;
    EXPECT_LE(worst.first, type == f32 ? bounds[at].on_singles : bounds[at].on_doubles)
        << name << " of " << a[worst.second] << " and " << b[worst.second];
    EXPECT_EQ(differing, 0) << name;
  }
}

class VectorMath : public testing::TestWithParam<int> {};

TEST_P(VectorMath, Float32StaysWithinItsStatedErrorAndScalarsAgree) {
  expect_stated_errors<float>(GetParam());
}

TEST_P(VectorMath, SoDoesFloat64) { expect_stated_errors<double>(GetParam()); }

INSTANTIATE_TEST_SUITE_P(Bytes, VectorMath, testing::Values(16, 32, 64));

}  // namespace
}  // namespace loopwright
