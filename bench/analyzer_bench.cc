// Times the analyzer beside isl on the same quasi-affine queries, and over small and huge extents.
// Each side starts from the expression trees, builds its own facts, and finds both ends.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <tuple>
#include <vector>

#include "support/isl_oracle.h"
#include "support/random_queries.h"

namespace loopwright {
namespace {

constexpr int kQueriesPerKind = 200;
constexpr int kRepeats = 5;

double best_microseconds(const std::function<void()>& run) {
  double best = 1e300;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    run();
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    best = std::min(best, took.count());
  }
  return best;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// The extent of a tile with a halo, clamped at both edges.
Query clamped_tile(QueryGenerator& random, int64_t tiles) {
  const Var t("t");
  const int64_t size = random.pick(4, 64);
  const int64_t total = tiles * size - random.pick(0, size - 1);
  const int64_t halo = random.pick(0, 3);
  return {{{t, 0, tiles - 1}}, {}, min(total, t * size + size + halo) - max(0, t * size - halo)};
}

// The offset of a guarded access within its tile.
Query guarded_offset(QueryGenerator& random, int64_t tiles) {
  const Var t("t");
  const Var i("i");
  const int64_t size = random.pick(4, 64);
  const int64_t halo = random.pick(1, 3);
  const Expr index = t * size + i - halo;
  return {{{t, 0, tiles - 1}, {i, 0, size + 2 * halo - 1}},
          {0 <= index, index < tiles * size - random.pick(0, size - 1)},
          index - max(0, t * size - halo)};
}

// The rows that one tile of a fused loop touches.
Query fused_rows(QueryGenerator& random, int64_t tiles) {
  const Var t("t");
  const Var i("i");
  const int64_t size = random.pick(4, 64);
  const int64_t row = random.pick(3, 100);
  return {{{t, 0, tiles - 1}, {i, 0, size - 1}}, {}, (t * size + i) / row - t * size / row};
}

// The extent of a tile of a symbolic size.
Query symbolic_tile(QueryGenerator& random, int64_t tiles) {
  const Var n("n");
  const Var t("t");
  const int64_t size = random.pick(2, 64);
  return {
      {{n, 1, std::nullopt}, {t, 0, tiles - 1}}, {t < ceildiv(n, size)}, min(size, n - t * size)};
}

Query random_query(QueryGenerator& random, int64_t /*tiles*/) { return random.large(); }

struct Times {
  std::vector<double> ours;
  std::vector<double> isl;
};

// Leaves out the queries on which isl gives up. Returns false if an answer differs.
bool measure(Query (*make)(QueryGenerator&, int64_t), int64_t tiles, Times& times) {
  QueryGenerator random(Family::quasi_affine, 1);
  IslOracle isl(100000);
  for (int k = 0; k < kQueriesPerKind; ++k) {
    const Query query = make(random, tiles);
    Bounds ours;
    std::optional<Bounds> theirs = isl.bounds(query, query.value);
    if (!theirs) continue;
    times.ours.push_back(best_microseconds([&] { ours = query.analyzer().bounds(query.value); }));
    times.isl.push_back(best_microseconds([&] { theirs = isl.bounds(query, query.value); }));
    if (std::tie(ours.empty, ours.min, ours.max) !=
        std::tie(theirs->empty, theirs->min, theirs->max)) {
      fmt::print(stderr, "the answers differ for {}\n", to_string(query.value));
      return false;
    }
  }
  return true;
}

void print_row(std::string_view name, const Times& times) {
  fmt::print("{:<28} {:>8} {:>12.1f} {:>10.1f} {:>8.1f}x\n", name, times.ours.size(),
             median(times.ours), median(times.isl), median(times.isl) / median(times.ours));
}

bool run() {
  const std::pair<std::string_view, Query (*)(QueryGenerator&, int64_t)> kinds[] = {
      {"clamped tile", clamped_tile},
      {"guarded offset", guarded_offset},
      {"fused rows", fused_rows},
      {"symbolic tile", symbolic_tile},
      {"random", random_query}};
  fmt::print("{:<28} {:>8} {:>12} {:>10} {:>9}\n", "median microseconds", "queries", "loopwright",
             "isl", "ratio");
  Times all;
  for (const auto& [name, make] : kinds) {
    for (const int64_t tiles : {10, 1'000'000'000}) {
      if (make == random_query && tiles != 10) continue;
      Times times;
      if (!measure(make, tiles, times)) return false;
      print_row(make == random_query
                    ? std::string(name)
                    : fmt::format("{}, {} tiles", name, tiles == 10 ? "10" : "10^9"),
                times);
      all.ours.insert(all.ours.end(), times.ours.begin(), times.ours.end());
      all.isl.insert(all.isl.end(), times.isl.begin(), times.isl.end());
    }
  }
  print_row("all", all);
  return true;
}

}  // namespace
}  // namespace loopwright

int main() { return loopwright::run() ? 0 : 1; }
