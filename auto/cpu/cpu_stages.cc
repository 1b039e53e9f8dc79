#include <algorithm>
#include <numeric>
#include <set>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/cpu/cpu.h"
#include "ir/text.h"

namespace loopwright::automatic {
namespace {

/// A longer axis fills its tiles well enough by itself.
constexpr int64_t kMaxJoinedAxis = 128;
constexpr int64_t kMaxExpandedTaps = 9;
/// In vectors.
constexpr int64_t kMinBorderedRow = 3;
/// Storing a value and loading it again, in instructions.
constexpr int kRoundTrip = 4;
/// A vector whose lanes are not neighbours.
constexpr int kShuffledLoad = 3;

/// How far a step along the axis moves in the output; reduced axes come last, in their order.
double rank_of(const Pattern& pattern, size_t axis) {
  if (pattern.axes[axis].reduces) return -1;
  return pattern.axes[axis].size == 1 ? INFINITY : std::abs(pattern.output().paces[axis]);
}

/// Orders the reduced axes of a contraction as they lie in memory, if its operands agree on that.
void order_steps(const Pattern& pattern, std::span<size_t> steps) {
  if (pattern.kind != Kind::contraction) return;
  std::vector<size_t> sorted(steps.begin(), steps.end());
  const auto pace_in = [](const Operand& input) {
    return [&input](size_t axis) { return std::abs(input.paces[axis]); };
  };
  std::ranges::stable_sort(sorted, std::greater(), pace_in(pattern.inputs.front()));
  const auto agrees = [&](const Operand& input) {
    return std::ranges::is_sorted(sorted, std::greater(), pace_in(input));
  };
  if (std::ranges::all_of(pattern.inputs, agrees)) std::ranges::copy(sorted, steps.begin());
}

}  // namespace

std::optional<size_t> stencil_row_axis(const Cpu& cpu, const Pattern& pattern) {
  std::optional<size_t> axis = pattern.contiguous_axis(pattern.output());
  if (!axis) return std::nullopt;
  const int64_t lanes = lanes_of(cpu.machine, pattern);
  for (int64_t size = pattern.axes[*axis].size; *axis > 0; size *= pattern.axes[--*axis].size) {
    if (size >= lanes || !pattern.continues(*axis - 1, *axis)) break;
  }
  return *axis > 0 && pattern.axes[*axis - 1].size >= kStencilRows ? std::optional(*axis - 1)
                                                                   : std::nullopt;
}

double distinct_reads(const Cpu& cpu, const Pattern& reader, const Buffer& buffer,
                      std::optional<size_t> row_axis) {
  const int64_t rows = row_axis ? kStencilRows : 1;
  std::vector<int64_t> point = middle_of(reader);
  std::set<std::pair<const void*, std::vector<int64_t>>> places;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Operand& input : reader.inputs) {
      if (buffer.defined() && input.buffer != buffer) continue;
      std::vector<int64_t> place;
      for (const Expr& index : input.indices) {
        const std::optional<int64_t> value = index_at(reader, index, point, cpu.hints);
        if (!value) return INFINITY;
        place.push_back(*value);
      }
      places.emplace(&input.buffer.info(), std::move(place));
    }
    if (row_axis) ++point[*row_axis];
  }
  return static_cast<double>(places.size()) / static_cast<double>(rows);
}

void arrange_axes(const Cpu& cpu, const Pattern& pattern) {
  if (pattern.scatters) return;
  std::vector<size_t> order(pattern.axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](size_t axis) { return pattern.axes[axis].extent.is_constant(1); });
  const std::vector<size_t> given = order;
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t axis) { return rank_of(pattern, axis); });
  const auto reduces = [&](size_t axis) { return pattern.axes[axis].reduces; };
  order_steps(pattern, {std::ranges::find_if(order, reduces), order.end()});
  const std::vector<BlockIter> iters = cpu.schedule.get(pattern.block).iters;
  const auto position = [&](size_t axis) {
    return std::ranges::find_if(
        iters, [&](const BlockIter& iter) { return iter.var.same_as(pattern.axes[axis].var); });
  };
  bool changes = order != given || !std::ranges::is_sorted(order, {}, position);

  const bool may_join = pattern.reduces() && pattern.outputs.size() == 1 && !is_window(pattern) &&
                        (pattern.has_init || pattern.spatial_axes().size() < 2) &&
                        std::ranges::none_of(pattern.inputs, &Operand::conditional);
  std::vector<Expr> layout;
  for (size_t at = 0; at < order.size(); ++at) {
    const Axis& axis = pattern.axes[order[at]];
    const bool joins = at > 0 && may_join && axis.size < kMaxJoinedAxis &&
                       axis.reduces == pattern.axes[order[at - 1]].reduces &&
                       (axis.reduces || pattern.inputs.size() > 1) &&
                       pattern.continues(order[at - 1], order[at]);
    if (joins) {
      layout.back() = layout.back() * axis.extent + axis.var;
    } else {
      layout.push_back(axis.var);
    }
    changes |= joins;
  }
  if (!changes) return;
  cpu.attempt(pattern,
              layout.size() < order.size() ? "joining the axes that follow on in memory"
                                           : "ordering its axes as its output lies in memory",
              [&] { remap_iterators(cpu.schedule, pattern.block, layout); });
}

