#include "auto/cpu/cpu_irregular.h"

#include <algorithm>

#include "auto/analysis/graph.h"
#include "auto/analysis/irregular.h"
#include "auto/analysis/steps.h"

namespace loopwright::automatic {
namespace {

/// A part of fewer steps does not pay for waking a thread.
constexpr int64_t kShortestShare = 1 << 15;
/// A part makes this many updates for each element of its copy, which it must clear and merge.
constexpr int64_t kUpdatesPerCopied = 16;
constexpr int64_t kSharesPerThread = 4;
constexpr int64_t kUnrolledUpdates = 8;

/// How many of the steps that conflict a thread takes at a time.
int64_t share_of(const Cpu& cpu, const Irregular& nest, int64_t least) {
  const int64_t even = ceil_div(nest.points(true), kSharesPerThread * cpu.machine.threads);
  return ceil_div(std::max(even, least), kShortestShare) * kShortestShare;
}

void spread_chunks(Schedule& s, const BlockRef& block, size_t count) {
  const std::vector<LoopRef> loops = s.get_loops(block);
  const std::vector<LoopRef> outer(loops.end() - 1 - static_cast<ptrdiff_t>(count),
                                   loops.end() - 1);
  s.parallel(outer.size() == 1 ? outer[0] : s.fuse(outer));
  s.unroll(s.split(loops.back(), kUnrolledUpdates)[1]);
}

void scan_in_chunks(const Cpu& cpu, const Pattern& pattern, const Irregular& nest) {
  const int64_t chunk = share_of(cpu, nest, 1);
  if (nest.points(true) < 4 * kShortestShare) return;
  if (!nest.loops.back().carries) return;  // Vectors run across its columns.
  cpu.attempt(pattern, "a thread for each chunk of the scan", [&] {
    require_fine_rounding(cpu.schedule, cpu.schedule.scan(nest.loops.back().loop, chunk)[0]);
    spread_chunks(cpu.schedule, pattern.block, nest.loops.size());
  });
}

void update_copies(const Cpu& cpu, const Pattern& pattern, const Irregular& nest) {
  Schedule& s = cpu.schedule;
  const DType type = nest.output.dtype();
  const int64_t share = share_of(cpu, nest, kUpdatesPerCopied * nest.table);
  if (nest.points(true) < 2 * share || nest.table * size_of(type) > cpu.machine.l2_bytes / 2 ||
      !std::ranges::is_sorted(nest.loops, {}, &Irregular::Loop::carries)) {
    return;
  }
  cpu.attempt(pattern, "a copy of its output for each thread's part", [&] {
    require_fine_rounding(s, pattern.block);
    // The first loop that is long enough is cut, so that no index has to divide.
    std::vector<LoopRef> joined;
    int64_t inner = nest.points(true);
    for (const Irregular::Loop& one : nest.loops) {
      if (!one.carries || inner <= share) continue;
      joined.push_back(one.loop);
      inner /= one.size;
    }
    const LoopRef part =
        s.split(joined.size() == 1 ? joined[0] : s.fuse(joined), ceil_div(share, inner))[0];
    const BlockRef merging = s.privatize(part)[1];
    if (is_integer(type) && size_of(type) > 1) {
      s.atomic(merging);
      s.parallel(part);
    } else {
      // Floats are merged in a fixed order, so that every call gives the same bits.
      const std::vector<LoopRef> loops = s.get_loops(merging);
      const auto depth = static_cast<size_t>(std::ranges::find(loops, part) - loops.begin());
      s.distribute(part);
      s.parallel(s.get_loops(pattern.block)[depth]);
    }
    s.unroll(s.split(s.get_loops(pattern.block).back(), kUnrolledUpdates)[1]);
  });
}

}  // namespace

void spread_irregular_blocks(const Cpu& cpu) {
  if (cpu.machine.threads == 1) return;
  for_each_top_block(cpu.schedule, [&](const BlockRef& block) {
    const std::optional<Irregular> nest = as_irregular(cpu, block);
    if (!nest || nest->points(false) >= cpu.machine.threads) return;
    if (nest->kind == Irregular::Kind::scan) scan_in_chunks(cpu, cpu.classify(block), *nest);
    if (nest->kind == Irregular::Kind::updates) update_copies(cpu, cpu.classify(block), *nest);
  });
}

}  // namespace loopwright::automatic
