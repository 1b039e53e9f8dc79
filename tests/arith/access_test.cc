// Footprints, coverage and dependences: by example, and against enumeration.

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "arith/access/coverage.h"
#include "arith/access/dependence.h"
#include "arith/access/facts.h"
#include "arith/access/footprint.h"
#include "arith/region.h"
#include "arith/simplify.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "support/errors.h"
#include "support/run.h"

namespace loopwright {
namespace {

/// A function whose last statement is a loop, seen from inside one iteration of that loop.
struct Nest {
  explicit Nest(const std::string& body)
      : function(parse_function(R"(
@T.prim_func
def main(a: T.handle, c: T.handle, K: T.Buffer((64,), "int32")):
    m = T.int32()
    n = T.int32()
    A = T.match_buffer(a, (m, n), "float32")
    C = T.match_buffer(c, (m, n), "float32")
    B = T.alloc_buffer((1000,), "float32")
    D = T.alloc_buffer((m, n), "float32"))" +
                                body)),
        path({function.root, function.body().back()}),
        analyzer(function) {
    enter_body(analyzer, path.back(), loop().body);
  }

  const For& loop() const { return *path.back().as<For>(); }

  std::vector<Access> accesses(std::string_view name) const {
    std::vector<Access> all = collect_accesses(loop().body, Views(function.root));
    std::erase_if(all, [&](const Access& access) { return access.buffer.name() != name; });
    return all;
  }

