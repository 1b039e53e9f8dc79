// The storage types in generated code, on the CPU and on the simulator, beside the interpreter.

#include <absl/strings/str_replace.h>

#include <cmath>

#include "auto/auto_schedule.h"
#include "codegen/export.h"
#include "gpu/gpu_test.h"
#include "ir/builder.h"
#include "ir/json.h"
#include "runtime/os/process.h"
#include "transforms/memory.h"

namespace loopwright {
namespace {

class StorageTypes : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (target().is_gpu() && !nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  }

  static Target target() {
    return std::string_view(GetParam()) == "cpu" ? Target::cpu() : Target::sim();
  }

  static Kernel build(const Function& function) {
    CompileOptions options;
    options.pipeline = Pipeline::lowering(target()).verify_each();
    return compile(function, target(), options);
  }

  /// Every bit must agree, but for which NaN a type that is no storage type holds.
  static void expect_same(const Outputs& expected, const Outputs& actual) {
    for (size_t at = 0; at < expected.tensors.size(); ++at) {
      for (int64_t i = 0; i < expected.tensors[at].size(); ++i) {
        const Scalar a = expected.tensors[at].get(i);
        const Scalar b = actual.tensors[at].get(i);
        if (!is_storage(a.dtype()) && std::isnan(a.as_float()) && std::isnan(b.as_float()))
          continue;
        ASSERT_EQ(a.code(), b.code()) << expected.names[at] << " at " << i;
      }
    }
  }

  /// `input` is the first argument, if it is given.
  static void expect_agreement(const Function& plain, const Function& tested,
                               const std::vector<Sizes>& all_sizes = {{}},
                               const Tensor& input = {}) {
    const Kernel kernel = build(tested);
    for (const Sizes& sizes : all_sizes) {
      std::vector<ParamValue> first = seeded_arguments(plain, sizes);
      std::vector<ParamValue> second = seeded_arguments(plain, sizes);
      if (input.defined()) first[0] = second[0] = input;
      const Outputs expected = outputs_of(plain, first, interpret(plain, first));
      expect_same(expected, outputs_of(plain, second, kernel.call(second)));
    }
  }

