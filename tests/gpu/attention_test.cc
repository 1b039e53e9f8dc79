// `auto` gives attention one kernel, or two for split decoding, from its plain spelling.

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "auto/auto_schedule.h"
#include "codegen/arguments.h"
#include "codegen/reference.h"
#include "gpu/gpu_test.h"
#include "ir/equal.h"
#include "support/stages.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Two heads that share their keys. `$s` in the mask is the scaled score.
struct Attending {
  std::string m = "70";
  std::string n = "70";
  std::string depth = "16";
  std::string type = "float16";
  std::string mask = "$s";
  std::string inputs = "";
  std::vector<std::pair<std::string, std::string>> changes = {};
  Stages after = {};

  Function function() const {
    const Stages stages = {
        "Q[2,$m,$d]:$t K[1,$n,$d]:$t V[1,$n,$d]:$t" + inputs,
        "S[h:2,i:$m,j:$n] += d:$d | T.float32(Q[h, i, d]) * T.float32(K[h // 2, j, d])",
        "X[h:2,i:$m,j:$n] = " + respelled({mask}, {{"$s", "S[h, i, j] * 0.3"}})[0],
        "M[h:2,i:$m] max= j:$n | X[h, i, j]",
        "E[h:2,i:$m,j:$n] = T.exp(X[h, i, j] - M[h, i])",
        "L[h:2,i:$m] += j:$n | E[h, i, j]",
        "P[h:2,i:$m,j:$n]:$t = E[h, i, j] / L[h, i]",
        "O[h:2,i:$m,d:$d] += j:$n | T.float32(P[h, i, j]) * T.float32(V[h // 2, j, d])"};
    const Stages all = respelled(respelled(stages + after, changes),
                                 {{"$m", m}, {"$n", n}, {"$d", depth}, {"$t", type}});
    return staged(all[0], {all.begin() + 1, all.end()});
  }
};

constexpr const char* kCausalMask = "T.if_then_else(j <= i, $s, -$inf)";

class FusedAttention : public GpuTest {
 protected:
  struct Fused {
    Function function;
    Kernel kernel;
    std::string plan;
    std::string source;
  };

  /// Checks that the trace replays, and that no temporary is left with the scores' size.
  static Fused fuse(const Function& function, const GpuMachine& machine = {}) {
    Schedule schedule(function);
    const std::string plan = to_text(auto_schedule(schedule, machine));
    EXPECT_THAT(plan, HasSubstr("\n  one pass with the reductions before it"));
    EXPECT_TRUE(
        structural_equal(scheduled(function, to_text(schedule.trace())), schedule.function()));
    for (const Buffer& buffer : used_buffers(schedule.function().root))
      EXPECT_THAT(buffer.name(), Not(testing::AnyOf("S", "X", "E", "P"))) << plan;
    return {function, compile(schedule.function(), target()), plan,
            cuda_source(schedule.function())};
  }

  /// Lengths are 9, 76 and so on.
  static std::vector<ParamValue> arguments_for(const Function& function, const Sizes& sizes = {}) {
    std::vector<ParamValue> arguments = make_arguments(function, {sizes});
    for (size_t at = 0; at < arguments.size(); ++at) {
      if (function.params[at].name() != "Len") continue;
      Tensor& lengths = std::get<Tensor>(arguments[at]);
      for (int64_t one = 0; one < lengths.size(); ++one)
        lengths.set(one, Scalar::from_int(i32, 9 + 67 * one));
    }
    return arguments;
  }

  static void expect_right(const Fused& fused, const Sizes& sizes = {}) {
    EXPECT_NO_THROW(
        Reference(fused.function, arguments_for(fused.function, sizes)).check(fused.kernel))
        << testing::PrintToString(sizes) << fused.plan;
  }

  static void expect_on_tensor_cores(const Fused& fused, size_t kernels = 1) {
    EXPECT_THAT(fused.plan, Not(HasSubstr("gave up")));
    EXPECT_THAT(fused.source, HasSubstr("lw_quick_exp2("));
    EXPECT_THAT(fused.source, Not(testing::ContainsRegex("float\\* (S_tile|M_term|L_weight)")));
    expect_right(fused);
    if (!is_simulated()) return;
    EXPECT_EQ(fused.kernel.simulator()->profiles().size(), kernels);
    EXPECT_EQ(counts_of(fused).bank_conflicts, 0);
  }

