#include <algorithm>
#include <cmath>
#include <numeric>

#include "auto/analysis/steps.h"
#include "auto/cpu/cpu.h"
#include "ir/nodes/loop_marks.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

/// Less work than this takes about as long as waking a thread.
constexpr int64_t kMinParallelWork = 1 << 17;
constexpr int64_t kTasksPerThread = 8;
/// The elements of one task, where a single loop serves both the threads and the vectors.
constexpr int64_t kChunk = 1 << 13;
/// Enough independent sums to hide the latency of an addition.
constexpr int64_t kAccumulators = 4;
constexpr int64_t kMaxUnrolledWindow = 9;
/// Rows are unrolled together if that leaves no more than this share of their loads.
constexpr double kSharedReads = 0.7;
/// Rows that lie a multiple of this many bytes apart compete for the same few lines of the cache.
constexpr double kCacheWay = 4096;
/// A reduction down rows reads so many of them together, each for at least so many vectors.
constexpr int64_t kStreamedRows = 4;
constexpr int64_t kStreamedVectors = 16;

std::vector<LoopRef> handles(std::span<const SizedLoop> loops) {
  std::vector<LoopRef> result;
  for (const SizedLoop& loop : loops) result.push_back(loop.loop);
  return result;
}

/// Splits `loop`, which becomes the outer part, and returns the inner.
SizedLoop split_off(Schedule& schedule, SizedLoop& loop, const Factor& factor) {
  const int64_t size = factor.number->value();
  const auto [outer, inner] = schedule.split(loop.loop, factor);
  loop = {outer, (loop.size + size - 1) / size};
  return {inner, size};
}

class BlockVectorizer {
 public:
  BlockVectorizer(const Cpu& cpu, const Pattern& pattern, std::vector<SizedLoop> loops,
                  int64_t rows)
      : cpu_(cpu),
        s_(cpu.schedule),
        pattern_(pattern),
        lanes_(lanes_of(cpu.machine, pattern)),
        threads_(cpu.machine.threads),
        rows_(rows),
        loops_(std::move(loops)) {}

  std::vector<SizedLoop> run() {
    const std::optional<size_t> along = pattern_.contiguous_axis(pattern_.output());
    if (is_window(pattern_)) return in_windows(*along);
    const std::optional<size_t> reduced = contiguous_reduced_axis(pattern_);
    if (reduced) return along_reduction(*reduced);
    if (!along || loops_[*along].size == 1) return select(pattern_.spatial_axes());
    if (const std::optional<size_t> across = transposed_axis(*along)) {
      return in_squares(*along, *across);
    }
    if (pattern_.reduces() && pattern_.outputs.size() == 1 && !pattern_.nested &&
        loops_[*along].size >= kStreamedVectors * lanes_ &&
        loops_[pattern_.reduced_axes().back()].size > kStreamedRows) {
      return down_rows(*along);
    }
    join_short_rows(*along);
    const std::optional<size_t> row =
        pattern_.kind == Kind::stencil ? stencil_row_axis(cpu_, pattern_) : std::nullopt;
    if (row && rows_ > 1 && !joined_[*row] && loops_[*row].size >= rows_ &&
        distinct_reads(cpu_, pattern_, {}, row) <=
            kSharedReads * static_cast<double>(pattern_.inputs.size())) {
      return in_strips(*along, *row);
    }
    return along_output(*along);
  }

 private:
  /// The loops of those axes, but for the ones in `taken`.
  std::vector<SizedLoop> select(const std::vector<size_t>& axes,
                                std::initializer_list<size_t> taken = {}) const {
    std::vector<SizedLoop> loops;
    for (const size_t axis : axes) {
      if (!joined_[axis] && std::count(taken.begin(), taken.end(), axis) == 0)
        loops.push_back(loops_[axis]);
    }
    return loops;
  }

