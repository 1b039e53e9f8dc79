// The threads along x share a row, and every stage deals its columns out to them in the same way.
// So what one stage keeps in a thread's registers, the next finds there.

#include <absl/algorithm/container.h>

#include <algorithm>
#include <bit>

#include "arith/analyzer.h"
#include "arith/reducer/reducer.h"
#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_row_stages.h"
#include "ir/analysis/same_exprs.h"

namespace loopwright::automatic {
namespace {

/// How many columns of a row a thread takes if there are threads to spare, and at most holds.
constexpr int64_t kOwnColumns = 16;
constexpr int64_t kMaxHeldColumns = 32;
constexpr int64_t kMaxRowThreads = 512;
constexpr int64_t kMinBlockThreads = 128;
/// The columns that each block takes of a reduction with too few rows to fill the machine.
constexpr int64_t kPartColumns = 16384;

/// Whether the last indices of `operand` are the stage's columns, and cover those dimensions.
bool follows_columns(const Stage& stage, const Operand& operand, std::span<const Expr> extents) {
  std::vector<Expr> vars;
  for (const size_t at : stage.columns) vars.push_back(stage.pattern.axes[at].var);
  return operand.indices.size() >= vars.size() && !operand.conditional &&
         same_exprs(extents_of(stage.pattern, stage.columns), extents) &&
         same_exprs(std::span(operand.indices).last(vars.size()), vars) &&
         same_exprs(std::span(operand.buffer.shape()).last(vars.size()), extents);
}

/// How a row is dealt out: column = (round * threads + thread) * lanes + lane.
struct Deal {
  int64_t threads = 0;
  int64_t lanes = 0;
  int64_t rounds = 0;  ///< Zero for as many as it takes, with nothing held in registers.

  int64_t capacity() const { return rounds * threads * lanes; }
};

class RowKernel {
 public:
  RowKernel(Schedule& schedule, std::vector<Stage> stages)
      : s_(schedule), stages_(std::move(stages)) {
    const Stage& reduction =
        *absl::c_find_if(stages_, [](const Stage& stage) { return stage.pattern.reduces(); });
    extents_ = extents_of(reduction.pattern, reduction.columns);
    columns_ = reduction.pattern.points(reduction.columns);
    rows_ = reduction.pattern.points(reduction.rows);
    for (const Stage& stage : stages_) {
      if (stage.columns.empty()) continue;
      // `and` and `or` stop early, so they load one element at a time.
      const bool is_logical = stage.pattern.output().buffer.dtype() == boolean;
      lanes_ = std::min(lanes_, is_logical ? 1 : widest_lanes(stage.pattern));
      for (const Operand& input : stage.pattern.inputs) {
        if (!absl::c_linear_search(held_, input.buffer) && can_hold(input.buffer)) {
          held_.push_back(input.buffer);
        }
      }
    }
    if (absl::c_any_of(stages_, [&](const Stage& stage) { return may_replay(stage); }))
      held_.clear();
    while (length().as_int().value_or(0) % lanes_ != 0) lanes_ /= 2;
  }

  Expr length() const {
    Expr product = extents_[0];
    for (const Expr& extent : std::span(extents_).subspan(1)) product = product * extent;
    return fold(product);
  }

  Deal streaming() const {
    const auto wanted = std::bit_ceil(static_cast<uint64_t>(pieces(columns_, kOwnColumns)));
    return {std::clamp<int64_t>(static_cast<int64_t>(wanted), kWarpThreads, kBlockThreads), lanes_};
  }

  /// Nothing if no stage would gain, or if a row is too long for the registers.
  std::optional<Deal> holding() const {
    Deal deal = streaming();
    if (columns_ > deal.threads * kMaxHeldColumns) deal.threads = kMaxRowThreads;
    if (held_.empty() || columns_ > deal.threads * kMaxHeldColumns) return std::nullopt;
    const bool fixed = length().as_int().has_value();
    if (!fixed) deal.threads = std::max(deal.threads, kMinBlockThreads);
    deal.rounds = fixed ? pieces(columns_, deal.threads * lanes_) : kMaxHeldColumns / lanes_;
    return deal;
  }

  bool wants_parts(const GpuMachine& machine) const {
    return 2 * rows_ <= machine.multiprocessors && columns_ >= 4 * kPartColumns;
  }

  std::vector<BlockRef> blocks() const {
    std::vector<BlockRef> blocks;
    for (const Stage& stage : stages_) blocks.push_back(stage.pattern.block);
    return blocks;
  }

