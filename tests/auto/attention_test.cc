// `auto` fuses attention for the CPU, however it is spelled.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "auto/auto_schedule.h"
#include "codegen/arguments.h"
#include "codegen/compile.h"
#include "codegen/reference.h"
#include "support/run.h"
#include "support/stages.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;
using Respelling = std::vector<std::pair<std::string, std::string>>;

constexpr CpuMachine kAvx2Machine = {.vector_bytes = 32, .vector_registers = 16, .threads = 2};
constexpr CpuMachine kAvx512Machine = {.vector_bytes = 64, .vector_registers = 32, .threads = 8};

/// Four heads of $m queries and $n keys, in two groups.
const Stages kAttention = {"S[h:4,i:$m,j:$n] += d:16 | Q[h, i, d] * K[h // 2, j, d]",
                           "X[h:4,i:$m,j:$n] = S[h, i, j] * 0.25",
                           "M[h:4,i:$m] max= j:$n | X[h, i, j]",
                           "E[h:4,i:$m,j:$n] = T.exp(X[h, i, j] - M[h, i])",
                           "L[h:4,i:$m] += j:$n | E[h, i, j]",
                           "P[h:4,i:$m,j:$n] = E[h, i, j] / L[h, i]",
                           "O[h:4,i:$m,d:24] += j:$n | P[h, i, j] * V[h // 2, j, d]"};
const std::string kHeads = "Q[4,$m,16] K[2,$n,16] V[2,$n,24]";

Function sized(const std::string& inputs, const Stages& stages, const std::string& m,
               const std::string& n) {
  const Respelling sizes = {{"$m", m}, {"$n", n}};
  return staged(respelled({inputs}, sizes)[0], respelled(stages, sizes));
}

/// Integers are lengths or pages, from 1 to 7.
std::vector<ParamValue> attention_arguments(const Function& function, const Sizes& sizes) {
  std::vector<ParamValue> arguments = seeded_arguments(function, sizes);
  for (ParamValue& argument : arguments) {
    Tensor& tensor = std::get<Tensor>(argument);
    for (int64_t at = 0; tensor.dtype() == i32 && at < tensor.size(); ++at)
      tensor.set(at, Scalar::from_int(i32, 1 + (at * 5 + 3) % 7));
  }
  return arguments;
}

/// Checks that every stage gets its plan, that no temporary has the scores' size, and the results.
/// Returns the explanation.
std::string expect_fused(const Function& function, const std::vector<Sizes>& runs = {{}},
                         const CpuMachine& machine = kAvx2Machine, const Sizes& hints = {}) {
  Schedule schedule(function);
  const std::string plan = to_text(auto_schedule(schedule, machine, hints));
  SCOPED_TRACE(to_text(function) + plan);
  EXPECT_THAT(plan, HasSubstr("\n  one pass with the reductions before it"));
  EXPECT_THAT(plan, Not(HasSubstr("gave up")));
  for (const Buffer& buffer : used_buffers(schedule.function().root))
    EXPECT_THAT(buffer.name(), Not(testing::AnyOf("S", "X", "E", "P", "Mask", "Kr")));
  const Kernel plain = compile(function, Target::cpu());
  const Kernel kernel = compile(schedule.function(), Target::cpu());
  for (const Sizes& sizes : runs) {
    const std::vector<ParamValue> same = attention_arguments(function, sizes);
    const std::vector<ParamValue> arguments = attention_arguments(function, sizes);
    EXPECT_TRUE(same_outputs(outputs_of(function, same, plain.call(same)),
                             outputs_of(function, arguments, kernel.call(arguments))));
  }
  return plan;
}

Stages with_scores(const std::string& masked) {
  return respelled(kAttention, {{"S[h, i, j] * 0.25", masked}});
}

TEST(AutoAttention, TakesEveryKindOfMask) {
  const std::string inputs = kHeads + " B[$m,$n] Len[4]:int32";
  for (const char* masked :
       {"T.if_then_else(j <= i, S[h, i, j] * 0.25, -$inf)",
        "T.Select(j < i and i - j < 20, 30.0 * T.tanh(S[h, i, j] / 30.0), -1e9)",
        "T.if_then_else(j < Len[h] * 15, S[h, i, j] + B[i, j], -$inf)"}) {
    expect_fused(sized(inputs, with_scores(masked), "70", "101"));
  }
  const Stages mask = {"Mask[i:$m,j:$n] = T.if_then_else(j > i, -$inf, 0.0)"};
  expect_fused(sized(kHeads, mask + with_scores("S[h, i, j] + Mask[i, j]"), "64", "64"));
}

TEST(AutoAttention, TakesSymbolicLengths) {
  const Stages causal = with_scores("T.if_then_else(j <= i + n - m, S[h, i, j], -$inf)");
  const std::vector<Sizes> runs = {
      {{"m", 67}, {"n", 130}}, {{"m", 1}, {"n", 1}}, {{"m", 9}, {"n", 4}}, {{"m", 3}, {"n", 0}}};
  expect_fused(sized(kHeads, causal, "m", "n"), runs);
  expect_fused(sized(kHeads, causal, "m", "n"), runs, kAvx2Machine, {{"m", 1}, {"n", 4096}});
}

