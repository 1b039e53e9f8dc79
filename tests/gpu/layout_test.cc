// Permuted layouts and folded results, under threads.

#include "gpu/gpu_test.h"

namespace loopwright {
namespace {

LOOPWRIGHT_GPU_SUITE(Layouts);

constexpr std::string_view kTurned = R"(
def turned(a: T.handle, b: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n, 64), "int32")
    B = T.match_buffer(b, (64, n), "int32")
    for i, j in T.grid(64, n):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = T.q_multiply_shift(A[vj, vi] * 1000, 1518500250, 31, -2)
)";

std::string staged_turn(const std::string& map) {
  return R"(
i, j = sch.get_loops("B")
io, ii = sch.split(i, [None, 16])
jo, ji = sch.split(j, [None, 16])
sch.reorder(io, jo, ii, ji)
sch.bind(io, "blockIdx.y")
sch.bind(jo, "blockIdx.x")
sch.bind(ii, "threadIdx.y")
sch.bind(ji, "threadIdx.x")
tile = sch.cache_read("B", 0, "shared")
sch.compute_at(tile, jo)
row, column = sch.get_loops(tile)[-2:]
sch.bind(row, "threadIdx.y")
sch.bind(column, "threadIdx.x")
sch.transform_layout(tile, ("write", 0), lambda i, j: ()" +
         map + "))";
}

TEST_P(Layouts, APermutedTileOfSharedMemoryStaysATile) {
  for (const char* map : {"i, j ^ i % 16", "i, (j // 4 ^ i % 4) * 4 + j % 4", "i, j ^ (i & 3) << 2",
                          "i, j // 16, (i + j) % 16"}) {
    EXPECT_TRUE(agrees(program(kTurned), staged_turn(map), {{{"n", 32}}, {{"n", 21}}})) << map;
    const std::string source = cuda_source(scheduled(program(kTurned), staged_turn(map)));
    EXPECT_EQ(occurrences(source, "shared_arena[1024]"), 1) << source;
  }
}

TEST_P(Layouts, AReductionOverThreadsStoresItsResultTransposed) {
  const Function sums = program(R"(
def sums(A: T.Buffer((3, 5, 32), "int32"), B: T.Buffer((5, 3), "int32")):
    S = T.alloc_buffer((3, 5), "int32")
    for i, j, k in T.grid(3, 5, 32):
        with T.block("S"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                S[vi, vj] = 0
            S[vi, vj] = S[vi, vj] + A[vi, vj, vk]
    for j, i in T.grid(5, 3):
        with T.block("B"):
            vj, vi = T.axis.remap("SS", [j, i])
            B[vj, vi] = S[vi, 4 - vj]
)");
  EXPECT_TRUE(agrees(sums, R"(
i, j, k = sch.get_loops("S")
sch.bind(sch.fuse(i, j), "blockIdx.x")
sch.bind(k, "threadIdx.x")
sch.reverse_compute_inline("B")
)"));
}

}  // namespace
}  // namespace loopwright
