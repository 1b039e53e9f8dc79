#include "arith/access/pinned_loops.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "arith/scene.h"

namespace loopwright {
namespace {

/// The names of the loops that an access pins against itself, of i < 4, j < 8, f < 48 and k < n.
std::string pinned(std::initializer_list<std::string_view> indices) {
  const Scene scene;
  Access access;
  for (const auto& [name, extent] : {std::pair("i", "4"), {"j", "8"}, {"f", "48"}, {"k", "n"}}) {
    access.loops.push_back({scene.var(name), {0, scene(extent)}});
  }
  for (const std::string_view index : indices) access.indices.push_back(scene(index));
  const LoopSet loops = pinned_loops(access, access);
  std::string names;
  for (size_t at = 0; at < access.loops.size(); ++at) {
    if (loops[at]) names += access.loops[at].var.name();
  }
  return names;
}

TEST(PinnedLoops, AreTheDigitsOfAnIndex) {
  EXPECT_EQ(pinned({"k * 32 + i * 8 + j + m"}), "ijk");
  EXPECT_EQ(pinned({"k * 40 - i * 7 + j"}), "k");
  EXPECT_EQ(pinned({"i * 1000 + k"}), "");
  EXPECT_EQ(pinned({"i", "i + j"}), "ij");
}

TEST(PinnedLoops, IncludeAFusedLoopOnlyWithAllItsDigits) {
  EXPECT_EQ(pinned({"f // 12 * 4 + i", "f % 12 // 3", "f % 3"}), "if");
  EXPECT_EQ(pinned({"f // 12", "f % 3"}), "");
  EXPECT_EQ(pinned({"(i * 8 + j) // 5", "(i * 8 + j) % 5"}), "ij");
  EXPECT_EQ(pinned({"f % 48"}), "f");
  EXPECT_EQ(pinned({"f % 47"}), "");
}

/// For each element, the values that `loops` have in the runs that touch it.
using Touched = std::map<std::vector<int64_t>, std::set<std::vector<int64_t>>>;

Touched touched_by(const Access& access, const LoopSet& loops) {
  std::vector<Substitution> runs = {{}};
  for (const AccessLoop& loop : access.loops) {
    for (const Substitution& run : std::exchange(runs, {})) {
      for (int step = 0; step < *loop.range.extent.as_int(); ++step) {
        runs.emplace_back(run).emplace_back(loop.var, loop.range.min + step);
      }
    }
  }
  Touched touched;
  for (const Substitution& run : runs) {
    std::vector<int64_t> element;
    std::vector<int64_t> values;
    for (const Expr& index : access.indices) element.push_back(*substitute(index, run).as_int());
    for (size_t at = 0; at < run.size(); ++at) {
      if (loops[at]) values.push_back(*run[at].second.as_int());
    }
    touched[element].insert(values);
  }
  return touched;
}

TEST(PinnedLoops, AgreeWithEnumeration) {
  std::mt19937 random(7);
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  size_t found = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    Access access;
    for (int at = 0; at < 3; ++at) access.loops.push_back({Var("i"), {below(3) - 1, below(5) + 2}});
    const auto loop = [&] { return access.loops[below(3)].var; };
    const Expr base = below(2) == 0 ? Expr(loop()) : loop() * (below(13) - 6) + loop();
    const auto digit = [&] {
      Expr value = below(2) == 0 ? base : Expr(loop());
      for (int n = below(3); n > 0; --n) {
        const int divisor = below(3) * 2 + 2 - below(2);
        value = below(2) == 0 ? value / divisor : value % divisor;
      }
      return value;
    };
    for (int n = below(3) + 1; n > 0; --n) {
      access.indices.push_back(below(2) == 0 ? digit() : digit() * (below(13) - 6) - digit());
    }
    // The other access has, in some dimensions, a term of a loop of its own.
    Access other = access;
    other.loops.push_back({Var("j"), {below(3) - 1, below(2) + 1}});
    for (Expr& index : other.indices) {
      if (below(3) == 0) index = index + other.loops.back().var * (below(5) - 2) + below(2);
    }
    const LoopSet loops = pinned_loops(access, other);
    found += loops.count();
    const Touched mine = touched_by(access, loops);
    for (const auto& [element, values] : touched_by(other, loops)) {
      const auto same = mine.find(element);
      if (same == mine.end()) continue;
      ASSERT_EQ(values.size(), 1U) << "trial " << trial;
      ASSERT_EQ(same->second, values) << "trial " << trial;
    }
  }
  EXPECT_GT(found, 500U);
}

}  // namespace
}  // namespace loopwright