void expand_window(const Cpu& cpu, const Pattern& pattern) {
  const AxisSet spatial = axis_set(pattern.spatial_axes());
  const auto is_uniform_or_slides = [&](const Operand& input) {
    return pattern.slides(input) ||
           (axes_of(pattern, input.buffer.load(input.indices)) & spatial).none();
  };
  if (!is_window(pattern) || !pattern.has_init ||
      pattern.points(pattern.reduced_axes()) > kMaxExpandedTaps ||
      !std::ranges::all_of(pattern.inputs, is_uniform_or_slides)) {
    return;
  }
  cpu.attempt(pattern, "writing out its window",
              [&] { cpu.schedule.expand_reduction(pattern.block); });
}

void inline_padding(const Cpu& cpu, const Pattern& pattern) {
  if (pattern.kind != Kind::elementwise || pattern.inputs.size() != 1 ||
      pattern.updates.size() != 1 || !writes_temporaries(cpu.schedule, pattern)) {
    return;
  }
  const Expr& value = pattern.updates.front().as<Store>()->value;
  const auto is_plain = [](const Expr& one) { return one.is_pure() || one.op() == Op::load; };
  const bool pads = value.op() == Op::if_then_else && value.operand(0).is_pure() &&
                    std::ranges::all_of(value.operands(), is_plain);
  const std::vector<BlockRef> readers = consumers(cpu.schedule, pattern.block);
  if (!pads || readers.size() != 1) return;
  const Pattern reader = cpu.classify(readers.front());
  if (reader.kind != Kind::stencil && !(reader.reduces() && is_window(reader))) return;
  // Vectors that cross the border are masked for each tap, so there must be few of those.
  const std::optional<size_t> along = pattern.contiguous_axis(pattern.output());
  const std::optional<size_t> read = reader.contiguous_axis(reader.output());
  if (!along || !read) return;
  const int64_t taps =
      reader.reduces() ? reader.points(reader.reduced_axes()) : std::ssize(reader.inputs);
  if (uses(value.operand(0), pattern.axes[*along].var) &&
      (taps > kMaxExpandedTaps ||
       reader.axes[*read].size < kMinBorderedRow * lanes_of(cpu.machine, reader))) {
    return;
  }
  cpu.attempt(pattern, "inlining it into the border of block " + reader.block.name(),
              [&] { cpu.schedule.compute_inline(pattern.block); });
}

void inline_into_stencil(const Cpu& cpu, const Pattern& pattern) {
  if (pattern.reduces() || pattern.kind == Kind::transpose ||
      std::ranges::any_of(pattern.inputs, &Operand::conditional) ||
      !writes_temporaries(cpu.schedule, pattern)) {
    return;
  }
  const std::vector<BlockRef> readers = consumers(cpu.schedule, pattern.block);
  if (readers.size() != 1) return;
  const Pattern reader = cpu.classify(readers.front());
  if (reader.kind != Kind::stencil || reader.nested) return;
  const std::optional<size_t> row = stencil_row_axis(cpu, reader);
  const double reads = distinct_reads(cpu, reader, pattern.output().buffer, row) *
                       static_cast<double>(reader.points()) / static_cast<double>(pattern.points());
  const std::optional<size_t> along = pattern.contiguous_axis(pattern.output());
  double each = pattern.cost;
  for (const Operand& input : pattern.inputs)
    each += along && input.uses(*along) && input.paces[*along] != 1 ? kShuffledLoad : 1;
  const auto is_loaded_anyway = [&](const Operand& input) {
    return reader.reads_per_element(input.buffer) >=
           reader.reads_per_element(pattern.output().buffer);
  };
  const auto shared = static_cast<double>(std::ranges::count_if(pattern.inputs, is_loaded_anyway));
  if (reads * (each - shared) > each + kRoundTrip + reads) return;
  cpu.attempt(pattern, "computing it again for each use in block " + reader.block.name(),
              [&] { cpu.schedule.compute_inline(pattern.block); });
}

void hoist_repeated_work(const Cpu& cpu, const Pattern& pattern) {
  if (pattern.cost <= 2 * kRoundTrip) return;
  // What the vectors do not run along, the C compiler takes out of their loop.
  std::optional<size_t> along = contiguous_reduced_axis(pattern);
  if (!along) along = pattern.contiguous_axis(pattern.output());
  const auto is_repeated = [&](AxisSet axes) {
    return along && axes[*along] &&
           2 * points_of(pattern, axes) <= static_cast<double>(pattern.points());
  };
  for (const Part& part : parts_of(pattern, is_repeated)) {
    if (part.cost <= 2 * kRoundTrip) continue;
    BlockRef ahead;
    if (cpu.attempt(pattern, "computing " + to_string(part.value) + " ahead",
                    [&] { ahead = cpu.schedule.cache_value(pattern.block, part.position); })) {
      hoist_repeated_work(cpu, cpu.classify(ahead));
    }
  }
}

}  // namespace loopwright::automatic
