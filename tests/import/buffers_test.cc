#include "mlir_fixture.h"
#include "transforms/memory.h"

namespace loopwright {
namespace {

TEST_F(Mlir, ReshapesAndSlicesAreViews) {
  const std::string_view text = R"mlir(
func.func @f(%x: tensor<?x4xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x4xf32>
  %cubes = tensor.expand_shape %x [[0], [1, 2]] output_shape [%n, 2, 2] : tensor<?x4xf32> into tensor<?x2x2xf32>
  %pairs = tensor.collapse_shape %cubes [[0, 1], [2]] : tensor<?x2x2xf32> into tensor<?x2xf32>
  %rows = affine.apply affine_map<()[s] -> (s * 2)>()[%n]
  %odd = tensor.extract_slice %pairs[0, 1] [%rows, 1] [1, 1] : tensor<?x2xf32> to tensor<?xf32>
  %y = arith.negf %odd : tensor<?xf32>
  return %y : tensor<?xf32>
})mlir";
  expect_results(text, {floats({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8})}, {{-2, -4, -6, -8}});
  EXPECT_EQ(memory_report(imported(text)).buffers.size(), 1);
}

TEST_F(Mlir, AReshapeThatStridesCannotExpressIsCopied) {
  expect_results(R"mlir(
func.func @f(%x: tensor<3x3xf32>) -> tensor<4xf32> {
  %corner = tensor.extract_slice %x[1, 1] [2, 2] [1, 1] : tensor<3x3xf32> to tensor<2x2xf32>
  %flat = tensor.collapse_shape %corner [[0, 1]] : tensor<2x2xf32> into tensor<4xf32>
  return %flat : tensor<4xf32>
})mlir",
                 {floats({3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9})}, {{5, 6, 8, 9}});
}

TEST_F(Mlir, AShapeMayBeComputed) {
  expect_results(R"mlir(
func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %two = arith.constant 2 : i64
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %wide = arith.index_cast %n : index to i64
  %half = arith.floordivsi %wide, %two : i64
  %rows = arith.index_cast %half : i64 to index
  %some = arith.cmpi sgt, %wide, %two : i64
  cf.assert %some, "too short"
  %shape = tensor.from_elements %half, %two : tensor<2xi64>
  %pairs = tensor.reshape %x(%shape) : (tensor<?xf32>, tensor<2xi64>) -> tensor<?x2xf32>
  %odd = tensor.extract_slice %pairs[0, 1] [%rows, 1] [1, 1] : tensor<?x2xf32> to tensor<?xf32>
  %both = tensor.concat dim(0) %odd, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %both : tensor<?xf32>
})mlir",
                 {floats({4}, {1, 2, 3, 4})}, {{2, 4, 1, 2, 3, 4}});
}

TEST_F(Mlir, AnUpdateLeavesTheOldTensorAsItWas) {
  expect_results(R"mlir(
func.func @f(%x: tensor<4xf32>) -> (tensor<2xf32>, tensor<4xf32>, tensor<4xf32>) {
  %c1 = arith.constant 1 : index
  %nine = arith.constant 9.0 : f32
  %y = arith.addf %x, %x : tensor<4xf32>
  %head = tensor.extract_slice %y[0] [2] [1] : tensor<4xf32> to tensor<2xf32>
  %z = tensor.insert %nine into %y[%c1] : tensor<4xf32>
  %moved = tensor.insert_slice %head into %y[1] [2] [2] : tensor<2xf32> into tensor<4xf32>
  return %head, %z, %moved : tensor<2xf32>, tensor<4xf32>, tensor<4xf32>
})mlir",
                 {floats({4}, {1, 2, 3, 4})}, {{2, 4}, {2, 9, 6, 8}, {2, 2, 6, 4}});
}

TEST_F(Mlir, ATiledLoopUpdatesItsTensorInPlace) {
  const std::string_view text = R"mlir(
func.func @f(%x: tensor<5xf32>) -> tensor<5xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c5 = arith.constant 5 : index
  %ones = arith.constant dense<1.0> : tensor<5xf32>
  %y = scf.for %i = %c0 to %c5 step %c2 iter_args(%all = %ones) -> tensor<5xf32> {
    %n = affine.min affine_map<(i) -> (2, 5 - i)>(%i)
    %in = tensor.extract_slice %x[%i] [%n] [1] : tensor<5xf32> to tensor<?xf32>
    %old = tensor.extract_slice %all[%i] [%n] [1] : tensor<5xf32> to tensor<?xf32>
    %new = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
        ins(%in : tensor<?xf32>) outs(%old : tensor<?xf32>) {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      linalg.yield %sum : f32
    } -> tensor<?xf32>
    %next = tensor.insert_slice %new into %all[%i] [%n] [1] : tensor<?xf32> into tensor<5xf32>
    scf.yield %next : tensor<5xf32>
  }
  return %y : tensor<5xf32>
})mlir";
  expect_results(text, {floats({5}, {1, 2, 3, 4, 5})}, {{2, 3, 4, 5, 6}});
  EXPECT_EQ(memory_report(imported(text)).buffers.size(), 1);
}

