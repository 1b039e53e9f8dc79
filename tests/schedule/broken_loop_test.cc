#include "schedule/harness.h"

namespace loopwright {
namespace {

Function box_blur() {
  return program(R"(
def blur(X: T.Buffer((14, 18), "int32"), Y: T.Buffer((12, 16), "int32")):
    twice = T.alloc_buffer((14, 18), "int32")
    for p, q in T.grid(14, 18):
        with T.block("twice"):
            vp, vq = T.axis.remap("SS", [p, q])
            twice[vp, vq] = X[vp, vq] * 2
    for row, column in T.grid(12, 16):
        with T.block("Y"):
            i, j = T.axis.remap("SS", [row, column])
            Y[i, j] = twice[i, j] + twice[i + 2, j + 2]
)");
}

/// Each tile has its own part of `twice`, until that rolls down from the tile above.
std::string tiles_with(const std::string& kind) {
  return R"(row, column = sch.get_loops('Y')
tile, lane = sch.split(column, [None, 4])
)" + kind +
         "\nsch.compute_at('twice', tile)\n";
}
const std::string kRoll = "sch.rolling_buffer('twice', 0)\n";

TEST(BrokenLoop, RefusesTheStepThatBreaksIt) {
  const std::pair<const char*, const char*> kinds[] = {
      {"sch.parallel(tile)", "parallel loop column_0"},
      {"sch.vectorize(tile)", "vectorized loop column_0"},
      {"sch.bind(tile, 'blockIdx.x')", "blockIdx.x loop column_0"},
      {"sch.bind(tile, 'threadIdx.y')", "threadIdx.y loop column_0"}};
  for (const auto& [kind, words] : kinds) {
    accepted(box_blur(), tiles_with(kind));
    EXPECT_TRUE(refused(box_blur(), tiles_with(kind) + kRoll + "sch.unroll(lane)",
                        {"rolling_buffer(", words, "steps.py:5", "writes twice["}));
  }
  accepted(box_blur(), tiles_with("") + kRoll);
}

TEST(BrokenLoop, LeavesTheScheduleAsItWas) {
  Schedule schedule = scheduled(box_blur(), tiles_with("sch.parallel(tile)"));
  const Schedule before = schedule;
  EXPECT_TRUE(throws([&] { schedule.rolling_buffer(BlockRef("twice"), 0); }, ErrorCode::refused,
                     {"keep column_0 serial"}));
  EXPECT_TRUE(schedule.function().root.same_as(before.function().root));
  EXPECT_EQ(to_text(schedule.trace()), to_text(before.trace()));
}

TEST(BrokenLoop, OnlyThreadsOfABlockMayHandValuesOver) {
  const auto behind = [](const std::string& kind) {
    return "p, q = sch.get_loops('twice')\n" + kind + "\nsch.reverse_compute_at('Y', p)";
  };
  accepted(box_blur(), behind("sch.bind(p, 'threadIdx.x')"));
  for (const char* kind : {"sch.bind(p, 'blockIdx.x')", "sch.parallel(p)", "sch.vectorize(p)"}) {
    EXPECT_TRUE(refused(box_blur(), behind(kind), {"reverse_compute_at(", "loop p depend"}));
  }
}

TEST(BrokenLoop, ThreadsReduceOnlyIntoOneKnownElement) {
  const auto sum_into = [](const std::string& element) {
    return program(R"(
def f(X: T.Buffer((8,), "int32"), I: T.Buffer((8,), "uint8"), Y: T.Buffer((256,), "int32")):
    for k in range(8):
        with T.block("Y"):
            v = T.axis.reduce(8, k)
            Y[)" + element +
                   "] += X[v]\n");
  };
  const std::string bind = "sch.bind(sch.get_loops('Y')[0], 'threadIdx.x')";
  accepted(sum_into("3"), bind);
  accepted(sum_into("v // 8"), bind);
  for (const char* element : {"v // 2", "I[v]", "I[0]"}) {
    EXPECT_TRUE(refused(sum_into(element), bind, {"bind(", "same for all of them"})) << element;
  }
}

TEST(BrokenLoop, MayBeMendedWithinOneFile) {
  const std::string steps = tiles_with("sch.parallel(tile)") + kRoll + "sch.unroll(tile)";
  accepted(box_blur(), steps);
  EXPECT_THAT(scheduled(box_blur(), steps).describe_steps(), testing::HasSubstr("rolling_buffer"));
}

TEST(BrokenLoop, UndoesAllTheStepsThatWereTakenTogether) {
  Schedule schedule = scheduled(box_blur(), tiles_with("sch.parallel(tile)"));
  const Schedule before = schedule;
  const auto roll = [&] { schedule.rolling_buffer(BlockRef("twice"), 0); };
  const auto steps = [&] {
    schedule.together(roll);
    schedule.unroll(schedule.get_loops("Y").back());
  };
  EXPECT_TRUE(throws([&] { schedule.together(steps); }, ErrorCode::refused, {"rolling_buffer("}));
  EXPECT_TRUE(schedule.function().root.same_as(before.function().root));
  EXPECT_TRUE(throws(roll, ErrorCode::refused, {"rolling_buffer("}));
}

TEST(BrokenLoop, IsNoFaultOfAStepIfTheProgramHadIt) {
  const Function function = program(R"(
def f(X: T.Buffer((9, 8), "int32")):
    for row in T.parallel(8):
        for column in range(8):
            with T.block("X"):
                i, j = T.axis.remap("SS", [row, column])
                X[i + 1, j] = X[i, j]
)");
  EXPECT_NO_THROW(scheduled(function, "sch.split(sch.get_loops('X')[1], [2, 4])"));
}

}  // namespace
}  // namespace loopwright
