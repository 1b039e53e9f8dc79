// The nest of a group: the loops over its tiles, and in them each member with loops of its own.

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/cpu/cpu.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

/// A row is prefetched only if the L2 cache holds this many.
constexpr int64_t kPrefetchedRowsInCache = 16;
/// Shorter rows are not worth their padding.
constexpr int64_t kAlignedLines = 4;

const Member* find_member(const Group& group, const BlockRef& block) {
  for (const Member& member : group.members) {
    if (member.id == block.id()) return &member;
  }
  return nullptr;
}

/// The loops that compute_at gives a member, in the order of its axes.
std::vector<SizedLoop> move_member(const Cpu& cpu, const Member& member, const LoopRef& place) {
  const Pattern& pattern = member.pattern;
  const std::vector<size_t> positions = iterator_positions(cpu.schedule, pattern);
  cpu.schedule.compute_at(pattern.block, place, true);
  const std::vector<LoopRef> own = loops_inside(cpu.schedule, pattern.block, place);
  std::vector<SizedLoop> loops;
  for (size_t axis = 0; axis < positions.size(); ++axis)
    loops.push_back({own[positions[axis]], member.extents[axis]});
  return loops;
}

/// The pattern of what is left of a block once the loops before `first` are shared.
Pattern without_leading_axes(Pattern pattern, size_t first) {
  const auto count = static_cast<ptrdiff_t>(first);
  pattern.axes.erase(pattern.axes.begin(), pattern.axes.begin() + count);
  for (std::vector<Operand>* operands : {&pattern.inputs, &pattern.outputs}) {
    for (Operand& operand : *operands) {
      operand.strides.erase(operand.strides.begin(), operand.strides.begin() + count);
      operand.paces.erase(operand.paces.begin(), operand.paces.begin() + count);
    }
  }
  return pattern;
}

/// The innermost axis of which a tile has only a part.
std::optional<size_t> row_axis_of(const Member& member) {
  for (size_t axis = member.extents.size(); axis-- > 0;) {
    if (member.extents[axis] < member.pattern.axes[axis].size) return axis;
  }
  return std::nullopt;
}

/// The input of which the block reads a whole row of its own, if the rows outgrow the cache.
const Operand* streamed_input(const Cpu& cpu, const Member& member) {
  const Pattern& pattern = member.pattern;
  const std::optional<size_t> axis = row_axis_of(member);
  if (!axis) return nullptr;
  int64_t row = 1;
  for (size_t inner = *axis + 1; inner < pattern.axes.size(); ++inner)
    row *= pattern.axes[inner].size;
  for (const Operand& input : pattern.inputs) {
    const int64_t cached = cpu.machine.l2_bytes / size_of(input.buffer.dtype());
    if (input.strides[*axis] == row && row > 1 && pattern.points() > cached &&
        row <= cached / kPrefetchedRowsInCache) {
      return &input;
    }
  }
  return nullptr;
}

/// The first block to read a row of a large input waits for memory, and the next would leave memory
/// idle. So that one prefetches the rows that follow.
void prefetch_next_rows(const Cpu& cpu, const Group& group, const LoopRef& place, int64_t strip) {
  Schedule& schedule = cpu.schedule;
  std::vector<Buffer> read;
  for (const Stmt& block :
       children_of(require_path(*around(schedule, place), place).back(), StmtKind::block)) {
    const BlockRef current(*block.as<Block>());  // Decomposing a reduction has renamed it.
    const Member* member = find_member(group, current);
    const Operand* input = member != nullptr ? streamed_input(cpu, *member) : nullptr;
    if (input == nullptr) continue;
    if (std::find(read.begin(), read.end(), input->buffer) == read.end()) {
      read.push_back(input->buffer);
      continue;
    }
    const std::vector<LoopRef> loops = schedule.get_loops(by_name(schedule, current));
    const auto is_long = [&](const LoopRef& loop) {
      return !schedule.get(loop).range.extent.is_constant(1);
    };
    const auto loop =
        std::find_if(std::find(loops.begin(), loops.end(), place) + 1, loops.end(), is_long);
    if (loop != loops.end())
      prefetch(schedule, *loop, input->buffer, strip * input->strides[*row_axis_of(*member)]);
    return;
  }
}

