#include "schedule/programs.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(FuseReductionEpilogue, MovesABiasIntoTheInit) {
  const auto with_epilogue = [](const char* value) {
    return program(fmt::format(R"(
def biased(a: T.handle, Z: T.Buffer((3,), "int32"), C: T.Buffer((3,), "int32")):
    n = T.int32()
    A = T.match_buffer(a, (3, n), "int32")
    B = T.alloc_buffer((3,), "int32")
    for x, k in T.grid(3, n):
        with T.block("B"):
            vx, vk = T.axis.remap("SR", [x, k])
            with T.init():
                B[vx] = 5
            B[vx] = B[vx] + A[vx, vk]
    for i in range(3):
        with T.block("C"):
            vi = T.axis.remap("S", [i])
            C[vi] = {}
)",
                               value));
  };
  const char* step = "sch.fuse_reduction_epilogue('B', 'C')";
  EXPECT_THAT(accepted(with_epilogue("Z[vi] + B[2 - vi]"), step, lengths()),
              Not(HasSubstr("alloc_buffer")));
  EXPECT_TRUE(refused(with_epilogue("T.max(B[vi] + Z[vi], 0)"), step, {"reverse_compute_at"}));
  EXPECT_TRUE(refused(with_epilogue("B[vi] + C[0]"), step, {"fuse_reduction_epilogue"}));
}

TEST(DecomposeReduction, TheInitKeepsTheSpatialGuard) {
  for (const char* loop : {"i0", "i1", "j", "r0"}) {
    const std::string text = accepted(matmul_program(),
                                      fmt::format(R"(
i, j, r = sch.get_loops("C")
i0, i1 = sch.split(i, [None, 4])
r0, r1 = sch.split(r, [None, 3])
sch.decompose_reduction("C", {})
)",
                                                  loop),
                                      matmul_sizes());
    EXPECT_THAT(text, HasSubstr("\"C_init\""));
    EXPECT_THAT(text, HasSubstr("\"C_update\""));
  }
  EXPECT_TRUE(
      refused(matmul_program(),
              "i, j, r = sch.get_loops('C')\nsch.reorder(r, j)\nsch.decompose_reduction('C', j)",
              {"inside the reduction loop r"}));
  accepted(specialize(matmul_program(), {{"k", 3}}),
           "i, j, r = sch.get_loops('C')\nsch.decompose_reduction('C', sch.fuse(j, r))",
           plane_sizes());
}

TEST(DecomposeReduction, TheAccumulatorBecomesTheFirstRead) {
  const Function f = program(R"(
def carry(A: T.Buffer((3, 4), "int32"), C: T.Buffer((4, 4), "int32")):
    for i, k in T.grid(3, 4):
        with T.block("C"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                C[vi, 1] = 0
            C[vi, 1] = A[vi, vk] + C[vi, 1] + C[vi + 1, vk]
)");
  EXPECT_THAT(accepted(f,
                       "sch.decompose_reduction('C', "
                       "sch.get_loops('C')[1])\nsch.cache_read('C_update', 1, 'local')"),
              HasSubstr("A_local"));
}

TEST(DecomposeReduction, AnInitThatRestartsStaysInside) {
  const Function f = program(R"(
def last_row(A: T.Buffer((3, 4), "int32"), C: T.Buffer((1,), "int32")):
    for i, k in T.grid(3, 4):
        with T.block("C"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                C[0] = 0
            C[0] = C[0] + A[vi, vk]
)");
  accepted(f, "sch.decompose_reduction('C', sch.get_loops('C')[1])");
  EXPECT_TRUE(refused(f, "sch.decompose_reduction('C', sch.get_loops('C')[0])", {"C[0]"}));
  EXPECT_TRUE(refused(f, "sch.reorder(*sch.get_loops('C')[::-1])", {"C[0]"}));
}

}  // namespace
}  // namespace loopwright
