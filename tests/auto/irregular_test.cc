// On a processor, `auto` gives the threads to long scans and to histograms.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "auto/auto_schedule.h"
#include "codegen/arguments.h"
#include "codegen/compile.h"
#include "codegen/reference.h"
#include "ir/text.h"

namespace loopwright {
namespace {

/// Checks the result on four threads, and returns the scheduled function.
std::string on_four_threads(const std::string& text) {
  const Function function = parse_function("@T.prim_func" + text);
  CpuMachine machine = *Target::cpu().cpu_machine();
  machine.threads = 4;
  Schedule schedule(function);
  auto_schedule(schedule, machine);
  Reference(function, make_arguments(function, {}))
      .check(compile(schedule.function(), Target::cpu()));
  return to_text(schedule.function());
}

TEST(CpuIrregular, ALongScanRunsInChunks) {
  EXPECT_THAT(on_four_threads(R"(
def f(X: T.Buffer((150001,), "int32"), Y: T.Buffer((150001,), "int32")):
    for k in range(150001):
        Y[k] = T.if_then_else(k > 0, Y[k - 1], 0) + X[k]
)"),
              testing::ContainsRegex("T.parallel\\(5\\):\n *Y_running"));
}

TEST(CpuIrregular, EachThreadCountsInACopy) {
  for (const std::string type : {"int32", "float32", "uint8"}) {
    const std::string scheduled = on_four_threads(fmt::format(R"(
def f(X: T.Buffer((300, 333), "uint8"), H: T.Buffer((256,), "{}")):
    for y, x in T.grid(300, 333):
        H[X[y, x]] += 1
)",
                                                              type));
    EXPECT_THAT(scheduled, testing::HasSubstr("H_private"));
    EXPECT_THAT(scheduled, testing::HasSubstr("T.parallel("));
    // A float sum is the same in every call.
    EXPECT_EQ(scheduled.find("T.atomic") != std::string::npos, type == "int32");
  }
}

}  // namespace
}  // namespace loopwright
