#include <fmt/core.h>

#include <limits>

#include "schedule/harness.h"
#include "support/stages.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr double kInfinite = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();
const std::vector<Sizes> kFusedSizes = {
    {{"m", 7}, {"n", 11}}, {{"m", 4}, {"n", 3}}, {{"m", 2}, {"n", 0}}, {{"m", 0}, {"n", 2}}};

/// Gives the first parameter's element at a row and a column.
using RowData = Callback<double(int64_t, int64_t)>;

Outputs run_with_rows(const Function& function, const Sizes& sizes, RowData data) {
  std::vector<ParamValue> arguments = seeded_arguments(function, sizes);
  Tensor& x = std::get<Tensor>(arguments[0]);
  const int64_t length = x.shape().back();
  for (int64_t at = 0; at < x.size(); ++at)
    x.set(at, Scalar::from_float(x.dtype(), data(at / length, at % length)));
  return outputs_of(function, arguments, interpret(function, arguments, {.sizes = sizes}));
}

std::string fusing(const std::string& arguments, int parts) {
  return fmt::format("sch.fuse_reductions({}, parts={})", arguments, parts);
}

/// Checks both forms, and returns the text of the rolling one.
std::string fused_both_ways(const Function& function, const std::string& arguments) {
  accepted(function, fusing(arguments, 3), kFusedSizes);
  return accepted(function, fusing(arguments, 1), kFusedSizes);
}

void expect_same_on(const Function& function, const std::string& arguments, RowData data) {
  const Sizes sizes = {{"m", 12}, {"n", 11}};
  const Outputs expected = run_with_rows(function, sizes, data);
  for (const int parts : {1, 2, 4}) {
    const Function fused = scheduled(function, fusing(arguments, parts)).function();
    EXPECT_TRUE(same_outputs(expected, run_with_rows(fused, sizes, data))) << to_text(fused);
  }
}

/// Each row is awkward in a way of its own.
double awkward_score(int64_t row, int64_t j) {
  const auto plain = static_cast<double>((j * 7 + row) % 5);
  const double lowest = std::numeric_limits<float>::lowest();
  const double scores[] = {j < 8 ? -kInfinite : plain - 1000,
                           -kInfinite,
                           j % 3 == 0 ? 1e30 : plain,
                           -1e30,
                           j == 9 ? 1e30 : -1e30,
                           j == 5 ? kInfinite : plain,
                           j == 2 ? kNotANumber : plain,
                           lowest,
                           j < 4 ? lowest : plain,
                           j > 3 ? -kInfinite : plain,
                           200.0 * static_cast<double>(j),
                           -200.0 * static_cast<double>(j)};
  return scores[row];
}

const Stages kRowSoftmax = {"M[i:m] max= j:n | X[i, j]", "E[i:m,j:n] = T.exp(X[i, j] - M[i])",
                            "L[i:m] += j:n | E[i, j]"};
const Stages kWeighing = {"P[i:m,j:n] = E[i, j] / L[i]", "O[i:m,e:3] += j:n | P[i, j] * V[j, e]"};
const std::string kOverSoftmax = R"("O", ["M"], [2, None, 4])";

Function masked_attention(const std::string& masked, const std::string& more_inputs = "") {
  return staged("V[n,3] Q[m,5] K[n,5]" + more_inputs,
                Stages{"S[i:m,j:n] += d:5 | Q[i, d] * K[j, d]", "X[i:m,j:n] = " + masked} +
                    kRowSoftmax + kWeighing);
}
const std::string kOverScores = R"("O", ["S"], [2, None, 4])";

TEST(FuseReductions, AttentionKeepsOnlyATileOfScores) {
  const std::string text = fused_both_ways(masked_attention("S[i, j] * 0.5"), kOverScores);
  EXPECT_THAT(text, HasSubstr("S_tile = T.sblock_alloc_buffer((2, 4)"));
  EXPECT_THAT(text, Not(HasSubstr("alloc_buffer((m")));
}

TEST(FuseReductions, AnyTileGivesTheSame) {
  const Function function = masked_attention("T.if_then_else(j <= i, S[i, j], -$inf)");
  for (const char* tile : {"[1, 1, 1]", "[None, None, 16]", "[3, 2, 5]", "[16, 1, 2]"})
    fused_both_ways(function, fmt::format(R"("O", ["S"], {})", tile));
}

