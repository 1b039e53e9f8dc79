#pragma once

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "runtime/os/file.h"
#include "sim/simulator.h"

namespace loopwright {

/// The base of tests that run the PTX which the build made of kernels/*.cu.
class CompiledKernels : public testing::Test {
 protected:
  void SetUp() override {
    if (kFolder.empty()) GTEST_SKIP() << "the build found no nvcc";
  }

  static std::string ptx(const std::string& name) {
    return read_file(std::string(kFolder) + "/" + name + ".ptx");
  }

 private:
#ifdef PTX_FOLDER
  static constexpr std::string_view kFolder = PTX_FOLDER;
#else
  static constexpr std::string_view kFolder = {};
#endif
};

inline SimArgument int_argument(int64_t value) { return {Scalar::from_int(i32, value)}; }

inline KernelProfile run_block(const std::string& ptx, const std::string& kernel, int64_t threads,
                               std::vector<SimArgument> arguments) {
  return Simulator().run(ptx, {kernel, {.block = {threads, 1, 1}}, std::move(arguments)});
}

/// Small integers, of which every type holds the products and the sums exactly.
inline Tensor whole_numbers(DType type, const Tensor::Shape& shape, uint64_t seed) {
  const Tensor source = Tensor::random(is_unsigned(type) ? u8 : i8, shape, seed);
  Tensor result = Tensor::empty(type, shape);
  for (int64_t i = 0; i < result.size(); ++i) result.set(i, source.get(i));
  return result;
}

/// A row-major copy of the transpose of a row-major matrix.
inline Tensor transposed(const Tensor& matrix) {
  const Tensor::Shape& shape = matrix.shape();
  return matrix.view({shape[1], shape[0]}, {1, shape[1]}).contiguous();
}

/// The elements in row-major order.
inline std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values;
  for (int64_t i = 0; i < tensor.size(); ++i) values.push_back(tensor.get(i).as_float());
  return values;
}

/// The elements of `c + a * b`.
inline std::vector<double> multiply_add(const Tensor& a, const Tensor& b, const Tensor& c) {
  const std::vector<double> left = values_of(a), right = values_of(b);
  std::vector<double> sums = values_of(c);
  const auto depth = static_cast<size_t>(b.shape()[0]), width = static_cast<size_t>(b.shape()[1]);
  for (size_t i = 0; i < sums.size(); ++i) {
    for (size_t k = 0; k < depth; ++k)
      sums[i] += left[i / width * depth + k] * right[k * width + i % width];
  }
  return sums;
}

}  // namespace loopwright
