// `auto` decides from what a program does, however it is spelled.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "auto/auto_schedule.h"
#include "codegen/arguments.h"
#include "codegen/reference.h"
#include "ir/builder.h"
#include "ir/text.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr CpuMachine kSixteenRegisters = {.vector_bytes = 32, .vector_registers = 16, .threads = 2};

/// Checks the scheduled function against the unscheduled one, and returns the explanation.
std::string checked_plan(const Function& function) {
  Schedule schedule(function);
  const std::string plan = to_text(auto_schedule(schedule, kSixteenRegisters));
  const Kernel kernel = compile(schedule.function(), Target::cpu().with_vector_bytes(32));
  EXPECT_NO_THROW(Reference(function, make_arguments(function)).check(kernel)) << plan;
  return plan;
}

/// A function of those parameters whose last, Y, is given by `body`.
Function with_params(const std::string& params, const std::string& body) {
  return parse_function("@T.prim_func\ndef f(" + params + "):" + body);
}

Function product(const std::string& inputs, const std::string& term, int rows = 37) {
  const std::string m = std::to_string(rows);
  return with_params(inputs + ", Y: T.Buffer((" + m + ", 48))", R"(
    for i, j in T.grid()" + m + R"(, 48):
        total = T.alloc_buffer((1,))
        total[0] = 0.0
        for k in range(64):
            total[0] = total[0] + )" + term + R"(
        Y[i, j] = T.max(total[0], 0.0)
)");
}

TEST(Spellings, OfAProductAllGetATile) {
  const std::pair<const char*, const char*> spellings[] = {
      {"X: T.Buffer((37, 64)), W: T.Buffer((48, 64))", "X[i, k] * W[j, k]"},
      {"X: T.Buffer((48, 64))", "X[i, k] * X[j, k]"},
      {"X: T.Buffer((37, 64)), W: T.Buffer((3, 4, 16, 16))",
       "X[i, k] * W[j // 16, k // 16, j % 16, k % 16]"},
      {R"(X: T.Buffer((256, 64)), R: T.Buffer((37,), "uint8"), W: T.Buffer((64, 48)))",
       "X[R[i], k] * W[k, j]"},
      {"X: T.Buffer((37, 64)), W: T.Buffer((48, 64)), S: T.Buffer((48,))",
       "X[i, k] * W[j, k] * S[j]"},
      {R"(X: T.Buffer((37, 64)), W: T.Buffer((48, 32), "uint8"), S: T.Buffer((48, 2)))",
       "X[i, k] * (T.Cast('float32', W[j, k // 2] >> T.Cast('uint8', k % 2 * 4) & T.uint8(15))"
       " * S[j, k // 32])"}};
  for (const auto& [inputs, term] : spellings) {
    const std::string plan = checked_plan(product(inputs, term));
    EXPECT_THAT(plan, HasSubstr("\n  a tile of")) << term;
    EXPECT_THAT(plan, Not(HasSubstr("gave up a tile"))) << term;
  }
}

TEST(Spellings, FewRowsReadTheWeightsAsTheyLie) {
  const std::string plan =
      checked_plan(product("X: T.Buffer((3, 64)), W: T.Buffer((48, 64))", "X[i, k] * W[j, k]", 3));
  EXPECT_THAT(plan, HasSubstr("with vectors along vk"));
  EXPECT_THAT(plan, Not(HasSubstr("packing")));
}

TEST(Spellings, BytesAreMultipliedInPairs) {
  for (const char* rows : {"2", "23"}) {
    const std::string m = rows;
    const Function function = with_params(
        "X: T.Buffer((" + m + R"(, 66), "uint8"), W: T.Buffer((70, 66), "int8"), Y: T.Buffer(()" +
            m + R"(, 70), "int32"))",
        "\n    for i, j, k in T.grid(" + m + R"(, 70, 66):
        Y[i, j] += (T.Cast("int32", X[i, k]) - 3) * T.Cast("int32", W[j, k])
)");
    EXPECT_THAT(checked_plan(function), HasSubstr("steps to an instruction")) << rows;
  }
}

TEST(Spellings, WorkThatRepeatsAlongAnAxisIsDoneOnce) {
  const Function rotated = with_params("X: T.Buffer((9, 5, 24)), Y: T.Buffer((9, 5, 24))", R"(
    for s, h, d in T.grid(9, 5, 24):
        Y[s, h, d] = X[s, h, d] * T.cos(T.Cast("float32", s) / T.exp(T.Cast("float32", d)))
)");
  EXPECT_THAT(checked_plan(rotated), HasSubstr("computing T.cos("));
}

