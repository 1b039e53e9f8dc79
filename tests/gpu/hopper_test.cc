// `wgmma`, TMA, rings, producers, persistent blocks and clusters, by hand and by `auto`.

#include <gmock/gmock.h>

#include "auto/auto_schedule.h"
#include "codegen/arguments.h"
#include "codegen/reference.h"
#include "gpu/gpu_test.h"
#include "ir/equal.h"
#include "support/stages.h"

namespace loopwright {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// With few multiprocessors, small sizes get the tiles that large ones do.
Target small_hopper(Target target = Target::sim("sm_90a"), int multiprocessors = 2) {
  GpuMachine machine = *target.gpu_machine();
  machine.multiprocessors = multiprocessors;
  return target.with_machine(machine);
}

std::string remarks_for(const Function& function, const Target& target) {
  PassContext context(target);
  Pipeline::lowering(target).run(function, context);
  std::string text;
  for (const Remark& remark : context.remarks) text += remark.message + "\n";
  return text;
}

class Hopper : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped() && !hopper().gpu_machine()->has_wgmma())
      GTEST_SKIP() << "the GPU is no Hopper";
  }

  static Target hopper() { return is_simulated() ? Target::sim("sm_90a") : default_target(); }

  struct Checked {
    std::string source;
    std::string remarks;
    SimCounters counts;  ///< Of all the calls, on the simulator.
  };

  static Checked check(const Function& function, const Function& fast,
                       const std::vector<Sizes>& all_sizes = {{}}) {
    const Kernel kernel =
        compile(fast, hopper(), {.pipeline = Pipeline::lowering(hopper()).verify_each()});
    Checked checked = {emit(fast, hopper())};
    for (const Sizes& sizes : all_sizes) {
      EXPECT_NO_THROW(Reference(function, make_arguments(function, {sizes})).check(kernel))
          << testing::PrintToString(sizes);
    }
    for (const Remark& remark : kernel.remarks()) checked.remarks += remark.message + "\n";
    if (!is_simulated()) return checked;
    for (const KernelProfile& profile : kernel.simulator()->profiles())
      checked.counts += profile.total;
    return checked;
  }

  /// Also checks that the trace replays.
  static Checked by_auto(const Function& function, const std::vector<Sizes>& all_sizes = {{}},
                         int multiprocessors = 2) {
    const Schedule schedule = auto_schedule(function, small_hopper(hopper(), multiprocessors));
    EXPECT_TRUE(
        structural_equal(scheduled(function, to_text(schedule.trace())), schedule.function()));
    Checked checked = check(function, schedule.function(), all_sizes);
    EXPECT_EQ(checked.remarks, "");
    return checked;
  }
};

INSTANTIATE_TEST_SUITE_P(Gpu, Hopper, testing::Values("sim", "cuda"),
                         [](const auto& test) { return std::string(test.param); });

/// The sum of `a` times `b`, which are elements of `inputs`.
Function multiplying(const std::string& inputs, const std::string& m, const std::string& n,
                     const std::string& k, const std::string& a = "A[i, r]",
                     const std::string& b = "B[r, j]", const Stages& after = {}) {
  return staged(inputs, Stages{fmt::format("C[i:{},j:{}] += r:{} | T.float32({}) * T.float32({})",
                                           m, n, k, a, b)} +
                            after);
}

/// Eight tiles of 64 x 32, with five steps each.
Function plain_product() {
  return multiplying("A[256,160]:float16 B[160,64]:float16", "256", "64", "160");
}

constexpr std::string_view kGroupTiles = R"(
i, j, r = sch.get_loops("C")
i0, warp, row = sch.split(i, [None, 4, 16])
j0, column = sch.split(j, [None, 32])
r0, step = sch.split(r, [None, 32])
sch.reorder(j0, i0, warp, r0, row, column, step)
sch.bind(j0, "blockIdx.y")
sch.bind(i0, "blockIdx.x")
sch.bind(warp, "threadIdx.y")
sch.reverse_compute_at(sch.cache_write("C", 0, "warp"), warp)
a = sch.cache_read("C", "A", "shared")
sch.compute_at(a, r0)
b = sch.cache_read("C", "B", "shared")
sch.compute_at(b, r0)
sch.decompose_reduction("C", r0)
)";
constexpr std::string_view kGroupInstructions = R"(
sch.tensorize(sch.get_loops(a)[-2], "tma_load")
sch.tensorize(sch.get_loops(b)[-2], "tma_load")
sch.tensorize(row, "wgmma")
)";
constexpr std::string_view kAllRoles = R"(
sch.software_pipeline(r0, 3)
sch.specialize_warps(i0)
sch.persist(i0, 6)
sch.cluster(i0, 2)
)";

