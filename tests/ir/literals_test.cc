#include <absl/strings/str_replace.h>
#include <gtest/gtest.h>

#include <cmath>

#include "ir/equal.h"
#include "ir/interpreter.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "support/errors.h"

namespace loopwright {
namespace {

/// `lines` run for k = 3, with N[0] = 7 and U[0] = 40.
Function storing(DType type, const std::string& lines) {
  return parse_function(
      "TENTH = 1 / 10\nMODULUS = 1 << 64\n@T.prim_func\ndef f(Y: T.Buffer((1,), '" +
          std::string(to_string(type)) +
          "'), N: T.Buffer((1,), 'int32'), U: T.Buffer((1,), 'uint8')):\n"
          "  for k in range(3, 4):\n    " +
          absl::StrReplaceAll(lines, {{"\n", "\n    "}}) + "\n",
      "p.py");
}

Scalar stored_by(DType type, const std::string& lines) {
  const Function function = storing(type, lines);
  EXPECT_TRUE(structural_equal(function, parse_function(to_text(function)))) << lines;
  const Tensor y = Tensor::zeros(type, {1});
  interpret(function, {y, Tensor::of<int32_t>({1}, {7}), Tensor::of<uint8_t>({1}, {40})});
  return y.get(0);
}

TEST(Literals, AFloatTakesTheTypeThatItsValueIsNeededIn) {
  for (const auto& [lines, expected] : std::vector<std::pair<std::string, double>>{
           {"Y[0] = k * 0.1", 3 * 0.1},
           {"Y[0] = -(k + TENTH) / 7", -(3 + 0.1) / 7},
           {"Y[0] = N[0] * 0.1 + 1e-12", 7 * 0.1 + 1e-12},
           {"Y[0] += k * 0.1", 3 * 0.1},
           {"Y[0] = (k > 1) * 0.1", 0.1},
           {"Y[0] = 0.1 if k > 1 else 2", 0.1},
           {"Y[0] = T.Select(N[0] < 0, k, T.max(k * 0.1, 0.2))", 3 * 0.1},
           {"Y[0] = T.sqrt(2)", std::sqrt(2.0)},
           {"Y[0] = 1 / T.sqrt(k + 2)", 1 / std::sqrt(5.0)},
           {"Y[0] = T.Cast('float64', k * 0.1)", 3 * 0.1},
           {"Y[0] = T.Let(x + 0.7, where={x: k * 0.1})", 3 * 0.1 + 0.7},
           {"Y[0] = k * 1e300", 3e300},
           {"Y[0] = T.float64(k * 0.1)", 3 * 0.1},
           {"Y[0] = k * 2000000000", 6e9},
           {"x = k * 0.1\ny = x + 0.7\nY[0] = y", 3 * 0.1 + 0.7},
           {"x: T.float64 = k * 0.1\nY[0] = x", 3 * 0.1},
           {"x = N[0] * 0.1\nN[0] = 0\nY[0] = x", 7 * 0.1},
           {"x = N[k] * 0.2 if k < 1 else 0.1\nY[0] = x", 0.1},
           {"Y[0] = k * 0.1 > 0.3", 1},
           {"Y[0] = T.float32(3) * 0.1", 3 * 0.1F},
           {"Y[0] = T.Cast('float32', k) * 0.1", 3 * 0.1F},
           {"x: T.float32 = k * 0.1\nY[0] = x", 3 * 0.1F},
       }) {
    EXPECT_EQ(stored_by(f64, lines).as_float(), expected) << lines;
  }
  EXPECT_EQ(stored_by(f32, "Y[0] = k * 0.1").as_float(), 3 * 0.1F);
  EXPECT_EQ(stored_by(f32, "Y[0] = k * 2000000000").as_float(), 6e9F);
  EXPECT_EQ(stored_by(f16, "Y[0] = k * 100000 * 0.001").as_float(), 300);
}

TEST(Literals, AnIntegerTakesTheTypeThatItsValueIsNeededIn) {
  for (const auto& [lines, expected] : std::vector<std::pair<std::string, int64_t>>{
           {"Y[0] = k * 2000000000", 6000000000},
           {"Y[0] += k * 2000000000", 6000000000},
           {"x = k * 2000000000\nY[0] = x", 6000000000},
           {"Y[0] = T.max(Y[0], 1 << k + 37)", int64_t{1} << 40},
           {"Y[0] = 1 << U[0]", int64_t{1} << 40},
           {"Y[0] = T.Select(N[0] > 0, k * 2000000000, 0)", 6000000000},
           {"Y[0] = k * 1e9 + 1", 3000000001},
           {"Y[0] = N[0] < k * 1000000000", 1},
           {"Y[0] = MODULUS // 4 + 1", (int64_t{1} << 62) + 1},
       }) {
    EXPECT_EQ(stored_by(i64, lines).as_int(), expected) << lines;
    EXPECT_EQ(stored_by(u64, lines).as_int(), expected) << lines;
  }
  EXPECT_EQ(stored_by(u64, "Y[0] = MODULUS - 3").as_uint(), UINT64_MAX - 2);
  EXPECT_EQ(stored_by(u64, "Y[0] = (Y[0] + 15) & -4").as_uint(), 12);
}

TEST(Literals, OneThatDoesNotFitIsAnError) {
  for (const auto& [type, lines] : std::vector<std::pair<DType, std::string>>{
           {i8, "Y[0] = 128"},
           {i8, "Y[0] = T.int8(100 + 100)"},
           {f16, "Y[0] = T.float16(1e5)"},
           {u8, "Y[0] = -1"},
           {i32, "Y[0] = 1 << 31"},
           {i32, "Y[0] = 2.5"},
           {i64, "Y[0] = 1 << 63"},
           {i64, "Y[0] = -(1 << 63) - 1"},
           {u64, "Y[0] = MODULUS"},
           {boolean, "Y[0] = 2"},
           {f16, "Y[0] = 70000"},
           {f16, "Y[0] = Y[0] * 1e5"},
           {f16, "Y[0] = T.if_then_else(k > 0, Y[0], -1e9)"},
           {f32, "Y[0] = k * 1e300"},
           {i8, "Y[0] = 1 if k > 0 else 300"},
           {i8, "x: T.int8 = 300\nY[0] = x"},
           {u64, "Y[0] = Y[0] > -1"},
           {i64, "Y[0] = Y[0] < 1 << 63"},
       }) {
    EXPECT_TRUE(throws([&, &t = type, &l = lines] { storing(t, l); }, ErrorCode::invalid_program,
                       {"does not fit in " + std::string(to_string(type)), "p.py:6"}))
        << lines;
  }
  EXPECT_EQ(stored_by(i8, "Y[0] = T.Cast('int8', 300)").as_int(), 44);
  EXPECT_EQ(stored_by(i32, "Y[0] = 1e9").as_int(), 1000000000);
}

TEST(Literals, WrittenConversionsStay) {
  EXPECT_EQ(stored_by(i64, "Y[0] = T.Cast('int64', T.Cast('int32', k * 2000000000))").as_int(),
            1705032704);
}

TEST(Literals, TheOperatorsOfCppDoTheSame) {
  const Var k("k");
  EXPECT_EQ(to_string(convert(f64, k * 0.1)), R"(T.Cast("float64", k) * T.float64(0.1))");
  EXPECT_EQ(to_string(convert(i64, k * 2000000000)), R"(T.Cast("int64", k * 2000000000))");
  EXPECT_EQ(convert(f64, sqrt(Expr(2.0))).value().as_float(), std::sqrt(2.0));
}

}  // namespace
}  // namespace loopwright