TEST(Spellings, ClampedAndResampledStagesShareTiles) {
  const Function pipeline = with_params("X: T.Buffer((300, 700)), Y: T.Buffer((300, 700))", R"(
    half = T.alloc_buffer((150, 700))
    for y, x in T.grid(150, 700):
        half[y, x] = T.tanh(X[2 * y, x] + X[T.min(2 * y + 2, 299), T.max(x - 1, 0)])
    for y, x in T.grid(300, 700):
        Y[y, x] = half[y // 2, x] - half[T.max(y // 2 - 1, 0), T.min(x + 1, 699)] + half[y // 2, T.max(x - 1, 0)]
)");
  EXPECT_THAT(checked_plan(pipeline), HasSubstr("computing it for each tile of block Y"));
}

Function dense_of_constants(DType weights) {
  FunctionBuilder f("dense");
  const Buffer x = f.input("X", f32, {13, 40});
  const Buffer all = f.constant(Constant::copy_of("W", Tensor::random(weights, {2, 50, 40}, 1)));
  const Buffer w = f.slice("second", all, {Slice::at(1), {0, 50}, {0, 40}});
  const ReduceAxis k = reduce_axis("k", 40);
  f.output(f.compute("Y", {13, 50},
                     [&](Expr i, Expr j) { return sum(x(i, k) * cast(f32, w(j, k)), k); }));
  return f.build();
}

TEST(Constants, ArePackedWhenTheFunctionIsCompiled) {
  for (const DType type : {f32, f16, i8}) {
    const Function function = dense_of_constants(type);
    EXPECT_THAT(checked_plan(function), HasSubstr("when it is compiled"));
    Schedule schedule(function);
    auto_schedule(schedule, kSixteenRegisters);
    // The generated code takes the pack, and never sees the weights.
    EXPECT_THAT(emit(schedule.function(), Target::cpu()), Not(testing::ContainsRegex("\\bW\\b")));
  }
}

TEST(Constants, WhatFollowsFromThemIsComputedOnceAndPrefetched) {
  FunctionBuilder f("dense");
  const Buffer x = f.input("X", f32, {24, 400});
  const Buffer w = f.constant(Constant::copy_of("W", Tensor::random(f32, {401, 480}, 1)));
  const Buffer v = f.constant(Constant::copy_of("V", Tensor::random(f32, {480}, 2)));
  const Buffer mixed =
      f.compute("M", {400, 480}, [&](Expr k, Expr j) { return w(k, j) - w(k + 1, j); });
  const Buffer gain = f.compute("G", {480}, [&](Expr j) { return rsqrt(abs(v(j)) + 1); });
  const ReduceAxis k = reduce_axis("k", 400);
  const Buffer sums =
      f.compute("S", {24, 480}, [&](Expr i, Expr j) { return sum(x(i, k) * mixed(k, j), k); });
  f.output(f.compute("Y", {24, 480}, [&](Expr i, Expr j) { return tanh(sums(i, j) * gain(j)); }));
  EXPECT_THAT(checked_plan(f.build()),
              testing::ContainsRegex("packing M[^\n]* when it is compiled"));
  Schedule schedule(f.build());
  auto_schedule(schedule, kSixteenRegisters);
  const std::string source = emit(schedule.function(), Target::cpu().with_vector_bytes(32));
  EXPECT_THAT(source, Not(testing::ContainsRegex("\\b[WVM]\\b|sqrt")));
  EXPECT_THAT(source, testing::ContainsRegex("prefetch[^;]*&M_global"));
  // Else GCC spills a sum in the loop, for the sake of the epilogue.
  EXPECT_THAT(source, HasSubstr("= lw_parked"));
}

TEST(Spellings, APackMayGetTheNameOfALaterBlock) {
  FunctionBuilder f("dense");
  const Buffer x = f.input("X", f32, {24, 64});
  const Buffer w = f.input("W", f32, {48, 64});
  const ReduceAxis k = reduce_axis("k", 64);
  f.output(f.compute("Y", {24, 48}, [&](Expr i, Expr j) { return sum(x(i, k) * w(j, k), k); }));
  f.output(f.compute("W_global", {48, 64}, [&](Expr j, Expr c) { return w(j, c) + 1; }));
  EXPECT_THAT(checked_plan(f.build()), HasSubstr("packing W"));
}

TEST(Constants, WhatACallChangesIsNotComputedAhead) {
  const Function function = parse_function(R"(
W = T.allocate_const([1.0, 2.0, 3.0], "float32", [3])
@T.prim_func
def f(X: T.Buffer((3,)), Y: T.Buffer((3,))):
    fixed = T.alloc_buffer((3,))
    changed = T.alloc_buffer((3,))
    follows = T.alloc_buffer((3,))
    twice = T.alloc_buffer((3,))
    for i in range(3):
        fixed[i] = W[i] * 2.0
    for i in range(3):
        changed[i] = fixed[i] + 1.0
    for i in range(3):
        follows[i] = changed[i] * W[i]
    for i in range(3):
        changed[i] = changed[i] + X[i]
    for i in range(3):
        twice[i] = W[i]
    for i in range(3):
        Y[i] = twice[i] + changed[i] + follows[i]
    for i in range(3):
        twice[i] = W[2 - i] * 100.0
    for i in range(3):
        Y[i] = Y[i] + twice[i]
)");
  const Kernel kernel = compile(function, Target::cpu());
  const Tensor y = Tensor::zeros(f32, {3});
  for (int call = 0; call < 2; ++call) {
    kernel(Tensor::of<float>({3}, {10, 20, 30}), y);
    EXPECT_THAT(y.to_vector<float>(), testing::ElementsAre(317, 237, 161));
  }
  EXPECT_THAT(emit(function, Target::cpu()), Not(HasSubstr("2.0f")));
}

}  // namespace
}  // namespace loopwright
