#include "fuzz/schedules/steps.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>

#include "ir/text.h"
#include "ir/traverse.h"

namespace loopwright::fuzz {
namespace {

/// In `arguments`: $B is a block and $L one of its loops, $M the loop inside that, $N any of its
/// loops, $X another block, $Y one of that one's loops and $E any later block. The others are
/// explained where they are filled in.
struct Recipe {
  const char* primitive;
  int weight;
  const char* arguments;
  const char* prelude = "";  ///< A line that sets the scene for it.
};

constexpr Recipe kRecipes[] = {
    {"split", 14, "$L, factors=$F"},
    {"fuse", 6, "$L, $M"},
    {"reorder", 6, "$N, $L"},
    {"reorder", 3, "$M, $L"},
    {"merge", 2, "$L, $Y"},
    {"loop_partition", 2, "$L, factors=[$K, None]"},
    {"distribute", 5, "$L"},
    {"add_unit_loop", 1, "$L"},
    {"reorder_block_iter_var", 1, "$B, $P"},
    {"parallel", 4, "$L"},
    {"parallel", 1, "$L", "sch.atomic($B)\n"},
    {"vectorize", 4, "$N"},
    {"unroll", 2, "$L"},
    {"software_pipeline", 3, "$L, $K"},
    {"bind", 4, "$L, $T"},
    {"bind", 2, "$L, $T", "sch.atomic($B)\n"},
    {"persist", 2, "$L, $K", "sch.bind($L, \"blockIdx.x\")\n"},
    {"cache_read", 5, "$B, $Z, $S"},
    {"cache_write", 5, "$B, 0, $S"},
    {"reindex", 2, "$B, ($D, 0)"},
    {"reindex_cache_read", 1, "$B, $Z, $S, $J"},
    {"reindex_cache_write", 1, "$B, 0, $S, $J"},
    {"cache_inplace", 2, "$B, 0, $S"},
    {"cache_index", 1, "$B, \"global\""},
    {"cache_value", 2, "$B, [0, $Z], $S"},
    {"cache_value", 2, "$B, [0, 1, $Z], $S"},
    {"read_at", 2, "$L, $B, $Z, $S"},
    {"write_at", 2, "$L, $B, 0, $S"},
    {"rolling_buffer", 1, "$B, 0"},
    {"rolling_buffer", 3, "$B, 0", "sch.compute_at($B, sch.split($Y, factors=[None, 2])[0])\n"},
    {"rolling_buffer", 1, "$B, 0, $L"},
    {"compute_at", 14, "$B, $Y, preserve_unit_loops=$U, index=$I"},
    {"reverse_compute_at", 12, "$X, $L, preserve_unit_loops=$U, index=$I"},
    {"compute_inline", 3, "$B"},
    {"reverse_compute_inline", 3, "$X"},
    {"fuse_reduction_epilogue", 2, "$B, $X"},
    {"decompose_reduction", 5, "$B, $L"},
    {"compose_reduction", 1, "$B, $X"},
    {"compose_reduction", 2, "first, sch.get_consumers(first)[0]",
     "first = sch.decompose_reduction($B, sch.get_loops($B)[0])\n"},
    {"expand_reduction", 3, "$B"},
    {"rfactor", 4, "$N, $Z"},
    {"fuse_reductions", 12, "$E, [$B], $H, parts=$R, skip=$U"},
    {"scan", 5, "$N, $K"},
    {"atomic", 2, "$B"},
    {"atomic", 1, "sch.get_consumers(first)[0]",
     "first = sch.decompose_reduction($B, sch.get_loops($B)[0])\n"},
    {"privatize", 2, "$L, $S"},
    {"privatize", 2, "sch.get_loops(sch.get_consumers(first)[0])[$Z], $S",
     "first = sch.decompose_reduction($B, sch.get_loops($B)[0])\n"},
    {"keep_last_writes", 6, "$B"},
    {"transform_layout", 3, "$B, ($D, 0), $A"},
    {"transform_block_layout", 2, "$B, $J"},
    {"storage_align", 1, "$B, 0, 0, 4, $Z"},
    {"swizzle", 1, "$B, 0, 1, $Z, $K"},
    {"set_scope", 1, "$B, 0, $S"},
    {"decompose_padding", 2, "$B, $L"},
    {"pad_einsum", 2, "$B, $G"},
    {"blockize", 2, "$L"},
    {"tensorize", 2, "sch.split(sch.get_loops($B)[-1], factors=[None, 2])[1], \"triple\""},
    {"version", 1, "[$B, $X], lambda: $K < 3"},
    {"annotate", 1, "$L, \"note\", $K"},
};

struct Site {
  std::string block;
  int loops;
  int iters;