Function by_hand(std::string_view more, const Function& function = plain_product()) {
  return scheduled(function, fmt::format("{}{}{}", kGroupTiles, kGroupInstructions, more));
}

TEST_P(Hopper, EachStepWorksWithoutTheOthers) {
  const std::string ring = "sch.software_pipeline(r0, 3)\n";
  const std::pair<std::string, const char*> cases[] = {
      {"", "lw_wait_for_products<0>"},
      {ring, "lw_wait_for_products<1>"},
      {"sch.specialize_warps(i0)", "__launch_bounds__(160)"},
      {ring + "sch.persist(i0, 3)", "turn"},
      {ring + "sch.cluster(i0, 4)", "lw_tma_load_2d_to4("},
      {std::string(kAllRoles), "__cluster_dims__(2, 1, 1) __launch_bounds__(160)"}};
  for (const auto& [steps, sign] : cases) {
    SCOPED_TRACE(steps);
    const Checked checked = check(plain_product(), by_hand(steps));
    EXPECT_THAT(checked.source, AllOf(HasSubstr(sign), HasSubstr("lw_wgmma_float16_n32_st("),
                                      HasSubstr("lw_tma_load_2d(")));
    EXPECT_EQ(checked.remarks, "");
  }
}

TEST_P(Hopper, AClusterFetchesASharedTileOnce) {
  if (!is_simulated()) GTEST_SKIP() << "only the simulator counts";
  const Checked checked = check(plain_product(), by_hand(kAllRoles));
  EXPECT_EQ(checked.counts.global_loads.bytes_used, 8 * (64 + 32 / 2) * 160 * 2);
}

TEST_P(Hopper, ALoweredProgramStillRuns) {
  const Function function = plain_product();
  const std::string stored = to_text(lower(by_hand(kAllRoles), hopper()));
  EXPECT_THAT(check(function, parse_function(stored)).source, HasSubstr("lw_tma_load_2d_to2("));
}

TEST_P(Hopper, TheMarksFallBackOnOtherTargets) {
  const Function fast = by_hand(kAllRoles);
  const Reference reference(plain_product(), make_arguments(plain_product(), {}));
  EXPECT_NO_THROW(reference.check(compile(fast, Target::interp())));
  EXPECT_THAT(remarks_for(fast, Target::sim("sm_80")),
              AllOf(HasSubstr("wgmma_float16 needs sm_90a"),
                    HasSubstr("without TMA: tma_load needs sm_90 or later")));
  if (is_simulated()) {
    EXPECT_NO_THROW(reference.check(compile(fast, Target::sim("sm_80"))));
  }
}

