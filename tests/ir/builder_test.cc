#include "ir/builder.h"

#include <gmock/gmock.h>

#include <limits>

#include "ir/equal.h"
#include "support/errors.h"
#include "support/run.h"

namespace loopwright {
namespace {

using testing::ElementsAre;

Function matmul() {
  FunctionBuilder f("matmul");
  auto n = f.size("n");
  auto m = f.size("m");
  auto a = f.input("A", f32, {n, m});
  auto b = f.input("B", f32, {m, 3});
  auto k = reduce_axis("k", m);
  f.output(f.compute("C", {n, 3}, [&](Expr i, Expr j) { return sum(a(i, k) * b(k, j), k); }));
  return f.build();
}

/// The results of a function whose one parameter holds 0, 1, 2 and so on.
std::vector<int> on_counting_input(FunctionBuilder& f, const Tensor::Shape& shape) {
  const Tensor input = Tensor::empty(i32, shape);
  for (int64_t at = 0; at < input.size(); ++at) input.set(at, Scalar::from_int(i32, at));
  return interpret(f.build(), {{input}}).at(0).to_vector<int>();
}

TEST(Builder, MatmulAgreesWithPlainLoops) {
  for (const int64_t m : {0, 1, 7}) {
    const Outputs out = run_seeded(matmul(), {{"n", 5}, {"m", m}});
    for (int at = 0; at < 15; ++at) {
      float expected = 0;
      for (int k = 0; k < m; ++k) {
        expected += out["A"].at<float>(at / 3, k) * out["B"].at<float>(k, at % 3);
      }
      EXPECT_EQ(out["C"].at<float>(at / 3, at % 3), expected);
    }
  }
}

TEST(Builder, ExplicitLoopsAndBlocksGiveWhatComputeGives) {
  FunctionBuilder f("by_hand");
  auto m = f.size("m");
  auto n = f.size("n");
  auto a = f.input("A", f32, {n, m});
  auto b = f.input("B", f32, {m, 3});
  auto c = f.output("C", f32, {n, 3});
  f.grid({n, 3, m}, [&](Expr i, Expr j, Expr k) {
    f.block("C", [&](BlockBuilder& block) {
      auto vi = block.spatial("vi", n, i);
      auto vj = block.spatial("vj", 3, j);
      auto vk = block.reduce("vk", m, k);
      block.init([&] { f.store(c, {vi, vj}, 0); });
      f.store(c, {vi, vj}, c(vi, vj) + a(vi, vk) * b(vk, vj));
    });
  });
  const auto difference = find_difference(f.build(), matmul());
  EXPECT_FALSE(difference) << to_string(*difference);
}

TEST(Builder, ReductionsOfEveryKind) {
  FunctionBuilder f("reductions");
  auto a = f.input("A", i32, {2, 3});
  auto r = reduce_axis("r", 2);
  auto c = reduce_axis("c", 3);
  auto none = reduce_axis("none", 0);
  f.result(f.compute("total", {}, [&] { return sum(a(r, c), r, c); }));
  f.result(f.compute("product", {2}, [&](Expr i) { return product(a(i, c), c); }));
  f.result(f.compute("least", {3}, [&](Expr j) { return reduce_min(a(r, j), r); }));
  f.result(f.compute("empty", {}, [&] { return reduce_max(cast(f32, a(0, none)), none); }));
  f.result(f.compute("count", {}, [&] { return sum(a(r, c) > 0, r, c); }));
  f.result(f.compute("before", {3}, [&](Expr j) {
    auto k = reduce_axis("k", j);
    return sum(a(0, k), k);
  }));
  const auto results = interpret(f.build(), {{Tensor::of<int>({2, 3}, {1, 2, 3, -4, 5, 6})}});
  EXPECT_EQ(results[0].at<int>(), 13);
  EXPECT_THAT(results[1].to_vector<int>(), ElementsAre(6, -120));
  EXPECT_THAT(results[2].to_vector<int>(), ElementsAre(-4, 2, 3));
  EXPECT_EQ(results[3].at<float>(), -std::numeric_limits<float>::infinity());
  EXPECT_EQ(results[4].at<int>(), 5);
  EXPECT_THAT(results[5].to_vector<int>(), ElementsAre(0, 1, 3));
}

TEST(Builder, LetsBranchesScalarsAndFacts) {
  FunctionBuilder f("mixed");
  auto n = f.scalar("n", DType::index);
  auto scale = f.scalar("scale", f32);
  f.assume(n % 2 == 0);
  auto y = f.temporary("Y", f32, {n});
  f.loop("i", n, [&](Expr i) {
    auto x = f.let("x", scale * i);
    f.when(
        i % 2 == 0, [&] { f.store(y, {i}, x); }, [&] { f.store(y, {i}, -x); });
  });
  f.result(y);
  const auto run = [&](int size) {
    return interpret(f.build(), {{Scalar::from_int(i32, size), Scalar::from_float(f64, 0.5)}});
  };
  EXPECT_THAT(run(4)[0].to_vector<float>(), ElementsAre(0, -0.5, 1, -1.5));
  EXPECT_TRUE(throws([&] { run(3); }, ErrorCode::invalid_argument, {"n % 2 == 0", "n = 3"}));
}

TEST(Builder, MistakesNameTheirCause) {
  FunctionBuilder f("wrong");
  auto a = f.input("A", f32, {4, 4});
  EXPECT_TRUE(throws(
      [&] {
        f.compute("B", {4, 4}, [&](Expr i) { return a(i, i); });
      },
      ErrorCode::invalid_argument, {"B has 2 dimensions", "takes 1"}));
  EXPECT_TRUE(throws([&] { f.loop("i", 4, [&](Expr i) { f.store(a, {i}, 0); }); },
                     ErrorCode::invalid_program, {"A has rank 2", "builder_test.cc:"}));
  EXPECT_TRUE(throws([&] { f.output(a); }, ErrorCode::invalid_argument, {"temporary"}));
  EXPECT_TRUE(f.build().body().empty());
  auto k = reduce_axis("k", 4);
  f.compute("C", {4}, [&](Expr i) { return a(i, k); });
  EXPECT_TRUE(throws([&] { f.build(); }, ErrorCode::invalid_program, {"k is used", "block \"C\""}));
}

TEST(BuilderViews, ViewsOfViews) {
  FunctionBuilder f("views");
  auto a = f.input("A", i32, {24});
  auto cube = f.expand("cube", a, 0, {2, 3, 4});
  auto plane = f.slice("plane", cube, {Slice::at(1), {1, 2}, {0, 4}});
  auto odd = f.slice("odd", f.collapse("row", plane, 0, 1), {{1, 4, 2}});
  f.result(f.transpose("turned", f.reshape("square", odd, {2, 2})));
  EXPECT_THAT(on_counting_input(f, {24}), ElementsAre(17, 21, 19, 23));
}

TEST(BuilderViews, ASliceDropsTheDimensionThatItIsToldTo) {
  FunctionBuilder f("drop");
  auto view = f.slice("V", f.input("A", i32, {2, 3, 2}), {{1, 1}, {0, 3}, Slice::at(1)});
  f.result(f.compute("B", {3}, [&](Expr j) { return view(0, j); }));
  EXPECT_THAT(on_counting_input(f, {2, 3, 2}), ElementsAre(7, 9, 11));
}

TEST(BuilderViews, AReshapeThatStridesCannotExpressSuggestsCopy) {
  FunctionBuilder f("flatten");
  auto n = f.size("n");
  auto turned = f.transpose("T", f.input("A", i32, {n, 3}));
  EXPECT_TRUE(throws([&] { f.reshape("F", turned, {3 * n}); }, ErrorCode::invalid_argument,
                     {"strides cannot express", "copy"}));
  EXPECT_TRUE(throws([&] { f.reshape("F", turned, {n}); }, ErrorCode::invalid_argument,
                     {"as many elements"}));
  f.result(f.reshape("F", f.copy("dense", turned), {n * 3}));
  EXPECT_THAT(on_counting_input(f, {2, 3}), ElementsAre(0, 3, 1, 4, 2, 5));
}

}  // namespace
}  // namespace loopwright