TEST(FuseReductions, GivesNanAndInfinityExactlyWhereThePlainProgramDoes) {
  const std::vector<std::pair<std::string, std::string>> spellings[] = {
      {},
      {{"E[i, j] / L[i]", "E[i, j] * (1.0 / L[i])"}},
      {{"E[i, j] / L[i]", "T.Select(L[i] > 0.0, E[i, j] / L[i], 0.0)"}},
      {{"- M[i]", "- T.Select(M[i] == -$inf, 0.0, M[i])"}},
      {{"T.exp(X[i, j] - M[i])", "T.exp2((X[i, j] - M[i]) * 1.442695)"}},
      {{"T.exp(X[i, j] - M[i])", "T.exp(X[i, j] * 0.25 - M[i] / 4.0)"}},
      {{"T.exp(X[i, j] - M[i])", "T.exp((X[i, j] - M[i]) * V[0, 0] * V[0, 0])"}},
      {{"max= j:n | X[i, j]", "min= j:n | -X[i, j]"}, {"X[i, j] - M[i]", "M[i] + X[i, j]"}},
      {{"E[i, j] / L[i]", "E[i, j] / (L[i] + T.exp(0.5 - M[i]))"}},
      {{"max= j:n | X[i, j]", "max= j:n | T.if_then_else(j < i, X[i, j], -$inf)"},
       {"T.exp(X[i, j] - M[i])", "T.if_then_else(j < i, T.exp(X[i, j] - M[i]), 0.0)"}},
      {{"max= j:n | X[i, j]", "max= j:n | T.if_then_else(j < i, X[i, j], -$inf)"},
       {"T.exp(X[i, j] - M[i])", "T.exp(T.if_then_else(j < i, X[i, j] - M[i], -$inf))"},
       {"E[i, j] / L[i]", "T.if_then_else(j < i, E[i, j] / L[i], 0.0)"}}};
  for (const auto& changes : spellings) {
    const Function function = staged("X[m,n] V[n,3]", respelled(kRowSoftmax + kWeighing, changes));
    SCOPED_TRACE(to_text(function));
    fused_both_ways(function, kOverSoftmax);
    expect_same_on(function, kOverSoftmax, awkward_score);
  }
}

TEST(FuseReductions, AMaximumMayStartAnywhere) {
  const std::string text = to_text(staged("X[m,n] V[n,3] W[m]", kRowSoftmax + kWeighing));
  for (const char* start : {"W[i]", "T.float32(0.5)", "T.float32(-3e38)"}) {
    const Function function =
        parse_function(absl::StrReplaceAll(text, {{"T.float32(\"-inf\")", start}}));
    fused_both_ways(function, kOverSoftmax);
    expect_same_on(function, kOverSoftmax, awkward_score);
  }
}

TEST(FuseReductions, ScalesAfterTheMaximumIfAsked) {
  const std::string arguments = "'L', ['M'], [4, 4], scale_later=True";
  for (const char* score : {"X[i, j] / 4.0", "T.Select(j < i, 0.5 * X[i, j], T.float32(-1e9))",
                            "X[i, j] * 0.25 + T.Select(j > i, -$inf, T.float32(0))"}) {
    const Function function =
        staged("X[m,n]", respelled(kRowSoftmax, {{"X[i, j]", std::string("(") + score + ")"}}) +
                             Stages{"Y[i:m] = M[i] + T.log(L[i])"});
    const std::string text = fused_both_ways(function, arguments);
    EXPECT_THAT(text,
                testing::Not(testing::ContainsRegex("M_term[^\n]* = [^\n]*(0\\.25|0\\.5|4\\.0)")));
    EXPECT_THAT(text, testing::HasSubstr("M_term"));
    expect_same_on(function, arguments, awkward_score);
  }
}

TEST(FuseReductions, GivesOnePassSoftmaxAndLogSumExp) {
  for (const char* last : {"Y[i:m,j:n] = E[i, j] / L[i]", "Y[i:m] = M[i] + T.log(L[i])"}) {
    const Function function = staged("X[m,n]", kRowSoftmax + Stages{last});
    const std::string text = fused_both_ways(function, R"("L", ["M"], [2, 4])");
    EXPECT_THAT(text, HasSubstr("L_repair"));
    expect_same_on(function, R"("L", ["M"], [2, 4])", awkward_score);
  }
}

