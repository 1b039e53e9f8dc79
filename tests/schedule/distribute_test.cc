// The steps that bring a program to one plain nest for each stage, and cache_value.

#include "schedule/harness.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string kDistribute = "blocks = sch.distribute(sch.get_child_loops('root')[0])\n";
const std::vector<Sizes> kSomeEmpty = {
    {{"m", 3}, {"n", 5}}, {{"m", 0}, {"n", 2}}, {{"m", 2}, {"n", 0}}};

Function over_rows(const std::string& body) {
  return parse_function(R"(
m = TypeVar("m")
n = TypeVar("n")
@T.prim_func
def f(X: T.Buffer((m, n), "int32"), Y: T.Buffer((m, n), "int32"), S: T.Buffer((m,), "int32")):)" +
                        body);
}

TEST(Distribute, GivesEachIterationItsOwnTemporariesAndLets) {
  const Function function = over_rows(R"(
    total = T.alloc_buffer((1,), "int32")
    row = T.alloc_buffer((m, n), "int32")
    for i in range(m):
        total[0] = 0
        for k in range(n):
            x = X[i, k] * 2
            row[i, k] = x + x
            total[0] = total[0] + row[i, k]
        half = total[0] // 2
        for j in range(n):
            if row[i, j] > half:
                Y[i, j] = half
            else:
                Y[i, j] = j
)");
  const std::string text =
      accepted(function, kDistribute + "sch.compose_reduction(blocks[0], blocks[2])", kSomeEmpty);
  EXPECT_THAT(text, HasSubstr("total = T.sblock_alloc_buffer((m,)"));
  EXPECT_THAT(text, HasSubstr("half = T.sblock_alloc_buffer((m,)"));
  EXPECT_THAT(text, HasSubstr("row = T.sblock_alloc_buffer((m, n)"));
  EXPECT_THAT(text, HasSubstr("T.init()"));
  EXPECT_THAT(text, HasSubstr("T.if_then_else"));
}

TEST(Distribute, KeepsTogetherStoresThatDependOnEachOther) {
  const Function function = over_rows(R"(
    best = T.alloc_buffer((1,), "int32")
    for i in range(m):
        best[0] = -1000
        S[i] = -1
        for k in range(n):
            better = X[i, k] > best[0]
            best[0] = T.Select(better, X[i, k], best[0])
            S[i] = T.Select(better, k, S[i])
)");
  EXPECT_THAT(accepted(function, kDistribute + "sch.compose_reduction(*blocks)", kSomeEmpty),
              HasSubstr("\"SR\""));
}

TEST(Distribute, MakesIteratorsOfTheLoopsOutsideBlocks) {
  const Function function = over_rows(R"(
    for i in range(m):
        for k in range(n):
            with T.block("S"):
                vk = T.axis.reduce(n, k)
                with T.init():
                    S[i] = 7
                S[i] = S[i] + X[i, vk]
        for j in range(n):
            with T.block("Y"):
                T.where(j != 1)
                vj = T.axis.spatial(n, j)
                Y[i, vj] = X[i, vj] - S[i]
)");
  accepted(function, kDistribute + "sch.compute_inline(sch.cache_value('S', [0, 1]))", kSomeEmpty);
}

TEST(Distribute, RefusesToOvertake) {
  const Function feedback = over_rows(R"(
    for i in range(1, m):
        for j in range(n):
            Y[i, j] = X[i, j] + S[i - 1]
        for j in range(n):
            S[i] = S[i] + Y[i, j]
)");
  EXPECT_TRUE(refused(feedback, kDistribute, {"distribute(", "would change the result", "S["}));
  const Function carried = over_rows(R"(
    last = T.alloc_buffer((1,), "int32")
    last[0] = 0
    for i in range(m):
        for j in range(n):
            Y[i, j] = last[0]
        last[0] = S[i]
)");
  EXPECT_TRUE(refused(carried, kDistribute, {"would change the result", "last["}));
  const Function triangle = over_rows(R"(
    for i in range(m):
        for j in range(T.min(i, n)):
            Y[i, j] = X[i, j]
)");
  EXPECT_TRUE(refused(triangle, kDistribute, {"loop j", "one range"}));
}

