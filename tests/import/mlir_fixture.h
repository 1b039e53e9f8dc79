#pragma once

#include <gmock/gmock.h>

#include "auto/auto_schedule.h"
#include "codegen/compile.h"
#include "import/read.h"
#include "runtime/nvrtc.h"
#include "runtime/os/process.h"
#include "support/errors.h"
#include "support/run.h"

namespace loopwright {

class Mlir : public testing::Test {
 protected:
  using Numbers = std::vector<double>;

  void SetUp() override {
    if (!find_program("mlir-opt-19") && !find_program("mlir-opt"))
      GTEST_SKIP() << "mlir-opt is not installed";
  }

  static Function imported(std::string_view text) {
    return read_module(text, "m.mlir").functions.at(0);
  }

  static Tensor floats(Tensor::Shape shape, const std::vector<float>& values) {
    return Tensor::of(std::move(shape), values);
  }

  static Numbers numbers_of(const Tensor& tensor) {
    Numbers numbers;
    for (int64_t at = 0; at < tensor.size(); ++at)
      numbers.push_back(tensor.get(at).cast(f64).as_float());
    return numbers;
  }

  /// The module gives `expected` as it is and under `auto`, on each target, and leaves its
  /// arguments alone.
  static void expect_results(std::string_view text, const std::vector<ParamValue>& arguments,
                             const std::vector<Numbers>& expected,
                             const std::vector<const char*>& targets = {"interp", "cpu"}) {
    const Function function = imported(text);
    for (const char* name : targets) {
      SCOPED_TRACE(name + to_text(function));
      const Target target = Target::parse(name);
      if (target.is_gpu() && !nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
      const bool is_plain = std::string_view(name) == "interp";
      const Kernel kernel =
          compile(is_plain ? function : auto_schedule(function, target).function(), target);
      const std::vector<Tensor> results = kernel.call(arguments);
      ASSERT_EQ(results.size(), expected.size());
      for (size_t at = 0; at < results.size(); ++at)
        EXPECT_THAT(numbers_of(results[at]),
                    testing::Pointwise(testing::NanSensitiveDoubleNear(1e-6), expected[at]))
            << "result" << at;
      for (size_t at = 0; at < arguments.size(); ++at) EXPECT_FALSE(kernel.writes(at));
    }
  }
};

}  // namespace loopwright