TEST(FuseReductions, GivesCrossEntropyAndEntropy) {
  const Stages logs = {"G[i:m,j:n] = X[i, j] - M[i] - T.log(L[i])"};
  for (const char* loss : {"Y[i:m] += j:n | -W[i, j] * W[i, j] * G[i, j]",
                           "Y[i:m] += j:n | T.if_then_else(j == i % 11, -G[i, j], 0.0)",
                           "Y[i:m] += j:n | -E[i, j] / L[i] * G[i, j]"}) {
    SCOPED_TRACE(loss);
    const Function function = staged("X[m,n] W[m,n]", kRowSoftmax + logs + Stages{loss});
    fused_both_ways(function, R"("Y", ["M"], [2, 4])");
    expect_same_on(function, R"("Y", ["M"], [2, 4])", [](int64_t row, int64_t j) {
      return row % 2 == 0 ? 1e30 : 1e6 + static_cast<double>(j * row % 7);
    });
  }
}

const Stages kRowMean = {"T1[i:m] += j:n | X[i, j]", "!U[i:m] = T1[i] / T.Cast('float32', n)",
                         "D[i:m,j:n] = X[i, j] - U[i]"};

TEST(FuseReductions, GivesMeanWithVarianceThatDoesNotCancel) {
  for (const char* moment : {"D[i, j] * D[i, j]", "T.pow(D[i, j], 2.0) / 3.0"}) {
    const Function function =
        staged("X[m,n]", kRowMean + Stages{fmt::format("Y[i:m] += j:n | {}", moment)});
    fused_both_ways(function, R"("Y", ["T1"], [2, 4])");
    // The squares of these are 10^8 times their variance, or overflow.
    expect_same_on(function, R"("Y", ["T1"], [2, 4])", [](int64_t row, int64_t j) {
      return row == 0 ? std::ldexp(1.0, 100) : 1e4 + static_cast<double>((j * row) % 4);
    });
  }
}

TEST(FuseReductions, GivesHigherAndMixedMoments) {
  fused_both_ways(staged("X[m,n]", kRowMean + Stages{"Y[i:m] += j:n | T.pow(D[i, j], 3.0)"}),
                  R"("Y", ["T1"], [1, 2])");
  fused_both_ways(
      staged("X[m,n] Z[n]", kRowMean + Stages{"W[z:1] += j:n | Z[j] / T.Cast('float32', n)",
                                              "Y[i:m] += j:n | D[i, j] * (Z[j] - W[0])"}),
      R"("Y", ["T1", "W"], [3, 2])");
}

TEST(FuseReductions, AMaskedVarianceIgnoresWhatItMasks) {
  const Function function =
      staged("X[m,n]", {"U[i:m] += j:n | T.if_then_else(j >= i, X[i, j], 0.0)",
                        "D[i:m,j:n] = X[i, j] - U[i] / T.Cast('float32', n - i)",
                        "Y[i:m] += j:n | T.if_then_else(j >= i, D[i, j] * D[i, j], 0.0)"});
  expect_same_on(function, R"("Y", ["U"], [2, 4])", [](int64_t row, int64_t j) {
    return j < row ? kNotANumber : static_cast<double>(j * j);
  });
}

TEST(FuseReductions, FoldsANormIntoTheProductAfterIt) {
  const std::string product = "Y[i:m,e:3] += j:n | N[i, j] * W[j, e]";
  const Function rms =
      staged("X[m,n] W[n,3] G[n]", {"R[i:m] += j:n | X[i, j] * X[i, j]",
                                    "N[i:m,j:n] = X[i, j] * T.rsqrt(R[i] + 0.01) * G[j]", product});
  EXPECT_THAT(fused_both_ways(rms, R"("Y", ["R"], [2, 2, 4])"), Not(HasSubstr("_repair")));
  expect_same_on(rms, R"("Y", ["R"], [2, 2, 4])",
                 [](int64_t row, int64_t) { return row % 2 == 0 ? 1e30 : 0.0; });
  const Stages layer_norm = {"R[i:m] += j:n | D[i, j] * D[i, j]",
                             "N[i:m,j:n] = D[i, j] / T.sqrt(R[i] + 0.01) * G[j] + G[j]", product};
  fused_both_ways(staged("X[m,n] W[n,3] G[n]", kRowMean + layer_norm), R"("Y", ["T1"], [2, 2, 4])");
}

