#include <fmt/core.h>

#include "ir/operators.h"
#include "lowering.h"

namespace loopwright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<Sizes> values_of_n(std::initializer_list<int64_t> values) {
  std::vector<Sizes> sizes;
  for (const int64_t n : values) sizes.push_back({{"n", n}});
  return sizes;
}

/// The lanes of each store to the buffer.
std::vector<int> store_lanes(const Function& function, std::string_view name) {
  std::vector<int> lanes;
  for (const Stmt& stmt : find_all<Store>(lower(function, narrow_cpu()).root)) {
    const Store& store = *stmt.as<Store>();
    if (store.buffer.name() == name) lanes.push_back(store.value.type().lanes);
  }
  return lanes;
}

/// One vectorized loop over `extent`, with `body` as its statement.
Function vector_loop(std::string_view extent, std::string_view body) {
  return program(fmt::format(R"(
def f(A: T.Buffer((40,), "float32"), I: T.Buffer((40,), "uint8"), C: T.Buffer((40,), "float32"), N: T.Buffer((n,), "int8")):
    for i in T.vectorized({}):
        {}
)",
                             extent, body));
}

TEST(CheckLoops, RefusesAParallelLoopWithADependence) {
  const Function f = program(R"(
def f(A: T.Buffer((8,), "int32")):
    for i in T.parallel(7):
        A[i + 1] = A[i]
)");
  EXPECT_TRUE(throws([&] { return lower(f, narrow_cpu()); }, ErrorCode::refused,
                     {"parallel loop i", "A["}));
}

TEST(CheckLoops, ALoopThatIsNotProvedRunsSerially) {
  const Function f = program(R"(
def f(A: T.Buffer((256,), "int32"), I: T.Buffer((50,), "uint8")):
    for i in T.parallel(50):
        A[I[i] % 4] = i
)");
  EXPECT_THAT(remarks_of(f), HasSubstr("parallel loop i runs serially"));
  EXPECT_TRUE(lowers_rightly(f));
}

TEST(Vectorize, CutsAnyExtentIntoPowersOfTwo) {
  const Function f = vector_loop("11", "C[i] = T.exp(A[i]) + T.Cast(\"float32\", i)");
  EXPECT_THAT(store_lanes(f, "C"), ElementsAre(4, 4, 2, 1));
  EXPECT_TRUE(lowers_rightly(f, values_of_n({0})));
}

TEST(Vectorize, AVaryingExtentEndsInScalars) {
  const Function f = vector_loop("n - 3", "C[i] = A[39 - i]");
  EXPECT_THAT(store_lanes(f, "C"), ElementsAre(4, 1));
  EXPECT_TRUE(lowers_rightly(f, values_of_n({0, 3, 6, 7, 42})));
}

TEST(Vectorize, KeepsTheResultOfEveryKindOfStatement) {
  for (const char* body : {
           "C[i] = A[(n * 6 + i) % 10]",
           "C[i] = A[I[i] % 40]",
           "C[i * 2] = A[i // 3]",
           "C[i] = T.if_then_else(1 <= i and i < n, A[i - 1], T.float32(0))",
           "C[i] = T.if_then_else(A[i] > T.float32(0), A[i], A[i + 1])",
           "C[i] = A[T.max(0, T.min(i - 2, n))]",
           "C[i] = T.Select(I[i] < T.uint8(100) and i % 2 == 0, A[i], T.float32(1))",
           "if i < n:\n            C[i] = A[i]",
           "if A[i] > 0.0:\n            C[i] = A[i]\n        else:\n            C[i] = A[0]",
           "x = A[i] * A[i]\n        C[i] = x + x",
           "for r in range(n):\n            C[i] = C[i] + A[r]",
           "for r in range(i):\n            C[i] = C[i] + A[r]",
           "C[i // 2] = C[i // 2] + A[i]",
           "C[i * n] = C[i * n] + A[i]",
           "C[I[i] % 3] = C[I[i] % 3] + A[i]",
       }) {
    const bool small = std::string_view(body).find("i * n") != std::string_view::npos;
    EXPECT_TRUE(lowers_rightly(vector_loop("13", body),
                               small ? values_of_n({0, 2}) : values_of_n({0, 3, 8, 20})))
        << body;
  }
}