TEST(ComposeReduction, NeedsTheSameElementsAndNothingBetween) {
  const auto with = [](const std::string& start, const std::string& between) {
    return over_rows("\n    for i in range(m):\n        " + start + "\n        " + between + R"(
        for k in range(n):
            S[i] = S[i] + X[i, k]
)");
  };
  const std::string steps = kDistribute + "sch.compose_reduction(blocks[0], blocks[-1])";
  const std::string unrelated = "for j in range(n):\n            Y[i, j] = 1";
  accepted(with("S[i] = S[i] * 3", unrelated), steps, kSomeEmpty);
  EXPECT_TRUE(refused(with("S[i] = 0", "for j in range(n):\n            Y[i, j] = S[i]"), steps,
                      {"past code that uses"}));
  const Function mirrored = over_rows(R"(
    for i in range(m):
        with T.block("start"):
            v = T.axis.spatial(m, i)
            S[m - 1 - v] = v
    for i, k in T.grid(m, n):
        with T.block("update"):
            v, r = T.axis.remap("SR", [i, k])
            S[v] = S[v] + X[v, r]
)");
  EXPECT_TRUE(refused(mirrored, "sch.compose_reduction('start', 'update')", {"not independent"}));
}

Function windowed(const std::string& update) {
  return program(R"(
def f(X: T.Buffer((6, 9), "int32"), Y: T.Buffer((5, 7), "int32")):
    for i, b, j, a in T.grid(5, 3, 7, 2):
        with T.block("Y"):
            y, x, u, v = T.axis.remap("SSRR", [i, j, a, b])
            with T.init():
                Y[y, x] = y
            Y[y, x] = )" +
                 update + "\n");
}

TEST(ExpandReduction, KeepsTheOrderOfTheSteps) {
  const std::string step = "sch.expand_reduction('Y')";
  EXPECT_THAT(accepted(windowed("Y[y, x] * 3 - X[y + u, x + v]"), step), Not(HasSubstr("init")));
  EXPECT_TRUE(refused(windowed("Y[y, x] * Y[y, x] + u"), step, {"reads once"}));
  EXPECT_TRUE(refused(windowed("Y[y, x] + Y[0, v]"), step, {"reads once"}));
}

TEST(CacheValue, HoldsOneValueForEachPointOfItsIterators) {
  EXPECT_THAT(accepted(windowed("Y[y, x] + X[y + u, v] * (X[0, x + v] // 3)"),
                       "sch.cache_value('Y', [0, 1, 1], 'local')"),
              HasSubstr("X_local = T.sblock_alloc_buffer((7, 3)"));
  EXPECT_TRUE(refused(windowed("Y[y, x] + u"), "sch.cache_value('Y', [0, 0])", {"writes"}));
  EXPECT_TRUE(refused(windowed("Y[y, x] + u"), "sch.cache_value('Y', [0, 2])", {"no operand 2"},
                      ErrorCode::invalid_argument));
}

TEST(CacheValue, NarrowsOnlyWhatFits) {
  const std::string step = "sch.cache_value('Y', [0, 1], dtype='int8')";
  EXPECT_THAT(accepted(windowed("Y[y, x] + (X[u, x] % 200 - 100)"), step), HasSubstr("\"int8\""));
  EXPECT_TRUE(refused(windowed("Y[y, x] + X[u, x] % 200"), step, {"that int8 holds"}));
}