/// The loops over the tiles of a group, and those of its last block within one.
struct TileLoops {
  std::vector<SizedLoop> shared;  ///< Their iterations are independent.
  LoopRef place;                  ///< Each iteration is a tile.
  std::vector<SizedLoop> own;
};

TileLoops cut_into_tiles(Schedule& schedule, const Group& group) {
  const Member& last = group.members.front();
  std::vector<SizedLoop> shared;
  std::vector<SizedLoop> own;
  for (const LoopRef& loop : loops_of(schedule, last.pattern)) {
    const size_t axis = shared.size() + own.size();
    (axis <= group.row_axis ? shared : own).push_back({loop, last.pattern.axes[axis].size});
  }
  const auto split_off = [&](int64_t size, std::vector<int64_t> others) -> SizedLoop {
    const auto [outer, inner] =
        schedule.split(shared.back().loop, choose(schedule, size, std::move(others)));
    shared.back() = {outer, ceil_div(shared.back().size, size)};
    return {inner, size};
  };
  const int64_t rows = last.extents[group.row_axis];
  if (rows > 1) own.insert(own.begin(), split_off(rows, {2, 4, 8, 16, 32, 64}));
  std::vector<LoopRef> order;
  if (group.strip > 0) order.push_back(split_off(group.strip / rows, {4, 8, 16, 32}).loop);
  if (group.column_axis) {
    const int64_t width = last.extents[*group.column_axis];
    SizedLoop& columns = own[*group.column_axis + own.size() - last.pattern.axes.size()];
    shared.push_back(columns);
    columns = split_off(width, {128, 256, 512, 1024});
    order.insert(order.begin(), shared.back().loop);
  }
  const LoopRef place = order.empty() ? shared.back().loop : order.back();
  for (const SizedLoop& loop : own) order.push_back(loop.loop);
  if (group.column_axis) schedule.reorder(order);
  return {shared, place, own};
}

/// Whether two members go over the same points of one input, so that they could share its loads.
bool are_siblings(const Member& a, const Member& b) {
  const auto is_shared = [&](const Operand& input) {
    return b.pattern.reads_per_element(input.buffer) > 0 &&
           a.pattern.contiguous_axis(input) == a.pattern.contiguous_axis(a.pattern.output());
  };
  return a.pattern.kind == Kind::stencil && b.pattern.kind == Kind::stencil &&
         a.extents == b.extents && a.pattern.points() == b.pattern.points() &&
         a.pattern.output().strides == b.pattern.output().strides &&
         std::ranges::any_of(a.pattern.inputs, is_shared);
}

/// Gives siblings one nest. `loops` has those of each producer, and loses those that are gone.
void merge_siblings(const Cpu& cpu, std::span<const Member> producers, const LoopRef& place,
                    std::vector<std::vector<SizedLoop>>& loops) {
  for (size_t at = 0; at < producers.size(); ++at) {
    const Pattern& pattern = producers[at].pattern;
    for (size_t other = at + 1; other < producers.size() && !loops[at].empty(); ++other) {
      if (loops[other].empty() || !are_siblings(producers[at], producers[other])) continue;
      const std::vector<LoopRef> before = loops_inside(cpu.schedule, pattern.block, place);
      const LoopRef theirs = cpu.schedule.get_loops(producers[other].pattern.block).back();
      if (!try_step([&] { cpu.schedule.merge({before.back(), theirs}); })) continue;
      const std::vector<LoopRef> after = loops_inside(cpu.schedule, pattern.block, place);
      for (SizedLoop& loop : loops[at])
        loop.loop = after[std::ranges::find(before, loop.loop) - before.begin()];
      loops[other].clear();
      cpu.note(producers[other].pattern, "sharing the loads of block " + pattern.block.name());
    }
  }
}

