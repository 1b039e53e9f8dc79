// A reduction of several values at once, such as an argmax or a top-k, has no operator that threads
// could combine by. So rfactor gives each thread a partial result, by the reducer that it proves,
// and one thread or a few combine those in shared memory.

#include <algorithm>
#include <bit>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_rules.h"
#include "ir/analysis/init.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/plain_nest.h"

namespace loopwright::automatic {
namespace {

/// A thread takes at least this many steps for the one that it takes to combine its result.
constexpr int64_t kStepsPerThread = 8;
constexpr int64_t kFewestThreads = 4;
/// How many partial results one thread combines, unless it combines them all.
constexpr int64_t kFanIn = 16;
/// A warp takes a part of a long row, of at least this many steps.
constexpr int64_t kShortestPart = 1024;
constexpr int64_t kMostParts = 128;
constexpr int64_t kWarpsPerProcessor = 4;

/// The perfect nest around a block: loops over its results, and then those that reduce.
struct TupleNest {
  std::vector<LoopRef> rows;
  std::vector<LoopRef> steps;
  size_t outer = 0;  ///< The loops around those.
  int64_t row_count = 1;
  int64_t step_count = 1;
  bool is_in_order = true;
};

std::optional<TupleNest> tuple_nest(const Gpu& gpu, const BlockRef& block) {
  const std::shared_ptr<const Function> function = around(gpu.schedule, block);
  const Path path = require_path(*function, block);
  int stores = 0;
  walk(Block{.body = block_at(path).init}, [&](const Stmt& stmt) {
    stores += stmt.kind() == StmtKind::store ? 1 : stmt.kind() == StmtKind::loop ? 2 : 0;
  });
  if (stores < 2) return std::nullopt;
  TupleNest nest;
  const size_t top = perfect_nest_depth(path);
  for (size_t at = 0; at < path.size(); ++at) {
    const For* loop = path[at].as<For>();
    if (loop == nullptr) continue;
    if (loop->kind != LoopKind::serial) return std::nullopt;
    if (at < top) {
      ++nest.outer;
      continue;
    }
    const bool reduces = reduces_over(block_at(path), loop->var);
    nest.is_in_order = nest.is_in_order && (reduces || nest.steps.empty());
    (reduces ? nest.steps : nest.rows).emplace_back(loop->var);
    int64_t& count = reduces ? nest.step_count : nest.row_count;
    count = estimate(count * Expr(estimate(loop->range.extent, gpu.hints)), {});
  }
  return nest;
}

/// A choice that is spelled with branches has no pattern, so its first values still stand apart.
void adopt_first_values(const Gpu& gpu, const Pattern& pattern) {
  Schedule& s = gpu.schedule;
  const Stmt stmt = require_path(*around(s, pattern.block), pattern.block).back();
  const Block& block = *stmt.as<Block>();
  if (!block.init.empty() || !stmt.contains(StmtKind::branch) ||
      std::ranges::count(block.iters, IterKind::reduce, &BlockIter::kind) == 0) {
    return;
  }
  std::vector<BlockRef> earlier = top_blocks(s);
  const auto is_it = [&](const BlockRef& other) { return s.get(other).id == block.id; };
  earlier.erase(std::ranges::find_if(earlier, is_it), earlier.end());
  // Nothing but the first values of its other results stands between those and the block.
  for (auto first = earlier.rbegin(); first != earlier.rend(); ++first) {
    const Pattern start = gpu.classify(*first);
    if (!is_unscheduled(start) || !start.inputs.empty() ||
        !contains(written_buffers(stmt), start.output().buffer)) {
      return;
    }
    gpu.attempt(pattern, "taking its init from block " + start.block.name(),
                [&] { s.compose_reduction(start.block, pattern.block); });
  }
}

int64_t threads_for(int64_t steps) {
  const auto wanted = std::bit_floor(static_cast<uint64_t>(steps / kStepsPerThread));
  return std::clamp<int64_t>(static_cast<int64_t>(wanted), kFewestThreads, kWarpThreads);
}

/// Deals the steps of the block's last loop out in turn, or else in runs, which keeps their order.
/// Returns the block that the threads run, whose loop for them is the last but one.
BlockRef deal_steps(Schedule& s, const BlockRef& block, int64_t threads) {
  const LoopRef steps = s.get_loops(block).back();
  BlockRef partial;
  const auto in_turn = [&] {
    partial = s.rfactor(s.split(steps, threads)[1], -1);
    const std::vector<LoopRef> loops = s.get_loops(partial);
    s.reorder(loops.back(), loops.end()[-2]);
  };
  if (!try_steps(s, in_turn)) partial = s.rfactor(s.split(steps, {threads, kRest})[0], -1);
  return partial;
}

/// The block, and those by which rfactor takes its steps again after a NaN.
std::vector<BlockRef> with_replays(const Schedule& s, const BlockRef& block) {
  std::vector<BlockRef> blocks = {block};
  for (const BlockRef& later : consumers(s, block)) {
    if (later.name() == block.name() + "_in_order") blocks.push_back(later);
  }
  return blocks;
}

/// Gives the nests of `blocks` two loops in common, in place of the `rows` loops that each has.
void join_nests(Schedule& s, const std::vector<BlockRef>& blocks, size_t outer, size_t rows,
                int64_t rows_in_block) {
  std::vector<LoopRef> merged;
  for (const BlockRef& block : blocks) {
    const std::vector<LoopRef> loops = s.get_loops(block);
    const auto own = std::span(loops).subspan(outer, rows);
    merged.push_back(s.split(fused(s, {own.begin(), own.end()}), rows_in_block)[1]);
  }
  s.merge(merged);
}

void reduce_in_one_kernel(Schedule& s, const BlockRef& block, size_t outer, size_t rows,
                          int64_t row_count, int64_t threads) {
  const BlockRef partial = deal_steps(s, block, threads);
  std::vector<BlockRef> blocks = with_replays(s, block);
  blocks.insert(blocks.begin(), partial);
  join_nests(s, blocks, outer, rows, std::min(kBlockThreads / 2 / threads, row_count));
  const std::vector<LoopRef> loops = s.get_loops(partial);
  accumulate_in_registers(s, block, loops[outer + 1]);
  accumulate_in_registers(s, partial, loops.end()[-2]);
  s.bind(loops[outer], Thread::block_x);
  s.bind(loops[outer + 1], Thread::thread_y);
  s.bind(loops.end()[-2], Thread::thread_x);
}

}  // namespace

void accumulate_in_registers(Schedule& schedule, const BlockRef& block, const LoopRef& loop) {
  const size_t count = written_buffers(require_path(*around(schedule, block), block).back()).size();
  // The step is refused for a buffer that the loop has to itself, which lowering makes local.
  for (size_t at = 0; at < count; ++at)
    try_step([&] { schedule.write_at(loop, block, static_cast<int>(at), "local"); });
}

BlockRef reduce_by_partial_results(Schedule& schedule, const BlockRef& block,
                                   const LoopRef& thread) {
  const BlockRef partial = schedule.rfactor(thread, -1);
  const LoopRef all = schedule.get_loops(block).back();
  if (schedule.get(all).range.extent.as_int().value_or(0) > 2 * kFanIn) {
    try_steps(schedule, [&] {
      const BlockRef groups = schedule.rfactor(schedule.split(all, kFanIn)[0], -1);
      schedule.bind(schedule.get_loops(groups).end()[-2], Thread::thread_x);
    });
  }
  return partial;
}

bool share_tuple_reduction(const Gpu& gpu, const Pattern& pattern) {
  Schedule& s = gpu.schedule;
  const BlockRef& block = pattern.block;
  if (pattern.kind == Kind::unknown) adopt_first_values(gpu, pattern);
  std::optional<TupleNest> nest = tuple_nest(gpu, block);
  if (!nest || nest->step_count < kStepsPerThread * kFewestThreads) return false;
  const Operand* input = largest_input(pattern);
  const std::optional<size_t> axis = input ? pattern.contiguous_axis(*input) : std::nullopt;
  const bool is_down_columns = axis && !pattern.axes[*axis].reduces;
  const int64_t wanted = kWarpsPerProcessor * gpu.machine.multiprocessors *
                         (is_down_columns ? kWarpThreads : 1) / nest->row_count;
  const int64_t shortest = is_down_columns ? 4 * kStepsPerThread : kShortestPart;
  const int64_t parts = std::min({wanted, nest->step_count / shortest, kMostParts});
  if (is_down_columns && parts < kFewestThreads) return false;

  const auto one_loop_of_steps = [&] {
    std::vector<LoopRef> order = nest->rows;
    std::ranges::copy(nest->steps, std::back_inserter(order));
    if (!nest->is_in_order) s.reorder(order);
    if (nest->rows.empty()) s.add_unit_loop(nest->steps.front());
    return fused(s, nest->steps);
  };
  const size_t rows = std::max<size_t>(nest->rows.size(), 1);
  if (parts < kFewestThreads) {
    return gpu.attempt(pattern, "threads that each keep partial results of a row", [&] {
      one_loop_of_steps();
      reduce_in_one_kernel(s, block, nest->outer, rows, nest->row_count,
                           threads_for(nest->step_count));
    });
  }
  return gpu.attempt(pattern, "partial results for parts of a row, and a kernel for those", [&] {
    const LoopRef steps = one_loop_of_steps();
    const int64_t length = pieces(pieces(nest->step_count, parts), kWarpThreads) * kWarpThreads;
    const BlockRef partial = s.rfactor(s.split(steps, length)[0], is_down_columns ? 0 : -1);
    if (is_down_columns) {
      const std::vector<LoopRef> loops = s.get_loops(partial);
      std::vector<LoopRef> order(loops.begin() + static_cast<ptrdiff_t>(nest->outer),
                                 loops.end() - 1);
      std::rotate(order.begin(), order.end() - 1, order.end());
      s.reorder(order);
      bind_flat(s, fused(s, order), kBlockThreads);
      return;
    }
    reduce_in_one_kernel(s, partial, nest->outer, rows + 1, 1, kWarpThreads);
    try_steps(s, [&] {
      reduce_in_one_kernel(s, block, nest->outer, rows, nest->row_count, threads_for(parts));
    });
  });
}

}  // namespace loopwright::automatic
