#include "mlir_fixture.h"
#include "support/environment.h"

namespace loopwright {
namespace {

constexpr std::string_view kGeneric = R"mlir(// Twice its argument.
"func.func"() <{function_type = (tensor<2xf32>) -> tensor<2xf32>, sym_name = "twice"}> ({
^bb0(%x: tensor<2xf32>):
  %y = "arith.addf"(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  "func.return"(%y) : (tensor<2xf32>) -> ()
}) : () -> ()
)mlir";

std::string generic_with(std::string_view old, std::string_view replacement) {
  return std::string(kGeneric).replace(kGeneric.find(old), old.size(), replacement);
}

TEST(MlirReader, OnlyCustomSyntaxNeedsMlirOpt) {
  const ScopedVariable missing("LOOPWRIGHT_MLIR_OPT", "no-such-program");
  const Function function =
      read_module("\xEF\xBB\xBF" + generic_with("\n", "\r\n")).functions.at(0);
  const std::vector<ParamValue> arguments = {Tensor::of<float>({2}, {1, 4})};
  EXPECT_EQ(interpret(function, arguments).at(0).get(1).as_float(), 8);
  EXPECT_TRUE(throws([] { read_module("func.func @f() { return }"); }, ErrorCode::unsupported,
                     {"no-such-program", "mlir-19-tools"}));
}

TEST(MlirReader, AFaultInTheGenericFormHasItsPlace) {
  const auto read = [](const std::string& text) { return [text] { read_module(text, "m.mlir"); }; };
  EXPECT_TRUE(
      throws(read(generic_with("%x, %x", "%x, %z")), ErrorCode::syntax, {"m.mlir:4:", "defined"}));
  EXPECT_TRUE(throws(read(generic_with("arith.addf", "tosa.add")), ErrorCode::unsupported,
                     {"m.mlir:4:", "tosa.add"}));
  EXPECT_TRUE(throws(read(generic_with("%x: tensor<2xf32>", "%x: tensor<2xf80>")),
                     ErrorCode::unsupported, {"m.mlir:2:", "f80"}));
}

TEST(MlirReader, NestingIsLimited) {
  std::string text = "\"builtin.module\"() ({\n";
  for (int depth = 0; depth < 10000; ++depth) text += "\"a.b\"() ({\n";
  EXPECT_TRUE(throws([&] { read_module(text); }, ErrorCode::limit, {"nested"}));
}

TEST_F(Mlir, AnOperationThatWeLackIsNamedWithItsLine) {
  const std::string_view text = R"mlir(func.func @f(%x: f32) -> f32 {

  %v = vector.broadcast %x : f32 to vector<4xf32>
  %y = vector.reduction <add>, %v : vector<4xf32> into f32
  return %y : f32
})mlir";
  EXPECT_TRUE(
      throws([&] { imported(text); }, ErrorCode::unsupported, {"vector.broadcast", "m.mlir:3:"}));
}

TEST_F(Mlir, WhatMlirOptRefusesKeepsItsLine) {
  EXPECT_TRUE(throws([] { imported("func.func @f() {\n  return %x : f32\n}"); }, ErrorCode::syntax,
                     {"m.mlir:2:", "undeclared"}));
}

TEST_F(Mlir, RecursionIsRefused) {
  const std::string_view text = R"mlir(
func.func @again() { func.call @again() : () -> ()  return }
func.func @main() { func.call @again() : () -> ()  return })mlir";
  EXPECT_TRUE(throws([&] { imported(text); }, ErrorCode::limit, {"nested"}));
}

}  // namespace
}  // namespace loopwright