TEST(CacheValue, NarrowsAFloatOnlyIfNothingIsRounded) {
  const auto of = [](const std::string& value) {
    return parse_function(R"(
@T.prim_func
def f(X: T.Buffer((9,), "uint8"), H: T.Buffer((9,), "float16"), Y: T.Buffer((9,), "float32")):
    for i in range(9):
        with T.block("Y"):
            x = T.axis.remap("S", [i])
            Y[x] = )" + value +
                          "\n");
  };
  const auto step = [](const std::string& type) {
    return "sch.cache_value('Y', [0], dtype='" + type + "')";
  };
  const std::string byte = "T.Cast('float32', X[x])";
  const std::string half = "T.Cast('float32', H[x])";
  accepted(of(byte + " - 128.0"), step("bfloat16"));
  accepted(of(byte + " * 8.0"), step("float16"));
  accepted(of("T.if_then_else(x > 0, " + half + ", 0.5)"), step("float16"));
  for (const std::string& value : {byte + " * 9.0", byte + " + 0.1", half + " * 2.0",
                                   "T.if_then_else(x > 0, " + half + ", 0.1)"}) {
    EXPECT_TRUE(refused(of(value), step("float16"), {"that float16 holds"})) << value;
  }
  EXPECT_TRUE(refused(of(byte + " + 2.0"), step("bfloat16"), {"that bfloat16 holds"}));
  EXPECT_TRUE(refused(of(half), step("bfloat16"), {"that bfloat16 holds"}));
  EXPECT_TRUE(refused(of(byte), step("uint8"), {"both be"}, ErrorCode::invalid_argument));
}

TEST(CacheValue, ReadsNothingThatTheBlockWouldNot) {
  const Function padded = windowed("Y[y, x] + T.if_then_else(x > 0, X[u, x - 1], X[u, x])");
  accepted(padded, "sch.cache_value('Y', [0, 1])");
  accepted(padded, "sch.cache_value('Y', [0, 1, 2])");
  EXPECT_TRUE(refused(padded, "sch.cache_value('Y', [0, 1, 1])", {"only its condition"}));
  // With no rows, X has no row 0.
  const Function first_row = over_rows(R"(
    for i, j in T.grid(m, n):
        with T.block("Y"):
            y, x = T.axis.remap("SS", [i, j])
            Y[y, x] = X[0, x] + y
)");
  accepted(first_row, "sch.cache_value('Y', [0, 0])", kSomeEmpty);
}

TEST(CacheValue, FillsTheCacheAtALoopFurtherOut) {
  const Function function = program(R"(
def tiles(a: T.handle, X: T.Buffer((4, 8), "int32"), Y: T.Buffer((4, 8), "int32")):
    n = T.int32()
    A = T.match_buffer(a, (n, 8), "int32")
    for b, k in T.grid(4, n):
        for i in range(8):
            with T.block("first"):
                v = T.axis.spatial(8, i)
                Y[b, v] = Y[b, v] + 1
        for i in range(8):
            with T.block("Z"):
                v = T.axis.spatial(8, i)
                X[b, v] = X[b, v] + A[0, v] * A[k, v] + Y[b, v]
)");
  const auto at = [](const std::string& position, int loop) {
    return "sch.cache_value('Z', [0, " + position + "], loop=sch.get_loops('Z')[" +
           std::to_string(loop) + "])";
  };
  const std::vector<Sizes> sizes = {{{"n", 0}}, {{"n", 3}}};
  EXPECT_THAT(accepted(function, at("0, 1, 0", 0), sizes),
              testing::ContainsRegex("A_global.*for k in"));
  EXPECT_THAT(accepted(function, at("0, 1, 1", 1), sizes),
              testing::ContainsRegex("k in T.grid.*A_global.*first"));
  EXPECT_TRUE(refused(function, at("0, 1, 1", 0), {"k gets its value later"}));
  EXPECT_TRUE(refused(function, at("1", 1), {"writes or declares Y"}));
  EXPECT_TRUE(refused(function, at("1", 2), {"must be around"}, ErrorCode::invalid_argument));
}

}  // namespace
}  // namespace loopwright
