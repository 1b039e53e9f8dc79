// The nest of a group: the loops over its tiles, and in them each member with loops of its own.

#include <fmt/core.h>

#include <algorithm>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/cpu/cpu.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

/// A row is prefetched only if the L2 cache holds this many.
constexpr int64_t kPrefetchedRowsInCache = 16;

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

}  // namespace

void fuse_group(const Cpu& cpu, const Group& group) {
  Schedule& schedule = cpu.schedule;
  const Member& last = group.members.front();
  std::vector<SizedLoop> shared;
  std::vector<SizedLoop> own;
  for (const LoopRef& loop : loops_of(schedule, last.pattern)) {
    const size_t axis = shared.size() + own.size();
    (axis <= group.row_axis ? shared : own).push_back({loop, last.pattern.axes[axis].size});
  }
  const int64_t strip = last.extents[group.row_axis];
  if (strip > 1) {
    const auto [outer, inner] =
        schedule.split(shared.back().loop, choose(schedule, strip, {2, 4, 8, 16, 32, 64}));
    shared.back() = {outer, ceil_div(shared.back().size, strip)};
    own.insert(own.begin(), {inner, strip});
  }
  const size_t first_own = last.pattern.axes.size() - own.size();
  if (group.column_axis) {
    const int64_t width = last.extents[*group.column_axis];
    SizedLoop& columns = own[*group.column_axis - first_own];
    const auto [outer, inner] =
        schedule.split(columns.loop, choose(schedule, width, {128, 256, 512, 1024}));
    shared.push_back({outer, ceil_div(columns.size, width)});
    columns = {inner, width};
    std::vector<LoopRef> order = {outer};
    for (const SizedLoop& loop : own) order.push_back(loop.loop);
    schedule.reorder(order);
  }

  int64_t work = work_of(last.pattern);
  std::vector<std::vector<SizedLoop>> moved;
  for (const Member& member : std::span(group.members).subspan(1)) {
    moved.push_back(move_member(cpu, member, shared.back().loop));
    work += work_of(member.pattern);
    cpu.note(member.pattern, "computing it for each tile of block " + last.pattern.block.name());
  }
  for (size_t at = 0; at < moved.size(); ++at) {
    const Member& member = group.members[at + 1];
    vectorize_block(cpu, member.pattern, moved[at]);
    // Each row has vectors of partial results, which need constant indices to stay in registers.
    const std::optional<size_t> row = row_axis_of(member);
    if (strip > 1 && row && !group.overlaps && member.pattern.outputs.size() > 1 &&
        !contiguous_reduced_axis(member.pattern)) {
      schedule.unroll(moved[at][*row].loop);
    }
  }
  vectorize_block(cpu, without_leading_axes(last.pattern, first_own), own);
  if (!group.overlaps) prefetch_next_rows(cpu, group, shared.back().loop, strip);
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
                     group.overlaps ? ", whose edges are computed twice" : "");
}

}  // namespace loopwright::automatic
