#include <absl/strings/str_replace.h>

#include "gpu/gpu_test.h"

namespace loopwright {
namespace {

LOOPWRIGHT_GPU_SUITE(PrivateNames);

constexpr std::string_view kMirror = R"(
def mirror(X: T.Buffer((16, 32), "float32"), Y: T.Buffer((16, 32), "float32")):
    for i, j in T.grid(16, 32):
        with T.block("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = X[vi, 31 - vj] + 1.0
)";

TEST_P(PrivateNames, AScheduleGetsThePlainScope) {
  const std::string rows = R"(
i, j = sch.get_loops("Y")
outer, inner = sch.split(i, [None, 4])
sch.bind(outer, "blockIdx.x")
)";
  EXPECT_TRUE(agrees(program(kMirror), rows + R"(
sch.compute_at(sch.cache_read("Y", 0, "local.fragment"), outer)
)"));
  const std::string fetch = rows + R"(
fetch = sch.cache_read("Y", 0, "shared.in_flight")
sch.compute_at(fetch, outer)
sch.bind(sch.get_loops(fetch)[-1], "threadIdx.x")
sch.bind(j, "threadIdx.x")
)";
  EXPECT_TRUE(agrees(program(kMirror), fetch));
  EXPECT_EQ(occurrences(cuda_source(scheduled(program(kMirror), fetch)), "cp.async"), 0);
}

TEST_P(PrivateNames, AProgramMaySpellThem) {
  for (const char* scope : {"local.fragment", "shared.in_flight", "global.device"}) {
    EXPECT_TRUE(agrees(program(absl::StrReplaceAll(R"(
def f(X: T.Buffer((8, 6), "float32"), Y: T.Buffer((8, 6), "float32")):
    T.func_attr({"loopwright.uploads": [], "loopwright.downloads": []})
    pair = T.alloc_buffer((8, 2, 3), "float32", scope="$scope")
    for i in T.thread_binding(8, thread="threadIdx.x"):
        for j in T.serial(6, annotations={"loopwright.warp_instruction": "mma_sync", "loopwright.pipeline_stages": 3}):
            pair[i, j // 3, j % 3] = X[i, j]
        for j in T.serial(6, annotations={"loopwright.warp_instruction": 1, "loopwright.pipeline_stages": "two"}):
            Y[i, j] = pair[i, j % 2, j // 2]
)",
                                                   {{"$scope", scope}}))))
        << scope;
  }
}

TEST_P(PrivateNames, OnlyItsArgumentPutsAParameterOnTheDevice) {
  const Function spelled = program(absl::StrReplaceAll(
      std::string(kMirror), {{"\"float32\"", "\"float32\", scope=\"global.device\""}}));
  EXPECT_TRUE(agrees(spelled));
}

TEST_P(PrivateNames, ALoweredProgramKeepsThemAndRuns) {
  const Function pipelined = scheduled(program(kMirror), R"(
i, j = sch.get_loops("Y")
outer, inner = sch.split(i, [None, 4])
sch.bind(outer, "blockIdx.x")
fetch = sch.cache_read("Y", 0, "shared")
sch.compute_at(fetch, inner)
sch.bind(sch.get_loops(fetch)[-1], "threadIdx.x")
sch.bind(j, "threadIdx.x")
sch.software_pipeline(inner, 2)
)");
  const std::string stored = to_text(lower(parse_function(to_text(pipelined)), Target::sim()));
  EXPECT_GT(occurrences(stored, "shared.in_flight"), 0);
  EXPECT_GT(occurrences(stored, "copy_async"), 0);
  EXPECT_TRUE(same_outputs(run_seeded(program(kMirror)), run(build(parse_function(stored)))));
}

TEST(PrivateMarks, AreSetOnlyByTheirSteps) {
  const auto annotate = [](const std::string& pair) {
    return
        [=] { scheduled(program(kMirror), "sch.annotate(sch.get_loops('Y')[0], " + pair + ")"); };
  };
  EXPECT_TRUE(throws(annotate("'loopwright.pipeline_stages', 2"), ErrorCode::refused,
                     {"apply software_pipeline"}));
  EXPECT_TRUE(throws(annotate("'loopwright.warp_instruction', 'ldmatrix'"), ErrorCode::refused,
                     {"apply tensorize"}));
}

TEST(PrivateIntrinsics, NeedALoweredKernel) {
  const Function function = program(R"(
def f(X: T.Buffer((32,), "float32"), Y: T.Buffer((32,), "float32")):
    near = T.alloc_buffer((32,), "float32", scope="shared")
    for i in T.thread_binding(32, thread="threadIdx.x"):
        T.call_intrin("void", "copy_async", 4, T.address_of(near[i]), T.address_of(X[i]), True)
        Y[i] = near[i]
)");
  EXPECT_TRUE(throws([&] { cuda_source(function); }, ErrorCode::invalid_program,
                     {"only a lowered kernel", "copy_async"}));
}

}  // namespace
}  // namespace loopwright
