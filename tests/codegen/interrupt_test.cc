#include "runtime/interrupt.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "codegen/compile.h"
#include "ir/text.h"

namespace loopwright {
namespace {

struct Stop {};

/// With a large `n`, it would run for years.
Function churn(std::string_view outer, std::string_view step) {
  return parse_function(fmt::format(R"(
@T.prim_func
def churn(A: T.Buffer((4,), "float64"), n: T.int64):
    for i in {}(4):
        for k in range(n):
            A[i] = {}
)",
                                    outer, step));
}

void expect_stops_and_runs_again(const Kernel& kernel) {
  const Tensor numbers = Tensor::zeros(f64, {4});
  int asked = 0;
  const auto ask = [&] {
    if (++asked == 2) throw Stop();
  };
  {
    const Interruptible scope(ask);
    EXPECT_THROW(kernel(numbers, int64_t{1} << 60), Stop);
  }
  EXPECT_EQ(asked, 2);
  const Tensor again = Tensor::zeros(f64, {4});
  kernel(again, 1);
  EXPECT_EQ(again.to_vector<double>(), std::vector<double>(4, 1));
}

TEST(Interrupt, StopsTheInterpreter) {
  expect_stops_and_runs_again(compile(churn("range", "A[i] * 0.5 + 1"), Target::interp()));
}

TEST(Interrupt, StopsASerialLoop) {
  expect_stops_and_runs_again(compile(churn("range", "A[i] * 0.5 + 1"), Target::cpu()));
}

TEST(Interrupt, StopsEachThreadOfAParallelLoop) {
  expect_stops_and_runs_again(
      compile(churn("T.parallel", "A[i] * 0.5 + 1"), Target::cpu(), {.threads = 3}));
}

TEST(Interrupt, StopsALoopThatIsMostlyInTheCLibrary) {
  expect_stops_and_runs_again(compile(churn("range", "T.erf(A[i]) + 1"), Target::cpu()));
}

}  // namespace
}  // namespace loopwright
