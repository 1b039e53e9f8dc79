#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <set>

#include "ir/equal.h"
#include "ir/json.h"
#include "ir/random_ir.h"
#include "ir/text.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "support/errors.h"

namespace loopwright {
namespace {

using testing::HasSubstr;

testing::AssertionResult equal(const Function& a, const Function& b) {
  const std::optional<Difference> difference = find_difference(a, b);
  if (!difference) return testing::AssertionSuccess();
  return testing::AssertionFailure() << to_string(*difference) << "\n" << to_text(a);
}

std::string repeat(std::string_view text, int count) {
  std::string all;
  for (int at = 0; at < count; ++at) all += text;
  return all;
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  return absl::StrReplaceAll(std::string(text), {{std::string(from), std::string(to)}});
}

/// A function whose body, which starts on line 3, is `body`.
std::string with_body(std::string_view body) {
  return "@T.prim_func\ndef f(A: T.Buffer((8, 8), 'float32'), I: T.Buffer((8,), 'int32')):\n    " +
         replaced(body, "\n", "\n    ") + "\n";
}

std::string reprinted(std::string_view body) { return to_text(parse_function(with_body(body))); }

testing::AssertionResult refuses(std::string_view text, ErrorCode code,
                                 std::initializer_list<std::string_view> parts) {
  return throws([&] { parse_function(text, "p.py"); }, code, parts);
}

constexpr std::string_view kRowSums = R"(@T.prim_func(s_tir=True)
def row_sums(A_handle: T.handle, S_handle: T.handle):
    n = T.int32()
    A = T.match_buffer(A_handle, (n, 16), "float32")
    S = T.match_buffer(S_handle, (n,), "float32")
    T.assume(n >= 1)
    B = T.sblock_alloc_buffer((n, 16), "float32", scope="shared")
    for i, k in T.grid(n, 16):
        with T.sblock("S"):
            vi, vk = T.axis.remap("SR", [i, k])
            T.reads(A[vi, 0:16])
            T.writes(S[vi])
            T.sblock_attr({"note": [1, "x"]})
            with T.init():
                S[vi] = T.float32(0.0)
            S[vi] = S[vi] + T.if_then_else(vk < 15, A[vi, vk + 1], T.float32(0.5))
)";

TEST(Text, PrintsWhatItReads) { EXPECT_EQ(to_text(parse_function(kRowSums)), kRowSums); }

TEST(Text, ReadsTheSpellingOf2022) {
  EXPECT_TRUE(equal(parse_function(kRowSums), parse_function(R"(
import tvm
from tvm.script import tir as T

@tvm.script.ir_module
class Module:
    @T.prim_func
    def main(a: T.handle, s: T.handle) -> None:
        n = T.var("int32")
        A = T.match_buffer(a, [n, 16], dtype="float32")
        B = T.alloc_buffer([n, 16], dtype="float32", scope="shared")
        S = T.match_buffer(s, n, dtype="float32")
        T.evaluate(T.assume(n >= 1, dtype="bool"))
        with T.block("root"):
            for i in T.serial(0, n):
                for k in T.serial(16):
                    with T.block("S"):
                        vi = T.axis.S(n, i)
                        vk = T.axis.R(16, k)
                        T.reads([A[vi, 0 : 16]])
                        T.writes([S[vi]])
                        T.block_attr({"note":[1, "x"]})
                        with T.init():
                            S[vi] = 0.0
                        S[vi] += T.if_then_else(vk < 15, A[vi, vk + 1], 0.5, dtype="float32")

def test_it(*args, debug=False, **more):
    with open(f"{args[0]!r}") as log, other():
        while not done: print([x ** 2 for x in range(3) if x not in {1, 2}], file=log)
    try:
        sch = tir.Schedule(Module, debug_mask="all")
    except ValueError as error:
        raise
    else:
        pass

if __name__ == "__main__":
    test_it()
)")));
}

TEST(Text, ReadsTheSpellingOfTheCurrentPackage) {
  EXPECT_TRUE(equal(parse_function(kRowSums), parse_function(R"(
n = TypeVar("n")
WIDTH = 4 * 4
@T.prim_func(s_tir=True)
def main(A: T.Buffer((n, T.int64(16)), "float32"), S: T.Buffer(("n",), "float32")):
    T.assume(n >= T.int64(1))
    B = T.sblock_alloc_buffer((n, WIDTH), scope="shared")
    for i, k in T.grid(n, T.int64(16)):
        with T.sblock("S"):
            vi = T.axis.spatial(n, T.Cast("int64", i))
            vk = T.axis.reduce(T.int64(16), k)
            T.reads(A[vi, T.int64(0):T.int64(16)])
            T.writes(S[vi])
            T.sblock_attr({"note": [T.int64(1), "x"]})
            with T.init():
                S[vi] = T.float32(0)
            S[vi] = S[vi] + T.if_then_else(vk < T.int64(15), A[vi, vk + T.int64(1)], T.float32(0.5))
)")));
}

TEST(Text, ReadsFilesAsPeopleSaveThem) {
  const auto edit = [](std::string_view from, std::string_view to) {
    return replaced(kRowSums, from, to);
  };
  const Function expected = parse_function(kRowSums);
  for (const std::string& text : {
           edit("\n", "\r\n"),
           edit("\n", "\r"),
           "\xEF\xBB\xBF" + std::string(kRowSums),
           edit("    ", "\t"),
           edit("    ", "\xC2\xA0 "),
           "    " + edit("\n", "\n    "),
           edit("\n", "  # why\n\n    "),
           edit("\"", "'"),
           edit("    n = ", "    '''Sums.\n\nOf \"rows\".'''\n    n = "),
           edit("k])", "k,],)"),
           edit("(n, ", "(n,\n"),
           edit("] + ", "] + \\\n "),
           edit("vi", "行"),
           std::string(kRowSums.substr(0, kRowSums.size() - 1)),
       }) {
    EXPECT_TRUE(equal(expected, parse_function(text))) << text;
  }
}

TEST(Text, AnIndexThatMeetsDataTakesItsSpelledType) {
  EXPECT_THAT(reprinted("for i in range(8):\n  I[i] = I[i] * i"),
              HasSubstr(R"(I[i] * T.Cast("int32", i))"));
  EXPECT_THAT(reprinted("for i in range(T.int64(8)):\n  I[i] = I[i] * i"),
              HasSubstr(R"(* T.Cast("int64", i))"));
  EXPECT_THAT(reprinted("for i in range(8):\n  I[i * T.int32(1)] = i * T.int32(9)"),
              HasSubstr(R"(I[i * 1] = T.Cast("int32", i) * T.int32(9))"));
  EXPECT_THAT(reprinted("A[I[0], 0] = I[1] + 1"),
              HasSubstr(R"(A[I[0], 0] = T.Cast("float32", I[1] + T.int32(1)))"));
}

TEST(Text, AScalarInAShapeIsASize) {
  const Function function = parse_function(R"(@T.prim_func
def f(a: T.handle, n: T.int32, k: T.int32):
    s = T.int64()
    A = T.match_buffer(a, (n, 4), "int32", strides=(s, 1))
    A[0, 0] = k
)");
  ASSERT_EQ(function.sizes.size(), 2);
  EXPECT_TRUE(function.sizes[0].same_as(function.params[1].scalar));
  EXPECT_EQ(function.sizes[1].name(), "s");
  EXPECT_EQ(function.params[2].scalar.dtype(), i32);
}

TEST(Text, ReadsPointersAndTheStridesOfWindows) {
  const std::string text = reprinted(R"(with T.block("b"):
  s0 = T.int32()
  W = T.match_buffer(A[2, 4:8], (4,), "float32", strides=(s0,), offset_factor=1)
  V = T.decl_buffer((8,), "float32", data=A.data, elem_offset=16)
  p: T.handle = T.tvm_access_ptr(T.type_annotation("float32"), V.data, V.elem_offset + 3, 2, 1)
  T.call_extern("g", W.access_ptr("w", offset=W.elem_offset), s0, p, dtype="int32"))");
  EXPECT_THAT(text, HasSubstr(R"("g", W.access_ptr("w"), T.Cast("int32", W.strides[0]), )"
                              R"(V.access_ptr("r", offset=3, extent=2)))"));
}

TEST(Text, BareReadsAndWritesTogetherDeclareNothing) {
  const auto reads = [](const std::string& regions) {
    return parse_function(with_body("with T.block():\n  " + regions)).body()[0].as<Block>()->reads;
  };
  EXPECT_FALSE(reads("T.reads(); T.writes()"));
  EXPECT_TRUE(reads("T.reads([]); T.writes()"));
  EXPECT_TRUE(reads("T.reads(); T.writes(I[0])"));
}

TEST(Text, SpellsStrideAlignmentsAsTvmDoes) {
  const std::string note = R"(T.sblock_attr({"buffer_dim_align": [[0, 0, 32, 8]]}))";
  const Function function = parse_function(
      with_body("B = T.alloc_buffer((8, 8))\nwith T.block():\n  " + note + "\n  B[0, 0] = 1"));
  EXPECT_THAT(function.body()[0].as<Alloc>()->buffer.info().stride_alignments,
              testing::ElementsAre(StrideAlignment{0, 32, 8}));
  EXPECT_TRUE(function.body()[1].as<Block>()->annotations.empty());
  EXPECT_THAT(to_text(function),
              testing::AllOf(HasSubstr(note), testing::Not(HasSubstr("stride_align"))));
}

TEST(Text, TheRootKeepsItsRegionsBesideAnAlignment) {
  const Function function = parse_function(
      with_body("T.writes(A[0, 0])\nB = T.alloc_buffer((8, 8), stride_align=[(0, 32, 8)])\n"
                "with T.block():\n  B[0, 0] = 1"));
  EXPECT_TRUE(function.root.as<Block>()->writes.has_value());
  EXPECT_TRUE(equal(function, parse_function(to_text(function))));
}

TEST(Text, ABlockNamedRootMayDeclareARegionOfAnEarlierTemporary) {
  const Function function = parse_function(
      with_body("B = T.alloc_buffer((8,))\nwith T.block('root'):\n  T.writes(B[0])\n  B[0] = 1"));
  EXPECT_EQ(function.body().back().kind(), StmtKind::block);
  EXPECT_TRUE(equal(function, parse_function(to_text(function))));
}

TEST(Text, NoBlockKeepsAnAlignmentAsAnAnnotation) {
  const auto noted = [](const std::string& entries, const std::string& body) {
    return with_body("with T.block():\n  T.block_attr({'buffer_dim_align': " + entries + "})\n  " +
                     body);
  };
  using enum ErrorCode;
  const Function function = parse_function(noted("[[0, 0, 32, 8]]", "A[0, 0] = 1"));
  Block block = *function.body()[0].as<Block>();
  EXPECT_TRUE(block.annotations.empty());
  EXPECT_TRUE(refuses(noted("[[0, 32, 8]]", "A[0, 0] = 1"), invalid_program, {"p.py:3", "factor"}));
  EXPECT_TRUE(refuses(noted("7", "A[0, 0] = 1"), invalid_program, {"p.py:3", "factor"}));
  EXPECT_TRUE(refuses(noted("[[1, 0, 32, 8]]", "A[0, 0] = 1"), invalid_program,
                      {"p.py:3", "write 1", "T.writes"}));
  block.annotations.set("buffer_dim_align", Attribute::list({Attribute::list({0, 0, 32, 8})}));
  EXPECT_TRUE(
      throws([&] { verify(function.with_body({block})); }, invalid_program, {"storage_align"}));
}

TEST(Text, AnIndexInAShapeIsNoSizeUnderAConversion) {
  for (const std::string extent : {"T.Cast('index', n)", "T.reinterpret('index', T.int64(n))"}) {
    const Function function = parse_function(
        "@T.prim_func\ndef f(n: T.index):\n    B = T.alloc_buffer((" + extent + ",))\n");
    EXPECT_TRUE(equal(function, parse_function(to_text(function))));
  }
}

TEST(Text, AScalarThatChoosesAnExtentKeepsItsType) {
  const Var wide("wide", i32);
  const Buffer buffer({.name = "B", .shape = {make_op(Op::select, {wide > 0, 8, 4})}});
  const Function function = Function{.name = "f", .params = {wide}}.with_body({Alloc{buffer}});
  EXPECT_TRUE(equal(function, parse_function(to_text(function))));
}

TEST(Text, CancelsALetBetweenTheEndsOfARange) {
  EXPECT_TRUE(parse_function(with_body("for i in range(T.Let(x, where={x: 2}) + 1, "
                                       "T.Let(x, where={x: 2}) + 5):\n  I[i] = 0"))
                  .body()[0]
                  .as<For>()
                  ->range.extent.is_constant(4));
}

TEST(Text, HoldsEveryStrideAlignmentThatABufferCan) {
  const auto aligned = [](int64_t factor, int64_t offset) {
    return Buffer({.name = "B", .shape = {8, 8}, .stride_alignments = {{0, factor, offset}}});
  };
  const Function function = parse_function(
      with_body("B = T.alloc_buffer((8, 8), stride_align=[(0, 2147483647, 2147483647)])"));
  EXPECT_EQ(function.body()[0].as<Alloc>()->buffer.info().stride_alignments,
            aligned(INT32_MAX, INT32_MAX).info().stride_alignments);
  constexpr int64_t kPast = int64_t{INT32_MAX} + 1;
  EXPECT_TRUE(throws([&] { aligned(kPast, 0); }, ErrorCode::invalid_program, {"out of range"}));
  EXPECT_TRUE(throws([&] { aligned(32, kPast); }, ErrorCode::invalid_program, {"out of range"}));
}

TEST(Text, ComputesBareIntegersAsPythonDoes) {
  const auto stored = [](const std::string& value) {
    return reprinted("W = T.alloc_buffer((1,), 'uint64')\nW[0] = " + value);
  };
  for (const auto& [value, expected] : std::vector<std::pair<std::string, std::string>>{
           {"(1 << 64) - 1", "18446744073709551615"},
           {"2 ** 64 - 2", "18446744073709551614"},
           {"2 ** 60 + 1", "1152921504606846977"},
           {"9223372036854775807 + 1", "9223372036854775808"},
           {"18446744073709551615 * 3 // 4", "13835058055282163711"},
           {"-(1 << 70) % 7", "5"},
           {"-(-(2 ** 63) // 3)", "3074457345618258603"},
           {"~0 & ((1 << 65) - 1 >> 1 ^ 1 | 0)", "18446744073709551614"},
           {"5 >> 64", "0"},
           {"0 << 999", "0"},
           {"2 ** 60 - (-1) ** 999", "1152921504606846977"},
       }) {
    EXPECT_THAT(stored(value), HasSubstr("W[0] = T.uint64(" + expected + ")")) << value;
  }
  EXPECT_EQ(reprinted("A[0, 0] = 1 << 70"), reprinted("A[0, 0] = 2.0 ** 70"));
  EXPECT_EQ(reprinted("A[0, 0] = 2 ** -2"), reprinted("A[0, 0] = 0.25"));
  EXPECT_TRUE(refuses(with_body("I[0] = 1 << 126"), ErrorCode::limit, {"126 bits", "p.py:3"}));
  EXPECT_TRUE(refuses(with_body("I[0] = 2 ** 99 * 2 ** 99"), ErrorCode::limit, {"126 bits"}));
  EXPECT_TRUE(refuses(with_body("I[0] = 1 << -1"), ErrorCode::invalid_program, {"negative"}));
}

TEST(Text, ReadsPythonsShorthands) {
  EXPECT_THAT(reprinted("for i in range(1, 8, 3):\n  I[i] = 2 ** 3 if 0 < i <= 4 else -1"),
              HasSubstr("for i in range(3):\n        I[1 + i * 3] = T.Cast(\"int32\", "
                        "T.if_then_else(0 < 1 + i * 3 and 1 + i * 3 <= 4, 8, -1))"));
  EXPECT_THAT(reprinted("A[0, 0:8:2] = 1 / 4"),
              HasSubstr("A[0, T.Ramp(0, 2, 4)] = T.Broadcast(T.float32(0.25), 4)"));
  EXPECT_THAT(reprinted("t = T.env_thread('threadIdx.x')\nT.launch_thread(t, 8)\nI[t] = 0"),
              HasSubstr(R"(for t in T.thread_binding(8, thread="threadIdx.x"):)"));
  const Function halo = parse_function(
      with_body("for i in range(2):\n  with T.block():\n    T.reads(I[i * 4 - 1 : 4 * i + 2])"));
  const Block& block = *halo.body()[0].as<For>()->body[0].as<Block>();
  EXPECT_TRUE(block.reads->front().ranges[0].extent.is_constant(3));
}

TEST(Text, ErrorsGiveThePlaceAndTheCause) {
  using enum ErrorCode;
  EXPECT_TRUE(refuses(with_body("A[0, 0] = (1 +"), syntax, {"p.py:3:15", "never closed"}));
  EXPECT_TRUE(refuses(with_body("for i in range(8)\n  pass"), syntax, {"p.py:3", "expected ':'"}));
  EXPECT_TRUE(refuses(with_body("pass\nA[0] = 1"), invalid_program, {"p.py:4", "rank 2"}));
  EXPECT_TRUE(refuses(with_body("I[0] = A[0]"), invalid_program, {"p.py:3:12", "rank 2"}));
  EXPECT_TRUE(refuses(with_body("I[j] = 1"), invalid_program, {"p.py:3:7", "j is not defined"}));
  EXPECT_TRUE(refuses(with_body("I[0.5] = 1"), invalid_program, {"p.py:3", "integer"}));
  EXPECT_TRUE(refuses(with_body("I[0] = T.int8(300)"), invalid_program, {"300 does not fit"}));
  EXPECT_TRUE(refuses(with_body("I[0] = I[1] / 2"), invalid_program, {"p.py:3", "//"}));
  EXPECT_TRUE(refuses(with_body("while True:\n  pass"), unsupported, {"p.py:3", "while"}));
  EXPECT_TRUE(refuses(with_body("I[0] = T.tvm_warp_shuffle(1)"), unsupported,
                      {"p.py:3", "T.tvm_warp_shuffle"}));
  EXPECT_TRUE(refuses(with_body("x = I[0]\nfor i in range(8):\n  x = x + 1"), unsupported,
                      {"p.py:5", "second time"}));
  EXPECT_TRUE(refuses(with_body("for i in range(8):\n    I[i] = 1\n  I[0] = 2"), syntax,
                      {"p.py:5", "indentation"}));
  EXPECT_TRUE(refuses(with_body("pass") + "I[0] = 2", syntax, {"p.py:4", "outside any function"}));
  EXPECT_TRUE(refuses(with_body("pass") + "\tI[0] = 2", syntax, {"p.py:4", "tabs and spaces"}));
  EXPECT_TRUE(
      refuses(with_body("pass") + with_body("pass"), invalid_program, {"p.py:5", "named f"}));
  EXPECT_TRUE(refuses("", syntax, {"p.py", "no function"}));
}

TEST(Text, OnlyCommentsAndDocstringsMayBeOtherThanUtf8) {
  EXPECT_THAT(reprinted("'''Gr\xF6\xDF.'''\nI[0] = 1  # \xE9"), HasSubstr("I[0] ="));
  // Latin-1, a slash in three bytes, a surrogate, and a character past the last.
  for (const std::string bad : {"\xE9", "\xE0\x80\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_TRUE(refuses(with_body("x" + bad + " = 1"), ErrorCode::syntax, {"p.py:3:6", "UTF-8"}));
    for (const std::string& use :
         {"T.func_attr({'k': '" + bad + "'})", "with T.block('" + bad + "'): pass"}) {
      EXPECT_TRUE(refuses(with_body(use), ErrorCode::unsupported, {"p.py:3", "not UTF-8"}));
    }
  }
}

TEST(Text, RefusesWhatIsNestedTooDeep) {
  for (const std::string& value :
       {repeat("(", 20000) + "1" + repeat(")", 20000), repeat("-", 20000) + "1",
        "I[0]" + repeat(" + I[0]", 20000), "I[0]" + repeat(" + I[0]", 1500),
        repeat("not ", 20000) + "1", repeat("T.abs(", 1400) + "I[0]" + repeat(")", 1400),
        "I" + repeat(".a", 20000), repeat("lambda: ", 20000) + "1",
        repeat("1 if 1 else ", 20000) + "1"}) {
    EXPECT_TRUE(refuses(with_body("I[0] = " + value), ErrorCode::limit, {"p.py:3", "nested"}));
  }
  EXPECT_TRUE(refuses(with_body("if True: pass" + repeat("\nelif True: pass", 10000)),
                      ErrorCode::limit, {"nested"}));
  EXPECT_TRUE(refuses(with_body(repeat("T.launch_thread('vthread', 1)\n", 10000)), ErrorCode::limit,
                      {"nested"}));
  EXPECT_TRUE(throws([] { function_from_json(repeat("[", 20000)); }, ErrorCode::limit, {"nested"}));
}

TEST(Formats, RoundTripTheDeepestExpressions) {
  const Buffer data("I", i32, {8});
  Expr chain = data(0);
  while (chain.summary().depth < kMaxExprDepth - 1) chain = max(data(1), chain - data(2));
  const Function function =
      Function{.name = "f", .params = {data}}.with_body({store(data, {0}, chain)});
  EXPECT_TRUE(structural_equal(function, parse_function(to_text(function))));
  EXPECT_TRUE(structural_equal(function, function_from_json(to_json(function))));
}

TEST(Formats, VectorsOfDataDoNotReadBackAsIndices) {
  const Expr three = constant(i32, 3);
  const Expr operands[] = {broadcast(three, 4), ramp(three, three, 4)};
  const Function function = Function{.name = "f"}.with_body({Evaluate{make_op(Op::lt, operands)}});
  EXPECT_TRUE(equal(function, parse_function(to_text(function))));
}

TEST(Formats, KeepTheBitsOfFloats) {
  const auto bits = [](std::string_view literal) {
    const Function read = parse_function(with_body("A[0, 0] = " + std::string(literal)));
    const Function again = function_from_json(to_json(parse_function(to_text(read))));
    return std::bit_cast<uint32_t>(
        static_cast<float>(again.body()[0].as<Store>()->value.value().as_float()));
  };
  EXPECT_EQ(bits("T.float32(1.0000001)"), 0x3f800001);
  EXPECT_EQ(bits("3e-21"), std::bit_cast<uint32_t>(3e-21F));
  EXPECT_EQ(bits("-0.0"), 0x80000000);
  EXPECT_EQ(bits("T.float32('-inf')"), 0xff800000);
  EXPECT_THAT(reprinted("A[0, 0] = T.max_value('float32')"), HasSubstr("3.4028234663852886e+38"));
  // Its shortest decimal, 7.038531e-26, rounds to the next float by way of a double.
  EXPECT_EQ(bits("7.038530691851209e-26"), 0x15ae43fd);
}

TEST(Formats, RoundTripRandomFunctions) {
  std::set<Op> ops;
  std::set<StmtKind> kinds;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    const Function function = RandomIr(seed).function();
    verify(function);
    walk(function.root, [&](const Stmt& stmt) { kinds.insert(stmt.kind()); });
    walk_exprs(function.root, [&](const Expr& expr) { ops.insert(expr.op()); });
    const std::string text = to_text(function);
    ASSERT_NO_THROW(parse_function(text)) << text;
    ASSERT_TRUE(equal(function, parse_function(text)));
    const std::string json = to_json(function);
    ASSERT_TRUE(equal(function, function_from_json(json)));
    ASSERT_EQ(to_json(function_from_json(json)), json);
  }
  EXPECT_EQ(ops.size(), static_cast<size_t>(Op::intrinsic) + 1);
  EXPECT_EQ(kinds.size(), static_cast<size_t>(StmtKind::launch) + 1);
}

TEST(Formats, DamagedFilesAreReadOrRefused) {
  std::mt19937_64 random(1);
  int refused = 0;
  for (int round = 0; round < 600; ++round) {
    static const Function kFunction = parse_function(kRowSums);
    const bool json = round % 2 == 0;
    std::string text = json ? to_json(kFunction) : std::string(kRowSums);
    const std::string piece = text.substr(random() % text.size(), random() % 12);
    text.replace(random() % text.size(), random() % 12, piece);
    try {
      verify(json ? function_from_json(text, "p") : parse_function(text, "p"));
    } catch (const Error& error) {
      ASSERT_TRUE(error.location().file != nullptr) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 400);
}

TEST(Formats, RoundTripModules) {
  const Function function = parse_function(kRowSums);
  const Module module{{function, parse_function(with_body("pass"))}};
  for (const Module& read : {parse_module(to_text(module)), module_from_json(to_json(module))}) {
    EXPECT_TRUE(equal(function, find_function(read, "row_sums")));
    EXPECT_TRUE(throws([&] { find_function(read); }, ErrorCode::invalid_argument, {"row_sums, f"}));
  }
}

/// Version 1 as it was released, which every later version must read.
constexpr std::string_view kStoredJson = R"({
  "format": "loopwright.program", "version": 1,
  "functions": [{
    "name": "f", "sizes": [], "facts": [], "results": [],
    "params": [{"name": "A", "dtype": "float32", "shape": [8, 8], "scope": "global"},
               {"name": "I", "dtype": "int32", "shape": [8], "scope": "global"}],
    "root": {"kind": "block", "name": "root", "iters": [], "body": [
      {"kind": "for", "var": {"name": "i", "type": "index"}, "min": 0, "extent": 7,
       "mode": "parallel", "body": [
        {"kind": "store", "buffer": "A", "indices": ["i", {"op": "add", "args": ["i", 1]}],
         "value": {"op": "constant", "type": "float32", "value": 0.1}}]}]}}]})";

TEST(Json, ReadsVersionOne) {
  EXPECT_TRUE(equal(function_from_json(kStoredJson),
                    parse_function(with_body("for i in T.parallel(7):\n  A[i, i + 1] = 0.1"))));
}

TEST(Json, ErrorsGiveThePathAndTheCause) {
  const auto edited = [](std::string_view from, std::string_view to) {
    return [=] { function_from_json(replaced(kStoredJson, from, to), "p.json"); };
  };
  using enum ErrorCode;
  EXPECT_TRUE(throws(edited("7,", "7,,"), syntax, {"p.json:8", "malformed"}));
  EXPECT_TRUE(throws(edited("\"add\"", "\"plus\""), syntax,
                     {"p.json", "plus", ".functions[0].root.body[0].body[0].indices[1].op"}));
  EXPECT_TRUE(
      throws(edited("[\"i\", 1]", "[\"i\"]"), invalid_program, {"2 operands", ".indices[1]"}));
  EXPECT_TRUE(throws(edited("7,", R"({"op": "constant", "type": "int32x4", "value": 7},)"), syntax,
                     {"scalar", ".extent.type"}));
  EXPECT_TRUE(
      throws(edited(R"("name": "root")", R"("name": "top")"), invalid_program, {"must be named"}));
  const std::string circular =
      R"("facts": [{"op": "let", "var": {"name": "x", "type": "bool"}, "args": ["x", "x"]}])";
  EXPECT_TRUE(throws(edited(R"("facts": [])", circular), invalid_program, {"x is used"}));
  EXPECT_TRUE(throws(edited("\"mode\"", "\"mood\""), syntax, {"mood"}));
  EXPECT_TRUE(throws(edited("\"version\": 1", "\"version\": 2"), unsupported, {"version is 2"}));
}

}  // namespace
}  // namespace loopwright