TEST_P(Hopper, TmaAlsoFeedsPlainCode) {
  const Function function = staged("A[48,96]", {"B[i:48,j:96] = A[i, j] + A[i, j // 32 * 32]"});
  const Checked checked = check(function, scheduled(function, R"(
i, j = sch.get_loops("B")
i0, i1 = sch.split(i, [None, 16])
j0, j1 = sch.split(j, [None, 32])
sch.reorder(i0, j0, i1, j1)
sch.bind(i0, "blockIdx.x")
sch.bind(j1, "threadIdx.x")
a = sch.cache_read("B", "A", "shared")
sch.compute_at(a, j0)
sch.tensorize(sch.get_loops(a)[-2], "tma_load")
sch.software_pipeline(j0, 2)
sch.specialize_warps(i0)
)"));
  EXPECT_THAT(checked.source, HasSubstr("lw_tma_load_2d("));
}

TEST_P(Hopper, AnyKernelCanBePersistent) {
  const Function function = staged("A[m,n,32]", {"B[i:m,j:n,l:32] = A[i, j, 31 - l] + B[i, j, l]"});
  check(function, scheduled(function, R"(
i, j, l = sch.get_loops("B")
sch.bind(i, "blockIdx.x")
sch.bind(j, "blockIdx.y")
sch.bind(l, "threadIdx.x")
sch.persist(j, 7)
)"),
        {{{"m", 37}, {"n", 3}}, {{"m", 2}, {"n", 1}}, {{"m", 0}, {"n", 4}}});
}

TEST(HopperSteps, AreRefusedWithTheirReason) {
  const auto refuses = [](std::string_view steps, const char* why,
                          const Function& function = plain_product()) {
    return throws([&] { scheduled(function, fmt::format("{}{}", kGroupTiles, steps)); },
                  ErrorCode::refused, {why});
  };
  const std::string marked(kGroupInstructions);
  EXPECT_TRUE(refuses("sch.specialize_warps(i0)", "finds no TMA copy"));
  EXPECT_TRUE(refuses("sch.persist(r0, 4)", "needs a loop over thread blocks"));
  EXPECT_TRUE(refuses(marked + "sch.cluster(j0, 2)", "needs the loop on blockIdx.x"));
  EXPECT_TRUE(refuses(marked + "sch.cluster(i0, 8)", "are a multiple of 8"));
  EXPECT_TRUE(refuses("sch.tensorize(row, 'tma_load')", "it has 3 loops, not 2"));
  EXPECT_TRUE(refuses("sch.tensorize(sch.get_loops(a)[-2], 'wgmma')", "it has 2 loops, not 3"));
  EXPECT_TRUE(refuses(marked, "no tensor map describes A",
                      multiplying("A[64,36]:float16 B[32,32]:float16", "64", "32", "32")));
  EXPECT_TRUE(
      refuses(marked, "no multiple of 16 bytes",
              multiplying("A[64,40]:float16 B[32,32]:float16", "64", "32", "32", "A[i, r + 4]")));
  EXPECT_TRUE(refuses(marked, "into float32", multiplying("A[64,32] B[32,32]", "64", "32", "32")));
  EXPECT_TRUE(refuses(marked, "is not contiguous along the sum",
                      multiplying("A[64,32]:float8_e5m2 B[32,32]:float8_e5m2", "64", "32", "32")));
}

TEST(HopperSteps, TmaDoesNotPutZerosInsideATensor) {
  const Function function = staged(
      "A[8,16]", {"S[i:8,j:16] = T.if_then_else(j < 12, A[i, j], 0.0)", "B[i:8,j:16] = S[i, j]"});
  EXPECT_TRUE(throws(
      [&] {
        scheduled(
            function,
            "sch.set_scope('S', 0, 'shared')\nsch.tensorize(sch.get_loops('S')[0], 'tma_load')");
      },
      ErrorCode::refused, {"it stores zeros inside A too"}));
}

TEST_P(Hopper, TmaDoesNotReadWhatItsKernelWrites) {
  const Function function = staged(
      "A[16,32]", {"!X[i:16,j:32] = A[i, j] * 2.0", "B[i:16,j:32] = X[i, j] + X[i, 31 - j]"});
  const Checked checked = check(function, scheduled(function, R"(
i0, i1 = sch.split(sch.get_loops("X")[0], [None, 8])
sch.reverse_compute_at("B", i0)
sch.bind(i0, "blockIdx.x")
sch.bind(sch.get_loops("B")[-1], "threadIdx.x")
x = sch.cache_read("B", "X", "shared")
sch.tensorize(sch.get_loops(x)[-2], "tma_load")
)"));
  EXPECT_THAT(checked.remarks, HasSubstr("without TMA: its kernel writes X"));
}

TEST(HopperSteps, WarpsThatAreNoGroupDoWithoutWgmma) {
  const std::string steps = absl::StrReplaceAll(
      fmt::format("{}{}", kGroupTiles, kGroupInstructions), {{"4, 16]", "2, 16]"}});
  EXPECT_THAT(remarks_for(scheduled(plain_product(), steps), Target::sim("sm_90a")),
              HasSubstr("without tensor cores: wgmma needs a loop on threadIdx.y"));
}

TEST_P(Hopper, AutoTakesEitherOperandTransposedAtOddSizes) {
  const std::tuple<const char*, const char*, const char*, const char*> cases[] = {
      {"A[136,72]:float16 B[72,40]:float16", "A[i, r]", "B[r, j]", "float16_n64_st("},
      {"A[72,136]:bfloat16 B[40,72]:bfloat16", "A[r, i]", "B[j, r]", "bfloat16_n64_ts("}};
  for (const auto& [inputs, a, b, call] : cases) {
    EXPECT_THAT(
        by_auto(multiplying(inputs, "136", "40", "72", a, b)).source,
        AllOf(HasSubstr(call), HasSubstr("lw_tma_load_2d("), Not(HasSubstr("lw_copy_async"))));
  }
}

TEST_P(Hopper, AutoUsesEverythingOnALargeProductWithAnEpilogue) {
  const Checked checked = by_auto(
      multiplying("A[250,200]:float16 B[504,200]:float16 Bias[504]", "250", "504", "200", "A[i, r]",
                  "B[j, r]", {"Y[i:250,j:504]:float16 = T.max(C[i, j] + Bias[j], 0.0)"}));
  EXPECT_EQ(occurrences(checked.source, "__global__"), 1);
  EXPECT_THAT(checked.source,
              AllOf(HasSubstr("lw_wgmma_float16_n256_ss("), HasSubstr("lw_tma_load_2d_to2("),
                    HasSubstr("lw_claim_registers<232>"), HasSubstr("lw_sync_consumers<256>"),
                    HasSubstr("lw_wait_for_products<1>"), HasSubstr("turn")));
  EXPECT_GT(checked.counts.global_stores.efficiency(), 0.9);
}

TEST_P(Hopper, SizesThatTmaCannotTakeGetAVersionWithoutIt) {
  const Checked checked = by_auto(multiplying("A[m,n]:float16 B[n,32]:float16", "m", "32", "n"),
                                  {{{"m", 131}, {"n", 136}},
                                   {{"m", 70}, {"n", 67}},
                                   {{"m", 3}, {"n", 0}},
                                   {{"m", 0}, {"n", 8}}});
  EXPECT_THAT(checked.source, AllOf(HasSubstr("lw_tma_load_2d("), HasSubstr("lw_fence_proxy()"),
                                    Not(HasSubstr("lw_mma_"))));
}

TEST_P(Hopper, Float8IsSummedInFullPrecisionBetweenTiles) {
  const Checked checked = by_auto(multiplying("A[70,400]:float8_e4m3fn B[24,400]:float8_e5m2", "70",
                                              "24", "400", "A[i, r]", "B[j, r]"));
  EXPECT_THAT(checked.source, AllOf(HasSubstr("lw_wgmma_e4m3_e5m2_n32_ss_first(&C_"),
                                    HasSubstr("_part["), HasSubstr("lw_tma_load_2d(")));
}

TEST_P(Hopper, ThreadsFetchWhatMustBeConverted) {
  const Checked checked = by_auto(
      multiplying("A[64,200]:float16 B[32,200]:int8", "64", "32", "200", "A[i, r]", "B[j, r]"));
  EXPECT_THAT(checked.source, AllOf(HasSubstr("lw_tma_load_2d("), HasSubstr("lw_fence_proxy()")));
}

Function attending(const std::string& m, const std::string& n, const std::string& depth,
                   const std::string& type, const std::string& mask) {
  const Stages all =
      respelled({"Q[2,$m,$d]:$t K[1,$n,$d]:$t V[1,$n,$d]:$t",
                 "S[h:2,i:$m,j:$n] += d:$d | T.float32(Q[h, i, d]) * T.float32(K[h // 2, j, d])",
                 "X[h:2,i:$m,j:$n] = " + mask, "M[h:2,i:$m] max= j:$n | X[h, i, j]",
                 "E[h:2,i:$m,j:$n] = T.exp(X[h, i, j] - M[h, i])",
                 "L[h:2,i:$m] += j:$n | E[h, i, j]", "P[h:2,i:$m,j:$n]:$t = E[h, i, j] / L[h, i]",
                 "O[h:2,i:$m,d:$d] += j:$n | T.float32(P[h, i, j]) * T.float32(V[h // 2, j, d])"},
                {{"$m", m}, {"$n", n}, {"$d", depth}, {"$t", type}});
  return staged(all[0], {all.begin() + 1, all.end()});
}

TEST_P(Hopper, AttentionMayGoOverItsKeysAgain) {
  // The first rows have no live key, so their block finds that it must take the skipped tiles too.
  const Function function = attending("80", "150", "16", "float16",
                                      "T.Select(j < i - 66, S[h, i, j] / 4.0, T.float32(-1e9))");
  EXPECT_THAT(by_auto(function).source, AllOf(HasSubstr("lw_wgmma_"), HasSubstr("lw_tma_load_"),
                                              Not(HasSubstr("lw_copy_async"))));
}

TEST_P(Hopper, AKernelThatNarrowsTheKeysLeavesThemToTma) {
  const Stages all = {"!W[j:160,d:16]:float16 = K[j, d]",
                      "N[j:160,d:16]:float16 = K[j, d] * 2.0",
                      "S[i:160,j:160] += d:16 | T.float32(W[i, d]) * T.float32(N[j, d])",
                      "M[i:160] max= j:160 | S[i, j]",
                      "E[i:160,j:160] = T.exp(S[i, j] - M[i])",
                      "L[i:160] += j:160 | E[i, j]",
                      "P[i:160,j:160]:float16 = E[i, j] / L[i]",
                      "O[i:160,d:16] += j:160 | T.float32(P[i, j]) * T.float32(W[j, d])"};
  const Function fast = auto_schedule(staged("K[160,16]", all), hopper()).function();
  EXPECT_EQ(remarks_for(fast, hopper()), "");
  EXPECT_THAT(emit(fast, hopper()), HasSubstr("lw_tma_load_2d(&lw_map1, &N_"));
}

TEST_P(Hopper, ATensorOnTheDeviceMayStartAnywhere) {
  const Function function = plain_product();
  const Kernel kernel = compile(by_hand(kAllRoles), hopper());
  const CudaDevice& device = *kernel.cuda_device();
  const Tensor a = Tensor::random(f16, {256 * 160 + 1}, 1);
  const Tensor b = Tensor::random(f16, {160, 64}, 2);
  const Tensor c = device.empty(f32, {256, 64});
  for (const int64_t offset : {0, 1}) {
    kernel(device.upload(a).view({256, 160}, {160, 1}, offset), device.upload(b), c);
    const Tensor rows = a.view({256, 160}, {160, 1}, offset).clone();
    const std::vector<ParamValue> before = {rows, b, Tensor::zeros(f32, {256, 64})};
    const std::vector<ParamValue> after = {rows, b, device.download(c)};
    EXPECT_NO_THROW(Reference(function, before).compare(after, {})) << offset;
  }
}

TEST_P(Hopper, AttentionAtOddAndSymbolicSizes) {
  const auto is_on_groups = [](const char* scores, const char* sums) {
    return AllOf(HasSubstr(scores), HasSubstr(sums), HasSubstr("lw_tma_load_"),
                 Not(HasSubstr("lw_sync_consumers")));
  };
  EXPECT_THAT(by_auto(attending("70", "45", "40", "bfloat16", "S[h, i, j] * 0.3")).source,
              is_on_groups("bfloat16_n64_ss_first(", "bfloat16_n48_rt("));
  EXPECT_THAT(by_auto(attending("m", "n", "32", "float16",
                                "T.if_then_else(j <= i, S[h, i, j] * 0.3, -$inf)"),
                      {{{"m", 270}, {"n", 261}}, {{"m", 1}, {"n", 3}}})
                  .source,
              is_on_groups("float16_n128_ss_first(", "float16_n32_rt("));
}

}  // namespace
}  // namespace loopwright
