// Vectorized loops whose accesses are regular, have borders or make dot products. Each tensor lies
// against memory that cannot be touched, at one end and then at the other.

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "codegen/compile.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "support/c_compilers.h"
#include "support/run.h"

namespace loopwright {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

/// A copy of a dense tensor, with integers over their whole range.
Tensor fenced(const Tensor& tensor, bool at_end) {
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  const auto bytes = static_cast<size_t>(tensor.size() * size_of(tensor.dtype()));
  const size_t room = (bytes / page + 1) * page;
  auto* start = static_cast<char*>(
      ::mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  EXPECT_EQ(::mprotect(start + page, room, PROT_READ | PROT_WRITE), 0);
  const std::shared_ptr<void> owner(start, [=](void* pages) { ::munmap(pages, room + 2 * page); });
  const Tensor copy = Tensor::wrap(start + page + (at_end ? room - bytes : 0), tensor.dtype(),
                                   tensor.shape(), {}, {}, owner);
  uint64_t state = bytes;
  for (int64_t at = 0; at < tensor.size(); ++at) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    copy.set(at, is_integer(tensor.dtype())
                     ? Scalar::from_uint(tensor.dtype(), std::rotl(state, 24))
                     : tensor.get(at));
  }
  return copy;
}

std::vector<ParamValue> fenced_arguments(const Function& function, const Sizes& sizes,
                                         bool at_end) {
  std::vector<ParamValue> arguments = seeded_arguments(function, sizes);
  for (ParamValue& argument : arguments) argument = fenced(std::get<Tensor>(argument), at_end);
  return arguments;
}

void expect_the_interpreters_results(const Function& function,
                                     const std::vector<Sizes>& all = {{}}) {
  for (const int bytes : {16, 32, 64}) {
    const Kernel kernel = compile(function, Target::cpu().with_vector_bytes(bytes));
    for (const Sizes& sizes : all) {
      const std::vector<ParamValue> expected = fenced_arguments(function, sizes, false);
      interpret(function, expected, {.sizes = sizes});
      for (const bool at_end : {false, true}) {
        const std::vector<ParamValue> actual = fenced_arguments(function, sizes, at_end);
        kernel.call(actual);
        ASSERT_TRUE(
            same_outputs(outputs_of(function, expected, {}), outputs_of(function, actual, {})))
            << bytes << " bytes, " << testing::PrintToString(sizes) << "\n"
            << to_text(function);
      }
    }
  }
}

/// The statements of the function, without its helpers.
std::string statements_of(const Function& function, int vector_bytes = 32) {
  const std::string source = emit(function, Target::cpu().with_vector_bytes(vector_bytes));
  return source.substr(source.find("static int f_host"));
}

/// No element of A is read or written by itself, or gathered.
const auto kWholeVectors = Not(ContainsRegex("[^&]A\\[|lw_gather|lw_stride"));

/// No compiler moves single lanes of 8 or 16 bits, with AVX2 or with AVX-512.
void expect_whole_shuffles([[maybe_unused]] const Function& function) {
#ifdef __x86_64__
  const TemporaryFolder folder;
  for (const auto& [bytes, machine] :
       {std::pair(32, "-march=haswell"), {64, "-march=skylake-avx512"}}) {
    write_file(folder / "f.c", emit(function, Target::cpu().with_vector_bytes(bytes)));
    for (const char* name : kCCompilers) {
      const std::optional<std::string> compiler = find_program(name);
      if (!compiler) continue;
      const ProcessResult result =
          run_process({*compiler, "-O2", "-S", machine, folder / "f.c", "-o", folder / "f.s"});
      ASSERT_TRUE(result.succeeded) << result.output;
      EXPECT_FALSE(testing::Value(read_file(folder / "f.s"), ContainsRegex("vp(ins|ext)r[bw]")))
          << name << " " << machine;
    }
  }
#endif
}

Function with_loops(std::string_view parameters, std::string_view body) {
  return parse_function(
      fmt::format("n = TypeVar(\"n\")\n@T.prim_func\ndef f({}):\n{}", parameters, body));
}

class EachElement : public testing::TestWithParam<const char*> {
 protected:
  /// Row r of Y is values[r] for each x below `count`, where A has `size` elements.
  static Function rows(const std::string& size, const std::string& count,
                       const std::vector<std::string>& values) {
    std::string body;
    for (size_t row = 0; row < values.size(); ++row)
      body +=
          fmt::format("  for x in T.vectorized({}):\n    Y[{}, x] = {}\n", count, row, values[row]);
    return with_loops(fmt::format(R"(A: T.Buffer(({1},), "{0}"), Y: T.Buffer(({2}, {3}), "{0}"))",
                                  GetParam(), size, values.size(), count),
                      body);
  }
};

TEST_P(EachElement, RegularLoadsAreShuffledAndStayInside) {
  // Each index once from the first element and once up to the last.
  std::vector<std::string> loads;
  for (const char* index : {"2 * x", "3 * x", "4 * x", "63 - x", "x // 2", "x // 4", "x % 4",
                            "x // 2 + 2 * (x % 2)", "x + 1 - 2 * (x % 2)", "(x + 3) % 32"}) {
    loads.push_back(fmt::format("A[{0}] + A[299 - ({0})]", index));
  }
  const Function function = rows("300", "64", loads);
  if (size_of(function.params[0].buffer.dtype()) < 8) {
    EXPECT_THAT(statements_of(function), kWholeVectors);
  }
  expect_whole_shuffles(function);
  expect_the_interpreters_results(function);
}

TEST_P(EachElement, APatternOfUnknownPhaseIsChosenAsItRuns) {
  const Function function = rows("300", "300", {"A[x // 3] + A[299 - x // 3]"});
  EXPECT_THAT(statements_of(function), Not(HasSubstr("lw_gather")));
  expect_the_interpreters_results(function);
  expect_the_interpreters_results(rows("n + 32", "64", {"A[(x + n) // 2]", "A[(x + n) // 8]"}),
                                  {{{"n", 0}}, {{"n", 1}}, {{"n", 8}}});
}

TEST_P(EachElement, InterleavedAndReversedStoresWriteWholeVectors) {
  std::string body = "  for x in T.vectorized(64):\n    A[63 - x] = X[0, x]\n";
  for (const auto& [first, count] : {std::pair(64, 2), {192, 3}, {384, 4}}) {
    body += fmt::format(
        "  for x in T.vectorized(64):\n    for c in T.unroll({1}):\n      A[{0} + {1} * x + c] = "
        "X[c, x]\n",
        first, count);
  }
  const Function function = with_loops(
      fmt::format(R"(X: T.Buffer((4, 64), "{0}"), A: T.Buffer((640,), "{0}"))", GetParam()), body);
  EXPECT_THAT(statements_of(function), kWholeVectors);
  expect_whole_shuffles(function);
  expect_the_interpreters_results(function);
}

std::vector<std::string> edge_rules(const std::string& size) {
  std::vector<std::string> values;
  for (const char* value :
       {"A[T.min(T.max(x - 1, 0), {0} - 1)] + A[T.min(T.max(x + 2, 0), {0} - 1)]",
        "T.if_then_else(x >= 1, A[x - 1], 0) + T.if_then_else(x + 1 >= {0}, 1, A[x + 1])",
        "A[T.min(T.max(x // 2 - 1 + 2 * (x % 2), 0), {0} - 1)]"}) {
    values.push_back(fmt::format(fmt::runtime(value), size));
  }
  return values;
}

TEST_P(EachElement, TheInteriorOfALongLoopHasNoTestAndNoClamp) {
  const Function function = rows("640", "640", edge_rules("640"));
  EXPECT_THAT(statements_of(function),
              testing::AllOf(kWholeVectors, Not(ContainsRegex("if \\(|lw_m(in|ax)| \\? "))));
  expect_the_interpreters_results(function);
  expect_the_interpreters_results(rows("609", "609", edge_rules("609")));
}

TEST_P(EachElement, NorHasThatOfALoopOfAnyLength) {
  const Function function = rows("n", "n", edge_rules("n"));
  const Function lowered = lower(function, Target::cpu());
  int interiors = 0;
  walk(lowered.root, [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    const Store* store =
        loop != nullptr && loop->body.size() == 1 ? loop->body[0].as<Store>() : nullptr;
    if (store == nullptr || store->value.type().lanes == 1) return;
    ++interiors;
    EXPECT_THAT(to_string(store->value), Not(ContainsRegex("min|max|if_then_else")));
  });
  EXPECT_EQ(interiors, 3);
  std::vector<Sizes> sizes;
  for (const int64_t n : {1, 2, 3, 4, 9, 10, 11, 33, 34, 35, 64, 67, 130, 131, 200})
    sizes.push_back({{"n", n}});
  expect_the_interpreters_results(function, sizes);
}

TEST_P(EachElement, ALazyChoiceIsABlendOrMasksItsLoads) {
  const Function safe =
      rows("65", "64", {"T.if_then_else(A[x] > 0, A[x] + A[x + 1], A[x + 1] * 3)"});
  EXPECT_THAT(statements_of(safe), testing::AllOf(kWholeVectors, Not(HasSubstr("_where"))));
  expect_the_interpreters_results(safe);
  expect_the_interpreters_results(
      rows("n", "n + 5",
           {"T.if_then_else(x < n and A[x] > 0, A[n - 1 - x] + A[x // 2], 1)",
            "T.if_then_else(x >= 2 * n, 1, T.if_then_else(x < n, A[x] * 2, A[x - n]))"}),
      {{{"n", 1}}, {{"n", 29}}, {{"n", 70}}});
}

INSTANTIATE_TEST_SUITE_P(VectorLoops, EachElement,
                         testing::Values("uint8", "int16", "float16", "int32", "float32", "int64"),
                         [](const auto& given) { return std::string(given.param); });

TEST(VectorLoops, AnInitInTheFirstIterationStaysFirst) {
  expect_the_interpreters_results(
      with_loops(
          R"(A: T.Buffer((n,), "int32"), B: T.Buffer((n,), "int32"), S: T.Buffer((1,), "int32"))",
          R"(  for x in T.vectorized(n):
    with T.block("copy"):
      v = T.axis.spatial(n, x)
      B[v] = A[v] * 3
    with T.block("sum"):
      v = T.axis.reduce(n, x)
      with T.init():
        S[0] = 5
      S[0] += B[v]
)"),
      {{{"n", 1}}, {{"n", 70}}});
}

TEST(VectorLoops, IntegerTailsAreMaskedWhereTheMachineCan) {
  for (const auto& [type, bytes] : {std::pair("int32", 32), {"uint8", 64}, {"float16", 64}}) {
    const Function function =
        with_loops(fmt::format(R"(A: T.Buffer((n,), "{0}"), Y: T.Buffer((n,), "{0}"))", type),
                   "  for x in T.vectorized(n):\n    Y[x] = A[x] + A[x]\n");
    EXPECT_THAT(statements_of(function, bytes),
                testing::AllOf(kWholeVectors, HasSubstr("lw_store_first")));
    expect_the_interpreters_results(function, {{{"n", 1}}, {{"n", 63}}, {{"n", 70}}});
  }
}

TEST(VectorLoops, ALastPieceRepeatsIterationsOnlyWhereThatChangesNothing) {
  for (const auto& [value, repeats] : {std::pair("A[x] + A[x]", true), {"Y[x] + A[x]", false}}) {
    const Function function =
        with_loops(R"(A: T.Buffer((n,), "uint8"), Y: T.Buffer((n,), "uint8"))",
                   fmt::format("  for x in T.vectorized(n):\n    Y[x] = {}\n", value));
    EXPECT_EQ(statements_of(function).find("&Y[n - 32]") != std::string::npos, repeats);
    expect_the_interpreters_results(function, {{{"n", 0}}, {{"n", 31}}, {{"n", 32}}, {{"n", 77}}});
    const Function fixed = specialize(function, {{"n", 631}});
    EXPECT_EQ(statements_of(fixed).find("&Y[599]") != std::string::npos, repeats);
    expect_the_interpreters_results(fixed);
  }
}

TEST(VectorLoops, TheGuardOfALongLoopBecomesItsBounds) {
  const Function function = with_loops(
      R"(A: T.Buffer((300,), "float32"), Y: T.Buffer((9, 300), "float32"), S: T.Buffer((9,), "float32"))",
      R"(
  for i in range(9):
    for x in T.vectorized(300):
      if 13 * i <= x and x < 31 * i + 50:
        Y[i, x] = A[x // 2] + A[T.max(x - 1, 0)]
  for i in range(9):
    for x in T.vectorized(300):
      if 13 * i <= x:
        S[i] = S[i] + A[x]
)");
  const std::string statements = statements_of(function);
  EXPECT_THAT(statements.substr(0, statements.find("S_lanes")),
              Not(ContainsRegex("if \\([^\n]*x")));
  EXPECT_THAT(statements, ContainsRegex("&S_lanes[^\n]*&A"));
  expect_the_interpreters_results(function);
}

Function lookups() {
  return with_loops(
      R"(A: T.Buffer((256,), "float32"), B: T.Buffer((256,), "uint8"), D: T.Buffer((256,), "int64"), I: T.Buffer((64,), "uint8"),
      Y: T.Buffer((64,), "float32"), Z: T.Buffer((64,), "uint8"), W: T.Buffer((64,), "int64"))",
      R"(
  for x in T.vectorized(64):
    Y[x] = A[I[x] // 2] + A[T.min(T.max(T.Cast("int32", Y[x] * 300), 0), 255)]
  for x in T.vectorized(64):
    Z[x] = B[I[x]] + B[I[x] // 2 + x]
  for x in T.vectorized(64):
    W[x] = D[I[x]] + D[I[x] // 2]
)");
}

TEST(VectorLoops, IndicesFromDataAreGathered) {
  EXPECT_THAT(statements_of(lookups()),
              testing::AllOf(HasSubstr("lw_gather_f32x8"), Not(HasSubstr("A["))));
  expect_the_interpreters_results(lookups());
}

TEST(VectorLoops, AnIndexThatBecomesDataIsComputedIn32Bits) {
  const Function function =
      with_loops(R"(A: T.Buffer((3, 200), "float32"), Y: T.Buffer((3, 200), "uint8"))", R"(
  for i in range(3):
    for x in T.vectorized(200):
      A[i, x] = T.Cast("float32", x * i) + T.Select(3 * x <= 70 * i, T.Cast("float32", x // 3), T.Cast("float32", x % 2 * 4))
    for x in T.vectorized(200):
      Y[i, x] = T.Select(x % 7 == i, T.Cast("uint8", x), T.uint8(1))
)");
  EXPECT_THAT(emit(function, Target::cpu().with_vector_bytes(32)),
              Not(ContainsRegex("from_i64|i64x8")));
  expect_the_interpreters_results(function);
}

TEST(VectorLoops, WhatIsTruncatedIsComputedIn16BitsWhereItFits) {
  const std::pair<const char*, bool> cases[] = {
      {"({0} + 2 * {1} + 2) // 5", true},
      {"T.min(T.max(({0} * 5 - {1} * 9) >> 2, 0), 255)", true},
      {"T.abs({0} - {1}) % 7 + ({0} * 255 >> 8)", true},
      {"({0} - {1}) // 3 * 100000", true},
      {"({0} * 255 + {1} * 3) >> 8", false},
      {"T.max({0} * 200 - {1}, 0) // 200", false},
      {"({0} << 17) // 3 + {1}", false}};
  for (const auto& [formula, fits] : cases) {
    const std::string value = fmt::format(fmt::runtime(formula), R"(T.Cast("int32", A[x]))",
                                          R"(T.Cast("int32", A[x + 1]))");
    const Function function = with_loops(
        R"(A: T.Buffer((1025,), "uint8"), Y: T.Buffer((1024,), "uint8"))",
        fmt::format("  for x in T.vectorized(1024):\n    Y[x] = T.Cast(\"uint8\", {})\n", value));
    EXPECT_EQ(statements_of(function).find("i32x8") == std::string::npos, fits) << formula;
    expect_the_interpreters_results(function);
  }
}

TEST(VectorLoops, SquaresAndCubesAreProducts) {
  for (const char* type : {"float16", "float32", "float64"}) {
    const Function function =
        with_loops(fmt::format(R"(A: T.Buffer((17,), "{0}"), Y: T.Buffer((17,), "{0}"))", type),
                   fmt::format("  for x in T.vectorized(17):\n    Y[x] = T.pow(A[x], T.{0}(2)) + "
                               "T.pow(A[x], T.{0}(3))\n",
                               type));
    EXPECT_THAT(statements_of(function), Not(HasSubstr("pow")));
    expect_the_interpreters_results(function);
  }
}

TEST(VectorLoops, FieldsOfBytesAreUnpackedByOneShift) {
  for (const char* field :
       {R"(T.bitwise_and(T.shift_right(A[x // 2], T.Cast("uint8", x % 2 * 4)), T.uint8(15)))",
        R"(T.bitwise_and(T.shift_right(T.Cast("int32", A[x // 4]), 6 - x % 4 * 2), 3))",
        R"(T.Select(x % 2 == 0, A[x // 2] % T.uint8(16), A[x // 2] // T.uint8(16)))"}) {
    const Function function = with_loops(
        R"(A: T.Buffer((128,), "uint8"), Y: T.Buffer((256,), "float32"))",
        fmt::format("  for x in T.vectorized(256):\n    Y[x] = T.Cast(\"float32\", {})\n", field));
    EXPECT_THAT(statements_of(function),
                testing::AllOf(kWholeVectors, Not(ContainsRegex("u8x|lw_shuffle"))));
    expect_the_interpreters_results(function);
  }
}

Function dot_product(std::string_view a, std::string_view b, std::string_view term) {
  return with_loops(
      fmt::format(
          R"(A: T.Buffer((n,), "{}"), B: T.Buffer((n,), "{}"), Z: T.Buffer((2,), "int8"), C: T.Buffer((2,), "int32"))",
          a, b),
      fmt::format("  for k in T.vectorized(n):\n    C[0] = C[0] + {}\n", term));
}

constexpr std::string_view kPlainProduct = R"(T.Cast("int32", A[k]) * T.Cast("int32", B[k]))";

TEST(VectorLoops, ALaneOfADotProductTakesSeveralProducts) {
  const std::tuple<const char*, const char*, std::string_view, const char*> cases[] = {
      {"int8", "int8", kPlainProduct, "lw_dot_i8_i8"},
      {"int8", "uint8", kPlainProduct, "lw_dot_u8_i8"},
      {"uint8", "uint8", kPlainProduct, "lw_dot_u8_u8"},
      {"int16", "int16", kPlainProduct, "lw_dot_i16_i16"},
      {"uint8", "int8",
       R"((T.Cast("int32", A[k]) - 128) * (T.Cast("int32", B[k]) - T.Cast("int32", Z[1])))",
       "lw_dot_i16_i16"},
      {"uint8", "int8", R"(T.Cast("int32", T.Cast("int16", A[k]) * T.Cast("int16", B[k])))",
       "lw_dot_u8_i8"},
      // These do not fit 16 bits.
      {"uint16", "int16", kPlainProduct, nullptr},
      {"int16", "int8", R"((T.Cast("int32", A[k]) - 1) * T.Cast("int32", B[k]))", nullptr},
      {"uint8", "uint8", R"(T.Cast("int32", T.Cast("int16", A[k]) * T.Cast("int16", B[k])))",
       nullptr}};
  for (const auto& [a, b, term, helper] : cases) {
    const Function function = dot_product(a, b, term);
    if (helper != nullptr) {
      EXPECT_THAT(statements_of(function), HasSubstr(helper));
    } else {
      EXPECT_THAT(statements_of(function), Not(HasSubstr("lw_dot")));
    }
    expect_the_interpreters_results(function, {{{"n", 0}}, {{"n", 3}}, {{"n", 64}}, {{"n", 203}}});
  }
}

Function packed_tile(std::string_view a, std::string_view b, int group) {
  return with_loops(
      fmt::format(
          R"(A: T.Buffer((3, 8), "{0}"), B: T.Buffer((8 // {2}, 16, {2}), "{1}"), C: T.Buffer((3, 16), "int32"))",
          a, b, group),
      fmt::format(R"(
  for k in range(8 // {0}):
    for i in T.unroll(3):
      for p in T.unroll({0}):
        for j in T.vectorized(16):
          C[i, j] = C[i, j] + T.Cast("int32", A[i, k * {0} + p]) * T.Cast("int32", B[k, j, p])
)",
                  group));
}

TEST(VectorLoops, ATileAddsThePackedProductsOfALaneAtOnce) {
  for (const auto& [a, b, group] : {std::tuple("int8", "int8", 2),
                                    {"int16", "int16", 2},
                                    {"uint8", "int16", 2},
                                    {"uint8", "int8", 4},
                                    {"int16", "int8", 4}}) {
    const Function function = packed_tile(a, b, group);
    EXPECT_THAT(statements_of(function),
                testing::AllOf(kWholeVectors, HasSubstr("lw_dot"), Not(HasSubstr("lw_mul"))));
    expect_the_interpreters_results(function);
  }
}

#ifdef __x86_64__
TEST(VectorLoops, EachCompilerAssemblesTheInstructionsOfEachMachine) {
  const Function bytes = with_loops(R"(A: T.Buffer((n,), "uint8"), B: T.Buffer((n,), "float16"))",
                                    "  for x in T.vectorized(n):\n    A[x] = A[x] + A[x]\n"
                                    "  for x in T.vectorized(n):\n    B[x] = B[x] + B[x]\n");
  const std::tuple<Function, int, const char*, const char*> cases[] = {
      {packed_tile("int16", "int16", 2), 32, "haswell", "vpmaddwd"},
      {packed_tile("int16", "int16", 2), 64, "cascadelake", "vpdpwssd"},
      {packed_tile("uint8", "int8", 4), 64, "cascadelake", "vpdpbusd"},
      {packed_tile("uint8", "int8", 4), 32, "alderlake", "vpdpbusd"},
      {lookups(), 32, "haswell", "vpgatherdd"},
      {lookups(), 64, "skylake-avx512", "vpgatherdq"},
      {bytes, 64, "skylake-avx512", "vmovdqu8[^\n]*%k"}};
  const TemporaryFolder folder;
  for (const char* name : kCCompilers) {
    const std::optional<std::string> compiler = find_program(name);
    if (!compiler) continue;
    for (const auto& [function, width, machine, instruction] : cases) {
      write_file(folder / "f.c", emit(function, Target::cpu().with_vector_bytes(width)));
      for (const char* stage : {"-c", "-S"}) {
        const ProcessResult result =
            run_process({*compiler, "-O2", stage, fmt::format("-march={}", machine), folder / "f.c",
                         "-o", folder / "f"});
        ASSERT_TRUE(result.succeeded) << name << " " << machine << "\n" << result.output;
      }
      EXPECT_THAT(read_file(folder / "f"), ContainsRegex(instruction)) << name;
    }
  }
}
#endif

}  // namespace
}  // namespace loopwright
