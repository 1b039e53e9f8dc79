// The CUDA source: its arithmetic, its names, its vectors and its indices.

#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "gpu/gpu_test.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

LOOPWRIGHT_GPU_SUITE(Emitter);

constexpr DType kTypes[] = {boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64};

std::vector<Scalar> edge_values(DType type) {
  std::vector<Scalar> values = {Scalar::lowest(type), Scalar::highest(type)};
  // CUDA's hypot may be off by two units, which past the greatest double is infinity.
  if (type == f64) values = {Scalar::from_float(f64, -1e308), Scalar::from_float(f64, 1e308)};
  for (const double value : {0.0, 1.0, -1.0, 2.5, -7.0, 100.0, 65519.0, 3e9, 1e-7, 16777217.0,
                             std::numeric_limits<double>::infinity(), std::nan("")}) {
    values.push_back(Scalar::from_float(f64, value).cast(type));
  }
  return values;
}

/// Every operator and every cast, on each pair of elements of two inputs. Output k is `results[k]`.
Function all_operations(DType type, int64_t count, std::vector<Expr>& results) {
  const Buffer a("a", type, {count});
  const Buffer b("b", type, {count});
  const Var i("i");
  for (const DType to : kTypes) results.push_back(cast(to, a(i)));
  for (int code = static_cast<int>(Op::neg); code <= static_cast<int>(Op::fma); ++code) {
    const auto op = static_cast<Op>(code);
    const OpClass group = op_info(op).group;
    const bool fits =
        group == OpClass::comparison ||
        (type == boolean ? group == OpClass::logical || group == OpClass::bitwise
         : is_float(type)
             ? group == OpClass::floating || group == OpClass::float_test ||
                   group == OpClass::numeric
             : group == OpClass::integer || group == OpClass::bitwise || group == OpClass::numeric);
    if (!fits || (type == boolean && group == OpClass::comparison)) continue;
    std::vector<Expr> operands = {a(i), b(i), a(i)};
    operands.resize(op_info(op).arity);
    results.push_back(make_op(op, operands));
  }
  Function function{.name = "operations", .params = {a, b}};
  Body stores;
  for (const Expr& result : results) {
    const Buffer out(fmt::format("{}_{}", op_info(result.op()).name, stores.size()), result.dtype(),
                     {count});
    function.params.emplace_back(out);
    stores.push_back(Store{out, {i}, result});
  }
  return function.with_body({For{i, {0, count}, stores}});
}

TEST_P(Emitter, ArithmeticIsThatOfTheInterpreter) {
  for (const DType type : kTypes) {
    const std::vector<Scalar> values = edge_values(type);
    const auto n = static_cast<int64_t>(values.size());
    std::vector<Expr> results;
    const Function function = all_operations(type, n * n, results);
    const auto arguments = [&] {
      std::vector<ParamValue> all = seeded_arguments(function);
      for (int64_t at = 0; at < n * n; ++at) {
        std::get<Tensor>(all[0]).set(at, values[at / n]);
        std::get<Tensor>(all[1]).set(at, values[at % n]);
      }
      return all;
    };
    const std::vector<ParamValue> expected = arguments();
    const std::vector<ParamValue> actual = arguments();
    interpret(function, expected);
    build(function).call(actual);
    EXPECT_TRUE(same_outputs(outputs_of(function, expected, {}), outputs_of(function, actual, {})))
        << to_string(type);
    EXPECT_EQ(compile_cuda(cuda_source(function)).log, "");
  }
}

TEST_P(Emitter, IndicesRoundDownAndScalarsArrive) {
  EXPECT_TRUE(agrees(program(R"(
def shift(A: T.Buffer((9,), "float16"), B: T.Buffer((9,), "float16"), by: T.float16, on: T.bool, step: T.int8):
    for i in range(9):
        B[i] = T.Select(on, A[(i - 5) % 9], A[(i - 5) // 3 + 2]) * by + T.Cast("float16", step)
)")));
}

TEST_P(Emitter, NamesNeverCollide) {
  EXPECT_TRUE(agrees(program(R"(
def main(blockIdx: T.Buffer((4,), "float32"), float4: T.Buffer((4,), "float32"), fmaxf: T.Buffer((4,), "float32"), __shared__: T.Buffer((4,), "float32"), größe: T.Buffer((4,), "float32")):
    for template in range(4):
        int32_t = T.max(blockIdx[template], float4[template])
        fmaxf[template] = int32_t + __shared__[template] + größe[template]
)")));
}

Function crop(int columns, int first) {
  return program(fmt::format(R"(
def crop(A: T.Buffer((6, {}), "float32"), B: T.Buffer((6, 4), "float32")):
    for i in T.thread_binding(6, thread="threadIdx.x"):
        for j in T.vectorized(4):
            B[i, j] = A[i, j + {}] * T.float32(3)
)",
                             columns, first));
}

TEST_P(Emitter, WideAccessesOnlyWhereAligned) {
  const auto wide_loads = [](const Function& function) {
    return occurrences(compile_cuda(cuda_source(function)).image, "ld.global.nc.v4");
  };
  for (const auto& [columns, first] : {std::pair(8, 4), {8, 2}, {7, 0}})
    EXPECT_TRUE(agrees(crop(columns, first)));
  EXPECT_EQ(wide_loads(crop(8, 4)), 1);
  EXPECT_EQ(wide_loads(crop(8, 2)), 0);
}

TEST_P(Emitter, BoundsOnSizesGive32BitIndices) {
  Function matmul = program(kMatmul);
  EXPECT_EQ(occurrences(cuda_source(matmul), "const int64_t block"), 1);
  for (const Var& size : matmul.sizes) matmul.facts.push_back(size <= 4096);
  EXPECT_EQ(occurrences(cuda_source(matmul), "const int32_t block"), 1);
  EXPECT_TRUE(agrees(matmul, "", {{{"m", 19}, {"k", 7}, {"n", 31}}}));
}

TEST_P(Emitter, IndicesAre32BitsOnlyByProof) {
  const auto fill = [](int rows) {
    return cuda_source(program(fmt::format(R"(
def fill(A: T.Buffer(({0}, 40000), "int8")):
    for i in T.thread_binding({0}, thread="blockIdx.x"):
        A[i, 39999] = T.int8(1)
)",
                                           rows)));
  };
  EXPECT_EQ(occurrences(fill(50000), "const int32_t i = blockIdx.x"), 1);
  EXPECT_EQ(occurrences(fill(70000), "const int64_t i = blockIdx.x"), 1);
}

}  // namespace
}  // namespace loopwright