  /// Nests `inner` in `outer`, and vectorizes the last loop or else `vectors`.
  void arrange(const std::vector<SizedLoop>& outer, const std::vector<SizedLoop>& inner,
               const std::optional<LoopRef>& vectors = {}) {
    std::vector<LoopRef> order = handles(outer);
    for (const SizedLoop& loop : inner) order.push_back(loop.loop);
    const Path path = require_path(*around(s_, pattern_.block), pattern_.block);
    const auto is_at = [](const LoopRef& loop, const Stmt& stmt) {
      return stmt.as<For>() != nullptr && stmt.as<For>()->var.same_as(loop.var());
    };
    if (!std::equal(order.rbegin(), order.rend(), path.rbegin() + 1, is_at)) s_.reorder(order);
    if (const std::optional<Error> refusal =
            refusal_of([&] { s_.vectorize(vectors.value_or(order.back())); }))
      cpu_.note(pattern_, "vectors", refusal->message());
    // An init inside the loops would keep the accumulators out of registers.
    if (pattern_.reduces())
      try_step([&] { s_.decompose_reduction(pattern_.block, inner.front().loop); });
  }

  std::vector<SizedLoop> along_reduction(size_t axis) {
    const std::vector<SizedLoop> outer = select(pattern_.spatial_axes());
    std::vector<SizedLoop> inner = select(pattern_.reduced_axes(), {axis});
    inner.push_back(loops_[axis]);
    if (loops_[axis].size > 2 * kAccumulators * lanes_) {
      const Sample width = choose(s_, kAccumulators * lanes_, {lanes_, 2 * lanes_, 8 * lanes_});
      inner.push_back(split_off(s_, inner.back(), width));
    }
    arrange(outer, inner);
    return outer;
  }

  /// The side of the squares between two axes: a vector, or half of one if an axis is shorter.
  int64_t side(size_t along, size_t across) const {
    const int64_t whole = std::min(lanes_, kMaxSquare);
    const bool is_narrow = std::min(loops_[along].size, loops_[across].size) < whole;
    return is_narrow && whole == kMaxSquare ? whole / 2 : whole;
  }

  std::optional<size_t> transposed_axis(size_t along) const {
    for (const Operand& input : pattern_.inputs) {
      const std::optional<size_t> own = pattern_.contiguous_axis(input);
      if (pattern_.kind == Kind::transpose && own && own != along && input.uses(along) &&
          std::min(loops_[*own].size, loops_[along].size) >= side(along, *own)) {
        return own;
      }
    }
    return std::nullopt;
  }

  Sample squares_along(size_t axis) {
    return choose(s_, std::clamp<int64_t>(loops_[axis].size / 4, 1, 16), {1, 2, 4, 8, 16});
  }

  /// Squares of one vector a side, which are transposed in registers, within tiles for the cache.
  std::vector<SizedLoop> in_squares(size_t along, size_t across) {
    std::vector<SizedLoop> outer = select(pattern_.spatial_axes(), {along, across});
    const int64_t length = side(along, across);
    const SizedLoop line = split_off(s_, loops_[across], length);
    const SizedLoop lane = split_off(s_, loops_[along], length);
    const SizedLoop down = split_off(s_, loops_[across], squares_along(across));
    const SizedLoop right = split_off(s_, loops_[along], squares_along(along));
    outer.insert(outer.end(), {loops_[across], loops_[along]});
    arrange(outer, {down, right, line, lane});
    s_.unroll(line.loop);
    return outer;
  }

  /// A few rows go together, so that the compiler finds the loads and values that they share.
  std::vector<SizedLoop> in_strips(size_t along, size_t across) {
    const auto shares_sets = [&](const Operand& operand) {
      const double bytes = operand.paces[across] * size_of(operand.buffer.dtype());
      return operand.source != Operand::Source::temporary && std::fmod(bytes, kCacheWay) == 0;
    };
    const bool is_crowded =
        shares_sets(pattern_.output()) && std::ranges::any_of(pattern_.inputs, shares_sets);
    const SizedLoop row =
        split_off(s_, loops_[across], choose(s_, is_crowded ? 2 : rows_, {1, 2, 4, 8}));
    const std::vector<SizedLoop> outer = select(pattern_.spatial_axes(), {along});
    arrange(outer, {loops_[along], row}, loops_[along].loop);
    s_.unroll(row.loop);
    return outer;
  }

