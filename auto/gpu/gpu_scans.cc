// A thread block scans a tile: each thread sums a short run, a few threads scan those sums, and
// each thread then goes through its run from the right start. A longer row is cut into tiles first,
// which leaves a reduction and a shorter scan for kernels of their own.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_rules.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

/// A shorter scan is left to one thread.
constexpr int64_t kMinScanned = 32;
constexpr int64_t kShortestRun = 4;
constexpr int64_t kLongestRun = 16;
/// How many of the threads' sums one thread scans. It is odd, so that they meet different banks.
constexpr int64_t kSumsInGroup = 17;

int64_t power_of_two_from(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

/// Has the thread read and write its run in wide pieces, where the run lies together.
void move_runs_whole(Schedule& s, const BlockRef& block, const LoopRef& thread, int64_t run) {
  const Stmt stmt = require_path(*around(s, block), block).back();
  for (const bool write : {false, true}) {
    for (const Buffer& buffer : write ? written_buffers(stmt) : read_buffers(stmt)) {
      if (buffer.rank() == 0 || buffer.shape().back().as_int().value_or(run) < run) continue;
      try_steps(s, [&] {
        const BlockRef copy = write ? s.write_at(thread, block, buffer.name(), "local")
                                    : s.read_at(thread, block, buffer.name(), "local");
        const LoopRef along = s.get_loops(copy).back();
        if (along == thread || !s.get(along).range.extent.is_constant(run))
          throw Error(ErrorCode::refused, "it is no run");
        const int64_t lanes = GpuMachine::kWidestAccess / size_of(buffer.dtype());
        const auto [piece, lane] = s.split(along, std::min(run, lanes));
        s.unroll(piece);
        s.vectorize(lane);
      });
    }
  }
}

/// Gives a thread to each run of the block's last loop. Returns the block that scans their sums.
BlockRef scan_by_runs(Schedule& s, const BlockRef& block, int64_t run, bool is_in_memory) {
  const auto [totals, starts] = s.scan(s.get_loops(block).back(), run);
  require_fine_rounding(s, totals);
  for (const BlockRef& pass : {totals, block}) {
    const std::vector<LoopRef> loops = s.get_loops(pass);
    if (is_in_memory) move_runs_whole(s, pass, loops.end()[-2], run);
    s.bind(loops.end()[-2], Thread::thread_x);
    s.unroll(loops.back());
  }
  return starts;
}

/// The block's last loop has no more than `threads * run` iterations.
void scan_tiles(Schedule& s, const BlockRef& block, size_t rows, int64_t threads, int64_t run) {
  const std::vector<LoopRef> loops = s.get_loops(block);
  const auto outer = std::span(loops).first(loops.size() - 1).last(rows);
  const LoopRef all =
      rows == 0 ? s.add_unit_loop(loops.back()) : fused(s, {outer.begin(), outer.end()});
  if (2 * threads <= kBlockThreads && rows > 0) {
    const auto [group, row] = s.split(all, kBlockThreads / 2 / threads);
    s.bind(group, Thread::block_x);
    s.bind(row, Thread::thread_y);
  } else {
    s.bind(all, Thread::block_x);
  }
  const BlockRef starts = scan_by_runs(s, block, run, true);
  if (threads > 2 * kSumsInGroup) scan_by_runs(s, starts, kSumsInGroup, false);
}

/// Neighbouring threads take neighbouring columns, and each a chunk of the rows.
void scan_columns(Schedule& s, const BlockRef& block, const Irregular& nest) {
  const auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(nest.points(true))));
  const BlockRef totals = s.scan(nest.loops_that(true)[0], power_of_two_from(root))[0];
  require_fine_rounding(s, totals);
  for (const BlockRef& pass : {totals, block}) {
    const std::vector<LoopRef> loops = s.get_loops(pass);
    std::vector<LoopRef> order(loops.end() - 1 - std::ssize(nest.loops), loops.end() - 1);
    std::rotate(order.begin(), order.end() - 1, order.end());
    s.reorder(order);
    bind_flat(s, fused(s, order), kBlockThreads);
  }
}

}  // namespace

bool share_scan(const Gpu& gpu, const Pattern& pattern, const Irregular& nest) {
  Schedule& s = gpu.schedule;
  const Irregular::Loop& along = *std::ranges::find(nest.loops, true, &Irregular::Loop::carries);
  const size_t rows = nest.loops.size() - 1;
  if (along.size < kMinScanned) return false;
  const auto is_wide_column = [](const Irregular::Loop& one) {
    return one.contiguous && !one.carries && one.size > 1;
  };
  if (std::ranges::any_of(nest.loops, is_wide_column)) {
    return nest.points(false) < gpu.machine.multiprocessors * kBlockThreads &&
           along.size >= 4 * kMinScanned &&
           gpu.attempt(pattern, "a thread for each chunk of a column", [&] {
             put_conflicts_inside(s, nest);
             scan_columns(s, pattern.block, nest);
           });
  }
  const int64_t widest = GpuMachine::kWidestAccess / nest.element_bytes;
  const int64_t run = std::max(widest, kShortestRun);
  const int64_t longest = nest.points(false) < gpu.machine.multiprocessors ? 2 * run : kLongestRun;
  if (along.extent.as_int() && along.size <= kBlockThreads * longest) {
    return gpu.attempt(pattern, "threads that scan each row together", [&] {
      const int64_t own = std::max(run, power_of_two_from(pieces(along.size, kBlockThreads)));
      put_conflicts_inside(s, nest);
      scan_tiles(s, pattern.block, rows, power_of_two_from(pieces(along.size, own)), own);
    });
  }
  const std::string plan = fmt::format("a thread block for each {} steps", kBlockThreads * run);
  return gpu.attempt(pattern, plan, [&] {
    put_conflicts_inside(s, nest);
    const auto [totals, starts] = s.scan(along.loop, kBlockThreads * run);
    require_fine_rounding(s, totals);
    scan_tiles(s, pattern.block, rows + 1, kBlockThreads, run);
    if (const std::optional<Irregular> shorter = as_irregular(gpu, starts))
      share_scan(gpu, gpu.classify(starts), *shorter);
  });
}

}  // namespace loopwright::automatic