  void run(const Deal& deal) {
    const Stage& last = stages_.front();
    const std::vector<LoopRef> loops = loops_of(s_, last.pattern);
    int64_t rows_in_block = std::max<int64_t>(kMinBlockThreads / deal.threads, 1);
    if (rows_ < rows_in_block) rows_in_block = 1;
    LoopRef row = cut_rows(last, loops, rows_in_block);
    std::vector<Pass> passes = {
        {last.pattern.block, pick(loops, last.columns), is_tuple(last), true}};
    for (const Stage& stage : std::span(stages_).subspan(1)) {
      if (stage.is_kept) {
        const std::vector<LoopRef> own = loops_of(s_, stage.pattern);
        row = s_.merge({cut_rows(stage, own, rows_in_block), row});
        passes.push_back({stage.pattern.block, pick(own, stage.columns), is_tuple(stage), true});
        continue;
      }
      // A row that is not held is computed again, and never goes through memory.
      const bool again = deal.rounds == 0 && !stage.pattern.reduces() && !stage.columns.empty();
      if (again && try_step([&] { s_.compute_inline(stage.pattern.block); })) continue;
      const bool has_tuples = is_tuple(stage);
      passes.push_back(place(stage.pattern.block, row, stage.columns.size()));
      passes.back().is_tuple = has_tuples;
    }
    if (rows_in_block > 1) s_.bind(s_.get_loops(last.pattern.block).front(), Thread::block_x);
    s_.bind(row, rows_in_block > 1 ? Thread::thread_y : Thread::block_x);
    if (deal.rounds > 0) {
      for (const Buffer& buffer : held_) hold(buffer, row, deal, passes);
    }
    for (const Pass& pass : passes) {
      if (!pass.columns.empty()) deal_out(pass, deal);
      if (pass.is_tuple && pass.is_stored) accumulate_in_registers(s_, pass.block, row);
    }
  }

  /// Has a kernel reduce parts of each row of the only stage, which then combines those.
  void run_in_parts() {
    const Stage& stage = stages_.front();
    const std::vector<LoopRef> loops = loops_of(s_, stage.pattern);
    const auto [part, column] = s_.split(fused(s_, pick(loops, stage.columns)), kPartColumns);
    const auto axis = static_cast<int>(stage.pattern.output().indices.size());
    std::vector<LoopRef> outer = s_.get_loops(s_.rfactor(part, axis));
    const Pass inner = {stage.pattern.block, {outer.back()}};
    outer.pop_back();
    s_.bind(fused(s_, outer), Thread::block_x);
    deal_out(inner, streaming());
  }

 private:
  /// A block, and its loops over the columns.
  struct Pass {
    BlockRef block;
    std::vector<LoopRef> columns;
    bool is_tuple = false;   ///< It reduces, and the threads need partial results for that.
    bool is_stored = false;  ///< Its results leave the kernel.
  };

  bool is_tuple(const Stage& stage) const {
    return stage.pattern.reduces() && !threads_can_reduce(s_, stage.pattern);
  }

  /// After a NaN, one thread then reads the whole row.
  bool may_replay(const Stage& stage) const {
    bool replays = false;
    if (is_tuple(stage))
      try_step([&] { replays = analyse_reducer(s_.get(stage.pattern.block), {}).needs_numbers; });
    return replays;
  }

  static bool reads(const Stage& stage, const Buffer& buffer) {
    return absl::c_any_of(stage.pattern.inputs,
                          [&](const Operand& input) { return input.buffer == buffer; });
  }

  /// Whether several stages touch the buffer, each thread only at the columns that it is dealt.
  bool can_hold(const Buffer& buffer) const {
    int users = 0;
    for (const Stage& stage : stages_) {
      for (const auto* operands : {&stage.pattern.inputs, &stage.pattern.outputs}) {
        for (const Operand& operand : *operands) {
          if (operand.buffer != buffer) continue;
          const bool leaves = stage.is_kept && operands == &stage.pattern.outputs;
          const auto reads_of_it = std::ranges::count(*operands, buffer, &Operand::buffer);
          if (leaves || reads_of_it > 1 || !follows_columns(stage, operand, extents_)) return false;
          ++users;
        }
      }
    }
    return users > 1 && buffer != stages_.front().pattern.output().buffer;
  }