  /// The same for a window, whose taps are unrolled too. Its sums then stay in registers.
  std::vector<SizedLoop> in_windows(size_t along) {
    const std::vector<SizedLoop> taps = select(pattern_.reduced_axes());
    std::vector<SizedLoop> inner = taps;
    if (along > 0 && rows_ > 1 && !pattern_.axes[along - 1].reduces &&
        loops_[along - 1].size >= rows_)
      inner.push_back(split_off(s_, loops_[along - 1], choose(s_, rows_, {1, 2, 4, 8})));
    const SizedLoop lane = split_off(s_, loops_[along], lanes_);
    std::vector<SizedLoop> outer = select(pattern_.spatial_axes(), {along});
    outer.push_back(loops_[along]);
    // A long window keeps a loop over its rows, which would otherwise multiply the code.
    const bool keeps_rows =
        taps.size() > 1 && pattern_.points(pattern_.reduced_axes()) > kMaxUnrolledWindow;
    for (const SizedLoop& loop : std::span(inner).subspan(keeps_rows ? 1 : 0)) s_.unroll(loop.loop);
    inner.push_back(lane);
    arrange(outer, inner);
    outer.pop_back();
    return outer;
  }

  /// Adds a few rows at a time to a piece of the output, which stays in the cache.
  std::vector<SizedLoop> down_rows(size_t along) {
    const int64_t vectors = (loops_[along].size + lanes_ - 1) / lanes_;
    std::vector<SizedLoop> sharing;
    std::vector<size_t> apart = pattern_.spatial_axes();
    int64_t shared = 1;
    std::erase_if(apart, [&](size_t axis) {
      const auto ignores_it = [&](const Operand& in) { return in.uses(along) && !in.uses(axis); };
      const bool shares =
          loops_[axis].size > 1 && std::ranges::any_of(pattern_.inputs, ignores_it) &&
          pattern_.axes[axis].is_constant() && shared * loops_[axis].size <= kMaxStreamedReuse;
      if (shares) shared *= sharing.emplace_back(loops_[axis]).size;
      return shares;
    });
    const int64_t others = pattern_.points(apart) / pattern_.axes[along].size;
    const int64_t pieces =
        std::max((threads_ + others - 1) / others, vectors * lanes_ * shared / kChunk);
    const int64_t width = std::max(kStreamedVectors, (vectors + pieces - 1) / pieces) * lanes_;
    SizedLoop piece = split_off(s_, loops_[along], choose(s_, width, {kChunk / 8, kChunk / 2}));
    const SizedLoop lane = split_off(s_, piece, shared > 1 ? 2 * lanes_ : lanes_);
    const SizedLoop row =
        split_off(s_, loops_[pattern_.reduced_axes().back()],
                  choose(s_, shared > 1 ? 2 * kStreamedRows : kStreamedRows, {1, 2, 4, 8}));
    const std::vector<SizedLoop> outer = select(apart);
    std::vector<SizedLoop> inner = select(pattern_.reduced_axes());
    inner.insert(inner.end(), {piece, row});
    inner.insert(inner.end(), sharing.begin(), sharing.end());
    inner.push_back(lane);
    arrange(outer, inner);
    s_.unroll(row.loop);
    for (const SizedLoop& loop : sharing) s_.unroll(loop.loop);
    return outer;
  }

  /// Fuses short rows with the axes before them, so that they fill the vectors.
  void join_short_rows(size_t along) {
    if (pattern_.reduces() || along + 1 != loops_.size()) return;
    // A choice between rows becomes one between lanes, and a stencil loses its rows.
    const bool is_plain = pattern_.kind == Kind::elementwise &&
                          std::ranges::none_of(pattern_.inputs, &Operand::conditional);
    SizedLoop& row = loops_[along];
    for (size_t axis = along;
         axis > 0 && row.size % lanes_ != 0 && row.size < (is_plain ? 8 : 1) * lanes_ &&
         loops_[axis - 1].size > 1 && pattern_.continues(axis - 1, axis) &&
         (axis == along ? row : loops_[axis]).size == pattern_.axes[axis].size;
         --axis) {
      row = {s_.fuse(loops_[axis - 1].loop, row.loop), loops_[axis - 1].size * row.size};
      joined_.set(axis - 1);
    }
  }