TEST(AutoAttention, LeavesCostlyBucketsAndDivisionsBySizesOutOfItsTiles) {
  const Stages buckets = {
      "R[i:$m,j:$n]:int32 = T.Cast('int32', T.log(T.Cast('float32', i + j + 1)))"};
  const Function function =
      sized(kHeads + " B[4,8]", buckets + with_scores("S[h, i, j] + B[h, R[i, j]]"), "m", "n");
  Schedule schedule(function);
  EXPECT_THAT(to_text(auto_schedule(schedule, kAvx2Machine)), HasSubstr("\n  one pass"));
  EXPECT_THAT(to_text(schedule.function()), HasSubstr("R = T.sblock_alloc_buffer((m, n)"));
  EXPECT_TRUE(same_results(function, schedule.function(), {{"m", 9}, {"n", 70}}));
  EXPECT_THAT(to_text(schedule.function()), HasSubstr("T.parallel(4)"));
}

TEST(AutoAttention, TakesHeadsPackedInAnyOrder) {
  const Respelling packed = {
      {"Q[h, i, d]", "Y[i, d * 4 + h]"},
      {"K[h // 2, j, d]", "Y[j, 64 + h // 2 * 16 + d]"},
      {"O[h:4,i:$m,d:24]", "O[i:$m,c:96]"},
      {"P[h, i, j] * V[h // 2, j, d]", "P[c // 24, i, j] * Y[j, 96 + c // 48 * 24 + c % 24]"}};
  expect_fused(sized("Y[$n,144]", respelled(kAttention, packed), "40", "40"));
  const Stages repeated = {"Kr[h:4,d:16,j:$n] = K[h % 2, j, d]"};
  const Stages merged = {"Z[i:$m,c:96] = O[c // 24, i, c % 24]"};
  const Respelling turned = {{"K[h // 2, j, d]", "Kr[h, d, j]"}, {"V[h // 2", "V[h % 2"}};
  expect_fused(sized(kHeads, repeated + respelled(kAttention, turned) + merged, "5", "77"));
}

TEST(AutoAttention, DecodesAgainstALongOrPagedCacheInParts) {
  EXPECT_THAT(expect_fused(sized(kHeads, kAttention, "1", "2001")),
              HasSubstr("parts that are merged"));
  const Stages paged = respelled(with_scores("T.if_then_else(j < Len[0] * 150, S[h, i, j], -$inf)"),
                                 {{"K[h // 2, j, d]", "K[Tb[j // 16], j % 16, h // 2, d]"},
                                  {"V[h // 2, j, d]", "V[Tb[j // 16], j % 16, h // 2, d]"}});
  const std::string inputs = "Q[4,$m,16] K[8,16,2,16] V[8,16,2,24] Tb[64]:int32 Len[1]:int32";
  EXPECT_THAT(expect_fused(sized(inputs, paged, "1", "1024")), HasSubstr("parts that are merged"));
  expect_fused(sized(inputs, paged, "24", "1024"));
}

TEST(AutoAttention, TakesHalvesAndOtherMachines) {
  const Function halves = sized(
      "Q[4,$m,16]:float16 K[2,$n,16]:float16 V[2,$n,24]:float16",
      respelled(kAttention, {{"Q[h, i, d] *", "T.Cast('float32', Q[h, i, d]) *"}}), "48", "50");
  expect_fused(halves);
  expect_fused(sized(kHeads, kAttention, "100", "100"), {{}}, kAvx512Machine);
  expect_fused(sized(kHeads, kAttention, "2", "100"), {{}}, CpuMachine{});
}

TEST(AutoAttention, TheCheckAllowsForAWeightWhoseRoundingMovedAndNoMore) {
  const auto with_values = [](const std::string& values) {
    const std::string weighed = "T.Cast('float32', T.Cast('float16', P[h, i, j])) * " + values;
    return sized(kHeads, respelled(kAttention, {{"P[h, i, j] * V[h // 2, j, d]", weighed}}), "16",
                 "90");
  };
  const auto compiled = [](const Function& function) {
    return compile(auto_schedule(function, Target::cpu()).function(), Target::cpu());
  };
  const Function function = with_values("V[h // 2, j, d]");
  const Reference reference(function, make_arguments(function));
  EXPECT_NO_THROW(reference.check(compiled(function)));
  EXPECT_THROW(reference.check(compile(with_values("V[h // 2, j, d] * 1.01"), Target::cpu())),
               Error);
}

TEST(AutoAttention, TakesOtherSpellingsOfTheSoftmax) {
  Stages late(kAttention.begin(), kAttention.begin() + 4);
  late = late + Stages{"U[h:4,i:$m,d:24] += j:$n | E[h, i, j] * V[h // 2, j, d]", kAttention[4],
                       "O[h:4,i:$m,d:24] = U[h, i, d] / L[h, i]"};
  expect_fused(sized(kHeads, late, "1", "70"));
  // The cache takes a new token first, and its pages are axes of their own.
  expect_fused(
      staged("Q[4,16] K[6,8,16] V[6,24,8] N[16]",
             {"K[p:1,j:1,d:16] = N[d]", "S[h:4,p:6,j:8] += d:16 | Q[h, d] * K[p, j, d]",
              "M[h:4] max= p:6,j:8 | S[h, p, j]", "L[h:4] += p:6,j:8 | T.exp(S[h, p, j] - M[h])",
              "P[h:4,p:6,j:8] = T.exp(S[h, p, j] - (M[h] + T.log(L[h])))",
              "O[h:4,d:24] += p:6,j:8 | V[p, d, j] * P[h, p, j]"}));
}

TEST(AutoAttention, SaysWhyItKeepsScoresThatTheCallerSees) {
  Stages stages = kAttention;
  stages[5] = "!" + stages[5];
  Schedule schedule(sized(kHeads, stages, "16", "16"));
  EXPECT_THAT(
      to_text(auto_schedule(schedule, kAvx2Machine)),
      HasSubstr("gave up one pass with the reductions before it: would keep S only a tile"));
}

}  // namespace
}  // namespace loopwright