  static SimCounters counts_of(const Fused& fused) {
    SimCounters counts;
    for (const KernelProfile& profile : fused.kernel.simulator()->profiles())
      counts += profile.total;
    return counts;
  }
};

INSTANTIATE_TEST_SUITE_P(Gpu, FusedAttention, testing::Values("sim", "cuda"),
                         [](const auto& test) { return std::string(test.param); });

TEST_P(FusedAttention, TakesOddSizesAndBothTypes) {
  expect_on_tensor_cores(fuse(Attending{.m = "33", .n = "19", .depth = "21"}.function()));
  const Fused wide =
      fuse(Attending{.m = "64", .n = "131", .depth = "48", .type = "bfloat16"}.function());
  expect_on_tensor_cores(wide);
  EXPECT_THAT(wide.source, HasSubstr("lw_copy_async<16>(&K_shared"));
  EXPECT_THAT(wide.source, HasSubstr("lw_copy_async<16>(&V_shared"));
}

TEST_P(FusedAttention, TakesSymbolicLengths) {
  const Fused fused = fuse(Attending{.m = "m", .n = "n", .mask = kCausalMask}.function());
  EXPECT_THAT(fused.plan, Not(HasSubstr("gave up")));
  for (const auto& [m, n] : {std::pair(0, 5), {3, 0}, {1, 1}, {64, 128}, {131, 197}})
    expect_right(fused, {{"m", m}, {"n", n}});
}

TEST_P(FusedAttention, SkipsTheTilesThatAMaskRulesOut) {
  // With a single multiprocessor, a warp has two tiles of rows.
  const auto loaded = [](const std::string& mask, const std::string& inputs = "") {
    const Attending attending = {.m = "384", .n = "384", .mask = mask, .inputs = inputs};
    const Fused fused = fuse(attending.function(), {.multiprocessors = 1});
    expect_on_tensor_cores(fused);
    return is_simulated() ? counts_of(fused).global_loads.sectors : 0;
  };
  // A head loads a sector for each query, and two for each key that a tile of rows takes.
  const auto sectors = [](uint64_t keys) { return is_simulated() ? 2 * (384 + 2 * keys) : 0; };
  EXPECT_EQ(loaded(kCausalMask), sectors(128 + 256 + 384));
  EXPECT_EQ(loaded("T.Select(j <= i and i - j < 60, $s, T.float32(-1e9))"),
            sectors(128 + 192 + 192));
  EXPECT_LE(loaded("T.if_then_else(j < Len[h], $s, -$inf)", " Len[2]:int32"), sectors(3 * 128));
}

TEST_P(FusedAttention, RowsWithNoLiveKeyAreAsInThePlainProgram) {
  // One is NaN, and the other the mean of all the values.
  for (const char* fill : {"-$inf", "T.float32(-3.4028234663852886e38)"}) {
    const std::string mask = std::string("T.Select(j < i - 66, S[h, i, j] / 4.0, ") + fill + ")";
    expect_on_tensor_cores(fuse(Attending{.m = "80", .n = "150", .mask = mask}.function()));
  }
}

TEST_P(FusedAttention, HugeScoresStayFinite) {
  const Fused fused = fuse(Attending{.m = "32", .n = "128", .type = "bfloat16"}.function());
  for (const double scale : {0x1p13, 0x1p50}) {
    std::vector<ParamValue> arguments = arguments_for(fused.function);
    for (const size_t at : {0, 1}) {
      // Sums of small integers are exact, so both programs find the same keys to be the best.
      Tensor& operand = std::get<Tensor>(arguments[at]);
      for (int64_t one = 0; one < operand.size(); ++one)
        operand.set(one,
                    Scalar::from_float(bf16, std::round(operand.get(one).as_float() * 4) * scale));
    }
    EXPECT_NO_THROW(Reference(fused.function, arguments).check(fused.kernel)) << scale;
  }
}

TEST_P(FusedAttention, TakesABiasACapTransposedKeysAndEpilogues) {
  const Attending attending = {
      .m = "40",
      .n = "72",
      .mask = "T.tanh(S[h, i, j] / 20.0) * 20.0 + B[i, j]",
      .inputs = " B[$m,$n]",
      .changes = {{"K[1,$n,$d]", "K[1,$d,$n]"}, {"K[h // 2, j, d]", "K[h // 2, d, j]"}},
      .after = {"!Lse[h:2,i:$m] = M[h, i] + T.log(L[h, i])",
                "Y[i:$m,c:32]:$t = O[c // 16, i, c % 16]"}};
  expect_on_tensor_cores(fuse(attending.function()));
}