TEST(Vectorize, GivesEachLaneItsOwnTemporary) {
  const Function f = program(R"(
def f(A: T.Buffer((10,), "int32"), C: T.Buffer((8,), "int32")):
    B = T.alloc_buffer((10,), "int32")
    for i in T.vectorized(8):
        for r in range(3):
            B[i + r] = A[i + r] * 2
        C[i] = B[i] + B[i + 2]
)");
  EXPECT_THAT(store_lanes(f, "C"), ElementsAre(4, 4));
  EXPECT_TRUE(lowers_rightly(f));
}

TEST(Vectorize, AReductionKeepsItsLanesAcrossTheOuterLoop) {
  for (const char* update : {"C[v] + A[v, k]", "T.max(C[v], A[v, k])"}) {
    const Function f = program(fmt::format(R"(
def f(A: T.Buffer((3, n), "float32"), C: T.Buffer((3,), "float32")):
    for i, ko in T.grid(3, (n + 7) // 8):
        for ki in T.vectorized(8):
            with T.block("C"):
                T.where(ko * 8 + ki < n)
                v = T.axis.spatial(3, i)
                k = T.axis.reduce(n, ko * 8 + ki)
                with T.init():
                    C[v] = T.float32(-1)
                C[v] = {}
)",
                                           update));
    for (const Stmt& loop : find_all<For>(lower(f, narrow_cpu()).root)) {
      if (loop.as<For>()->var.name() != "ko") continue;
      for (const Stmt& store : find_all<Store>(loop))
        EXPECT_NE(store.as<Store>()->buffer.name(), "C");
    }
    EXPECT_THAT(store_lanes(f, "C_lanes"), testing::Contains(4));
    EXPECT_TRUE(lowers_rightly(f, values_of_n({0, 1, 8, 21})));
  }
}

