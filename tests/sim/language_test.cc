#include <gmock/gmock.h>

#include <algorithm>
#include <limits>

#include "sim/kernels.h"
#include "sim/kernels/formulas.h"

namespace loopwright {
namespace {

class Language : public CompiledKernels, public testing::WithParamInterface<const char*> {
 protected:
  static KernelProfile run(const std::string& kernel, int64_t threads,
                           std::vector<SimArgument> arguments) {
    return run_block(ptx(GetParam()), kernel, threads, std::move(arguments));
  }

  template <class T>
  void check_reals(const std::string& kernel) {
    const Tensor in = Tensor::random(dtype_of<T>(), {100});
    for (int i = 0; i < 100; ++i) in.at<T>(i) *= 10;
    const Tensor out = Tensor::zeros(in.dtype(), {100, kRealResults});
    run(kernel, 100, {{in}, {out}});
    for (int i = 0; i < 100; ++i) {
      T expected[kRealResults];
      reals(in.at<T>(i), expected);
      for (int j = 0; j < kRealResults; ++j) {
        const T bound = 5 * std::numeric_limits<T>::epsilon() * std::abs(expected[j]);
        ASSERT_NEAR(out.at<T>(i, j), expected[j], bound)
            << "formula " << j << " of " << in.at<T>(i);
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Builds, Language, testing::Values("language", "language_debug"),
                         [](const auto& test) { return std::string(test.param); });

TEST_P(Language, IntegersAgreeWithTheHost) {
  std::vector<uint64_t> in;
  std::vector<uint64_t> samples = {0, 1, 127, 128, 0x8000, 0x80000000, 1ULL << 63, ~0ULL};
  while (samples.size() < 16) samples.push_back(samples.back() * 6364136223846793005 + 12345);
  std::vector<int64_t> expected(size_t{256} * kIntegerResults);
  for (size_t i = 0; i < 256; ++i) {
    in.insert(in.end(), {samples[i / 16], samples[i % 16]});
    integers(samples[i / 16], samples[i % 16], &expected[i * kIntegerResults]);
  }
  const Tensor out = Tensor::zeros(i64, {256, kIntegerResults});
  run("run_integers", 256, {{Tensor::of({512}, in)}, {out}});
  EXPECT_EQ(out.to_vector<int64_t>(), expected);
}

TEST_P(Language, MathFunctionsAgreeWithTheHost) {
  check_reals<float>("run_floats");
  check_reals<double>("run_doubles");
}

TEST_P(Language, DivergentCallsAgreeWithTheHost) {
  std::vector<int> expected(size_t{70} * kControlResults);
  for (size_t i = 0; i < 70; ++i) control(static_cast<int>(i), &expected[i * kControlResults]);
  const Tensor out = Tensor::zeros(i32, {70, kControlResults});
  run("run_control", 70, {{out}});
  EXPECT_EQ(out.to_vector<int>(), expected);
}

TEST_P(Language, HalvesRoundOnce) {
  for (const DType type : {f16, bf16}) {
    const Tensor in = Tensor::random(type, {64, 2, 2}), out = Tensor::zeros(type, {64, 4, 2});
    const Tensor expected = out.clone();
    for (int64_t i = 0; i < 128; ++i) {
      const int64_t thread = i / 2, half = i % 2;
      const double a = in.get(thread * 4 + half).as_float();
      const double b = in.get(thread * 4 + 2 + half).as_float();
      const double results[] = {a * b + a, std::max(a, -b), a < b ? 1.0 : 0.0,
                                half == 0 ? a - b : std::min(a, b)};
      for (int64_t j = 0; j < 4; ++j) {
        expected.set(thread * 8 + j * 2 + half, Scalar::from_float(type, results[j]));
      }
    }
    run("run_" + std::string(to_string(type)), 64, {{in}, {out}});
    EXPECT_EQ(values_of(out), values_of(expected));
  }
}

TEST_P(Language, PrintsConstantsAndGlobals) {
  std::string printed;
  Simulator({.print = [&](std::string_view text) {
    printed += text;
  }}).run(ptx(GetParam()), {"print", {.block = {2, 1, 1}}, {{Scalar::from_float(f64, 1.5)}}});
  EXPECT_EQ(printed,
            "0 is even:   5 1.50 -1099511627776! 100%\n1 is odd:  -7 1.50 -1099511627776! 100%\n");
}

TEST_P(Language, VotesCountOnlyThreadsThatExist) {
  const Tensor out = Tensor::zeros(i32, {8});
  run("votes", 40, {{out}});
  EXPECT_THAT(out.to_vector<int>(), testing::ElementsAre(14, 1, 0, 1, 1, 0, 0x02020202, 201));
}

TEST_P(Language, LanesMeetAgainAfterALoop) {
  const Tensor out = Tensor::zeros(i32, {32});
  EXPECT_EQ(run("reconverge", 32, {{out}}).total.global_stores.sectors, 4);
  EXPECT_THAT(out.to_vector<int>(), testing::Each(-1));
}

TEST_P(Language, CountsSectorsAndBankConflicts) {
  const Tensor data = Tensor::zeros(f32, {1024});
  // A stride in elements, the sectors that a warp loads with it, and its bank conflicts.
  for (const auto& [stride, sectors, conflicts] :
       {std::tuple(1, 4, 0), {2, 8, 1}, {3, 12, 0}, {8, 32, 7}, {32, 32, 31}, {33, 32, 0}}) {
    const SimCounters total =
        run("strided", 32,
            {{data}, {data}, int_argument(std::min(stride, 32)), int_argument(stride)})
            .total;
    EXPECT_EQ(total.global_loads.sectors, sectors);
    EXPECT_EQ(total.global_loads.bytes_used, 128);
    EXPECT_EQ(total.global_stores.efficiency(), 1);
    EXPECT_EQ(total.shared_accesses, 2);
    EXPECT_EQ(total.bank_conflicts, conflicts);
  }
}

using Counters = CompiledKernels;

TEST_F(Counters, VectorsConflictWithinAQuarterOfTheWarp) {
  const auto conflicts = [&](int stride) {
    return run_block(ptx("language"), "strided_vectors", 32,
                     {{Tensor::zeros(f32, {128})}, int_argument(stride)})
        .total.bank_conflicts;
  };
  EXPECT_EQ(conflicts(1), 0);
  EXPECT_EQ(conflicts(3), 0);
  EXPECT_EQ(conflicts(2), 4 * 1);
  EXPECT_EQ(conflicts(8), 4 * 7);
}

TEST_F(Counters, BelongToSourceLines) {
  const Tensor data = Tensor::zeros(f32, {1024});
  const KernelProfile profile =
      run_block(ptx("language"), "strided", 32, {{data}, {data}, int_argument(0), int_argument(4)});
  std::vector<int> loading, conflicting;
  for (const LineCounters& line : profile.lines) {
    EXPECT_THAT(*line.location.file, testing::EndsWith("language.cu"));
    if (line.counters.global_loads.sectors > 0) loading.push_back(line.location.line);
    if (line.counters.bank_conflicts > 0) conflicting.push_back(line.location.line);
  }
  ASSERT_EQ(loading.size(), 1);
  EXPECT_THAT(conflicting, testing::ElementsAre(loading[0] + 1));
  EXPECT_EQ(profile.total.global_loads.efficiency(), 4.0 / 32);
  EXPECT_THAT(to_text(profile), testing::ContainsRegex("1 +12% +4 +100% +2 +3  total"));
}

}  // namespace
}  // namespace loopwright
