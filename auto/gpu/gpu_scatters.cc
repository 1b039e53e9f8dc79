// Points that may meet at an element get a thread each, once their order no longer matters: updates
// become atomic, and of several writes only the last is made.

#include <algorithm>

#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_matrices.h"

namespace loopwright::automatic {
namespace {

/// Fewer conflicting points than this take one thread less time than the alternative.
constexpr int64_t kMinConflicts = 32;
constexpr int64_t kMaxPrivateBytes = 32 << 10;
/// A block makes this many updates for each element of its copy, which it must clear and merge.
constexpr int64_t kUpdatesPerElement = 4;
constexpr int64_t kShortestRow = 8;
constexpr int64_t kResidentBlocks = 8;
/// One thread block finds the last writers, if they and their table are no more than this.
constexpr int64_t kFewWriters = 8192;
/// Clearing a table of this many elements costs about what a launch does.
constexpr int64_t kCheapTable = 1 << 20;

bool is_busy_already(const Gpu& gpu, const Irregular& nest) {
  return nest.points(true) < kMinConflicts ||
         nest.points(false) >= gpu.machine.multiprocessors * kBusyThreads;
}

std::vector<LoopRef> all_loops(const Irregular& nest) {
  std::vector<LoopRef> loops;
  for (const Irregular::Loop& one : nest.loops) loops.push_back(one.loop);
  return loops;
}

/// One loop for the block's own, which are inside the first `outer`.
LoopRef own_points(Schedule& s, const BlockRef& block, size_t outer) {
  const std::vector<LoopRef> loops = s.get_loops(block);
  if (loops.size() == outer) return s.add_unit_loop(block);
  return fused(s, {loops.begin() + static_cast<ptrdiff_t>(outer), loops.end()});
}

void share_in_block(Schedule& s, const LoopRef& loop) {
  s.bind(s.split(loop, kBlockThreads)[1], Thread::thread_x);
}

void count_in_shared_memory(const Gpu& gpu, const BlockRef& block, const Irregular& nest) {
  Schedule& s = gpu.schedule;
  put_conflicts_inside(s, nest);
  const int64_t blocks = pieces(kResidentBlocks * gpu.machine.multiprocessors, nest.points(false));
  const int64_t each = std::max(kUpdatesPerElement * nest.table, pieces(nest.points(true), blocks));
  const auto [part, round, thread] =
      s.split(fused(s, nest.loops_that(true)), {kRest, pieces(each, kBlockThreads), kBlockThreads});
  const std::array<BlockRef, 2> ends = s.privatize(part, "shared");
  if (fold(output_of(s, ends[0]).element_count()).as_int() != nest.table)
    throw Error(ErrorCode::refused, "the copy has no small constant size");
  const size_t outer = s.get_loops(block).size() - 2;
  for (const BlockRef& end : ends) share_in_block(s, own_points(s, end, outer));
  s.bind(thread, Thread::thread_x);
  std::vector<LoopRef> grid = nest.loops_that(false);
  grid.push_back(part);
  s.bind(fused(s, grid), Thread::block_x);
}

/// Clears the table of last writers, and fills it.
void find_last_writers(Schedule& s, const std::array<BlockRef, 2>& blocks, size_t outer,
                       bool in_one_block) {
  std::vector<LoopRef> loops;
  for (const BlockRef& block : blocks) loops.push_back(own_points(s, block, outer));
  if (!in_one_block) {
    for (const LoopRef& loop : loops) bind_flat(s, loop, kBlockThreads);
    return;
  }
  const std::vector<LoopRef> units = {s.add_unit_loop(loops[0]), s.add_unit_loop(loops[1])};
  s.bind(s.merge(units), Thread::block_x);
  for (const LoopRef& loop : loops) share_in_block(s, loop);
}

}  // namespace

bool update_atomically(const Gpu& gpu, const Pattern& pattern, const Irregular& nest) {
  if (is_busy_already(gpu, nest)) return false;
  Schedule& s = gpu.schedule;
  const auto atomically = [&](const char* plan, Callback<void()> steps) {
    return gpu.attempt(pattern, plan, [&] {
      require_fine_rounding(s, pattern.block);
      s.atomic(pattern.block);
      steps();
    });
  };
  // Threads along a row of the output meet at no element, and their updates coalesce.
  const bool has_rows = std::ranges::any_of(nest.loops, [](const Irregular::Loop& one) {
    return one.contiguous && !one.carries && one.size >= kShortestRow;
  });
  const bool is_crowded = nest.table * size_of(nest.output.dtype()) <= kMaxPrivateBytes &&
                          nest.points(true) >= kUpdatesPerElement * nest.table &&
                          nest.points(true) >= kBlockThreads;
  return (is_crowded && !has_rows &&
          atomically("atomic updates of a copy in each block's shared memory",
                     [&] { count_in_shared_memory(gpu, pattern.block, nest); })) ||
         atomically("a thread for each atomic update",
                    [&] { bind_flat(s, fused(s, all_loops(nest)), kBlockThreads); });
}

bool write_last_only(const Gpu& gpu, const Pattern& pattern, const Irregular& nest) {
  if (is_busy_already(gpu, nest)) return false;
  Schedule& s = gpu.schedule;
  return gpu.attempt(pattern, "a thread for each write that no later one replaces", [&] {
    const size_t outer = s.get_loops(pattern.block).size() - nest.loops.size();
    const std::array<BlockRef, 2> blocks = s.keep_last_writes(pattern.block);
    const int64_t table = estimate(output_of(s, blocks[0]).element_count(), gpu.hints);
    if (table > kCheapTable && table / kMinConflicts > nest.points(true))
      throw Error(ErrorCode::refused, "it writes too little of its output to pay for the table");
    find_last_writers(s, blocks, outer, std::max(table, nest.points(true)) <= kFewWriters);
    std::vector<LoopRef> loops = all_loops(nest);
    const Irregular::Loop& last = nest.loops.back();
    const int64_t lanes = GpuMachine::kWidestAccess / size_of(nest.output.dtype());
    if (last.contiguous && !last.carries && last.extent.as_int().value_or(0) % lanes == 0) {
      const auto [piece, lane] = s.split(last.loop, lanes);
      loops.back() = piece;
      s.vectorize(lane);
    }
    bind_flat(s, fused(s, loops), kBlockThreads);
  });
}

}  // namespace loopwright::automatic