  std::vector<SizedLoop> along_output(size_t axis) {
    std::vector<SizedLoop> outer = select(pattern_.spatial_axes(), {axis});
    SizedLoop row = loops_[axis];
    if (row.size >= 4 * kChunk) {
      outer.push_back(row);
      row = split_off(s_, outer.back(), choose(s_, kChunk, {kChunk / 4, kChunk * 4}));
    }
    std::vector<SizedLoop> inner = select(pattern_.reduced_axes());
    inner.push_back(row);
    arrange(outer, inner);
    return outer;
  }

  const Cpu& cpu_;
  Schedule& s_;
  const Pattern& pattern_;
  int64_t lanes_;
  int64_t threads_;
  int64_t rows_;
  std::vector<SizedLoop> loops_;
  AxisSet joined_;  ///< Their loops have become part of that of the last axis.
};

/// A reduction to a few elements gets a partial result for each task. False if it cannot.
bool reduce_in_parts(const Cpu& cpu, const Pattern& pattern, std::vector<SizedLoop> loops) {
  const std::vector<size_t> reduced = pattern.reduced_axes();
  const int64_t tasks = kTasksPerThread * cpu.machine.threads;
  if (reduced.empty() || pattern.points(pattern.spatial_axes()) >= cpu.machine.threads ||
      work_of(pattern) < kMinParallelWork || loops[reduced.front()].size < tasks) {
    return false;
  }
  Schedule& schedule = cpu.schedule;
  return cpu.attempt(pattern, "a partial result for each task", [&] {
    const size_t axis = reduced.front();
    const int64_t size = (loops[axis].size + tasks - 1) / tasks;
    loops[axis].size = split_off(schedule, loops[axis], size).size;
    Pattern partial = pattern;
    partial.block = schedule.rfactor(loops[axis].loop, 0);
    std::vector<LoopRef> made = schedule.get_loops(partial.block);
    const LoopRef task = made[axis];
    made.erase(made.begin() + static_cast<ptrdiff_t>(axis));
    for (size_t at = 0; at < loops.size(); ++at) loops[at].loop = made[at];
    made.insert(made.begin(), task);
    if (axis > 0) schedule.reorder(made);
    loops[axis].size = size;
    vectorize_block(cpu, partial, loops);
    schedule.parallel(task);
  });
}

}  // namespace

int64_t work_of(const Pattern& pattern) {
  return pattern.points() * (pattern.cost + std::ssize(pattern.inputs));
}

bool is_balanced(const Cpu& cpu, double tasks) {
  const double rounds = tasks / cpu.machine.threads;
  return rounds >= 0.87 * std::ceil(rounds);
}

void spread_over_threads(const Cpu& cpu, std::span<const SizedLoop> loops, int64_t work) {
  while (!loops.empty() && loops.front().size == 1) loops = loops.subspan(1);
  if (loops.empty() || work < kMinParallelWork) return;
  Schedule& schedule = cpu.schedule;
  size_t count = 0;
  // A size with no constant value may be 1 in a call, whatever it was taken to be.
  for (int64_t tasks = 1; count < loops.size() && tasks < kTasksPerThread * cpu.machine.threads;) {
    const SizedLoop& loop = loops[count];
    const bool is_symbolic = !schedule.get(loop.loop).range.extent.as_int();
    // Fusing it would divide by a size, which makes every later proof many times slower.
    if (is_symbolic && tasks > 1 && is_balanced(cpu, real(tasks))) break;
    ++count;
    const bool is_guess = loop.size <= kAssumedSize && is_symbolic;
    tasks *= is_guess && count + 1 < loops.size() ? 1 : loop.size;
  }
  const auto together = [&] { schedule.parallel(schedule.fuse(handles(loops.first(count)))); };
  if (count > 1 && try_steps(schedule, together)) return;
  try_step([&] { schedule.parallel(loops.front().loop); });
}

void prefetch(Schedule& schedule, const LoopRef& loop, const Buffer& buffer, int64_t elements) {
  schedule.annotate(loop, kPrefetchKey,
                    Attribute::dict({buffer.name()}, {elements * size_of(buffer.dtype())}));
}

