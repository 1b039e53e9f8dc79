#include "mlir_fixture.h"
#include "transforms/memory.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kProduct = R"mlir(
module {
  func.func @product(%a: tensor<3x2xf32>, %b: tensor<2x2xf32>) -> tensor<3x2xf32> {
    %start = arith.constant dense<0.5> : tensor<3x2xf32>
    %c = linalg.matmul ins(%a, %b : tensor<3x2xf32>, tensor<2x2xf32>) outs(%start : tensor<3x2xf32>) -> tensor<3x2xf32>
    return %c : tensor<3x2xf32>
  }
})mlir";

TEST_F(Mlir, AMatmulRunsOnEachTarget) {
  expect_results(kProduct, {floats({3, 2}, {1, 2, 3, 4, 5, 6}), floats({2, 2}, {1, 10, -1, 0})},
                 {{-0.5, 10.5, -0.5, 30.5, -0.5, 50.5}}, {"interp", "cpu", "sim"});
}

TEST_F(Mlir, AMatmulIsOneBlockThatPrimitivesTake) {
  const Function function = imported(kProduct);
  EXPECT_EQ(function.params[1].name(), "arg1");
  EXPECT_EQ(function.results[0].name(), "result0");
  Schedule s(function);
  const auto [i, j, k] = s.loops<3>("matmul");
  s.reorder(k, j);
  s.parallel(i);
  s.vectorize(j);
  EXPECT_TRUE(same_results(function, s.function()));
  EXPECT_EQ(memory_report(function).buffers.size(), 1);
}

TEST_F(Mlir, ABufferIsFreedAfterItsLastUseAndACloneIsDropped) {
  const std::string_view text = R"mlir(
memref.global "private" constant @dims : memref<2xindex> = dense<[3, 1]>
func.func @sums(%a: memref<2x1xf32>, %b: memref<1x3xf32>) -> memref<3xf32> {
  %yes = arith.constant true
  %zero = arith.constant 0.0 : f32
  %outer = memref.alloc() : memref<2x3xf32>
  linalg.fill ins(%zero : f32) outs(%outer : memref<2x3xf32>)
  linalg.matmul ins(%a, %b : memref<2x1xf32>, memref<1x3xf32>) outs(%outer : memref<2x3xf32>)
  %sums = memref.alloc() : memref<3xf32>
  linalg.fill ins(%zero : f32) outs(%sums : memref<3xf32>)
  linalg.reduce { arith.addf } ins(%outer : memref<2x3xf32>) outs(%sums : memref<3xf32>) dimensions = [0]
  %dims = memref.get_global @dims : memref<2xindex>
  %column = memref.reshape %sums(%dims) : (memref<3xf32>, memref<2xindex>) -> memref<3x1xf32>
  %flat = memref.collapse_shape %column [[0, 1]] : memref<3x1xf32> into memref<3xf32>
  %own = bufferization.clone %flat : memref<3xf32> to memref<3xf32>
  bufferization.dealloc (%outer : memref<2x3xf32>) if (%yes)
  bufferization.dealloc (%sums : memref<3xf32>) if (%yes)
  return %own : memref<3xf32>
})mlir";
  expect_results(text, {floats({2, 1}, {1, 2}), floats({1, 3}, {1, 10, 100})}, {{3, 30, 300}},
                 {"interp", "cpu", "sim"});
  const MemoryReport report = memory_report(imported(text));
  ASSERT_EQ(report.buffers.size(), 2);
  EXPECT_EQ(report.steps.at(report.buffers[0].last_step), "reduce");
  EXPECT_THAT(to_text(lower(imported(text), Target::cpu())), Not(HasSubstr("T.copy")));
}

TEST_F(Mlir, DynamicSizesAreSymbolicAndMustAgree) {
  const std::string_view text = R"mlir(
func.func @f(%a: tensor<?x?xf32>, %x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %a, %c0 : tensor<?x?xf32>
  %empty = tensor.empty(%n) : tensor<?xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  %y = linalg.matvec ins(%a, %x : tensor<?x?xf32>, tensor<?xf32>) outs(%start : tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
})mlir";
  expect_results(text, {floats({2, 2}, {1, 2, 3, 4}), floats({2}, {1, 10})}, {{21, 43}});
  expect_results(text, {floats({2, 0}, {}), floats({0}, {})}, {{0, 0}});
  const Kernel kernel = compile(imported(text), Target::parse("interp"));
  EXPECT_TRUE(throws(
      [&] {
        kernel(floats({1, 2}, {1, 2}), floats({3}, {1, 2, 3}));
      },
      ErrorCode::invalid_argument));
}