TEST(FuseReductions, MovesTheRoundingOfAWeightAndKeepsSumsWide) {
  const Function function = staged(
      "X[m,n] V[n,3]:float16",
      kRowSoftmax + Stages{"P[i:m,j:n]:float16 = T.Cast('float16', E[i, j] / L[i])",
                           "O[i:m,e:3]:float16 += j:n | P[i, j] * (V[j, e] + T.float16(30000))"});
  EXPECT_THAT(fused_both_ways(function, kOverSoftmax), HasSubstr("\"float16\", L_weight["));
}

TEST(FuseReductions, FollowsStagesThatWorkInPlace) {
  const Function function =
      staged("V[n,3] Q[m,5] K[n,5]",
             {"S[i:m,j:n] += d:5 | Q[i, d] * K[j, d]", "S[i:m,j:n] = S[i, j] * 0.5",
              "M[i:m] max= j:n | S[i, j]", "S[i:m,j:n] = T.exp(S[i, j] - M[i])",
              "L[i:m] += j:n | S[i, j]", "L[i:m] = 1.0 / L[i]", "S[i:m,j:n] = S[i, j] * L[i]",
              "O[i:m,e:3] += j:n | S[i, j] * V[j, e]"});
  EXPECT_THAT(fused_both_ways(function, kOverScores), Not(HasSubstr("alloc_buffer((m")));
}

TEST(FuseReductions, RefusesAStageWhosePointsFeedEachOther) {
  const Stages running = {"X[i:m,j:n] += d:5 | Q[i, d] * K[j, d]",
                          "X[i:m,j:n] = X[i, j] + X[i, T.max(j - 1, 0)]"};
  EXPECT_TRUE(refused(staged("V[n,3] Q[m,5] K[n,5]", running + kRowSoftmax + kWeighing),
                      fusing(R"("O", ["X"], [2, None, 4])", 1), {"to be independent"}));
}

TEST(FuseReductions, TakesAMaskThatIsStoredOverTheScores) {
  const Function filled = masked_attention("S[i, j] + Q[i, 0]");
  const std::string text = absl::StrReplaceAll(
      to_text(filled), {{"X[i, j] = S[i, j] + Q[i, 0]", "if j > i: S[i, j] = T.float32('-inf')"},
                        {"X[i, j]", "S[i, j]"}});
  ASSERT_THAT(text, HasSubstr("if j > i"));
  EXPECT_THAT(fused_both_ways(parse_function(text), kOverScores), HasSubstr("in range(T.min("));
}

TEST(FuseReductions, TakesASumThatDividesTheResultAfterwards) {
  const Stages scores = {"X[i:m,j:n] += d:5 | Q[i, d] * K[j, d]", kRowSoftmax[0], kRowSoftmax[1]};
  const std::string product = "U[i:m,e:3] += j:n | E[i, j] * V[j, e]";
  const std::string doubled = "W[i:m,e:3] = U[i, e] * 2.0";
  for (const Stages& sums :
       {Stages{kRowSoftmax[2], product, doubled}, Stages{product, doubled, kRowSoftmax[2]}}) {
    const Function function =
        staged("V[n,3] Q[m,5] K[n,5]", scores + sums + Stages{"O[i:m,e:3] = W[i, e] / L[i]"});
    EXPECT_THAT(fused_both_ways(function, R"("U", ["X", "L"], [2, None, 4])"),
                Not(HasSubstr("alloc_buffer((m, n")));
  }
}

/// How many tiles of keys a call takes, where S is computed in tiles of 2 by 4.
int tiles_taken(const Function& function, const std::string& step, int length = 0) {
  int tiles = 0;
  Function fused = scheduled(function, step).function();
  fused = fused.with_body(rewrite(fused.body(), [](const Stmt& stmt) {
    const Block* block = stmt.as<Block>();
    if (block == nullptr || block->name != "S_tile") return Body{stmt};
    return Body{Evaluate{call_extern(i32, "count", {})}, stmt};
  }));
  const Sizes sizes = {{"m", 16}, {"n", 16}};
  std::vector<ParamValue> arguments = seeded_arguments(fused, sizes);
  if (length != 0) std::get<Tensor>(arguments[3]).set(0, Scalar::from_int(i32, length));
  InterpreterOptions options = {.sizes = sizes};
  options.call_extern = [&](const ExternCall&) { return Scalar::from_int(i32, ++tiles); };
  interpret(fused, arguments, options);
  return tiles / (2 * 4 * 5);
}

