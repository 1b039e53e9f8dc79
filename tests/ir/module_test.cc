#include "ir/module.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "ir/builder.h"
#include "ir/equal.h"
#include "ir/json.h"
#include "runtime/npy.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "support/errors.h"
#include "support/modules.h"
#include "support/run.h"

namespace loopwright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr ErrorCode kMalformed = ErrorCode::invalid_program;

void expect_module_round_trips(const Function& function) {
  for (const Function& read :
       {parse_function(to_text(function)), function_from_json(to_json(function))}) {
    const std::optional<Difference> difference = find_difference(function, read);
    EXPECT_FALSE(difference) << to_string(*difference) << "\n" << to_text(function);
  }
  const std::string text = to_text(function);
  EXPECT_EQ(to_text(parse_function(text)), text);
}

/// Y = X * K, for a constant K of four elements.
Function scaled_by(const Constant& constant, std::string name = "scaled") {
  FunctionBuilder f(std::move(name));
  const Buffer x = f.input("X", f32, {4});
  const Buffer k = f.constant(constant);
  f.output(f.compute("Y", {4}, [&](const Expr& i) { return x(i) * k(i); }));
  return f.build();
}

Function calling_both(const Function& first, const Function& second) {
  FunctionBuilder f("both");
  const Buffer x = f.input("X", f32, {4});
  const Buffer y = f.output("Y", f32, {4});
  const Buffer between = f.temporary("H", f32, {4});
  f.call(first, {x, between});
  f.call(second, {between, y});
  return f.build();
}

std::vector<float> of_ones(const Function& function) {
  const Tensor y = Tensor::zeros(f32, {4});
  interpret(function, {Tensor::of<float>({4}, {1, 1, 1, 1}), y});
  return y.to_vector<float>();
}

TEST(Constants, HeldElementsRoundTripInEveryType) {
  for (const DType type : {boolean, i8, i64, u64, f16, bf16, f32, f64}) {
    const Tensor data = Tensor::random(type, {2, 3}, 7);
    data.set(0, Scalar::highest(type));
    data.set(1, Scalar::lowest(type));
    if (is_float(type)) {
      data.set(2, Scalar::from_float(type, -0.0));
      data.set(3, Scalar::from_float(type, std::nan("")));
      data.set(4, Scalar::from_float(type, -HUGE_VAL));
    }
    FunctionBuilder f("main");
    f.copy_into(f.output("Y", type, {2, 3}), f.constant(Constant::copy_of("Y", data)));
    f.constant(Constant::copy_of("none", Tensor::zeros(type, {0})));
    f.constant(Constant::copy_of("one", Tensor::zeros(type, {})));
    expect_module_round_trips(f.build());
  }
}

