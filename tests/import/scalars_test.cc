#include <fmt/core.h>

#include "mlir_fixture.h"

namespace loopwright {
namespace {

struct ScalarCase {
  const char* operation;  ///< Of %a and %b.
  const char* type;       ///< Of its result.
  std::vector<double> expected;
};

class MlirScalars : public Mlir {
 protected:
  /// One function gives a result for each case.
  static void expect_cases(std::string_view type, const Tensor& a, const Tensor& b,
                           const std::vector<ScalarCase>& cases) {
    std::string body;
    std::string names;
    std::string types;
    std::vector<Numbers> expected;
    for (const ScalarCase& one : cases) {
      const std::string result = fmt::format("tensor<{}x{}>", a.size(), one.type);
      const std::string_view operation = one.operation;
      const bool converts = operation.ends_with(" to");
      body += fmt::format("%r{} = {} : !t {}\n", expected.size(),
                          operation.substr(0, operation.size() - (converts ? 3 : 0)),
                          converts ? "to " + result : "");
      names += fmt::format("{}%r{}", names.empty() ? "" : ", ", expected.size());
      types += (types.empty() ? "" : ", ") + result;
      expected.push_back(one.expected);
    }
    expect_results(
        fmt::format(
            "!t = tensor<{}x{}>\nfunc.func @f(%a: !t, %b: !t) -> ({}) {{\n{}return {} : {}\n}}",
            a.size(), type, types, body, names, types),
        {a, b}, expected);
  }
};

TEST_F(MlirScalars, AnIntegerTakesItsSignFromTheOperation) {
  expect_cases("i8", Tensor::of<int8_t>({3}, {-7, 7, 100}), Tensor::of<int8_t>({3}, {2, 2, 3}),
               {{"arith.muli %a, %b", "i8", {-14, 14, 44}},
                {"arith.divsi %a, %b", "i8", {-3, 3, 33}},
                {"arith.floordivsi %a, %b", "i8", {-4, 3, 33}},
                {"arith.ceildivsi %a, %b", "i8", {-3, 4, 34}},
                {"arith.divui %a, %b", "i8", {124, 3, 33}},
                {"arith.ceildivui %a, %b", "i8", {125, 4, 34}},
                {"arith.remsi %a, %b", "i8", {-1, 1, 1}},
                {"arith.remui %a, %b", "i8", {1, 1, 1}},
                {"arith.shrsi %a, %b", "i8", {-2, 1, 12}},
                {"arith.shrui %a, %b", "i8", {62, 1, 12}},
                {"arith.maxui %a, %b", "i8", {-7, 7, 100}},
                {"arith.cmpi slt, %a, %b", "i1", {1, 0, 0}},
                {"arith.cmpi ugt, %a, %b", "i1", {1, 1, 1}},
                {"arith.extsi %a to", "i32", {-7, 7, 100}},
                {"arith.extui %a to", "i32", {249, 7, 100}},
                {"arith.uitofp %a to", "f32", {249, 7, 100}},
                {"arith.trunci %a to", "i1", {1, 1, 0}},
                {"math.ctpop %a", "i8", {6, 3, 3}}});
}

TEST_F(MlirScalars, ATrueBitIsMinusOneWhenItIsSigned) {
  expect_cases("i1", Tensor::of<bool>({2}, {true, false}), Tensor::of<bool>({2}, {true, true}),
               {{"arith.extsi %a to", "i32", {-1, 0}},
                {"arith.extui %a to", "i32", {1, 0}},
                {"arith.addi %a, %b", "i1", {0, 1}},
                {"arith.xori %a, %b", "i1", {0, 1}},
                {"arith.maxsi %a, %b", "i1", {1, 0}},
                {"arith.maxui %a, %b", "i1", {1, 1}},
                {"arith.cmpi sgt, %a, %b", "i1", {0, 1}},
                {"arith.cmpi ult, %a, %b", "i1", {0, 1}}});
}

TEST_F(MlirScalars, FloatsKeepTheirNans) {
  expect_cases("f32", floats({3}, {2.5, -0.5, NAN}), floats({3}, {2, 1, 1}),
               {{"arith.maximumf %a, %b", "f32", {2.5, 1, NAN}},
                {"arith.maxnumf %a, %b", "f32", {2.5, 1, 1}},
                {"arith.remf %a, %b", "f32", {0.5, -0.5, NAN}},
                {"arith.cmpf one, %a, %b", "i1", {1, 1, 0}},
                {"arith.cmpf une, %a, %b", "i1", {1, 1, 1}},
                {"arith.cmpf ueq, %a, %b", "i1", {0, 0, 1}},
                {"arith.cmpf ugt, %a, %b", "i1", {1, 0, 1}},
                {"arith.cmpf ule, %a, %b", "i1", {0, 1, 1}},
                {"arith.cmpf uno, %a, %b", "i1", {0, 0, 1}},
                {"math.round %a", "f32", {3, -1, NAN}},
                {"math.roundeven %a", "f32", {2, 0, NAN}},
                {"math.powf %a, %b", "f32", {6.25, -0.5, NAN}},
                {"math.expm1 %b", "f32", {std::expm1(2), std::expm1(1), std::expm1(1)}},
                {"math.erf %a", "f32", {std::erf(2.5), std::erf(-0.5), NAN}},
                {"arith.bitcast %b to", "i32", {0x40000000, 0x3F800000, 0x3F800000}}});
}

TEST_F(MlirScalars, IndicesDivideAsTheirOperationSays) {
  expect_results(R"mlir(
func.func @f() -> tensor<4xindex> {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %y = tensor.generate {
  ^bb0(%i: index):
    %back = arith.subi %i, %c3 : index
    %a = arith.divsi %back, %c2 : index
    %b = arith.remui %i, %c3 : index
    %c = affine.apply affine_map<(a, b)[c] -> (a * 100 + b * 10 + (c - 3) floordiv 2 + c ceildiv 2)>(%a, %b)[%c2]
    tensor.yield %c : index
  } : tensor<4xindex>
  return %y : tensor<4xindex>
})mlir",
                 {}, {{-100, -90, 20, 0}});
}

}  // namespace
}  // namespace loopwright