const char* const kTiledMatmul = R"(
def f(A: T.Buffer((m, k), "float32"), B: T.Buffer((k, n), "float32"), C: T.Buffer((m, n), "float32")):
    acc = T.alloc_buffer((m, n), "float32", scope="local")
    for io in T.parallel((m + 2) // 3):
        for jo in range((n + 7) // 8):
            for r in range(k):
                for ii in T.unroll(3):
                    for ji in T.vectorized(8):
                        with T.block("acc"):
                            T.where(io * 3 + ii < m and jo * 8 + ji < n)
                            i = T.axis.spatial(m, io * 3 + ii)
                            j = T.axis.spatial(n, jo * 8 + ji)
                            vr = T.axis.reduce(k, r)
                            with T.init():
                                acc[i, j] = T.float32(0)
                            acc[i, j] = acc[i, j] + A[i, vr] * B[vr, j]
            for ii in T.unroll(3):
                for ji in T.vectorized(8):
                    if io * 3 + ii < m and jo * 8 + ji < n:
                        C[io * 3 + ii, jo * 8 + ji] = acc[io * 3 + ii, jo * 8 + ji]
)";

TEST(Peel, TheInteriorOfARegisterTileHasNoGuardAndConstantIndices) {
  const Function f = program(kTiledMatmul);
  EXPECT_EQ(shape_of(f, "acc"), "3, 8");
  const std::vector<Stmt> loops = find_all<For>(lower(f, narrow_cpu()).root);
  const auto interior = std::find_if(loops.begin(), loops.end(), [](const Stmt& loop) {
    return loop.as<For>()->var.name() == "r";
  });
  ASSERT_NE(interior, loops.end());
  for (const Stmt& branch : find_all<If>(*interior)) {
    EXPECT_TRUE(uses(branch.as<If>()->condition, interior->as<For>()->var)) << to_text(*interior);
  }
  for (const Stmt& store : find_all<Store>(*interior)) {
    const Expr& index = store.as<Store>()->indices[0];
    EXPECT_TRUE(index.op() == Op::ramp && index.operand(0).as_int()) << to_text(store);
  }
  EXPECT_THAT(remarks_of(f), Not(HasSubstr("serially")));
  EXPECT_TRUE(lowers_rightly(f, {{{"m", 7}, {"n", 19}, {"k", 3}},
                                 {{"m", 6}, {"n", 16}, {"k", 0}},
                                 {{"m", 1}, {"n", 1}, {"k", 1}}}));
}

TEST(Peel, AFullTileIsTestedWithNoNegativeTerm) {
  EXPECT_THAT(lowered_text(program(kTiledMatmul)), HasSubstr(" * 8 + 8 <= n"));
}

TEST(Hoist, SiblingLoopsShareAnIndex) {
  const Function f = program(R"(
def main(A: T.Buffer((m, n), "float32"), B: T.Buffer((m, n), "float32")):
    for i in range(m):
        for j in range(n):
            A[i, j] = 1.0
        for j in range(n):
            B[i, j] = A[i, j]
)");
  EXPECT_EQ(find_all<Let>(lower(f, narrow_cpu()).root).size(), 1);
  EXPECT_TRUE(lowers_rightly(f, {{{"m", 3}, {"n", 5}}}));
}

TEST(Peel, TheEdgesOfConstantSizesAreConstantToo) {
  const Function f = specialize(program(kTiledMatmul), {{"m", 7}, {"n", 22}, {"k", 3}});
  EXPECT_THAT(store_lanes(f, "acc"), Not(testing::Contains(1)));
  EXPECT_TRUE(lowers_rightly(f));
}

TEST(Peel, CodeGrowthIsBoundedHoweverManyLoopsDoNotDivide) {
  constexpr int kLoops = 7;
  std::string text = "\ndef f(C: T.Buffer((1,), \"int32\"), N: T.Buffer((n,), \"int8\")):\n";
  std::string indent = "    ";
  std::string guard = "True";
  for (const char* loop : {"for o{0} in range(2):\n", "for i{0} in range(2):\n"}) {
    for (int at = 0; at < kLoops; ++at, indent += "    ") {
      text += indent + fmt::format(fmt::runtime(loop), at);
    }
  }
  for (int at = 0; at < kLoops; ++at)
    guard += fmt::format(" and o{0} * 2 + i{0} < n + {0} // 4", at);
  const Function f =
      program(text + indent + "if " + guard + ":\n" + indent + "    C[0] = C[0] + 1\n");
  EXPECT_LE(store_lanes(f, "C").size(), 11U);
  EXPECT_TRUE(same_results(f, lower(f, narrow_cpu()), {{"n", 3}}));
}

TEST(Guards, BecomeBoundsAndLeaveTheLoopsTheyDoNotUse) {
  const Function f = program(R"(
def f(C: T.Buffer((100, 100), "int32"), N: T.Buffer((n,), "int8")):
    for i, j in T.grid(100, 100):
        if 3 <= j and j * 2 < n and i < n:
            C[i, j] = i + j
)");
  EXPECT_THAT(lowered_text(f), Not(HasSubstr("if ")));
  EXPECT_TRUE(lowers_rightly(f, values_of_n({0, 7, 300})));
}

TEST(Unroll, LeavesAVeryLongLoopToTheCompiler) {
  const Function f = program(R"(
def f(C: T.Buffer((100000,), "int32")):
    for i in T.unroll(100000):
        C[i] = i
    for i in T.unroll(3):
        C[i] = 0
)");
  EXPECT_EQ(store_lanes(f, "C").size(), 4U);
}

}  // namespace
}  // namespace loopwright