  /// Returns the loop each of whose iterations is one row.
  LoopRef cut_rows(const Stage& last, const std::vector<LoopRef>& loops, int64_t rows_in_block) {
    std::vector<LoopRef> rows;
    for (size_t at = 0; at < loops.size(); ++at) {
      const bool is_column = absl::c_linear_search(last.columns, at);
      if (!is_column && !last.pattern.axes[at].reduces) rows.push_back(loops[at]);
    }
    std::vector<LoopRef> order = rows;
    absl::c_copy_if(loops, std::back_inserter(order),
                    [&](const LoopRef& loop) { return !absl::c_linear_search(rows, loop); });
    if (order != loops) s_.reorder(order);
    const LoopRef all = !rows.empty()   ? fused(s_, rows)
                        : loops.empty() ? s_.add_unit_loop(last.pattern.block)
                                        : s_.add_unit_loop(loops.front());
    return rows_in_block == 1 ? all : s_.split(all, rows_in_block)[1];
  }

  Pass place(const BlockRef& block, const LoopRef& row, size_t column_axes) {
    s_.compute_at(block, row);
    const std::vector<LoopRef> loops = s_.get_loops(block);
    const Pass pass{block, {absl::c_find(loops, row) + 1, loops.end()}};
    if (pass.columns.size() != column_axes) {
      throw Error(ErrorCode::refused, "a row needs other rows, or only some of its columns");
    }
    return pass;
  }

  /// Keeps a row of `buffer` in the threads' registers.
  void hold(const Buffer& buffer, const LoopRef& row, const Deal& deal, std::vector<Pass>& passes) {
    std::vector<BlockRef> readers;
    BlockRef writer;
    for (const Stage& stage : stages_) {
      if (reads(stage, buffer)) readers.push_back(stage.pattern.block);
      if (stage.pattern.output().buffer == buffer) writer = stage.pattern.block;
    }
    if (writer == BlockRef()) {
      writer = s_.cache_read(readers.back(), buffer.name(), "local", readers);
      passes.push_back(place(writer, row, extents_.size()));
    } else {
      s_.set_scope(writer, 0, "local");
    }
    const auto pass = absl::c_find_if(passes, [&](const Pass& p) { return p.block == writer; });
    for (size_t at = 0; at < extents_.size(); ++at) {
      const Range range = s_.get(pass->columns[at]).range;
      if (!range.min.is_constant(0) || !identical(range.extent, extents_[at])) {
        throw Error(ErrorCode::refused, "a stage computes only some of its columns");
      }
    }
    s_.transform_layout(writer, BufferRef::write(0), dealt_layout(buffer.rank(), deal));
  }

  /// Gives the thread a dimension of its own, which compaction then removes.
  IndexMap dealt_layout(size_t rank, const Deal& deal) const {
    std::vector<Var> inputs;
    for (size_t at = 0; at < rank; ++at) inputs.emplace_back("i" + std::to_string(at));
    const size_t first = rank - extents_.size();
    std::vector<Expr> outputs(inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(first));
    Expr column = inputs[first];
    for (size_t at = 1; at < extents_.size(); ++at) {
      column = column * extents_[at] + inputs[first + at];
    }
    outputs.insert(outputs.end(), {column / (deal.threads * deal.lanes),
                                   column / deal.lanes % deal.threads, column % deal.lanes});
    return {inputs, outputs};
  }

  void deal_out(const Pass& pass, const Deal& deal) {
    const Factor rounds = deal.rounds > 0 ? Factor(deal.rounds) : kRest;
    const int64_t lanes = pass.is_tuple && deal.rounds == 0 ? 1 : deal.lanes;
    std::vector<LoopRef> loops =
        s_.split(fused(s_, pass.columns), std::vector<Factor>{rounds, deal.threads, lanes});
    if (pass.is_tuple) loops = s_.get_loops(reduce_by_partial_results(s_, pass.block, loops[1]));
    const LoopRef &round = loops.end()[-3], &thread = loops.end()[-2], &lane = loops.back();
    s_.reorder(thread, round);
    s_.bind(thread, Thread::thread_x);
    if (deal.rounds > 0) s_.unroll(round);
    if (lanes > 1) pass.is_tuple ? s_.unroll(lane) : s_.vectorize(lane);
  }