TEST_F(Mlir, ALoopCarriesValuesThatSwap) {
  expect_results(R"mlir(
func.func @fibonacci(%n: index, %x: tensor<2xf32>) -> (i32, tensor<2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %r:4 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %zero, %b = %one, %s = %x, %t = %x) -> (i32, i32, tensor<2xf32>, tensor<2xf32>) {
    %c = arith.addi %a, %b : i32
    %u = arith.addf %s, %t : tensor<2xf32>
    scf.yield %b, %c, %u, %s : i32, i32, tensor<2xf32>, tensor<2xf32>
  }
  return %r#0, %r#2 : i32, tensor<2xf32>
})mlir",
                 {Scalar::from_int(DType::index, 6), floats({2}, {1, 10})}, {{8}, {21, 210}});
}

TEST_F(Mlir, ShapesThatOneBufferHoldsMustAgree) {
  const auto refuses = [](std::string_view text) {
    const Kernel kernel = compile(imported(text), Target::parse("interp"));
    EXPECT_EQ(kernel(floats({1}, {1}), floats({1}, {2})).at(0).get(0).as_float(), 2);
    return throws(
        [&] {
          kernel(floats({1}, {1}), floats({2}, {2, 3}));
        },
        ErrorCode::invalid_argument);
  };
  EXPECT_TRUE(refuses(R"mlir(
func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x, %b = %y) -> (tensor<?xf32>, tensor<?xf32>) {
    scf.yield %b, %a : tensor<?xf32>, tensor<?xf32>
  }
  return %r#0 : tensor<?xf32>
})mlir"));
  EXPECT_TRUE(refuses(R"mlir(
func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %r = arith.mulf %y, %x : tensor<?xf32>
  return %r : tensor<?xf32>
})mlir"));
  const std::string_view chosen = R"mlir(
func.func @f(%c: i1, %x: memref<2xf32>, %y: memref<2xf32>) -> memref<2xf32> {
  %r = arith.select %c, %x, %y : memref<2xf32>
  return %r : memref<2xf32>
})mlir";
  EXPECT_TRUE(
      throws([&] { imported(chosen); }, ErrorCode::unsupported, {"arith.select", "memrefs"}));
}

TEST_F(Mlir, BranchesCallsAndMemrefs) {
  const std::string_view text = R"mlir(
func.func private @magnitude(%v: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %is_negative = arith.cmpf olt, %v, %zero : f32
  %r = scf.if %is_negative -> f32 {
    %minus = arith.negf %v : f32
    scf.yield %minus : f32
  } else {
    scf.yield %v : f32
  }
  return %r : f32
}
func.func @f(%x: memref<4xf32>) -> memref<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %y = memref.alloc() : memref<4xf32>
  memref.copy %x, %y : memref<4xf32> to memref<4xf32>
  %tail = memref.subview %y[2] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1], offset: 2>>
  scf.for %i = %c0 to %c2 step %c1 {
    %a = memref.load %y[%i] : memref<4xf32>
    %b = memref.load %tail[%i] : memref<2xf32, strided<[1], offset: 2>>
    %m = func.call @magnitude(%b) : (f32) -> f32
    memref.store %m, %y[%i] : memref<4xf32>
    memref.store %a, %tail[%i] : memref<2xf32, strided<[1], offset: 2>>
  }
  return %y : memref<4xf32>
})mlir";
  expect_results(text, {floats({4}, {1, -2, -3, 4})}, {{3, 4, 1, -2}});
}

TEST_F(Mlir, ConstantsComeAsListsStringsAndResources) {
  expect_results(R"mlir(
func.func @f() -> (tensor<2xi16>, tensor<2xf32>, tensor<3xi1>, tensor<2xbf16>) {
  %a = arith.constant dense<"0x0100FEFF"> : tensor<2xi16>
  %b = arith.constant dense_resource<weights> : tensor<2xf32>
  %c = arith.constant dense<[true, false, true]> : tensor<3xi1>
  %d = arith.constant dense<[1.5, 0xFF80]> : tensor<2xbf16>
  return %a, %b, %c, %d : tensor<2xi16>, tensor<2xf32>, tensor<3xi1>, tensor<2xbf16>
}
{-#
  dialect_resources: { builtin: { weights: "0x040000000000803F000000C0" } }
#-})mlir",
                 {}, {{1, -2}, {1, -2}, {1, 0, 1}, {1.5, -HUGE_VAL}});
}

}  // namespace
}  // namespace loopwright
