#include "schedule/harness.h"

namespace loopwright {
namespace {

TEST(DeclaredRegions, KeepAReaderBehindACallThatTakesNoPointer) {
  const Function function = program(R"(
def f(X: T.Buffer((8,), "int32"), Y: T.Buffer((8,), "int32")):
    arrived = T.alloc_buffer((8,), "int32")
    twice = T.alloc_buffer((8,), "int32")
    T.call_extern("void", "begin", arrived.access_ptr("w"))
    for i in range(8):
        with T.block("twice"):
            vi = T.axis.spatial(8, i)
            twice[vi] = X[vi] * 2
    with T.block("finish"):
        T.reads(X[0:8])
        T.writes(arrived[0:8])
        T.call_extern("void", "finish")
    for i in range(8):
        with T.block("Y"):
            vi = T.axis.spatial(8, i)
            Y[vi] = twice[vi] + arrived[vi]
)");
  EXPECT_TRUE(
      refused(function, "sch.reverse_compute_at('Y', sch.get_loops('twice')[0])", {"\"finish\""}));
  EXPECT_NO_THROW(scheduled(function, "sch.compute_at('twice', sch.get_loops('Y')[0])"));
}

TEST(DeclaredRegions, OrderStepsWhereOnlyOneSideIsDeclared) {
  const auto with = [](const std::string& declaration) {
    return program(R"(
def f(X: T.Buffer((8,), "int32"), Y: T.Buffer((8,), "int32")):
    lent = T.alloc_buffer((8,), "int32")
    twice = T.alloc_buffer((8,), "int32")
    T.call_extern("void", "begin", lent.access_ptr("rw"))
    for i in range(8):
        with T.block("twice"):
            vi = T.axis.spatial(8, i)
            twice[vi] = X[vi] * 2
    with T.block("finish"):
        )" + declaration +
                   R"(
        T.call_extern("void", "finish")
    for i in range(8):
        with T.block("Y"):
            vi = T.axis.spatial(8, i)
            Y[vi] = twice[vi] + lent[vi]
)");
  };
  const char* hoist = "sch.reverse_compute_at('Y', sch.get_loops('twice')[0])";
  EXPECT_TRUE(refused(with("T.writes(lent[0:8])"), hoist, {"\"finish\""}));
  EXPECT_TRUE(refused(with("T.reads(Y[0:8])"), hoist, {"\"finish\""}));
  EXPECT_NO_THROW(scheduled(with("T.reads(lent[0:8])"), hoist));
}

}  // namespace
}  // namespace loopwright
