// The threads along x share a row, and every stage deals its columns out to them in the same way.
// So what one stage keeps in a thread's registers, the next finds there.

#include <absl/algorithm/container.h>

#include <algorithm>
#include <bit>

#include "arith/analyzer.h"
#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_rules.h"
#include "ir/analysis/same_exprs.h"

namespace loopwright::automatic {
namespace {

/// A shorter row is left to one thread.
constexpr int64_t kMinColumns = 16;
/// How many columns of a row a thread takes if there are threads to spare, and at most holds.
constexpr int64_t kOwnColumns = 16;
constexpr int64_t kMaxHeldColumns = 32;
constexpr int64_t kMaxRowThreads = 512;
constexpr int64_t kMinBlockThreads = 128;
/// The columns that each block takes of a reduction with too few rows to fill the machine.
constexpr int64_t kPartColumns = 16384;
constexpr size_t kMaxStages = 16;

/// A block, and its axes of more than one point.
struct Stage {
  Pattern pattern;
  BlockId id;
  std::vector<size_t> rows;
  std::vector<size_t> columns;
};

std::vector<size_t> without_units(const Pattern& pattern, std::vector<size_t> axes) {
  std::erase_if(axes, [&](size_t at) { return pattern.axes[at].extent.is_constant(1); });
  return axes;
}

std::vector<Expr> extents_of(const Pattern& pattern, std::span<const size_t> axes) {
  std::vector<Expr> extents;
  for (const size_t at : axes) extents.push_back(pattern.axes[at].extent);
  return extents;
}

bool reduces_rows(const Schedule& schedule, const Pattern& pattern) {
  const Operand* input = largest_input(pattern);
  if (input == nullptr || pattern.points(pattern.reduced_axes()) < kMinColumns) return false;
  const std::optional<size_t> axis = pattern.contiguous_axis(*input);
  const bool has_rows = !without_units(pattern, pattern.spatial_axes()).empty();
  return (axis ? pattern.axes[*axis].reduces : !has_rows) && threads_can_reduce(schedule, pattern);
}

/// The reduction along rows that `pattern` is, or follows by at most `depth` other stages.
std::optional<Pattern> nearest_reduction(const Schedule& schedule, const Pattern& pattern,
                                         const Sizes& hints, int depth = 2) {
  if (!is_unscheduled(pattern)) return std::nullopt;
  if (pattern.reduces()) {
    return reduces_rows(schedule, pattern) ? std::optional(pattern) : std::nullopt;
  }
  if (depth == 0) return std::nullopt;
  for (const BlockRef& block : producers(schedule, pattern.block)) {
    auto found = nearest_reduction(schedule, classify(schedule, block, hints), hints, depth - 1);
    if (found) return found;
  }
  return std::nullopt;
}

std::optional<Stage> as_stage(const Schedule& schedule, const Pattern& pattern,
                              std::span<const Expr> rows) {
  if (!is_unscheduled(pattern) || pattern.outputs.size() != 1) return std::nullopt;
  Stage stage{pattern, schedule.get(pattern.block).id,
              without_units(pattern, pattern.spatial_axes()),
              without_units(pattern, pattern.reduced_axes())};
  if (pattern.reduces()) {
    if (!reduces_rows(schedule, pattern)) return std::nullopt;
  } else if (stage.rows.size() > rows.size()) {
    stage.columns.assign(stage.rows.begin() + std::ssize(rows), stage.rows.end());
    stage.rows.resize(rows.size());
  }
  return same_exprs(extents_of(pattern, stage.rows), rows) ? std::optional(stage) : std::nullopt;
}

/// `last`, and then the stages that feed nothing but those before them in the list. Empty unless
/// one of them reduces.
std::vector<Stage> find_stages(const Schedule& schedule, const Pattern& last, const Sizes& hints) {
  const std::optional<Pattern> reduction = nearest_reduction(schedule, last, hints);
  if (!reduction) return {};
  const std::vector<Expr> rows =
      extents_of(*reduction, without_units(*reduction, reduction->spatial_axes()));
  const std::optional<Stage> first = as_stage(schedule, last, rows);
  if (!first) return {};
  std::vector<Stage> stages = {*first};
  const auto is_stage = [&](const BlockRef& block) {
    return absl::c_any_of(stages, [&](const Stage& stage) { return stage.id == block.id(); });
  };
  for (size_t at = 0; at < stages.size() && stages.size() < kMaxStages; ++at) {
    for (const BlockRef& block : producers(schedule, stages[at].pattern.block)) {
      if (is_stage(block) || !absl::c_all_of(consumers(schedule, block), is_stage)) continue;
      const std::optional<Stage> stage =
          as_stage(schedule, classify(schedule, by_name(schedule, block), hints), rows);
      if (stage && writes_temporaries(schedule, stage->pattern)) stages.push_back(*stage);
    }
  }
  const auto reduces = [](const Stage& stage) { return stage.pattern.reduces(); };
  return absl::c_any_of(stages, reduces) ? stages : std::vector<Stage>();
}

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
    const LoopRef row =
        bind_rows(last, loops, std::max<int64_t>(kMinBlockThreads / deal.threads, 1));
    std::vector<Pass> passes = {{last.pattern.block, pick(loops, last.columns)}};
    for (const Stage& stage : std::span(stages_).subspan(1)) {
      // A row that is not held is computed again, and never goes through memory.
      const bool again = deal.rounds == 0 && !stage.pattern.reduces() && !stage.columns.empty();
      if (again && try_step([&] { s_.compute_inline(stage.pattern.block); })) continue;
      passes.push_back(place(stage.pattern.block, row, stage.columns.size()));
    }
    if (deal.rounds > 0) {
      for (const Buffer& buffer : held_) hold(buffer, row, deal, passes);
    }
    for (const Pass& pass : passes) {
      if (!pass.columns.empty()) deal_out(fused(s_, pass.columns), deal);
    }
  }

