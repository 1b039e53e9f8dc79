// Triton's kernels are right on hardware, so they test our reading of the ISA.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <sstream>

#include "sim/kernels.h"

namespace loopwright {
namespace {

class Triton : public testing::Test {
 protected:
  void SetUp() override {
    const char* folder = std::getenv("LOOPWRIGHT_TRITON_PTX");  // NOLINT(concurrency-mt-unsafe)
    if (folder == nullptr) {
      GTEST_SKIP() << "LOOPWRIGHT_TRITON_PTX does not name the output of tools/triton_kernels.py";
    }
    folder_ = folder;
  }

  /// The leading arguments become the kernel's tensor maps, if it has any.
  void run(const std::string& name, int64_t x, int64_t y, const std::vector<SimArgument>& given) {
    SimLaunch launch;
    int64_t cluster = 0, scratch_bytes = 0;
    std::istringstream facts(read_file(folder_ + "/" + name + ".launch"));
    facts >> launch.kernel >> launch.config.block[0] >> launch.config.shared_bytes >> cluster >>
        scratch_bytes;
    launch.config.grid = {x * cluster, y, 1};
    if (cluster > 1) launch.cluster = {cluster, 1, 1};
    for (SimArgument argument : given) {
      if (int64_t rows = 0, columns = 0; facts >> argument.swizzle_bytes >> rows >> columns) {
        argument.box = {rows, columns};
      }
      launch.arguments.push_back(argument);
      if (argument.box.empty()) continue;
      const Tensor::Shape& shape = std::get<Tensor>(argument.value).shape();
      launch.arguments.insert(launch.arguments.end(), {int_argument(shape[0]),
                                                       int_argument(shape[1]),
                                                       {Scalar::from_int(i64, shape[1])},
                                                       {Scalar::from_int(i64, 1)}});
    }
    launch.arguments.push_back({Tensor::zeros(u8, {x * y * cluster * scratch_bytes}), "scratch"});
    launch.arguments.push_back({nullptr});  // For its profiler.
    Simulator({.compute_capability = name.starts_with("sm90") ? 90 : 89})
        .run(read_file(folder_ + "/" + name + ".ptx"), launch);
  }

  static constexpr int64_t kRows = 3, kWidth = 781;
  const Tensor x_ = Tensor::random(f32, {kRows, kWidth}, 1);
  const Tensor y_ = Tensor::zeros(f32, {kRows, kWidth});

