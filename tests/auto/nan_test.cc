#include <gmock/gmock.h>

#include "auto/auto_schedule.h"
#include "codegen/compile.h"
#include "runtime/nvrtc.h"
#include "support/choices.h"

namespace loopwright {
namespace {

void expect_same_with_nan(const Function& function, const Target& target, bool interpreted = true,
                          unsigned seed = 0) {
  const Schedule schedule = auto_schedule(function, target);
  SCOPED_TRACE(to_text(schedule.trace()));
  const Kernel kernel = compile(schedule.function(), target);
  const std::vector<ParamValue> arguments = choices::awkward_rows(function, seed);
  const std::vector<ParamValue> same = choices::awkward_rows(function, seed);
  const Kernel plain = compile(function, interpreted ? Target::interp() : Target::cpu());
  EXPECT_TRUE(same_outputs(outputs_of(function, same, plain.call(same)),
                           outputs_of(function, arguments, kernel.call(arguments))));
}

constexpr choices::Spelling kFolds[] = {
    {"max", choices::kLowest, "$top = T.max($top, $x)", true},
    {"min_from_data", "X[i, 0]", "$top = T.min($x, $top)", true},
    {"sum", "T.$type(0)", "$top = $top + $x", true},
    {"select", choices::kLowest, "$top = T.Select($top >= $x, $top, $x)", false},
};

TEST(AutoWithNan, GivesWhatNoScheduleDoesOnCpu) {
  for (const std::span spellings : {std::span<const choices::Spelling>(choices::kSpellings),
                                    std::span<const choices::Spelling>(kFolds)}) {
    for (const choices::Spelling& spelling : spellings) {
      SCOPED_TRACE(spelling.name);
      expect_same_with_nan(choices::reduce_rows(spelling, 24, 131), Target::cpu());
    }
  }
}

TEST(AutoWithNan, GivesWhatNoScheduleDoesOnSim) {
  if (!nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  for (const choices::Spelling& spelling :
       {choices::kSpellings[0], kFolds[0], kFolds[1], kFolds[2], kFolds[3]}) {
    SCOPED_TRACE(spelling.name);
    expect_same_with_nan(choices::reduce_rows(spelling, 24, 131), Target::sim());
  }
}

TEST(AutoWithNan, GivesTheSameForOtherTypesAndLongRows) {
  for (const choices::Spelling& spelling : {choices::kSpellings[0], kFolds[0], kFolds[3]}) {
    SCOPED_TRACE(spelling.name);
    for (const Function& function : {choices::reduce_rows(spelling, 12, 150, "float16"),
                                     choices::reduce_rows(spelling, 12, 150, "bfloat16"),
                                     choices::reduce_rows(spelling, 12, 150, "float64")}) {
      expect_same_with_nan(function, Target::cpu());
      if (nvrtc_available()) expect_same_with_nan(function, Target::sim());
    }
    // One row is split among threads.
    for (const unsigned seed : {20, 21}) {
      const Function function = choices::reduce_rows(spelling, 1, 140001);
      expect_same_with_nan(function, Target::cpu(), false, seed);
    }
  }
}

TEST(AutoWithNan, KeepsArgmaxInVectors) {
  for (const choices::Spelling& spelling : choices::kSpellings) {
    const Schedule schedule = auto_schedule(choices::reduce_rows(spelling, 1, 4096), Target::cpu());
    EXPECT_THAT(to_text(schedule.function()), testing::HasSubstr("T.vectorized")) << spelling.name;
  }
}

}  // namespace
}  // namespace loopwright