  /// Has a kernel reduce parts of each row of the only stage, which then combines those.
  void run_in_parts() {
    const Stage& stage = stages_.front();
    const std::vector<LoopRef> loops = loops_of(s_, stage.pattern);
    const auto [part, column] = s_.split(fused(s_, pick(loops, stage.columns)), kPartColumns);
    const auto axis = static_cast<int>(stage.pattern.output().indices.size());
    std::vector<LoopRef> outer = s_.get_loops(s_.rfactor(part, axis));
    const LoopRef inner = outer.back();
    outer.pop_back();
    s_.bind(fused(s_, outer), Thread::block_x);
    deal_out(inner, streaming());
  }

 private:
  /// A block, and its loops over the columns.
  struct Pass {
    BlockRef block;
    std::vector<LoopRef> columns;
  };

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
          if (!follows_columns(stage, operand, extents_)) return false;
          ++users;
        }
      }
    }
    return users > 1 && buffer != stages_.front().pattern.output().buffer;
  }

  /// Returns the loop each of whose iterations is one row.
  LoopRef bind_rows(const Stage& last, const std::vector<LoopRef>& loops, int64_t rows_in_block) {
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
    if (rows_in_block == 1 || rows_ < rows_in_block) {
      s_.bind(all, Thread::block_x);
      return all;
    }
    const auto [block, row] = s_.split(all, rows_in_block);
    s_.bind(block, Thread::block_x);
    s_.bind(row, Thread::thread_y);
    return row;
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

  void deal_out(const LoopRef& column, const Deal& deal) {
    const Factor rounds = deal.rounds > 0 ? Factor(deal.rounds) : kRest;
    const auto [round, thread, lane] = s_.split(column, {rounds, deal.threads, deal.lanes});
    s_.reorder(thread, round);
    s_.bind(thread, Thread::thread_x);
    if (deal.rounds > 0) s_.unroll(round);
    if (deal.lanes > 1) s_.vectorize(lane);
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

}  // namespace

bool fuse_rows(const Gpu& gpu, const Pattern& last) {
  Schedule& schedule = gpu.schedule;
  const std::vector<Stage> stages = find_stages(schedule, last, gpu.hints);
  if (stages.empty()) return false;
  RowKernel kernel(schedule, stages);
  if (kernel.wants_parts(gpu.machine)) {
    return last.reduces() && gpu.attempt(last, "a thread block for each part of a row", [&] {
      RowKernel(schedule, {stages.front()}).run_in_parts();
    });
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
  for (const Stage& stage : std::span(stages).subspan(1))
    gpu.note(stage.pattern, "joining the kernel of block " + last.block.name());
  return true;
}

}  // namespace loopwright::automatic