  static void expect_casts(const Tensor& input, const std::vector<DType>& types) {
    SCOPED_TRACE(input.type_string());
    FunctionBuilder f("casts");
    const Buffer x = f.input("X", input.dtype(), {input.size()});
    for (const DType type : types) {
      f.output(f.compute(std::string(info_of(type).brief), {input.size()},
                         [&](const Expr& i) { return cast(type, x(i)); }));
    }
    const Function plain = f.build();
    if (!target().is_gpu()) expect_agreement(plain, plain, {{}}, input);
    expect_agreement(plain, auto_schedule(plain, target()).function(), {{}}, input);
  }
};
INSTANTIATE_TEST_SUITE_P(Targets, StorageTypes, testing::Values("cpu", "sim"),
                         [](const auto& test) { return std::string(test.param); });

constexpr DType kStorageTypes[] = {f8e4m3fn, f8e5m2, i4, u4};

Tensor every_code(DType type) {
  Tensor codes = Tensor::empty(type, {256});
  for (uint64_t code = 0; code < 256; ++code)
    codes.set(static_cast<int64_t>(code), Scalar::load(type, &code));
  return codes;
}

Function program_of(DType type, std::string_view text) {
  return program(absl::StrReplaceAll(std::string(text), {{"TYPE", std::string(to_string(type))}}));
}

TEST_P(StorageTypes, EveryCodeConverts) {
  for (const DType type : kStorageTypes)
    expect_casts(every_code(type), {f32, f16, f64, i8, u64, boolean, f8e4m3fn, f8e5m2, i4, u4});
}

TEST_P(StorageTypes, EveryBoundaryRoundsOnce) {
  std::vector<double> edges = {1e-40, 1e30, 1e300, 7.5, 8.5, 15.5, 16.5, INFINITY, NAN};
  for (const DType type : {f8e4m3fn, f8e5m2}) {
    const Tensor codes = every_code(type);
    for (int64_t at = 1; std::isfinite(codes.get(at).as_float()); ++at) {
      const double value = codes.get(at).as_float();
      const double half = (value - codes.get(at - 1).as_float()) / 2;
      edges.insert(edges.end(), {value - half, value, value + half});
    }
  }
  for (const DType source : {f32, f64, f16, i64}) {
    const Tensor input = Tensor::empty(source, {6 * std::ssize(edges)});
    for (int64_t at = 0; at < input.size(); ++at) {
      const uint64_t code =
          Scalar(at % 2 == 0 ? edges[at / 6] : -edges[at / 6]).cast(source).code() + at % 3 - 1;
      Scalar::load(source, &code).store(input.raw_data(), at);
    }
    expect_casts(input, {f8e4m3fn, f8e5m2, i4, u4});
  }
}

TEST_P(StorageTypes, NeighboursAreStoredAtOddAndSymbolicSizes) {
  for (const DType type : {i4, f8e5m2}) {
    const Function plain = program_of(type, R"(
def f(a: T.handle, b: T.handle, c: T.handle):
    m = T.int32()
    n = T.int32()
    A = T.match_buffer(a, (m, n), "TYPE")
    B = T.match_buffer(b, (n, m), "TYPE")
    C = T.match_buffer(c, (m, n), "TYPE")
    D = T.alloc_buffer((m, n), "TYPE")
    for i, j in T.grid(m, n):
        with T.block("D"):
            vi, vj = T.axis.remap("SS", [i, j])
            x = A[vi, n - 1 - vj]
            D[vi, vj] = T.if_then_else(vj > 0, x, T.TYPE(1))
    for i, j in T.grid(m, n):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vj, vi] = D[vi, vj]
    for i, j in T.grid(m, n):
        with T.block("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] += A[vi, vj] * 3
    return D
)");
    const std::vector<Sizes> sizes = {
        {{"m", 0}, {"n", 3}}, {{"m", 1}, {"n", 1}}, {{"m", 37}, {"n", 67}}, {{"m", 8}, {"n", 64}}};
    expect_agreement(plain, plain, sizes);
    expect_agreement(plain, auto_schedule(plain, target()).function(), sizes);
  }
}

TEST_P(StorageTypes, AStencilReadsRowsThatStartInsideAByte) {
  const Function plain = program(R"(
def f(A: T.Buffer(("h", "w"), "uint4"), Y: T.Buffer(("h", "w"), "uint4")):
    for i, j in T.grid(h, w):
        with T.block("Y"):
            y, x = T.axis.remap("SS", [i, j])
            Y[y, x] = (A[y, T.max(x - 1, 0)] + A[y, T.min(x + 1, w - 1)]) // 2
)");
  expect_agreement(plain, auto_schedule(plain, target()).function(),
                   {{{"h", 1}, {"w", 1}}, {{"h", 5}, {"w", 131}}});
}

TEST_P(StorageTypes, ThreadsThatShareBytesLoseNothing) {
  const Function plain = program(R"(
def f(A: T.Buffer((2, 8191), "uint4")):
    for i, j in T.grid(2, 8191):
        with T.block("A"):
            A[0, i + 2 * (j % 4095)] = A[0, i + 2 * (j % 4095)] + 1
)");
  const std::string steps = target().is_gpu() ? "sch.bind(i, 'threadIdx.x')" : "sch.parallel(i)";
  const Function tested = scheduled(plain, "i, j = sch.get_loops(sch.get_block('A'))\n" + steps);
  EXPECT_GT(occurrences(emit(tested, target()), "lw_store_bits("), 1);
  expect_agreement(plain, tested);
}

TEST_P(StorageTypes, ViewsStridesAndConstantsStartAnywhere) {
  for (const DType type : {u4, f8e4m3fn}) {
    const Function plain = program_of(type, R"(
def f(A: T.Buffer((5, 7), "TYPE", strides=(1, 5)), B: T.Buffer((5, 7), "TYPE", strides=(9, 1)),
      U: T.Buffer((9,), "uint8"), C: T.Buffer((7,), "float32")):
    K = T.allocate_const([1, 2, 12], "TYPE", [3])
    V = T.decl_buffer((7,), "TYPE", data=U.data, elem_offset=1)
    inner = T.match_buffer(A[0:3, 1:6], (3, 5), "TYPE")
    outer = T.match_buffer(B[1:4, 2:7], (3, 5), "TYPE")
    T.copy(outer, inner)
    for i in range(7):
        C[i] = V[i] * K[i % 3]
        V[i] = B[1, i]
)");
    EXPECT_EQ(to_text(function_from_json(to_json(parse_function(to_text(plain))))), to_text(plain));
    expect_agreement(plain, plain);
  }
}

TEST_P(StorageTypes, TheHalfByteAfterATensorIsKept) {
  uint8_t bytes[] = {0, 0xa0};
  build(program(R"(
def f(A: T.Buffer((3,), "int4")):
    for i in range(3):
        A[i] = i - 2
)"))(Tensor::wrap(bytes, i4, {3}));
  EXPECT_EQ(bytes[0], 0xfe);
  EXPECT_EQ(bytes[1], 0xa0);
}

TEST_P(StorageTypes, SavedKernelsHoldPackedConstantsAndTakeDeviceTensors) {
  const Tensor weights = Tensor::random(i4, {37}, 3);
  FunctionBuilder f("pick");
  const Buffer w = f.constant(Constant::over("W", weights));
  f.output(f.compute("B", {37}, [&](const Expr& i) { return w(i); }));
  const TemporaryFolder folder;
  save_kernel(folder / "pick", build(f.build()));
  const Kernel loaded = load_kernel(folder / "pick");
  const CudaDevice* device = loaded.cuda_device();
  const Tensor out = device != nullptr ? device->empty(i4, {37}) : Tensor::empty(i4, {37});
  loaded(out);
  EXPECT_TRUE(same_tensor(weights, device != nullptr ? device->download(out) : out));
}

TEST_P(StorageTypes, QuantizedWeightsAreScheduled) {
  for (const auto& [type, depth] : {std::pair(i4, 64), {u4, 37}, {f8e4m3fn, 64}}) {
    FunctionBuilder f("dense");
    const Buffer a = f.input("A", i8, {33, depth});
    const Buffer w = f.input("W", type, {48, depth});
    const ReduceAxis k = reduce_axis("k", depth);
    f.output(f.compute("C", {33, 48}, [&](const Expr& i, const Expr& j) {
      return sum(cast(f32, a(i, k)) * w(j, k), k);
    }));
    const Function plain = f.build();
    expect_agreement(plain, auto_schedule(plain, target()).function());
  }
}

TEST(StorageType, ALoweredProgramRunsAgain) {
  const Function plain = program(R"(
def f(A: T.Buffer((5,), "int4"), Y: T.Buffer((5,), "int32")):
    H = T.alloc_buffer((5,), "int4")
    for i in range(5):
        H[i] = A[i] + 1
    for i in range(5):
        Y[i] = H[4 - i]
)");
  const Function lowered = parse_function(to_text(lower(plain, Target::cpu())));
  const Tensor a = Tensor::empty(i4, {5});
  for (int i = 0; i < 5; ++i) a.set(i, Scalar::from_int(i4, i - 3));
  const Tensor y = Tensor::zeros(i32, {5});
  compile(lowered, Target::cpu())(a, y);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(y.at<int32_t>(i), 2 - i);
}

TEST(StorageType, IsCountedInBits) {
  const Function function = program(R"(
def f(A: T.Buffer((3, 5), "uint4"), table: T.Buffer((16,), "float32"), B: T.Buffer((3, 5), "float32")):
    C = T.alloc_buffer((3, 5), "uint4")
    for i, j in T.grid(3, 5):
        with T.block("C"):
            C[i, j] = A[i, j]
    for i, j in T.grid(3, 5):
        with T.block("B"):
            B[i, j] = table[C[2 - i, j]]
)");
  EXPECT_EQ(memory_report(function, Target::cpu()).peak_bytes().as_int(), 8);
  EXPECT_EQ(occurrences(emit(function, Target::cpu()), "lw_in_bounds"), 0);
}

TEST(StorageType, IsRefusedWhereItCannotBe) {
  const Buffer a("A", i4, {4});
  EXPECT_EQ((a(0) + a(1)).dtype(), i32);
  EXPECT_TRUE(throws(
      [&] {
        make_op(Op::add, {a(0), a(1)});
      },
      ErrorCode::invalid_program, {"cast its operands to int32"}));
  EXPECT_TRUE(throws([&] { call_extern(i32, "f", {a(0)}); }, ErrorCode::invalid_program,
                     {"storage type int4"}));
  EXPECT_TRUE(throws([&] { store(a, {0}, 8); }, ErrorCode::invalid_program, {"8 does not fit"}));
  EXPECT_TRUE(throws([] { program("\ndef f(x: T.float8_e5m2):\n    T.evaluate(0)\n"); },
                     ErrorCode::invalid_program, {"pass it as float32"}));
  const Function odd = program(R"(
def f(A: T.Buffer((4,), "int4")):
    V = T.match_buffer(A[1:4], (3,), "int4")
    return V
)");
  EXPECT_TRUE(
      throws([&] { emit(odd, Target::cpu()); }, ErrorCode::unsupported, {"V", "inside a byte"}));
  EXPECT_TRUE(throws([&] { run_seeded(odd); }, ErrorCode::unsupported, {"V", "inside a byte"}));
}

}  // namespace
}  // namespace loopwright