TEST(FuseReductions, SkipsExactlyTheTilesThatAMaskRulesOut) {
  const std::pair<const char*, int> masks[] = {
      {"T.if_then_else(j <= i, S[i, j], -$inf)", 20},
      {"T.Select(j > i, -$inf, S[i, j]) * 0.5", 20},
      {"S[i, j] + T.if_then_else(j <= i, 0.0, -$inf)", 20},
      {"T.if_then_else(j <= i and i - j < 3, S[i, j], -$inf)", 11},
      {"T.if_then_else(j <= i and (j < 1 or i - j < 3), S[i, j], -$inf)", 16},
      {"T.if_then_else(i // 8 == j // 8, S[i, j], -$inf)", 16},
      {"T.if_then_else(j <= i, S[i, j], -1e9)", 20},
      {"T.if_then_else(j <= i and i - j < 3, S[i, j], -1e9)", 11},
      {"T.if_then_else(j <= i and (j < 1 or i - j < 3), S[i, j], -1e9)", 16},
      {"T.if_then_else(j == i and i != 9, S[i, j], -1e9)", 11},
      // The first row is wholly masked, and so is the mean of all of V.
      {"T.if_then_else(j < i, S[i, j], -1e9)", 23},
      // A score might outweigh this one.
      {"S[i, j] + T.if_then_else(j <= i, 0.0, -1e9)", 32}};
  for (const auto& [masked, tiles] : masks) {
    SCOPED_TRACE(masked);
    const Function function = masked_attention(masked);
    fused_both_ways(function, kOverScores);
    EXPECT_EQ(tiles_taken(function, fusing(kOverScores, 1)), tiles);
  }
  const Function causal = masked_attention(masks[0].first);
  EXPECT_EQ(tiles_taken(causal, fusing(kOverScores, 3)), 20);
  EXPECT_EQ(tiles_taken(causal, fusing(kOverScores + ", skip=False", 1)), 32);
}

TEST(FuseReductions, SkipsTilesPastALengthFromData) {
  const Function function =
      masked_attention("T.if_then_else(j < Len[0], S[i, j], -$inf)", " Len[1]:int32");
  fused_both_ways(function, kOverScores);
  for (const int parts : {1, 3}) {
    EXPECT_EQ(tiles_taken(function, fusing(kOverScores, parts), 5), 16);
    EXPECT_EQ(tiles_taken(function, fusing(kOverScores, parts), 1000), 32);
    EXPECT_EQ(tiles_taken(function, fusing(kOverScores, parts), -3), 0);
  }
}

TEST(FuseReductions, ALengthMayBeAnyFunctionOfData) {
  const Function function =
      masked_attention("T.if_then_else(j < Len[0] % 100 + 1, S[i, j], -$inf)", " Len[1]:int32");
  EXPECT_EQ(tiles_taken(function, fusing(kOverScores, 1), 704), 16);
}

TEST(FuseReductions, SkippingLosesOnlyTheNanOfAMaskedValue) {
  const Function function = masked_attention("T.if_then_else(j <= i, S[i, j], -$inf)");
  const auto values = [](int64_t j, int64_t) { return j == 9 ? kInfinite : 1.0; };
  expect_same_on(function, kOverScores + ", skip=False", values);
  const Function fused = scheduled(function, fusing(kOverScores, 1)).function();
  const Tensor out = run_with_rows(fused, {{"m", 12}, {"n", 11}}, values)["O"];
  for (int64_t at = 0; at < 8 * 3; ++at) EXPECT_NEAR(out.get(at).as_float(), 1, 1e-5);
  EXPECT_EQ(out.get(10 * 3).as_float(), kInfinite);
}

