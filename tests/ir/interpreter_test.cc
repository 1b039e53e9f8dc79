#include "ir/interpreter.h"

#include <gmock/gmock.h>

#include <array>
#include <limits>

#include "ir/builder.h"
#include "ir/interpreter/evaluate.h"
#include "support/errors.h"
#include "support/run.h"

namespace loopwright {
namespace {

using testing::ElementsAre;

testing::AssertionResult faults(FunctionBuilder& f, std::initializer_list<std::string_view> parts) {
  return throws([&] { run_seeded(f.build()); }, ErrorCode::fault, parts);
}

TEST(Interpreter, FastPathsAgreeWithTheReferenceArithmetic) {
  const auto check = [](Op op, Scalar x, Scalar y) {
    const Scalar expected = evaluate_op(op, std::array{x, y});
    const DType stored = expected.dtype() == DType::index ? i64 : expected.dtype();
    FunctionBuilder f("op");
    auto a = f.let("a", Expr(x));
    auto b = f.let("b", Expr(y));
    f.result(f.compute("R", {}, [&] { return cast(stored, make_op(op, {a, b})); }));
    const Scalar actual = interpret(f.build(), {})[0].get(0);
    EXPECT_EQ(to_string(actual), to_string(expected))
        << op_info(op).name << " " << to_string(x) << " " << to_string(y);
  };
  const std::array<int64_t, 6> integers = {-7, -1, 0, 3, 8, std::numeric_limits<int64_t>::min()};
  for (const Op op : {Op::add, Op::sub, Op::mul, Op::floordiv, Op::floormod, Op::min, Op::max,
                      Op::eq, Op::lt, Op::le, Op::ge}) {
    for (const int64_t x : integers) {
      for (const int64_t y : integers) {
        check(op, Scalar::from_int(DType::index, x), Scalar::from_int(DType::index, y));
      }
    }
  }
  const std::array floats = {-0.0, 1.0000001, 3e-41, 3e38, std::numeric_limits<double>::infinity()};
  for (const Op op : {Op::add, Op::sub, Op::mul}) {
    for (const double x : floats) {
      for (const double y : floats)
        check(op, Scalar::from_float(f32, x), Scalar::from_float(f32, y));
    }
  }
}

TEST(Interpreter, ReportsAnAccessOutOfBoundsWithItsPlace) {
  FunctionBuilder f("shift");
  auto a = f.input("A", f32, {3, 4});
  f.compute("B", {3, 4}, [&](Expr i, Expr j) { return a(i, i + j) * 2; });
  EXPECT_TRUE(faults(f, {"read of A[1, 4] is out of bounds", "[3, 4]", "block \"B\"", "(i=1, j=3)",
                         "interpreter_test.cc:"}));
}

TEST(Interpreter, OnlySelectEvaluatesBothBranches) {
  for (const Op op : {Op::if_then_else, Op::select}) {
    FunctionBuilder f("pad");
    auto a = f.input("A", f32, {3});
    f.compute("B", {4}, [&](Expr i) { return apply_op(op, {i < 3 && a(i) < 2, a(i), 0.0}); });
    EXPECT_EQ(static_cast<bool>(faults(f, {"A[3]"})), op == Op::select);
  }
}

TEST(Interpreter, ACopyOfAnUnwrittenElementIsUnwritten) {
  FunctionBuilder f("partial");
  auto out = f.output("Out", f32, {});
  auto t = f.temporary("T", f32, {2});
  f.store(t, {0}, 1.0);
  auto cache = f.copy("Cache", t);
  f.compute("Padded", {3}, [&](Expr i) { return if_then_else(i < 2, t(i), 0.0); });
  f.store(out, {}, cache(0));
  EXPECT_EQ(run_seeded(f.build())["Out"].at<float>(), 1);
  f.store(out, {}, cache(1));
  EXPECT_TRUE(faults(f, {"Cache[1]", "uninitialized"}));
}

TEST(Interpreter, ATemporaryInALoopStartsUnwrittenEachTime) {
  FunctionBuilder f("stale");
  auto out = f.output("Out", i8, {2});
  f.loop("i", 2, [&](Expr i) {
    auto t = f.temporary("T", i8, {});
    f.when(i == 0, [&] { f.store(t, {}, 1); });
    f.store(out, {i}, t() + 1);
  });
  EXPECT_TRUE(faults(f, {"T[]", "uninitialized", "(i=1)"}));
}

TEST(Interpreter, ReportsABindingOutsideItsDomain) {
  FunctionBuilder f("domain");
  f.loop("i", 6, [&](Expr i) {
    f.block("B", [&](BlockBuilder& block) {
      block.where(i != 4);
      block.spatial("vi", 4, i);
    });
  });
  EXPECT_TRUE(faults(f, {"vi is bound to 5", "[0, 4)", "(i=5)"}));
}

TEST(Interpreter, AWindowMayHangOverTheEdgeButNotBeUsedThere) {
  FunctionBuilder f("window");
  auto view = f.slice("V", f.input("A", f32, {2, 5}), {Slice::at(0), {3, 4}});
  f.store(view, {1}, 7.0);
  EXPECT_EQ(run_seeded(f.build())["A"].at<float>(0, 4), 7);
  f.store(view, {2}, 7.0);
  EXPECT_TRUE(faults(f, {"write of V[2] is out of bounds"}));
}

TEST(Interpreter, CatchesAUseAfterFreeThroughAView) {
  const Buffer t("T", f32, {4});
  const Buffer view("V", u8, {16});
  const Function function = Function{.name = "late"}.with_body(
      {Alloc{t, Storage::host}, View{view, t, {}, 0}, Free{t}, store(view, {3}, 1)});
  EXPECT_TRUE(throws([&] { interpret(function, {}); }, ErrorCode::fault, {"V[3]", "after free"}));
}

TEST(Interpreter, AVectorStoreReadsEveryLaneFirst) {
  FunctionBuilder f("vectors");
  auto a = f.input("A", i32, {5});
  auto bytes = f.output("Bytes", u8, {8});
  f.store(a, {ramp(1, 1, 4)}, a(ramp(0, 1, 4)));
  auto doubled = f.let("doubled", a(ramp(4, -2, 2)) * 2);
  f.store(bytes, {ramp(0, 1, 8)}, make_op(Op::reinterpret, {u8, 8}, std::array<Expr, 1>{doubled}));
  const Tensor numbers = Tensor::of<int>({5}, {1, 2, 3, 200, 5});
  const Tensor raw = Tensor::zeros(u8, {8});
  interpret(f.build(), {{numbers, raw}});
  EXPECT_THAT(numbers.to_vector<int>(), ElementsAre(1, 1, 2, 3, 200));
  EXPECT_THAT(raw.to_vector<uint8_t>(), ElementsAre(144, 1, 0, 0, 4, 0, 0, 0));
}

TEST(Interpreter, ALaunchIsNestedLoopsAndABarrierIsUnsupported) {
  FunctionBuilder f("kernel");
  auto out = f.output("Out", i32, {6});
  const Var b("b");
  const Var t("t");
  f.append(Launch{"fill",
                  {{Thread::block_x, b, 2}, {Thread::thread_x, t, 3}},
                  {store(out, {b * 3 + t}, b * 10 + t)}});
  EXPECT_THAT(run_seeded(f.build())["Out"].to_vector<int>(), ElementsAre(0, 1, 2, 10, 11, 12));
  f.append(Evaluate{call_intrinsic(DType::none, "sync_threads")});
  EXPECT_TRUE(throws([&] { run_seeded(f.build()); }, ErrorCode::unsupported, {"sync_threads"}));
}

TEST(Interpreter, AnExternCallWritesItsDeclaredRegion) {
  FunctionBuilder f("extern");
  auto t = f.temporary("T", f32, {2, 2});
  f.block("fill", [&](BlockBuilder& block) {
    block.reads({});
    block.writes({{t, {{1, 1}, {0, 2}}}});
    f.call("fill", {pointer_to(t, 2), 2, 1.5});
  });
  f.result(f.compute("Row", {2}, [&](Expr j) { return t(1, j) + j; }));
  const InterpreterOptions options{.call_extern = [](const ExternCall& call) {
    std::fill_n(static_cast<float*>(call.arguments[0].as_pointer()), call.arguments[1].as_int(),
                static_cast<float>(call.arguments[2].as_float()));
    return Scalar();
  }};
  EXPECT_THAT(run_seeded(f.build(), {}, options)["Row"].to_vector<float>(), ElementsAre(1.5, 2.5));
  EXPECT_TRUE(throws([&] { run_seeded(f.build()); }, ErrorCode::invalid_argument, {"fill"}));
  f.compute("Other", {2}, [&](Expr j) { return t(0, j) + 1; });
  EXPECT_TRUE(throws([&] { run_seeded(f.build(), {}, options); }, ErrorCode::fault, {"T[0, 0]"}));
}

TEST(Interpreter, AReturnedViewOfAParameterSharesItsElements) {
  FunctionBuilder f("alias");
  f.result(f.transpose("V", f.input("A", f32, {2, 3})));
  Tensor input = Tensor::of<float>({2, 3}, {0, 1, 2, 3, 4, 5});
  const Tensor result = interpret(f.build(), {{input}})[0];
  EXPECT_EQ(result.raw_data(), input.raw_data());
  input = {};
  EXPECT_THAT(result.to_vector<float>(), ElementsAre(0, 3, 1, 4, 2, 5));
}

TEST(Interpreter, ChecksItsArguments) {
  FunctionBuilder f("signature");
  auto n = f.size("n");
  f.input("A", f32, {2 * n + 1});
  const auto rejects = [&](const ParamValue& value, std::string_view cause) {
    return throws([&] { interpret(f.build(), {&value, 1}); }, ErrorCode::invalid_argument, {cause});
  };
  EXPECT_NO_THROW(interpret(f.build(), {{Tensor::zeros(f32, {5})}}));
  EXPECT_TRUE(rejects(Tensor::zeros(f32, {4}), "A must have the shape [3]"));
  EXPECT_TRUE(rejects(Tensor::zeros(f32, {0}), "size n would be -1"));
  EXPECT_TRUE(rejects(Tensor::zeros(f64, {5}), "A must be float32"));
  EXPECT_TRUE(rejects(Tensor::zeros(f32, {5}).view({3}, {2}), "strides"));
  EXPECT_TRUE(rejects(Scalar(), "A must be a tensor"));
}

TEST(SameResults, NoticesAParallelLoopThatDependsOnItsOrder) {
  const auto scan = [](LoopKind kind) {
    FunctionBuilder f("scan");
    auto a = f.input("A", f32, {5});
    f.loop("i", 4, [&](Expr i) { f.store(a, {i}, a(i) + a(i - 1)); }, {.min = 1, .kind = kind});
    return f.build();
  };
  EXPECT_TRUE(same_results(scan(LoopKind::serial), scan(LoopKind::unrolled)));
  EXPECT_FALSE(same_results(scan(LoopKind::serial), scan(LoopKind::parallel)));
}

}  // namespace
}  // namespace loopwright
