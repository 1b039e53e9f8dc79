#include "transforms/lowering.h"

namespace loopwright {
namespace {

TEST(Placement, AcceptsAVectorizedReductionThatNothingReads) {
  EXPECT_TRUE(lowers_rightly(program(R"(
def f(X: T.Buffer((3, 8), "int32"), Y: T.Buffer((3,), "int32")):
    least = T.alloc_buffer((3,), "int32")
    for row in range(3):
        for column in T.vectorized(8):
            with T.block("both"):
                i, k = T.axis.remap("SR", [row, column])
                with T.init():
                    least[i] = 0
                    Y[i] = 0
                least[i] = T.min(least[i], X[i, k])
                Y[i] = Y[i] + X[i, k]
)")));
}

}  // namespace
}  // namespace loopwright