TEST(FuseReductions, RefusesWhereThereIsNoRepair) {
  const std::pair<const char*, const char*> terms[] = {
      {"+= j:n | T.tanh(X[i, j] - M[i])", "does not factor"},
      {"+= j:n | T.exp(W[i, j] - M[i])", "is not of the distance"},
      {"+= j:n | T.exp(X[i, j] * M[i])", "is not of the distance"},
      {"+= j:n | T.exp(M[i] - X[i, j])", "does not bound it"},
      {"+= j:n | T.Select(X[i, j] > M[i] - 1.0, X[i, j], 0.0)", "chooses by both"},
      {"+= j:n | (W[i, j] - M[i]) * W[i, j]", "may cancel"},
      {"+= j:n | X[i, j] / M[i] * (X[i, j] / M[i])", "could overflow"},
      {"+= j:n | T.Cast('float32', T.Cast('float8_e4m3fn', X[i, j] / M[i]))", "storage type"},
      {"max= j:n | W[i, j] * M[i]", "only a sum"}};
  for (const auto& [term, cause] : terms) {
    const Function function =
        staged("X[m,n] W[m,n]", {kRowSoftmax[0], fmt::format("Y[i:m] {}", term)});
    EXPECT_TRUE(refused(function, fusing(R"("Y", ["M"], [2, 4])", 1),
                        {"finds no repair for block \"Y\"", cause}));
  }
}

TEST(FuseReductions, RefusesWhereAnotherBlockNeedsAValueThatWouldMove) {
  const auto with = [](const Stages& before, const Stages& between) {
    return staged("V[n,3] Q[m,5] K[n,5]", Stages{"X[i:m,j:n] += d:5 | Q[i, d] * K[j, d]"} + before +
                                              kRowSoftmax + between + kWeighing);
  };
  const std::string step = fusing(R"("O", ["X"], [2, None, 4])", 1);
  const Function shown = with({}, {"!Z[i:m,j:n] = E[i, j]"});
  EXPECT_TRUE(refused(shown, step, {"X only a tile at a time", "block \"E\" needs it"}));
  fused_both_ways(shown, kOverSoftmax);
  fused_both_ways(with({}, {"!Z[i:m] = M[i] + T.log(L[i])"}), R"("O", ["X"], [2, 2, 4])");
  EXPECT_TRUE(refused(with({"K[j:n,d:5] = 0.0"}, {}), step, {"read K on the other side"}));
  EXPECT_TRUE(refused(with({}, {"!O[i:m,e:3] = L[i]"}), fusing(R"("O_", ["X"], [2, None, 4])", 1),
                      {"only with the pass", "block \"O\" needs it"}));
  EXPECT_TRUE(
      refused(staged("X[m,n]", {"!" + kRowSoftmax[0], "Y[i:m] += j:n | X[i, j] / M[i // 2]"}),
              fusing(R"("Y", ["M"], [2, 4])", 1), {"only the part of M"}));
}

TEST(FuseReductions, RefusesBlocksThatFormNoChain) {
  const std::string step = fusing(R"("Y", ["M"], [2, 4])", 1);
  const auto after = [](const std::string& first, const std::string& term) {
    return staged("X[m,n]", {first, "Y[i:m] += j:n | " + term});
  };
  EXPECT_TRUE(refused(after(kRowSoftmax[0], "X[i, j]"), step, {"to feed block \"Y\""}));
  EXPECT_TRUE(refused(after("M[j:n] max= i:m | X[i, j]", "X[i, j] / M[j]"), step,
                      {"finds no reduction that block \"Y\" depends on"}));
  EXPECT_TRUE(refused(after("M[i:m] max= j:n//2 | X[i, j]", "X[i, j] / M[i]"), step,
                      {"one iterator of extent n"}));
  const Function plain = after(kRowSoftmax[0], "X[i, j] / M[i]");
  EXPECT_TRUE(
      refused(plain, "sch.split(sch.get_loops(\"M\")[1], [None, 2])\n" + step, {"to stand alone"}));
  for (const char* wrong : {"[2]", "[2, None]", "[0, 4]", "[2, 4], parts=0"}) {
    EXPECT_TRUE(refused(plain, fmt::format(R"(sch.fuse_reductions("Y", ["M"], {}))", wrong), {},
                        ErrorCode::invalid_argument));
  }
}

}  // namespace
}  // namespace loopwright