  Function function;
  Path path;
  Analyzer analyzer;
};

TEST(Footprint, AGuardedHaloHasAPlainTileAndAnExactExtent) {
  Nest nest(R"(
    for t in range(2):
        for i in range(23):
            if 1 <= t * 21 + i and t * 21 + i < 43:
                B[t * 21 + i - 1] = 0
)");
  const Hull hull = hull_of(nest.analyzer, nest.accesses("B"), 0);
  EXPECT_EQ(to_string(hull.tile.min), "t * 21 - 1");
  EXPECT_EQ(hull.tile.extent.as_int(), 23);
  EXPECT_EQ(exact_extent(nest.analyzer, nest.accesses("B"), 0), 22);
}

TEST(Footprint, ASymbolicTileIsBoundedByAConstant) {
  Nest nest(R"(
    for t in range((m + 7) // 8):
        for i, j in T.grid(8, n):
            if t * 8 + i < m:
                D[t * 8 + i, j] = 0
)");
  const std::vector<Hull> hulls = hulls_of(nest.analyzer, nest.accesses("D"));
  EXPECT_EQ(hulls[0].tile.extent.as_int(), 8);
  EXPECT_EQ(to_string(hulls[1].tile.extent), "n");
  EXPECT_EQ(exact_extent(nest.analyzer, nest.accesses("D"), 0), 8);
  EXPECT_EQ(exact_extent(nest.analyzer, nest.accesses("D"), 1), std::nullopt);
}

TEST(Footprint, AnIndexFromDataKeepsTheDimension) {
  Nest nest(R"(
    for t in range(8):
        for i in range(8):
            B[K[t * 8 + i]] = 0
)");
  EXPECT_FALSE(hull_of(nest.analyzer, nest.accesses("B"), 0).analysed);
  EXPECT_EQ(exact_extent(nest.analyzer, nest.accesses("B"), 0), 1000);
}

TEST(Coverage, AnInitCoversItsReductionEvenWhenThatIsEmpty) {
  Nest nest(R"(
    for i in range(m):
        for r0, j, r1 in T.grid((n + 3) // 4, 5, 4):
            with T.block("sum"):
                vj = T.axis.spatial(5, j)
                vr = T.axis.reduce(n, r0 * 4 + r1)
                T.where(r0 * 4 + r1 < n)
                with T.init():
                    B[vj] = 0
                B[vj] = B[vj] + A[i, vr]
        for j in range(5):
            K[j] = T.Cast("int32", B[j])
)");
  EXPECT_TRUE(self_contained(nest.analyzer, nest.accesses("B")));
}

TEST(Coverage, SymbolicFusedLoopsAreInverted) {
  Nest nest(R"(
    for t in range(2):
        for o, i in T.grid((m * n + 3) // 4, 4):
            if o * 4 + i < m * n:
                D[(o * 4 + i) // n, (o * 4 + i) % n] = 0
        for i, j in T.grid(m, n):
            C[i, j] = D[i, j]
)");
  EXPECT_TRUE(self_contained(nest.analyzer, nest.accesses("D")));
}

TEST(Coverage, AFusedLoopIsSeenThroughHalfSimplifiedIndices) {
  for (const int tiles : {27, 26}) {
    Nest nest(R"(
    E = T.alloc_buffer((9, 12), "float32")
    for t in range(2):
        for o, i in T.grid()" +
              std::to_string(tiles) + R"(, 4):
            E[(o * 4 + i) // 12, o % 3 * 4 + i] = 0
        for i, j in T.grid(9, 12):
            B[i * 12 + j] = E[i, j]
)");
    EXPECT_EQ(self_contained(nest.analyzer, nest.accesses("E")), tiles == 27);
  }
}

TEST(Coverage, AWriteUnderADataGuardIsNotCertain) {
  Nest nest(R"(
    for t in range(8):
        if K[t] > 0:
            B[0] = 1
        K[t] = T.Cast("int32", B[0])
)");
  EXPECT_FALSE(self_contained(nest.analyzer, nest.accesses("B")));
}

TEST(Coverage, AWriteServesAReadInTheSameRunOfABodyThatDataDecide) {
  const std::pair<const char*, bool> bodies[] = {
      {"for k in range(K[t]):\n$for j in range(4):\n$    B[j] = 1\n$K[k] = T.Cast('int32', B[3])",
       true},
      {"if K[t] > 0:\n$B[t] = 1\n$K[t] = T.Cast('int32', B[t])", true},
      {"for k in range(K[t]):\n$B[k] = 1\n$K[k] = T.Cast('int32', B[k + 1])", false},
      {"for k in range(K[t]):\n$K[k] = T.Cast('int32', B[0])\n$B[0] = 1", false},
      {"if K[t] > 0:\n$B[K[0]] = 1\n$K[t] = T.Cast('int32', B[K[1]])", false},
      {"if K[t] > 0:\n$B[0] = 1\n        else:\n$K[t] = T.Cast('int32', B[0])", false},
      {"if K[t] > 0:\n$if K[0] > 0:\n$    B[0] = 1\n$K[t] = T.Cast('int32', B[0])", false}};
  for (const auto& [body, is_served] : bodies) {
    Nest nest("\n    for t in range(8):\n        " +
              absl::StrReplaceAll(body, {{"$", "            "}}) + "\n");
    EXPECT_EQ(self_contained(nest.analyzer, nest.accesses("B")), is_served) << body;
  }
}

TEST(Dependence, AConflictNamesTwoIterations) {
  const Nest nest(R"(
    for i in range(2):
        K[i + 1] = K[i]
)");
  const auto conflict = carried_conflict(nest.function, nest.path);
  ASSERT_TRUE(conflict && conflict->proved);
  EXPECT_EQ(conflict->description, "iteration (i=0) writes K[1], and iteration (i=1) reads it");
}

TEST(Dependence, PrivateTemporariesAndSymbolicFusionDoNotConflict) {
  const Nest nest(R"(
    for f in range(m * n):
        B[0] = A[f // n, f % n]
        C[f // n, f % n] = B[0]
)");
  EXPECT_FALSE(carried_conflict(nest.function, nest.path));
  ASSERT_EQ(private_buffers(nest.function, Views(), nest.path).size(), 1);
}

TEST(Dependence, OnlyTrueReductionsCommute) {
  const auto conflicts = [](const std::string& update) {
    const Nest nest(R"(
    for r in range(8):
        with T.block("fold"):
            vr = T.axis.reduce(8, r)
            with T.init():
                K[63] = 0
            K[63] = )" +
                    update);
    EXPECT_TRUE(carried_conflict(nest.function, nest.path));
    return carried_conflict(nest.function, nest.path, {.allow_reductions = true}).has_value();
  };
  EXPECT_FALSE(conflicts("K[63] + vr"));
  EXPECT_FALSE(conflicts("T.max(vr, K[63])"));
  EXPECT_TRUE(conflicts("K[63] * 2 + vr"));
  EXPECT_TRUE(conflicts("vr - K[63]"));
  EXPECT_TRUE(conflicts("K[63] + K[63]"));
}

TEST(Regions, AreInferredAndChecked) {
  const auto program = [](const std::string& declared, int domain) {
    return Nest(fmt::format(R"(
    for i in range(8):
        with T.block("taps"):
            v = T.axis.spatial({}, i)
            {}
            B[v] = T.Cast("float32", K[v] + K[v + 2])
)",
                            domain, declared))
        .function;
  };
  const Function good = program("T.reads(K[v:v + 3])", 8);
  EXPECT_NO_THROW(check_blocks(good));
  const BlockRegions regions =
      infer_regions(good, good.body().back().as<For>()->body[0].as<Block>()->id);
  EXPECT_EQ(to_string(regions.reads.at(0)), "K[v:v + 3]");
  EXPECT_EQ(to_string(regions.writes.at(0)), "B[v]");
  EXPECT_TRUE(throws([&] { check_blocks(program("T.reads(K[v])", 8)); }, ErrorCode::invalid_program,
                     {"reads K[v + 2]"}));
  EXPECT_TRUE(
      throws([&] { check_blocks(program("", 7)); }, ErrorCode::invalid_program, {"domain"}));
}

TEST(Regions, AReductionReadsAllButItsAccumulator) {
  const Nest nest(R"(
    for i, r in T.grid(4, 8):
        with T.block("fold"):
            vi, vr = T.axis.remap("SR", [i, r])
            with T.init():
                K[vi] = 0
            K[vi] = K[vi] + K[vr + 8]
)");
  const Block& block = *nest.loop().body[0].as<For>()->body[0].as<Block>();
  EXPECT_EQ(to_string(infer_regions(nest.function, block.id).reads.at(0)), "K[vr + 8]");
}

TEST(Simplify, KeepsTheInitOfAnEmptyReduction) {
  const Nest nest(R"(
    T.assume(n <= 1)
    for j, r in T.grid(4, n):
        with T.block("count"):
            vj, vr = T.axis.remap("SR", [j, r])
            with T.init():
                K[vj] = T.min(n, 1) + 5
            K[vj] = K[vj] + 1
)");
  for (const int64_t n : {0, 1}) {
    EXPECT_TRUE(same_results(nest.function, simplify(nest.function), {{"m", 1}, {"n", n}}));
  }
}

/// Loops that write B and loops that then read it, at random quasi-affine indices.
class RandomNests : public testing::TestWithParam<int> {
 protected:
  int pick(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  std::string index() {
    const std::string sum =
        fmt::format("(t * {} + i * {} + j + {})", pick(0, 9), pick(1, 4), pick(0, 3));
    switch (pick(0, 6)) {
      case 0:
        return fmt::format("{} // {}", sum, pick(2, 5));
      case 1:
        return fmt::format("{} % {}", sum, pick(2, 12));
      case 2:
        return fmt::format("T.max(0, T.min({} - 3, {}))", sum, pick(3, 30));
      case 3:
        return fmt::format("100 - {}", sum);
      case 4:
        return fmt::format("{0} // {1} + {0} % {1} * {2}", sum, pick(2, 5), pick(1, 3));
      default:
        return sum;
    }
  }

  std::string loops(const std::string& statement) {
    return fmt::format(R"(
        for i, j in T.grid({}, {}):
            if t * {} + i < {} and {} <= i + j:
                {})",
                       pick(1, 5), pick(1, 4), pick(0, 4), pick(3, 14), pick(0, 1), statement);
  }

  static std::set<int64_t> touched(const Access& access, const Var& outer, int64_t t) {
    std::set<int64_t> found;
    for (int64_t i = 0; i < *access.loops[0].range.extent.as_int(); ++i) {
      for (int64_t j = 0; j < *access.loops[1].range.extent.as_int(); ++j) {
        const Substitution point = {{outer, t}, {access.loops[0].var, i}, {access.loops[1].var, j}};
        if (!fold(substitute(all_of(access.conditions), point)).is_constant(1)) continue;
        found.insert(*fold(substitute(access.indices[0], point)).as_int());
      }
    }
    return found;
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};

TEST_P(RandomNests, AgreeWithEnumeration) {
  int covered = 0;
  for (int round = 0; round < 100; ++round) {
    const std::string written = index();
    const std::string text =
        "\n    for t in range(4):" + loops("B[" + written + "] = 0") +
        loops("K[0] = T.Cast(\"int32\", B[" + (pick(0, 1) ? written : index()) + "])");
    SCOPED_TRACE(text);
    Nest nest(text);
    const std::vector<Access> accesses = nest.accesses("B");
    const Hull hull = hull_of(nest.analyzer, accesses, 0);
    const bool proved = self_contained(nest.analyzer, accesses);
    covered += proved ? 1 : 0;
    int64_t extent = 0;
    int64_t widest = 0;
    for (int64_t t = 0; t < 4; ++t) {
      const auto at = [&](const Expr& e) {
        return *fold(substitute(e, {{nest.loop().var, t}})).as_int();
      };
      std::set<int64_t> all = touched(accesses[0], nest.loop().var, t);
      const size_t writes = all.size();
      all.merge(touched(accesses[1], nest.loop().var, t));
      ASSERT_TRUE(!proved || all.size() == writes);
      if (all.empty()) continue;
      extent = std::max(extent, *all.rbegin() - *all.begin() + 1);
      widest = std::max(widest, at(hull.upper) - at(hull.lower) + 1);
      ASSERT_LE(std::max(at(hull.lower), at(hull.tile.min)), *all.begin());
      ASSERT_GE(std::min(at(hull.upper), at(hull.tile.min + hull.tile.extent - 1)), *all.rbegin());
    }
    ASSERT_EQ(exact_extent(nest.analyzer, accesses, 0), extent);
    EXPECT_EQ(widest, extent) << to_string(hull.lower) << " to " << to_string(hull.upper);
  }
  EXPECT_GT(covered, 3);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomNests, testing::Values(1, 2));

}  // namespace
}  // namespace loopwright