TEST(Constants, AreReadAsTvmSpellsThem) {
  const Function function = parse_function(R"(
@T.prim_func
def main(X: T.Buffer((4,), "float32"), Y: T.Buffer((4,), "float32")):
    K_data = T.allocate_const([1, 2, 3, 4], "float32", [4])
    K = T.Buffer((2, 2), "float32", data=K_data)
    with T.allocate_const([10], "int32", [1]) as B_data:
        B = T.decl_buffer((1,), "int32", data=B_data)
        for i in range(4):
            Y[i] = X[i] * K[i % 2, i // 2] + B[0]
)");
  EXPECT_THAT(of_ones(function), ElementsAre(11, 13, 12, 14));
  expect_module_round_trips(function);
  for (const auto& [line, problem] : {std::pair("[1, 2], 'int8', [3]", "has 3 elements, not 2"),
                                      {"[1.5], 'int8', [1]", "a value of int8"},
                                      {"[300], 'int8', [1]", "300"},
                                      {"[X[0]], 'float32', [1]", "a number"}}) {
    const std::string text = "@T.prim_func\ndef f(X: T.Buffer((1,))):\n    K = T.allocate_const(";
    const auto read = [&, own = line] { parse_function(text + own + ")\n"); };
    EXPECT_THAT(read, testing::ThrowsMessage<Error>(HasSubstr(problem)));
  }
}

TEST(Constants, InMemoryAreSharedAndStayOutOfText) {
  const Tensor weights = Tensor::of<float>({4}, {1.25, 2, 3, 4});
  const Function function = scaled_by(Constant::over("K", weights));
  EXPECT_EQ(function.constants[0].data().raw_data(), weights.raw_data());
  for (const Module& read :
       {parse_module(to_text(function)), module_from_json(to_json(function))}) {
    EXPECT_THAT(to_text(read), Not(HasSubstr("1.25")));
    EXPECT_TRUE(throws([&] { of_ones(read.functions[0]); }, ErrorCode::invalid_argument,
                       {"K has no elements"}));
    EXPECT_TRUE(structural_equal(with_constants(read, {{"K", weights}}).functions[0], function));
    EXPECT_TRUE(throws(
        [&] {
          (void)with_constants(read, {{"K", Tensor::zeros(f32, {5})}});
        },
        ErrorCode::invalid_argument, {"float32[4]", "float32[5]"}));
    EXPECT_TRUE(throws(
        [&] {
          (void)with_constants(read, {{"Q", weights}});
        },
        ErrorCode::invalid_argument, {"no constant named Q"}));
  }
  EXPECT_FALSE(structural_equal(function, scaled_by(Constant::over("K", Tensor::zeros(f32, {4})))));
  EXPECT_TRUE(throws([&] { Constant::over("K", weights.view({2}, {2})); },
                     ErrorCode::invalid_argument, {"contiguous"}));
}

TEST(Constants, ASavedModuleCanBeMoved) {
  const TemporaryFolder folder;
  std::filesystem::create_directory(folder / "old");
  save_npy(folder / "old/k.npy", Tensor::of<float>({4}, {1, 2, 3, 4}));
  const Function filed = scaled_by(Constant::from_file("K", folder / "old/k.npy"));
  expect_module_round_trips(filed);
  const Function function =
      calling_both(filed, scaled_by(Constant::over("K", Tensor::of<float>({4}, {2, 2, 2, 3}))));
  for (const char* name : {"old/net.py", "old/net.json"}) save_module(folder / name, {{function}});
  std::filesystem::rename(folder / "old", folder / "new");
  for (const char* name : {"new/net.py", "new/net.json"}) {
    const Function read = load_function(folder / name);
    EXPECT_TRUE(structural_equal(read, function));
    EXPECT_THAT(of_ones(read), ElementsAre(2, 4, 6, 12));
  }
  const auto load = [&] { load_function(folder / "new/net.py"); };
  save_npy(folder / "new/k.npy", Tensor::zeros(i32, {4}));
  EXPECT_TRUE(throws(load, kMalformed, {"net.py:1", "k.npy holds int32[4]"}));
  write_file(folder / "new/k.npy", to_npy(Tensor::zeros(f32, {4})).substr(0, 130));
  EXPECT_TRUE(throws(load, ErrorCode::syntax, {"needs 16 bytes"}));
  std::filesystem::remove(folder / "new/k.npy");
  EXPECT_TRUE(throws(load, ErrorCode::io, {"net.py:1", "k.npy"}));
}

TEST(Constants, OneServesSeveralFunctions) {
  const Constant shared = Constant::copy_of("K", Tensor::of<float>({4}, {1, 2, 3, 4}));
  const Function function = calling_both(scaled_by(shared, "f"), scaled_by(shared, "g"));
  EXPECT_THAT(of_ones(function), ElementsAre(1, 4, 9, 16));
  expect_module_round_trips(function);
  EXPECT_EQ(constants_of(parse_module(to_text(function))).size(), 1U);
  EXPECT_EQ(constants_of(module_from_json(to_json(function))).size(), 1U);
  EXPECT_EQ(inline_calls(function).constants.size(), 1U);
}

TEST(Constants, CannotBeWritten) {
  for (const auto& [lines, problem] :
       {std::pair("K[0] = 1", "K is a constant"),
        {"V = T.match_buffer(K[0:2], (2,)); V[0] = 1", "K is a constant"},
        {"T.copy(K, X)", "K is a constant"},
        {"Module.twice(X, K)", "twice writes it"},
        {"T.call_extern('void', 'f', T.address_of(K[0]))", "declare the reads and writes"},
        {"V = T.match_buffer(K[0:2], (2,)); return V", "a view of the constant K"}}) {
    const std::string body =
        "K = T.allocate_const([1, 2, 3, 4], 'float32', [4])\n" + std::string(lines);
    EXPECT_TRUE(throws([&] { with_callees("X: T.Buffer((4,))", body); }, kMalformed, {problem}));
  }
}

TEST(Calls, PassWindowsViewsScalarsAndSizes) {
  const Function function = varied_calls();
  expect_module_round_trips(function);
  const Tensor a = Tensor::random(f32, {3, 8}, 1);
  const Tensor b = Tensor::zeros(f32, {3, 8});
  interpret(function, {a, b});
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 4; ++j) {
      EXPECT_EQ(b.at<float>(i, j), 2 * a.at<float>(i, j / 2 + j % 2 * 2 + 4));
      EXPECT_EQ(b.at<float>(i, j + 4), 4 * b.at<float>(i, j) + static_cast<float>(j * (i + 1)));
    }
  }
  EXPECT_FALSE(inline_calls(function).root.contains(StmtKind::call));
  EXPECT_TRUE(same_results(function, inline_calls(function), {{"m", 5}}));
  EXPECT_TRUE(same_results(function, specialize(function, {{"m", 2}}), {{"m", 2}}));
}

