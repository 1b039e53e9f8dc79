#pragma once

// Code that is compiled for the device and for the host, whose results must agree.

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define PORTABLE __host__ __device__ inline
#define OUTLINED __host__ __device__ __noinline__ inline
#else
#define PORTABLE inline
#define OUTLINED inline
#endif

constexpr int kIntegerResults = 8 * 12;
constexpr int kRealResults = 20;
constexpr int kControlResults = 6;

template <class T>
PORTABLE void integers_of_type(uint64_t x, uint64_t y, int64_t*& out) {
  const auto a = static_cast<T>(x);
  const auto b = static_cast<T>(y);
  const T divisor = b == 0 || b == static_cast<T>(-1) ? 3 : b;
  const uint64_t shift = y % (8 * sizeof(T));
  const auto half_of_a = a / 2;
  const T results[] = {static_cast<T>(x + y),
                       static_cast<T>(x * y - (x ^ ~y)),
                       static_cast<T>(a / divisor),
                       static_cast<T>(a % divisor),
                       static_cast<T>(a / 7),
                       static_cast<T>(a % 10),
                       static_cast<T>(a >> shift),
                       static_cast<T>(x << shift),
                       static_cast<T>(a >> 2 & 31),
                       a < b ? a : b,
                       static_cast<T>(static_cast<float>(half_of_a)),
                       static_cast<T>(static_cast<double>(half_of_a))};
  for (const T result : results) *out++ = static_cast<int64_t>(result);
}

PORTABLE void integers(uint64_t x, uint64_t y, int64_t* out) {
  integers_of_type<int8_t>(x, y, out);
  integers_of_type<uint8_t>(x, y, out);
  integers_of_type<int16_t>(x, y, out);
  integers_of_type<uint16_t>(x, y, out);
  integers_of_type<int32_t>(x, y, out);
  integers_of_type<uint32_t>(x, y, out);
  integers_of_type<int64_t>(x, y, out);
  integers_of_type<uint64_t>(x, y, out);
}

// On the device these are NVIDIA's own routines, which lean on rounding modes and bit tricks.
template <class T>
PORTABLE void reals(T x, T* out) {
  const T positive = std::abs(x) + T(0.5);
  const T results[kRealResults] = {
      std::exp(x),         std::expm1(x),        std::log(positive),    std::log1p(positive),
      std::sin(x),         std::cos(x * T(1e7)), std::tan(x),           std::atan2(x, T(3)),
      std::tanh(x),        std::erf(x),          std::pow(positive, x), std::sqrt(positive),
      std::cbrt(x),        std::fmod(x, T(0.7)), std::floor(x),         std::round(x),
      std::hypot(x, T(2)), std::ldexp(x, 9),     std::asin(x / 16),     T(1) / positive};
  for (int i = 0; i < kRealResults; ++i) out[i] = results[i];
}

OUTLINED int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

struct Triple {
  char small;
  double real;
  int values[3];
};

OUTLINED Triple rotate(Triple t, int* count) {
  ++*count;
  return {static_cast<char>(t.small + 1), t.real * 2, {t.values[1], t.values[2], t.values[0]}};
}

struct Shape {
  PORTABLE virtual int area(int side) const { return side * side; }
};
struct Triangle final : Shape {
  PORTABLE int area(int side) const override { return side * side / 2; }
};
OUTLINED int area_of(const Shape& shape, int side) { return shape.area(side); }

OUTLINED int choose(int n, int value) {
  switch (n % 7) {
    // clang-format off
    case 0: return value + 1;
    case 1: return value * value;
    case 2: return fibonacci(value % 5);
    case 3: return -value;
    case 5: return value / 3;
    default: return 42;
      // clang-format on
  }
}

PORTABLE void control(int n, int* out) {
  int steps = 0;
  for (int value = n + 1; value != 1; ++steps) value = value % 2 == 0 ? value / 2 : 3 * value + 1;
  out[0] = steps;
  out[1] = fibonacci(n % 11);
  Triple t = {1, 0.5, {n, 2, 3}};
  int count = 0;
  while (count < n % 5) t = rotate(t, &count);
  out[2] = t.values[n % 3] + t.small + static_cast<int>(t.real);
  const Shape square;
  const Triangle triangle;
  out[3] = area_of(n % 3 == 0 ? square : static_cast<const Shape&>(triangle), n);
  out[4] = choose(n, steps);
  int counts[10] = {};
  for (int rest = n * 7919; rest > 0; rest /= 10) ++counts[rest % 10];
  out[5] = counts[n % 10];
}
