// PTX that others made, and that is right on hardware, so that it tests our reading of the ISA.

#include <algorithm>
#include <functional>
#include <numeric>

#include "sim/kernels.h"

namespace loopwright {
namespace {

using Ints = std::vector<int>;
/// Element `i` of the right output for the input `x`.
using Expected = std::function<int(const Ints& x, int i)>;

int sum(const Ints& x, int begin, int end) {
  return std::accumulate(x.begin() + begin, x.begin() + end, 0);
}

Expected sums_of(int group, int groups) {
  return [=](const Ints& x, int i) { return i < groups ? sum(x, i * group, (i + 1) * group) : 0; };
}

Expected scans_of(int group, int count) {
  return [=](const Ints& x, int i) { return i < count ? sum(x, i / group * group, i + 1) : 0; };
}

Expected sorts_of(int group) {
  return [=](const Ints& x, int i) {
    Ints part(x.begin() + i / group * group, x.begin() + (i / group + 1) * group);
    std::nth_element(part.begin(), part.begin() + i % group, part.end());
    return part[i % group];
  };
}

/// The sum of the elements of `i`'s warp, before `end`, that have the remainder of element `i`.
int sum_alike(const Ints& x, int i, int modulus, int end) {
  int total = 0;
  for (int j = i / 32 * 32; j < end; ++j) total += x[j] % modulus == x[i] % modulus ? x[j] : 0;
  return i < 128 ? total : 0;
}

class Libraries : public CompiledKernels {
 protected:
  void check(std::initializer_list<const char*> kernels, const Expected& expected, int blocks = 1) {
    Ints input(512), output(512);
    uint32_t state = 1;
    for (int& value : input) value = static_cast<int>((state = state * 1664525 + 1013904223) >> 24);
    for (int i = 0; i < 512; ++i) output[i] = expected(input, i);
    for (const char* kernel : kernels) {
      SCOPED_TRACE(kernel);
      const Tensor out = Tensor::zeros(i32, {512});
      const SimLaunch launch = {
          kernel, {{blocks, 1, 1}, {128, 1, 1}}, {{Tensor::of({512}, input)}, {out}}};
      EXPECT_NO_THROW(Simulator().run(text_, launch));
      EXPECT_EQ(out.to_vector<int>(), output);
    }
  }

  std::string text_;
};

TEST_F(Libraries, Cub) {
  text_ = ptx("cub");
  check({"sum_by_warps", "sum_of_floats", "sum_raking", "sum_commutative"}, sums_of(512, 1));
  check({"sum_of_first_7"}, sums_of(7, 1));
  check({"max_of_first_77"},
        [](const Ints& x, int i) { return i == 0 ? *std::max_element(&x[0], &x[77]) : 0; });
  check({"scan_raking", "scan_memoized", "scan_by_warps"}, scans_of(512, 512));
  check({"scan_each_8"}, scans_of(8, 128));
  check({"radix_sort_ints", "radix_sort_floats", "merge_sort"}, sorts_of(512));
  check({"warp_merge_sort"}, sorts_of(128));
  check({"blocked_to_striped"}, [](const Ints& x, int i) { return x[i % 4 * 128 + i / 4]; });
  check({"differences"}, [](const Ints& x, int i) { return i == 0 ? x[0] : x[i] - x[i - 1]; });
  check({"rises"}, [](const Ints& x, int i) { return i == 0 || x[i - 1] < x[i] ? 1 : 0; });
  check({"shift_up"}, [](const Ints& x, int i) { return x[std::max(i - 1, 0)]; });
  check({"copy_transposed", "copy_vectorized"},
        [](const Ints& x, int i) { return i < 500 ? x[i] : 0; });
  check({"histogram_atomic", "histogram_sorted"},
        [](const Ints& x, int i) { return static_cast<int>(std::count(x.begin(), x.end(), i)); });
}

TEST_F(Libraries, CooperativeGroups) {
  text_ = ptx("groups");
  check({"sum_each_4"}, sums_of(4, 32));
  check({"sum_each_32"}, sums_of(32, 4));
  check({"sum_each_64"}, sums_of(64, 2));
  check({"scan_each_16"}, scans_of(16, 128));
  check({"reverse_each_8"}, [](const Ints& x, int i) { return i < 128 ? x[i ^ 7] : 0; });
  check({"scan_of_odd"}, [](const Ints& x, int i) { return x[i] % 2 * sum_alike(x, i, 2, i + 1); });
  check({"sum_by_label"}, [](const Ints& x, int i) { return sum_alike(x, i, 5, (i | 31) + 1); });
  check({"sum_by_parity"}, [](const Ints& x, int i) { return sum_alike(x, i, 2, (i | 31) + 1); });
  const auto reversed = [](const Ints& x, int i) { return x[511 - i]; };
  check({"reverse_async", "reverse_with_barrier", "reverse_with_pipeline"}, reversed);
  check({"reverse_across_grid"}, reversed, 4);
  check({"sum_in_last_block", "sum_in_turns"}, sums_of(512, 1), 4);
}

TEST_F(Libraries, Wmma) {
  const std::string text = ptx("tensor_cores");
  const std::tuple<std::string, DType, DType> kernels[] = {
      {"f16_16x16", f16, f32},      {"f16_32x8_AC", f16, f32},  {"f16_f16_8x32_B", f16, f16},
      {"bf16_16x16_AB", bf16, f32}, {"bf16_8x32", bf16, f32},   {"i8_16x16_B", i8, i32},
      {"u8_32x8_B", u8, i32},       {"tf32_16x16_C", f32, f32}, {"f64_8x8_B", f64, f64}};
  for (const auto& [kernel, in, out] : kernels) {
    const Tensor a = whole_numbers(in, {32, 32}, 1), b = whole_numbers(in, {32, 32}, 2);
    const Tensor c = whole_numbers(out, {32, 32}, 3);
    const auto logical = [name = kernel](const Tensor& stored, char letter) {
      return name.find(letter) == std::string::npos ? stored : stored.view({32, 32}, {1, 32});
    };
    const auto expected = multiply_add(logical(a, 'A'), logical(b, 'B'), logical(c, 'C'));
    run_block(text, kernel, 32, {{a}, {b}, {c}});
    EXPECT_EQ(values_of(logical(c, 'C')), expected) << kernel;
  }
}

}  // namespace
}  // namespace loopwright