  Schedule& s_;
  std::vector<Stage> stages_;
  std::vector<Expr> extents_;  ///< Of the columns of a reduction.
  int64_t columns_ = 1;
  int64_t rows_ = 1;
  int64_t lanes_ = 8;
  std::vector<Buffer> held_;
};

/// A row of unknown length is held if it turns out to fit.
void run_both_versions(Schedule& schedule, RowKernel& kernel, const Deal& deal,
                       const Sizes& hints) {
  const auto [fits, other] =
      schedule.version(kernel.blocks(), 0 < kernel.length() && kernel.length() <= deal.capacity());
  const Pattern last = classify(schedule, schedule.get_child_blocks(other).back(), hints);
  std::vector<Stage> stages = find_stages(schedule, last, hints);
  if (stages.empty()) throw Error(ErrorCode::refused, "the versions differ");
  kernel.run(deal);
  RowKernel general(schedule, std::move(stages));
  general.run({kBlockThreads, deal.lanes});
}

/// Has each kept stage with columns compute into a cache for the others, which can then be held. A
/// new kept stage copies that out.
std::vector<Stage> with_caches(const Gpu& gpu, std::vector<Stage> stages) {
  Schedule& s = gpu.schedule;
  const std::vector<Expr> rows = extents_of(stages[0].pattern, stages[0].rows);
  std::vector<std::pair<BlockRef, bool>> blocks;
  for (const Stage& stage : stages) {
    const bool is_cached = stage.is_kept && !stage.pattern.reduces() && !stage.columns.empty();
    std::vector<BlockRef> readers;
    for (const Stage& other : stages) {
      if (other.pattern.reads_per_element(stage.pattern.output().buffer) > 0)
        readers.push_back(other.pattern.block);
    }
    if (is_cached)
      blocks.emplace_back(s.cache_write(stage.pattern.block, 0, "global", readers), true);
    blocks.emplace_back(stage.pattern.block, stage.is_kept && !is_cached);
  }
  stages.clear();
  for (const auto& [block, is_kept] : blocks) {
    const std::optional<Stage> stage = as_stage(s, gpu.classify(block), rows);
    if (!stage) throw Error(ErrorCode::refused, "a stage computes only some of its results");
    stages.emplace_back(*stage).is_kept = is_kept;
  }
  return stages;
}

void note_joined(const Gpu& gpu, std::span<const Stage> stages) {
  for (const Stage& stage : stages.subspan(1))
    gpu.note(stage.pattern, "joining the kernel of block " + stages[0].pattern.block.name());
}

/// Also takes in the stages whose results are needed again later, as a residual sum is.
bool fuse_rows_with_kept_stages(const Gpu& gpu, const Pattern& last) {
  const std::vector<Stage> stages = find_stages(gpu.schedule, last, gpu.hints, true);
  if (std::ranges::none_of(stages, &Stage::is_kept) ||
      RowKernel(gpu.schedule, stages).wants_parts(gpu.machine)) {
    return false;
  }
  return gpu.attempt(last, "threads that share each row, and store what later blocks read", [&] {
    RowKernel kernel(gpu.schedule, with_caches(gpu, stages));
    const std::optional<Deal> deal = kernel.length().as_int() ? kernel.holding() : std::nullopt;
    kernel.run(deal.value_or(kernel.streaming()));
    note_joined(gpu, stages);
  });
}

}  // namespace

bool fuse_rows(const Gpu& gpu, const Pattern& last) {
  if (fuse_rows_with_kept_stages(gpu, last)) return true;
  Schedule& schedule = gpu.schedule;
  const std::vector<Stage> stages = find_stages(schedule, last, gpu.hints);
  if (stages.empty() || (stages.size() == 1 && !threads_can_reduce(schedule, last))) return false;
  RowKernel kernel(schedule, stages);
  if (kernel.wants_parts(gpu.machine)) {
    return last.reduces() && last.outputs.size() == 1 &&
           gpu.attempt(last, "a thread block for each part of a row",
                       [&] { RowKernel(schedule, {stages.front()}).run_in_parts(); });
  }
  const std::optional<Deal> deal = kernel.holding();
  const auto hold = [&] {
    if (Analyzer(*around(schedule, last.block)).proves(kernel.length() <= deal->capacity()) &&
        try_steps(schedule, [&] { kernel.run(*deal); })) {
      return;
    }
    if (kernel.length().as_int()) throw Error(ErrorCode::refused, "the row cannot be held");
    run_both_versions(schedule, kernel, *deal, gpu.hints);
  };
  if (!(deal && gpu.attempt(last, "threads that share each row, and hold it in registers", hold)) &&
      !gpu.attempt(last, "threads that share each row", [&] { kernel.run(kernel.streaming()); })) {
    return false;
  }
  note_joined(gpu, stages);
  return true;
}

}  // namespace loopwright::automatic