std::vector<size_t> iterator_positions(const Schedule& schedule, const Pattern& pattern) {
  const std::vector<BlockIter> iters = schedule.get(pattern.block).iters;
  std::vector<size_t> positions;
  for (const Axis& axis : pattern.axes) {
    const auto is_it = [&](const BlockIter& iter) { return iter.var.same_as(axis.var); };
    const auto found = std::find_if(iters.begin(), iters.end(), is_it);
    if (found == iters.end()) throw Error(ErrorCode::refused, "a loop feeds no iterator");
    positions.push_back(found - iters.begin());
  }
  return positions;
}

std::vector<LoopRef> loops_inside(Schedule& schedule, const BlockRef& block, const LoopRef& place) {
  std::vector<LoopRef> loops = schedule.get_loops(block);
  loops.erase(loops.begin(), std::find(loops.begin(), loops.end(), place) + 1);
  return loops;
}

std::vector<SizedLoop> vectorize_block(const Cpu& cpu, const Pattern& pattern,
                                       std::vector<SizedLoop> loops, int64_t rows) {
  return BlockVectorizer(cpu, pattern, std::move(loops), rows).run();
}

void factor_out_lanes(const Cpu& cpu, const Pattern& pattern) {
  const std::optional<size_t> axis = contiguous_reduced_axis(pattern);
  if (pattern.outputs.size() == 1 || !axis) return;
  const int64_t size = pattern.axes[*axis].size;
  const int64_t lanes = lanes_of(cpu.machine, pattern);
  const int64_t width = size >= kAccumulators * lanes ? lanes : std::gcd(size, lanes);
  if (width < kAccumulators || size < kAccumulators * width) return;
  cpu.attempt(pattern, "a partial result for each lane", [&] {
    const LoopRef lane = cpu.schedule.split(loops_of(cpu.schedule, pattern)[*axis], width)[1];
    const BlockRef partial =
        cpu.schedule.rfactor(lane, static_cast<int>(pattern.output().indices.size()));
    if (classify(cpu.schedule, partial, cpu.hints).kind != Kind::unknown) return;
    // It has kept the predicate of a ragged split, so no other rule will take it.
    const std::vector<LoopRef> loops = cpu.schedule.get_loops(partial);
    cpu.schedule.vectorize(loops.back());
    const SizedLoop rows = {loops.front(), pattern.axes.front().size};
    if (!pattern.axes.front().reduces) spread_over_threads(cpu, {&rows, 1}, work_of(pattern));
  });
}

void apply_to_window(const Cpu& cpu, const Pattern& epilogue, const BlockRef& window) {
  Schedule& schedule = cpu.schedule;
  const std::vector<LoopRef> loops = schedule.get_loops(window);
  const std::vector<BlockIter> iters = schedule.get(window).iters;
  const auto tap = std::ranges::find_if(loops, [&](const LoopRef& loop) {
    return std::ranges::any_of(iters, [&](const BlockIter& iter) {
      return iter.kind == IterKind::reduce && uses(iter.binding, loop.var());
    });
  });
  if (tap == loops.begin() || schedule.get(loops.back()).kind != LoopKind::vectorized)
    throw Error(ErrorCode::refused, "the window has no vectors");
  schedule.reverse_compute_at(epilogue.block, tap[-1]);
  const std::vector<LoopRef> own = loops_inside(schedule, epilogue.block, tap[-1]);
  for (const LoopRef& loop : own)
    loop == own.back() ? schedule.vectorize(loop) : schedule.unroll(loop);
}

void schedule_alone(const Cpu& cpu, const Pattern& pattern) {
  std::vector<SizedLoop> loops;
  for (const LoopRef& loop : loops_of(cpu.schedule, pattern)) {
    loops.push_back({loop, pattern.axes[loops.size()].size});
  }
  if (reduce_in_parts(cpu, pattern, loops)) return;
  spread_over_threads(cpu, vectorize_block(cpu, pattern, loops), work_of(pattern));
}

}  // namespace loopwright::automatic