TEST(Module, AGuardedWindowMayHaveANegativeExtent) {
  const Module module = link(parse_module(R"(
@T.prim_func
def inc(A: T.Buffer(("m",)), Y: T.Buffer(("m",))):
    for i in range(m):
        Y[i] = A[i] + 1.0

@T.prim_func
def main(X: T.Buffer(("n",)), Y: T.Buffer(("n",))):
    if n > 4:
        inc(X[4:n], Y[4:n])
)"));
  const Function& function = module.functions.back();
  for (const int64_t n : {2, 6}) {
    const Function fixed = specialize(inline_calls(function), {{"n", n}});
    EXPECT_NO_THROW(verify(fixed));
    EXPECT_TRUE(same_results(function, fixed, {{"n", n}}));
  }
}

TEST(Calls, WhatIsPlainlyWrongIsAnErrorAtTheCall) {
  const char* const params =
      "X: T.Buffer((4,)), Y: T.Buffer((6,)), M: T.Buffer((4, 4)), "
      "I: T.Buffer((4,), 'int32')";
  for (const auto& [lines, problem] :
       {std::pair("Module.twice(X)", "twice takes 2 arguments (X, Y), not 1"),
        {"Module.twice(X, Y)", "it must be [n], with n = 4, and Y has [6]"},
        {"Module.twice(X, I)", "must be a buffer float32[n], and I is a buffer int32[4]"},
        {"Module.twice(X, M)", "M is a buffer float32[4, 4]"},
        {"Module.twice(X, 3)", "3 is an index"},
        {"Module.add_ramp(X, 1.5)", "must be a scalar int32"},
        {"Module.add_ramp(X, Y)", "Y is a buffer"},
        {"Module.add_ramp(Y, 1)", "breaks its fact n % 4 == 0, with n = 6"},
        {"Module.twice(X, X)", "argument Y of twice is written, and overlaps argument X"},
        {"Module.twice(Y[0:4], Y[2:6])", "overlaps argument X: both are in Y"},
        {"Module.twice(M[1, 0:4], M[0:4, 2])", "overlaps"},
        {"V = T.decl_buffer((4,), data=Y.data, strides=(0,)); Module.twice(X, V)",
         "make its elements overlap"},
        {"Module.swap_pairs(M[0:4, 0], X)", "its strides must be [1], and M_window has [4]"},
        {"Module.thrice(X, X)", "there is no function named thrice"},
        {"Module.main(X, Y, M, I)", "main calls itself: main -> main"}}) {
    EXPECT_TRUE(
        throws([&, own = lines] { with_callees(params, own); }, kMalformed, {problem, "m.py:5"}));
  }
  EXPECT_NO_THROW(with_callees(params, "Module.twice(M[0:4, 0], M[0:4, 1])"));
  EXPECT_NO_THROW(with_callees(params, R"(E = T.decl_buffer((3,), data=Y.data, strides=(2,))
O = T.decl_buffer((3,), data=Y.data, strides=(2,), elem_offset=1)
Module.twice(E, O))"));
}

TEST(Calls, TheInterpreterChecksTheRest) {
  const Function function =
      with_callees("X: T.Buffer(('p',)), Y: T.Buffer(('q',))", "Module.twice(X, Y)");
  EXPECT_NO_THROW(run_seeded(function, {{"p", 3}, {"q", 3}}));
  EXPECT_TRUE(throws(
      [&] {
        run_seeded(function, {{"p", 3}, {"q", 4}});
      },
      ErrorCode::fault, {"argument Y of twice has the wrong shape", "m.py:5"}));
}

TEST(Calls, RecursionAndRunawayNestingAreRefused) {
  const auto chain = [](int length, int calls, const std::string& last) {
    std::string text;
    for (int at = 0; at < length; ++at) {
      text += "@T.prim_func\ndef f" + std::to_string(at) + "(X: T.Buffer((1,))):\n";
      for (int call = 0; call < calls; ++call)
        text += at + 1 < length ? "    f" + std::to_string(at + 1) + "(X)\n" : "    " + last + "\n";
    }
    return text;
  };
  EXPECT_EQ(parse_function(chain(20, 1, "X[0] = 1")).name, "f0");
  EXPECT_TRUE(throws([&] { parse_module(chain(3, 1, "f1(X)")); }, kMalformed, {"f1 -> f2 -> f1"}));
  EXPECT_TRUE(throws([&] { parse_module(chain(200, 1, "pass")); }, ErrorCode::limit, {"deep"}));
  EXPECT_TRUE(
      throws([&] { parse_module(chain(40, 2, "X[0] = 1")); }, ErrorCode::limit, {"statements"}));
  EXPECT_TRUE(throws([&] { parse_module(chain(2, 1, "V = T.alloc_buffer((1,)); return V")); },
                     ErrorCode::unsupported, {"f1 returns V", ":3"}));
  std::string json = to_json(parse_module(chain(2, 1, "X[0] = 1")));
  json.replace(json.find(R"("function": "f1")"), 16, R"("function": "f0")");
  EXPECT_TRUE(throws([&] { module_from_json(json); }, kMalformed, {"f0 calls itself"}));
}

TEST(Calls, LinkingKeepsFunctionsOfOneNameApart) {
  const auto by = [](float k) {
    return scaled_by(Constant::copy_of("K", Tensor::of<float>({4}, {k, k, k, k})), "main");
  };
  const Function function = calling_both(by(2), by(3));
  Module module = link({{function}});
  ASSERT_EQ(module.functions.size(), 3U);
  EXPECT_EQ(find_function(module).name, "both");
  expect_module_round_trips(function);
  Function other = by(5);
  other.name = module.functions[1].name;
  module.functions[1] = other;
  EXPECT_EQ(of_ones(find_function(link(module)))[0], 15);
  EXPECT_EQ(of_ones(function)[0], 6);
}

}  // namespace
}  // namespace loopwright