TEST_P(FusedAttention, DecodesFromAPagedCacheInParts) {
  const Attending paged = {
      .m = "1",
      .n = "256",
      .mask = "T.if_then_else(j < Len[0] + 150, $s, -$inf)",
      .inputs = " Pages[16]:int32 Len[1]:int32",
      .changes = {{"[1,$n,$d]", "[20,16,$d]"}, {"[h // 2, j, d]", "[Pages[j // 16], j % 16, d]"}}};
  expect_on_tensor_cores(fuse(paged.function()), 2);
}

TEST_P(FusedAttention, FusesWithoutTensorCoresWhereTheyWouldRound) {
  for (const Attending& attending : std::vector<Attending>{
           {.m = "70", .n = "70", .depth = "20", .type = "float32", .mask = kCausalMask},
           {.m = "1", .n = "300", .type = "float32"},
           {.m = "5", .n = "40", .changes = {{"j:$n]:$t = E", "j:$n] = E"}}}}) {
    const Fused fused = fuse(attending.function());
    EXPECT_THAT(fused.source, Not(HasSubstr("mma.sync")));
    expect_right(fused);
  }
}

/// The rows of a product are reduced in its registers, by a schedule of the user's own.
TEST_P(FusedAttention, RowsOfAProductAreReducedByShuffles) {
  const std::string text = R"(
def rows(A: T.Buffer((32, 16), "int8"), B: T.Buffer((32, 32), "int8"), Y: T.Buffer((2, 27), "int32")):
    L = T.alloc_buffer((32, 32), "int8", scope="warp")
    R = T.alloc_buffer((16, 32), "int8", scope="warp")
    C = T.alloc_buffer((32, 16), "int32", scope="warp")
    least = T.alloc_buffer((32,), "int32", scope="warp")
    total = T.alloc_buffer((32,), "int32", scope="warp")
    for block in T.thread_binding(1, thread="blockIdx.x"):
        for w in T.thread_binding(2, thread="threadIdx.y"):
            for i, r in T.grid(16, 32):
                L[w * 16 + i, r] = B[w * 16 + i, r]
            for j, r in T.grid(16, 32):
                R[j, r] = A[r, j]
            for i, j in T.grid(16, 16):
                C[w * 16 + i, j] = 0
            for i, j, r in T.grid(16, 16, 32):
                with T.block("C"):
                    C[w * 16 + i, j] += T.Cast("int32", L[w * 16 + i, r]) * T.Cast("int32", R[j, r])
        for w in T.thread_binding(2, thread="threadIdx.y"):
            for i in range(16):
                if w * 16 + i < 27:
                    least[w * 16 + i] = 1000
                    total[w * 16 + i] = i
                    for j in range(13):
                        least[w * 16 + i] = T.min(least[w * 16 + i], C[w * 16 + i, j])
                    for j in range(i + 1):
                        total[w * 16 + i] += C[w * 16 + i, j] - least[w * 16 + i]
                    Y[0, w * 16 + i] = least[w * 16 + i]
                    Y[1, w * 16 + i] = total[w * 16 + i]
)";
  const Function function = program(text);
  const std::string steps = "sch.tensorize(sch.get_loops('C')[2], 'mma_sync')";
  const std::string source = cuda_source(scheduled(function, steps));
  EXPECT_THAT(source, HasSubstr("__shfl_xor_sync"));
  EXPECT_THAT(source, Not(HasSubstr("__shared__")));
  EXPECT_TRUE(agrees(function, steps));

  // A lane has only its own columns of a row that passes through another temporary.
  const Function copied = program(absl::StrReplaceAll(
      text,
      {{"    least = T", "    row = T.alloc_buffer((16,), 'int32', scope='local')\n    least = T"},
       {"for j in range(13):",
        "for j in range(16):\n                        row[j] = C[w * 16 + i, j]\n"
        "                    for j in range(13):"},
       {"i], C[w * 16 + i, j])", "i], row[15 - j])"}}));
  EXPECT_THAT(gpu_remarks(scheduled(copied, steps)), HasSubstr("depend on each other"));
  EXPECT_TRUE(agrees(copied, steps));
}

}  // namespace
}  // namespace loopwright
