#include <fmt/core.h>

#include "schedule/harness.h"

namespace loopwright {
namespace {

using testing::HasSubstr;

/// P doubles the input, Q is `second` of P, and O is `third` of Q. Each has `v` for its index.
Function chain_of(const std::string& second, const std::string& third, int p, int q, int o) {
  return program(fmt::format(R"(
def chain(I: T.Buffer(({0},), "int32"), O: T.Buffer(({2},), "int32")):
    P = T.alloc_buffer(({0},), "int32")
    Q = T.alloc_buffer(({1},), "int32")
    for i in range({0}):
        with T.block("P"):
            v = T.axis.spatial({0}, i)
            P[v] = I[v] * 2
    for i in range({1}):
        with T.block("Q"):
            v = T.axis.spatial({1}, i)
            Q[v] = {3}
    for i in range({2}):
        with T.block("O"):
            v = T.axis.spatial({2}, i)
            O[v] = {4}
)",
                             p, q, o, second, third));
}

std::string in_tiles_of(int size) {
  return fmt::format(
      "tile, _ = sch.split(*sch.get_loops('O'), [None, {}])\n"
      "sch.compute_at('Q', tile)\nsch.compute_at('P', tile)\n",
      size);
}

const std::string kRollP = "sch.rolling_buffer('P', 0)\n";
const std::string kRollQ = "sch.rolling_buffer('Q', 0)\n";

/// How often the block runs, by a count that takes the place of all that the function computes.
int64_t runs_of(const Function& function, const std::string& name) {
  const Buffer count("count", i32, {1});
  Function counting = function;
  counting.params = {count};
  counting.root = rewrite({function.root}, [&](const Stmt& stmt) -> Body {
    const Store* store = stmt.as<Store>();
    if (store == nullptr) return {stmt};
    return {Store{count, {0}, count(0) + (store->buffer.name() == name ? 1 : 0)}};
  })[0];
  const Tensor total = Tensor::zeros(i32, {1});
  interpret(counting, {total});
  return total.data<int32_t>()[0];
}

TEST(RollingBuffer, RollsAChainInAnyOrderAndComputesNothingTwice) {
  struct Case {
    const char* second;
    const char* third;
    int p, q, o, tile;
  };
  for (const Case& one : {
           Case{"P[v] + 3 * P[v + 2]", "Q[v] - 2 * Q[v + 1] + Q[v + 2]", 27, 25, 23, 4},
           Case{"P[v] + 1", "Q[v] + Q[v + 2]", 18, 18, 16, 4},
           Case{"P[2 * v] + P[2 * v + 1] - P[2 * v + 2]", "Q[v] + Q[v + 1]", 37, 18, 17, 2},
           Case{"P[v // 2] - P[v // 2 + 1]", "Q[v] + Q[v + 1]", 11, 20, 19, 3},
           Case{"P[v] - P[v + 1]", "Q[v // 2] + Q[(v + 1) // 2]", 12, 11, 21, 1},
           Case{"P[T.max(v - 1, 0)] - P[T.min(v + 1, 21)]",
                "Q[T.max(v - 1, 0)] + Q[v] + Q[T.min(v + 1, 21)]", 22, 22, 22, 4},
       }) {
    const Function f = chain_of(one.second, one.third, one.p, one.q, one.o);
    for (const std::string& rolls : {kRollP + kRollQ, kRollQ + kRollP}) {
      SCOPED_TRACE(one.second);
      const std::string steps = in_tiles_of(one.tile) + rolls;
      ASSERT_NE(accepted(f, steps), "");
      EXPECT_EQ(runs_of(scheduled(f, steps).function(), "P"), one.p);
      EXPECT_EQ(runs_of(scheduled(f, steps).function(), "Q"), one.q);
    }
    accepted(f, in_tiles_of(one.tile) + kRollQ);
  }
}

TEST(RollingBuffer, GivesEachIterationAroundItsLoopARing) {
  const std::string text = accepted(chain_of("P[v] + P[v + 2]", "Q[v] * Q[v + 2]", 49, 47, 45), R"(
strip, tile, _ = sch.split(*sch.get_loops('O'), [None, 4, 2])
sch.compute_at('Q', tile)
sch.compute_at('P', tile)
sch.rolling_buffer('P', 0, tile)
sch.rolling_buffer('Q', 0, tile)
sch.parallel(strip)
)");
  EXPECT_THAT(text, HasSubstr("T.parallel(6):\n        P = "));
}

Function with_tile_loop(const std::string& before, const std::string& block) {
  return program(R"(
def f(I: T.Buffer((18,), "int32"), O: T.Buffer((16,), "int32")):
    P = T.alloc_buffer((18,), "int32")
    Q = T.alloc_buffer((18,), "int32")
    for t in range(4):)" +
                 before + block + R"(
        for i in range(4):
            with T.block("O"):
                v = T.axis.spatial(16, t * 4 + i)
                O[v] = Q[v] + Q[v + 2]
)");
}

TEST(RollingBuffer, RefusesValuesThatDifferBetweenIterations) {
  const auto producing = [](const std::string& store) {
    return R"(
        for i in range(6):
            with T.block("P"):
                v = T.axis.spatial(18, t * 4 + i)
                )" +
           store;
  };
  const auto reading = [](const std::string& value) {
    return R"(
        for i in range(6):
            with T.block("Q"):
                v = T.axis.spatial(18, t * 4 + i)
                Q[v] = )" +
           value;
  };
  accepted(with_tile_loop(producing("P[v] = I[v]"), reading("P[v]")), kRollQ);
  EXPECT_TRUE(
      refused(with_tile_loop(producing("P[v] = I[v] + t"), reading("P[v]")), kRollQ, {"of t"}));
  EXPECT_TRUE(refused(with_tile_loop(producing("I[v] = I[v] + 1"), reading("I[v]")), kRollQ,
                      {"the same I"}));
  const std::string counter = "\n        I[0] = I[0] + 1";
  EXPECT_TRUE(refused(with_tile_loop(counter + producing("P[v] = I[0]"), reading("P[v]")), kRollQ,
                      {"the same I"}));
  // A point sums fewer steps where it is at the start of a tile.
  EXPECT_TRUE(refused(with_tile_loop("", R"(
        for i, k in T.grid(6, 6):
            with T.block("Q"):
                v = T.axis.spatial(18, t * 4 + i)
                r = T.axis.reduce(6, k)
                T.where(k <= i)
                with T.init():
                    Q[v] = 0
                Q[v] = Q[v] + I[r])"),
                      kRollQ, {"not to depend on loop i"}));
}

}  // namespace
}  // namespace loopwright