  std::string loop(int at) const { return fmt::format("sch.get_loops({})[{}]", block, at); }
};

void find_sites(const Stmt& stmt, int loops, std::vector<Site>& sites) {
  const Block* block = stmt.as<Block>();
  if (block != nullptr && block->name != "root") {
    sites.push_back({fmt::format("sch.get_block(\"{}\")", block->name), loops,
                     static_cast<int>(block->iters.size())});
  }
  const int inside = block != nullptr ? 0 : loops + (stmt.kind() == StmtKind::loop ? 1 : 0);
  for_each_child(
      stmt, [](const Expr&) {},
      [&](const Body& body) {
        for (const Stmt& child : body) find_sites(child, inside, sites);
      });
}

const Recipe& random_recipe(Dice& dice) {
  int total = 0;
  for (const Recipe& recipe : kRecipes) total += recipe.weight;
  const Recipe* recipe = kRecipes;
  for (int left = dice.roll(1, total); left > recipe->weight; ++recipe) left -= recipe->weight;
  return *recipe;
}

std::vector<int> permutation(Dice& dice, int size) {
  std::vector<int> order;
  for (int at = 0; at < size; ++at) order.insert(order.begin() + dice.roll(0, at), at);
  return order;
}

/// A map that permutes a block's iterators, and may drop or split one.
std::string iterator_map(Dice& dice, int iters) {
  std::vector<std::string> from, to;
  for (const int at : permutation(dice, iters)) {
    from.push_back(fmt::format("x{}", from.size()));
    to.push_back(fmt::format("x{}", at));
  }
  if (iters > 1 && dice.one_in(4)) to.pop_back();
  if (iters > 0 && dice.one_in(4)) to[0] = fmt::format("{0} // 2, {0} % 2", to[0]);
  return fmt::format("lambda {}: ({},)", absl::StrJoin(from, ", "), absl::StrJoin(to, ", "));
}

/// A layout for a matrix. Some are not injective.
std::string layout(Dice& dice) {
  const std::string map = dice.pick({"(y, x)", "(x // 2, y, x % 2)", "(y // 4, x, y % 4)",
                                     "(x * 16 + y,)", "(x + 1, y)", "(x, x + y)", "(x // 2, y)"});
  return "lambda x, y: " + map + (dice.one_in(2) ? ", pad_value=0" : "");
}

}  // namespace

std::vector<std::string> fuzzed_primitives() {
  std::vector<std::string> names;
  for (const Recipe& recipe : kRecipes) names.emplace_back(recipe.primitive);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

RandomStep random_step(Dice& dice, const Function& function) {
  std::vector<Site> sites;
  find_sites(function.root, 0, sites);
  const int last = static_cast<int>(sites.size()) - 1;
  const Recipe& recipe = random_recipe(dice);
  const std::string text =
      fmt::format("{}sch.{}({})", recipe.prelude, recipe.primitive, recipe.arguments);
  // A step on two blocks mostly takes one and the next, which is likely its consumer.
  const bool pair = text.find("$X") != text.npos || text.find("$Y") != text.npos;
  const int chosen = dice.roll(0, pair ? std::max(last - 1, 0) : last);
  const Site& site = sites[chosen];
  const Site& other = sites[dice.one_in(4) ? dice.roll(0, last) : std::min(chosen + 1, last)];
  const Site& later = sites[dice.roll(std::min(chosen + 1, last), last)];
  std::vector<std::string> tile;
  for (int at = 1; at <= later.iters; ++at)
    tile.push_back(at < later.iters && dice.one_in(3) ? "None" : std::to_string(dice.roll(1, 5)));
  const auto any_loop = [&](const Site& of) { return dice.roll(0, std::max(of.loops - 1, 0)); };
  const int loop = any_loop(site);
  const std::string k = std::to_string(dice.roll(1, 5));
  const std::string line = absl::StrReplaceAll(
      text, {{"$B", site.block},
             {"$L", site.loop(loop)},
             {"$M", site.loop(std::max(0, std::min(loop + 1, site.loops - 1)))},
             {"$N", site.loop(dice.one_in(2) ? any_loop(site) : -1)},
             {"$X", other.block},
             {"$Y", other.loop(any_loop(other))},
             {"$E", later.block},
             {"$H", "[" + absl::StrJoin(tile, ", ") + "]"},
             {"$R", dice.pick({"1", "1", "2", "3"})},
             {"$K", k},
             {"$F", dice.pick({"[None, " + k + "]", "[None, " + k + "]", "[" + k + ", None]",
                               "[None, 2, " + k + "]", "[3, 4]"})},
             {"$P", "[" + absl::StrJoin(permutation(dice, site.iters), ", ") + "]"},
             {"$G", "[" + absl::StrJoin(std::vector<std::string>(site.iters, k), ", ") + "]"},
             {"$T", dice.pick({"\"blockIdx.x\"", "\"blockIdx.y\"", "\"threadIdx.x\"",
                               "\"threadIdx.x\"", "\"threadIdx.y\"", "\"vthread.x\""})},
             {"$S", dice.pick({"\"global\"", "\"shared\"", "\"local\""})},
             {"$D", dice.pick({"\"read\"", "\"write\""})},
             {"$Z", dice.pick({"0", "0", "1"})},
             {"$U", dice.pick({"False", "True"})},
             {"$I", dice.pick({"-1", "-1", "-2", "0", "1"})},
             {"$J", iterator_map(dice, site.iters)},
             {"$A", layout(dice)}});
  return {recipe.primitive, line};
}

void add_fuzzed_intrinsic(Schedule& schedule) {
  constexpr const char* kFrame = R"(
@T.prim_func
def triple(x: T.handle, y: T.handle):
    X = T.match_buffer(x, (2,), "int32", offset_factor=1)
    Y = T.match_buffer(y, (2,), "int32", offset_factor=1)
    with T.block("root"):
        T.reads(X[0:2])
        T.writes(Y[0:2])
        for i in range(2):
            with T.block("triple"):
                v = T.axis.remap("S", [i])
                Y[v] = {}
)";
  // Under Clang 14, the temporaries of a static aggregate are destroyed again on later calls.
  static const Function description = parse_function(fmt::format(kFrame, "X[v] * 3"));
  static const Function implementation = parse_function(fmt::format(kFrame, "X[v] * 4 - X[v]"));
  schedule.add_tensor_intrinsic("triple", {description, implementation});
}

}  // namespace loopwright::fuzz