TEST_F(Mlir, APaddedStridedConvolutionAndAPool) {
  expect_results(R"mlir(
func.func @f(%x: tensor<1x1x1x4xf32>) -> (tensor<1x1x1x2xf32>, tensor<1x1x1x3xf32>) {
  %zero = arith.constant 0.0 : f32
  %w = arith.constant dense<[[[[1.0, 10.0, 100.0]]]]> : tensor<1x1x1x3xf32>
  %padded = tensor.pad %x low[0, 0, 0, 1] high[0, 0, 0, 0] {
  ^bb0(%a: index, %b: index, %c: index, %d: index):
    tensor.yield %zero : f32
  } : tensor<1x1x1x4xf32> to tensor<1x1x1x5xf32>
  %start = arith.constant dense<0.0> : tensor<1x1x1x2xf32>
  %y = linalg.conv_2d_nchw_fchw {strides = dense<[1, 2]> : vector<2xi64>}
      ins(%padded, %w : tensor<1x1x1x5xf32>, tensor<1x1x1x3xf32>) outs(%start : tensor<1x1x1x2xf32>) -> tensor<1x1x1x2xf32>
  %window = tensor.empty() : tensor<1x2xf32>
  %least = arith.constant dense<0xFF800000> : tensor<1x1x1x3xf32>
  %top = linalg.pooling_nchw_max ins(%x, %window : tensor<1x1x1x4xf32>, tensor<1x2xf32>) outs(%least : tensor<1x1x1x3xf32>) -> tensor<1x1x1x3xf32>
  return %y, %top : tensor<1x1x1x2xf32>, tensor<1x1x1x3xf32>
})mlir",
                 {floats({1, 1, 1, 4}, {1, 4, 3, 2})}, {{410, 234}, {4, 4, 3}},
                 {"interp", "cpu", "sim"});
}

TEST_F(Mlir, AGenericMayHaveSeveralResultsAndReadItsIndex) {
  expect_results(R"mlir(
#in = affine_map<(i, j) -> (i, j)>
#out = affine_map<(i, j) -> (i)>
func.func @argmax(%x: tensor<2x3xf32>) -> (tensor<2xf32>, tensor<2xi64>) {
  %least = arith.constant dense<0xFF800000> : tensor<2xf32>
  %first = arith.constant dense<0> : tensor<2xi64>
  %r:2 = linalg.generic {indexing_maps = [#in, #out, #out], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<2x3xf32>) outs(%least, %first : tensor<2xf32>, tensor<2xi64>) {
  ^bb0(%v: f32, %best: f32, %at: i64):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i64
    %wins = arith.cmpf ogt, %v, %best : f32
    %b = arith.select %wins, %v, %best : f32
    %a = arith.select %wins, %here, %at : i64
    linalg.yield %b, %a : f32, i64
  } -> (tensor<2xf32>, tensor<2xi64>)
  return %r#0, %r#1 : tensor<2xf32>, tensor<2xi64>
})mlir",
                 {floats({2, 3}, {1, 7, 3, 9, 2, 9})}, {{7, 9}, {1, 0}});
}

TEST_F(Mlir, AnOutputThatIsNeededAgainIsCopiedFirst) {
  expect_results(R"mlir(
func.func @f(%x: tensor<2xf32>, %y: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  %once = linalg.dot ins(%x, %x : tensor<2xf32>, tensor<2xf32>) outs(%y : tensor<f32>) -> tensor<f32>
  %twice = linalg.dot ins(%x, %x : tensor<2xf32>, tensor<2xf32>) outs(%once : tensor<f32>) -> tensor<f32>
  return %once, %twice, %y : tensor<f32>, tensor<f32>, tensor<f32>
})mlir",
                 {floats({2}, {1, 2}), floats({}, {100})}, {{105}, {110}, {100}});
}

TEST_F(Mlir, MapsTransposesBroadcastsAndGathers) {
  expect_results(R"mlir(
func.func @f(%x: tensor<2x3xf32>, %ids: tensor<2xi32>) -> (tensor<3x2xf32>, tensor<2xf32>) {
  %e = tensor.empty() : tensor<3x2xf32>
  %c1 = arith.constant 1 : index
  %t = linalg.transpose ins(%x : tensor<2x3xf32>) outs(%e : tensor<3x2xf32>) permutation = [1, 0]
  %e2 = tensor.empty() : tensor<2xf32>
  %picked = linalg.map ins(%ids : tensor<2xi32>) outs(%e2 : tensor<2xf32>) (%id: i32) {
    %at = arith.index_cast %id : i32 to index
    %v = tensor.extract %x[%c1, %at] : tensor<2x3xf32>
    linalg.yield %v : f32
  }
  %wide = linalg.broadcast ins(%picked : tensor<2xf32>) outs(%e : tensor<3x2xf32>) dimensions = [0]
  %sum = arith.addf %t, %wide : tensor<3x2xf32>
  return %sum, %picked : tensor<3x2xf32>, tensor<2xf32>
})mlir",
                 {floats({2, 3}, {1, 2, 3, 10, 20, 30}), Tensor::of<int32_t>({2}, {2, 0})},
                 {{31, 20, 32, 30, 33, 40}, {30, 10}});
}

}  // namespace
}  // namespace loopwright
