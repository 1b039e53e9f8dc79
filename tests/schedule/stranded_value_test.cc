#include "schedule/harness.h"

namespace loopwright {
namespace {

/// Y reads the element of `twice` in the given column.
Function two_stages(const std::string& column) {
  return program(R"(
def f(X: T.Buffer((4, 8), "int32"), Y: T.Buffer((4, 8), "int32")):
    twice = T.alloc_buffer((4, 8), "int32")
    for p, q in T.grid(4, 8):
        with T.block("twice"):
            vp, vq = T.axis.remap("SS", [p, q])
            twice[vp, vq] = X[vp, vq] * 2
    for row, column in T.grid(4, 8):
        with T.block("Y"):
            i, j = T.axis.remap("SS", [row, column])
            Y[i, j] = twice[i, )" +
                 column + "]\n");
}

const std::string kOneKernel = R"(row, column = sch.get_loops('Y')
sch.bind(row, 'blockIdx.x')
sch.compute_at('twice', row)
)";
const std::string kBindWriter = "sch.bind(sch.get_loops('twice')[-1], 'threadIdx.x')\n";
const std::string kBindReader = "sch.bind(column, 'threadIdx.x')\n";
const std::string kMakeLocal = "sch.set_scope('twice', 0, 'local')\n";
const std::string kMakeShared = "sch.set_scope('twice', 0, 'shared')\n";

TEST(StrandedValue, RefusesWhicheverStepCompletesTheFault) {
  const std::pair<std::string, const char*> orders[] = {
      {kBindWriter + kBindReader + kMakeLocal, "set_scope(\"twice\")"},
      {kMakeLocal + kBindWriter + kBindReader, "bind(column)"},
      {kBindReader + kMakeLocal + kBindWriter, "bind("}};
  for (const auto& [steps, culprit] : orders) {
    EXPECT_TRUE(refused(two_stages("7 - j"), kOneKernel + steps + "sch.get_loops('Y')",
                        {culprit, "steps.py:6", "another thread along threadIdx.x", "reads it"}));
    accepted(two_stages("7 - j"), kOneKernel + steps + kMakeShared);
    EXPECT_NO_THROW(scheduled(two_stages("j"), kOneKernel + steps).check_finished());
  }
}

TEST(StrandedValue, RefusesAValueThatOutlivesItsKernel) {
  const std::string bind_reader = "sch.bind(sch.get_loops('Y')[0], 'blockIdx.x')\n";
  const std::string bind_writer = "sch.bind(sch.get_loops('twice')[0], 'blockIdx.x')\n";
  for (const std::string& scope : {kMakeLocal, kMakeShared}) {
    EXPECT_TRUE(refused(two_stages("j"), bind_reader + bind_writer + scope,
                        {"set_scope(", "steps.py:3", "a later kernel"}));
    // Lowering makes what an unbound nest uses global.
    EXPECT_NO_THROW(scheduled(two_stages("j"), bind_writer + scope).check_finished());
  }
}

TEST(StrandedValue, WaitsForAReaderThatIsStillToBeBound) {
  Schedule schedule = scheduled(two_stages("j"), kOneKernel + kBindWriter + kMakeLocal);
  schedule.get_loops("twice");
  EXPECT_TRUE(throws([&] { schedule.check_finished(); }, ErrorCode::refused,
                     {"set_scope(", "steps.py:5", "another thread"}));
  schedule.bind(schedule.get_loops("Y")[1], Thread::thread_x);
  EXPECT_NO_THROW(schedule.check_finished());
}

TEST(NestedBind, IsRefusedUnlessAllThreadsRunTheSameLoop) {
  const std::string outer = "row, column = sch.get_loops('Y')\nsch.bind(row, 'threadIdx.x')\n";
  EXPECT_TRUE(refused(two_stages("j"), outer + kBindReader,
                      {"bind(column)", "steps.py:3", "inside loop row", "moves with row"}));
  EXPECT_TRUE(
      refused(two_stages("j"),
              "row, column = sch.get_loops('Y')\n" + kBindReader + "sch.bind(row, 'threadIdx.x')",
              {"bind(row)", "steps.py:3"}));
  accepted(two_stages("j"), outer + "sch.bind(column, 'threadIdx.y')");
  // A shared cache is computed for all the threads.
  accepted(two_stages("j"), outer + kMakeShared + "sch.compute_at('twice', row)\n" + kBindWriter);
}

}  // namespace
}  // namespace loopwright