 private:
  std::string folder_;
};

TEST_F(Triton, Softmax) {
  run("softmax", kRows, 1, {{x_}, {y_}, int_argument(kWidth)});
  for (int64_t row = 0; row < kRows; ++row) {
    double total = 0;
    for (int64_t i = 0; i < kWidth; ++i) total += std::exp(x_.at<float>(row, i));
    for (int64_t i = 0; i < kWidth; ++i) {
      ASSERT_NEAR(y_.at<float>(row, i), std::exp(x_.at<float>(row, i)) / total, 1e-8);
    }
  }
}

TEST_F(Triton, LayerNorm) {
  const Tensor scale = Tensor::random(f32, {kWidth}, 2), shift = Tensor::random(f32, {kWidth}, 3);
  run("layer_norm", kRows, 1, {{x_}, {scale}, {shift}, {y_}, int_argument(kWidth)});
  for (int64_t row = 0; row < kRows; ++row) {
    const float* x = &x_.at<float>(row, 0);
    const double mean = std::accumulate(x, x + kWidth, 0.0) / kWidth;
    const double variance = std::inner_product(x, x + kWidth, x, 0.0) / kWidth - mean * mean;
    for (int64_t i = 0; i < kWidth; ++i) {
      const double normal = (x[i] - mean) / std::sqrt(variance + 1e-5);
      ASSERT_NEAR(y_.at<float>(row, i), normal * scale.at<float>(i) + shift.at<float>(i), 1e-5);
    }
  }
}

TEST_F(Triton, Matmul) {
  const std::tuple<std::string, DType, DType> kernels[] = {
      {"f32", f32, f32},   {"tf32", f32, f32}, {"f16", f16, f32},      {"f16_f16", f16, f16},
      {"bf16", bf16, f32}, {"i8", i8, i32},    {"e4m3", f8e4m3fn, f32}};
  for (const auto& [name, in, out] : kernels) {
    const Tensor a = whole_numbers(in, {64, 160}, 1), b = whole_numbers(in, {160, 128}, 2);
    const Tensor c = Tensor::zeros(out, {64, 128});
    const std::vector<double> expected = multiply_add(a, b, c);
    EXPECT_NO_THROW(
        run("matmul_" + name, 1, 2, {{a}, {b}, {c}, int_argument(128), int_argument(160)}));
    EXPECT_EQ(values_of(c), expected) << name;
  }
}

constexpr int64_t kM = 144, kN = 208, kK = 304;

TEST_F(Triton, HopperMatmul) {
  const std::tuple<std::string, DType, DType, int64_t, std::string> kernels[] = {
      {"f16", f16, f32, 128, "rr"},    {"f16_narrow", f16, f32, 64, "rc"},
      {"f16_f16", f16, f16, 64, "cc"}, {"bf16", bf16, f32, 128, "cr"},
      {"tf32", f32, f32, 64, "rc"},    {"e4m3", f8e4m3fn, f32, 64, "rc"},
      {"e5m2", f8e5m2, f32, 64, "rr"}, {"i8", i8, i32, 64, "rc"}};
  for (const auto& [name, in, out, tile, layouts] : kernels) {
    const Tensor a = whole_numbers(in, {kM, kK}, 1), b = whole_numbers(in, {kK, kN}, 2);
    const Tensor c = Tensor::zeros(out, {kM, kN});
    const std::vector<double> expected = multiply_add(a, b, c);
    EXPECT_NO_THROW(run("sm90_matmul_" + name, (kM + tile - 1) / tile, (kN + tile - 1) / tile,
                        {{layouts[0] == 'r' ? a : transposed(a)},
                         {layouts[1] == 'r' ? b : transposed(b)},
                         {c},
                         int_argument(kM),
                         int_argument(kN),
                         int_argument(kK)}))
        << name;
    EXPECT_TRUE(values_of(c) == expected) << name;
  }
}

TEST_F(Triton, HopperMatmulWithTensorMaps) {
  const std::pair<std::string, DType> kernels[] = {
      {"f16", f16}, {"e4m3", f8e4m3fn}, {"cluster", f16}};
  for (const auto& [name, in] : kernels) {
    const Tensor a = whole_numbers(in, {kM - 3, kK}, 1), b = whole_numbers(in, {kK, kN}, 2);
    const Tensor c = Tensor::zeros(f16, {kM - 3, kN});
    const std::vector<double> expected = multiply_add(a, b, c);
    EXPECT_NO_THROW(run("sm90_tma_" + name, 2, 2, {{a}, {transposed(b)}, {c}, int_argument(kK)}))
        << name;
    EXPECT_TRUE(values_of(c) == expected) << name;
  }
}

TEST_F(Triton, HopperMatmulThatMakesItsOwnMaps) {
  for (const std::string name : {"own_maps", "specialized"}) {
    const Tensor a = whole_numbers(f16, {kM, kK}, 1), b = whole_numbers(f16, {kK, kN}, 2);
    // The first adds to its output.
    const Tensor c =
        name == "own_maps" ? whole_numbers(f32, {kM, kN}, 3) : Tensor::zeros(f32, {kM, kN});
    const std::vector<double> expected = multiply_add(a, b, c);
    EXPECT_NO_THROW(run("sm90_" + name, 2, 2,
                        {{a}, {b}, {c}, int_argument(kM), int_argument(kN), int_argument(kK)}))
        << name;
    EXPECT_TRUE(values_of(c) == expected) << name;
  }
}

TEST_F(Triton, HopperAttention) {
  constexpr size_t kLength = 336, kHead = 64;
  const Tensor::Shape shape = {kLength, kHead};
  const Tensor q = Tensor::random(f16, shape, 1), k = Tensor::random(f16, shape, 2);
  const Tensor v = Tensor::random(f16, shape, 3);
  const std::vector<double> scores =
      multiply_add(q, transposed(k), Tensor::zeros(f32, {kLength, kLength}));
  const std::vector<double> values = values_of(v);
  for (const char* name : {"sm90_attention", "sm90_attention_tma"}) {
    const Tensor out = Tensor::zeros(f16, shape);
    ASSERT_NO_THROW(run(name, 3, 1, {{q}, {k}, {v}, {out}, int_argument(kLength)})) << name;
    const std::vector<double> found = values_of(out);
    for (size_t i = 0; i < found.size(); ++i) {
      double total = 0, weight = 0;
      for (size_t row = i / kHead, j = 0; j <= row; ++j) {
        const double power = std::exp(scores[row * kLength + j] / 8);
        total += power * values[j * kHead + i % kHead];
        weight += power;
      }
      ASSERT_NEAR(found[i], total / weight, 1e-3) << name << " at " << i;
    }
  }
}

}  // namespace
}  // namespace loopwright