/// Has each long row of a stencil's result start a cache line.
void align_rows(const Cpu& cpu, const Member& member) {
  const Operand& output = member.pattern.output();
  const std::optional<size_t> along = member.pattern.contiguous_axis(output);
  const int line = kCacheLine / size_of(output.buffer.dtype());
  if (!along || output.indices.size() < 2 || member.pattern.outputs.size() > 1 ||
      !output.indices.back().same_as(member.pattern.axes[*along].var) ||
      member.extents[*along] < kAlignedLines * line ||
      (member.pattern.axes[*along].is_constant() && member.extents[*along] % line == 0)) {
    return;
  }
  try_step([&] { cpu.schedule.storage_align(member.pattern.block, 0, -2, line, 0); });
}

void vectorize_member(const Cpu& cpu, const Group& group, const Member& member,
                      const std::vector<SizedLoop>& loops) {
  const std::optional<size_t> row = row_axis_of(member);
  // The rows that are unrolled together must all be new, or all be kept.
  const std::optional<size_t> unrolled = stencil_row_axis(cpu, member.pattern);
  vectorize_block(
      cpu, member.pattern, loops,
      member.slides && unrolled ? std::gcd(kStencilRows, member.extents[*unrolled]) : kStencilRows);
  // Each row has vectors of partial results, which need constant indices to stay in registers.
  if (group.members.front().extents[group.row_axis] > 1 && row && !group.overlaps &&
      member.pattern.outputs.size() > 1 && !contiguous_reduced_axis(member.pattern)) {
    cpu.schedule.unroll(loops[*row].loop);
  }
}

}  // namespace

void fuse_group(const Cpu& cpu, const Group& group) {
  const Member& last = group.members.front();
  const std::span<const Member> producers = std::span(group.members).subspan(1);
  const auto [shared, place, own] = cut_into_tiles(cpu.schedule, group);
  int64_t work = work_of(last.pattern);
  std::vector<std::vector<SizedLoop>> moved;
  for (const Member& member : producers) {
    moved.push_back(move_member(cpu, member, place));
    work += work_of(member.pattern);
    cpu.note(member.pattern,
             fmt::format("computing it for each tile of block {}{}", last.pattern.block.name(),
                         member.slides ? ", in a window that slides" : ""));
  }
  for (size_t at = producers.size(); at-- > 0;) {
    if (producers[at].slides) cpu.schedule.rolling_buffer(producers[at].pattern.block, 0, place);
  }
  if (group.overlaps) {
    for (const Member& member : producers) align_rows(cpu, member);
  }
  merge_siblings(cpu, producers, place, moved);
  for (size_t at = 0; at < moved.size(); ++at) {
    if (!moved[at].empty()) vectorize_member(cpu, group, producers[at], moved[at]);
  }
  vectorize_block(cpu, without_leading_axes(last.pattern, last.pattern.axes.size() - own.size()),
                  own);
  if (!group.overlaps) prefetch_next_rows(cpu, group, place, last.extents[group.row_axis]);
  spread_over_threads(cpu, shared, work);
}

std::string describe(const Group& group) {
  const Member& last = group.members.front();
  std::string text;
  for (const size_t axis : last.pattern.spatial_axes()) {
    text += fmt::format("{}{} {}", text.empty() ? "" : " x ", last.extents[axis],
                        last.pattern.axes[axis].var.name());
  }
  return fmt::format("tiles of {}, with {} of its producers{}", text, group.members.size() - 1,
                     group.strip > 0  ? fmt::format(", down strips of {} rows", group.strip)
                     : group.overlaps ? ", whose edges are computed twice"
                                      : "");
}

}  // namespace loopwright::automatic
