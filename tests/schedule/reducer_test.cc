#include "schedule/harness.h"
#include "support/choices.h"

namespace loopwright {
namespace {

const std::string kSplitColumns =
    "row, column = sch.get_loops('pick')\nouter, inner = sch.split(column, [None, 3])\n";

bool looks_for_nan(const Function& function) {
  return to_text(function).find("pick_in_order") != std::string::npos;
}

TEST(Reducer, FactorsGiveTheSameWithNanAndInfinities) {
  for (const choices::Spelling& spelling : choices::kSpellings) {
    const Function function = choices::reduce_rows(spelling, 96, 8);
    const Outputs expected = choices::interpret_awkward_rows(function);
    for (const char* steps : {"sch.rfactor(outer, 0)", "sch.rfactor(inner, 1)",
                              "sch.reorder(outer, row)\nsch.rfactor(outer, 1)"}) {
      SCOPED_TRACE(std::string(spelling.name) + ": " + steps);
      const Schedule schedule = scheduled(function, kSplitColumns + steps);
      expect_sound(function, schedule);
      EXPECT_TRUE(same_outputs(expected, choices::interpret_awkward_rows(schedule.function())));
      EXPECT_EQ(looks_for_nan(schedule.function()), !spelling.is_lawful);
    }
  }
}

TEST(Reducer, FactorsTwice) {
  const Function function = choices::reduce_rows(choices::kSpellings[0], 48, 12);
  const Schedule schedule = scheduled(function, kSplitColumns + R"(
partial = sch.rfactor(outer, 1)
sch.rfactor(sch.get_loops(partial)[2], 0)
sch.rfactor(sch.get_loops("pick")[1], 0)
)");
  EXPECT_TRUE(same_outputs(choices::interpret_awkward_rows(function),
                           choices::interpret_awkward_rows(schedule.function())));
}

TEST(Reducer, KeepsPositionsApartUnlessTheIndexIsOne) {
  for (const std::string offered : {"k", "7 - k"}) {
    const std::string update =
        "c = $top >= $x; $at = T.Select(c, $at, " + offered + "); $top = T.Select(c, $top, $x)";
    const Function function = choices::reduce_rows({"", choices::kLowest, update.c_str()}, 48, 8);
    const Function factored =
        scheduled(function, kSplitColumns + "sch.rfactor(inner, 1)").function();
    EXPECT_EQ(to_text(factored).find("pick_position") == std::string::npos, offered == "k");
    EXPECT_TRUE(same_outputs(choices::interpret_awkward_rows(function),
                             choices::interpret_awkward_rows(factored)));
  }
}

TEST(Reducer, LooksAgainUnderGuardsAndSizes) {
  const Function function = program(R"(
def pick(x: T.handle, top: T.Buffer((22,), "float32"), at: T.Buffer((22,), "int32")):
    n = T.int32()
    X = T.match_buffer(x, (22, n), "float32")
    for row, column in T.grid(22, n):
        with T.block("pick"):
            i, k = T.axis.remap("SR", [row, column])
            with T.init():
                top[i] = -1.5
                at[i] = -1
            if k != 2:
                at[i] = T.Select(top[i] >= X[i, k], at[i], k)
                top[i] = T.Select(top[i] >= X[i, k], top[i], X[i, k])
)");
  const Function factored =
      scheduled(function, kSplitColumns + "sch.split(row, [None, 4])\nsch.rfactor(inner, 0)")
          .function();
  for (const int n : {0, 1, 10}) {
    const auto run = [&](const Function& tested) {
      const std::vector<ParamValue> arguments =
          choices::awkward_rows(specialize(tested, {{"n", n}}));
      return outputs_of(tested, arguments, interpret(tested, arguments));
    };
    EXPECT_TRUE(same_outputs(run(function), run(factored))) << n;
  }
}

TEST(Reducer, IntegersNeedNoSecondLook) {
  const Function function = choices::reduce_rows(choices::kSpellings[0], 4, 8, "int32");
  EXPECT_FALSE(
      looks_for_nan(scheduled(function, kSplitColumns + "sch.rfactor(inner, 1)").function()));
}

TEST(Reducer, NoOtherStepReordersAChoice) {
  const Function function = choices::reduce_rows(
      {"select", choices::kLowest, "$top = T.Select($top >= $x, $top, $x)", false}, 4, 9);
  for (const char* step :
       {"sch.reorder(inner, outer)", "sch.vectorize(inner)", "sch.bind(inner, 'threadIdx.x')"}) {
    EXPECT_TRUE(refused(function, kSplitColumns + step, {"would change the result"}));
  }
}

}  // namespace
}  // namespace loopwright
