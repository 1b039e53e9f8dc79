// A block's leading loops make its rows. A producer joins them if its readers have all joined, and
// each row of theirs reads one row of its own. Where they read neighbouring rows too, as a stencil
// does, the rows go in strips and the few at each seam are computed twice. Short rows go in strips
// too, so that the processor overlaps their reductions.

#include <algorithm>
#include <bit>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/cpu/cpu.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

/// Keeps the search, and the rows that must share the cache, small.
constexpr size_t kMaxMembers = 16;
constexpr int64_t kStripRows = 8;
/// The L1 cache must hold this many strips: those of the input, the output and the temporaries.
constexpr int64_t kStripsInCache = 4;
/// A row is prefetched only if the L2 cache holds this many.
constexpr int64_t kPrefetchedRowsInCache = 16;

struct Member {
  Pattern pattern;
  BlockId id;
  std::vector<size_t> row_axes;  ///< Its axis for each of the shared loops.
};

/// Members come after their readers.
struct Group {
  std::vector<Member> members;
  size_t depth = 0;
  bool overlaps = false;  ///< Along the last shared loop.
};

/// The axis of `producer` that `load` steps through as `reader` steps along its axis `row`.
std::optional<size_t> matching_axis(const Pattern& producer, const Pattern& reader,
                                    const Operand& load, size_t row, bool& overlaps) {
  const Var& var = reader.axes[row].var;
  const auto store = std::find_if(producer.outputs.begin(), producer.outputs.end(),
                                  [&](const Operand& out) { return out.buffer == load.buffer; });
  if (load.strides[row] == kIrregular) return std::nullopt;
  for (size_t d = 0; d < load.indices.size(); ++d) {
    if (!uses(load.indices[d], var)) continue;
    overlaps |= !load.indices[d].same_as(var);
    for (size_t axis = 0; axis < producer.axes.size(); ++axis) {
      if (store->indices[d].same_as(producer.axes[axis].var)) return axis;
    }
  }
  return std::nullopt;
}

bool writes(const Pattern& pattern, const Buffer& buffer) {
  return std::any_of(pattern.outputs.begin(), pattern.outputs.end(),
                     [&](const Operand& out) { return out.buffer == buffer; });
}

/// Notes the producer's rows as `reader` sees them. False if they differ from what is noted.
bool match_rows(Member& producer, const Member& reader, bool& overlaps) {
  for (const Operand& load : reader.pattern.inputs) {
    if (!writes(producer.pattern, load.buffer)) continue;
    std::vector<size_t> axes;
    for (const size_t row : reader.row_axes) {
      bool shifted = false;
      const auto axis = matching_axis(producer.pattern, reader.pattern, load, row, shifted);
      if (!axis || (shifted && row != reader.row_axes.back())) return false;
      overlaps |= shifted;
      axes.push_back(*axis);
    }
    if (!producer.row_axes.empty() && producer.row_axes != axes) return false;
    producer.row_axes = axes;
  }
  return !producer.row_axes.empty();
}

const Member* find_member(const Group& group, const BlockRef& block) {
  for (const Member& member : group.members) {
    if (member.id == block.id()) return &member;
  }
  return nullptr;
}

void try_to_join(const Cpu& cpu, Group& group, const BlockRef& block) {
  if (group.members.size() == kMaxMembers || find_member(group, block) != nullptr) return;
  Member member{classify(cpu.schedule, by_name(cpu.schedule, block), cpu.hints), *block.id()};
  const Pattern& pattern = member.pattern;
  if (pattern.kind == Kind::unknown || pattern.kind == Kind::transpose || pattern.nested ||
      !writes_temporaries(cpu.schedule, pattern)) {
    return;
  }
  bool overlaps = group.overlaps;
  for (const BlockRef& consumer : consumers(cpu.schedule, block)) {
    const Member* reader = find_member(group, consumer);
    if (reader == nullptr || !match_rows(member, *reader, overlaps)) return;
  }
  group.overlaps = overlaps;
  group.members.push_back(std::move(member));
}

Group grow(const Cpu& cpu, const Pattern& last, const std::vector<size_t>& row_axes) {
  Group group{{{last, cpu.schedule.get(last.block).id, row_axes}}, row_axes.size()};
  for (size_t at = 0; at < group.members.size(); ++at) {
    for (const BlockRef& block : producers(cpu.schedule, group.members[at].pattern.block)) {
      try_to_join(cpu, group, block);
    }
  }
  return group;
}

/// The depth that takes in the most producers; of equals, the deepest. The last axis is kept for
/// the vectors.
Group best_group(const Cpu& cpu, const Pattern& last) {
  Group best;
  std::vector<size_t> rows;
  for (size_t axis = 0; axis + 1 < last.axes.size() && !last.axes[axis].reduces; ++axis) {
    if (last.kind == Kind::transpose || last.contiguous_axis(last.output()) == axis) {
      if (!contiguous_reduced_axis(last)) break;
    }
    if (last.axes[axis].size == 1) continue;
    rows.push_back(axis);
    Group group = grow(cpu, last, rows);
    if (group.members.size() >= best.members.size()) best = std::move(group);
  }
  return best;
}

/// The loops that compute_at gives a member, in the order of its axes.
std::vector<SizedLoop> move_member(const Cpu& cpu, const Member& member, const LoopRef& place,
                                   int64_t strip) {
  const Pattern& pattern = member.pattern;
  const std::vector<size_t> positions = iterator_positions(cpu.schedule, pattern);
  cpu.schedule.compute_at(pattern.block, place, true);
  const std::vector<LoopRef> all = cpu.schedule.get_loops(pattern.block);
  const auto own = std::find(all.begin(), all.end(), place) + 1;
  std::vector<SizedLoop> loops;
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    loops.push_back({own[static_cast<ptrdiff_t>(positions[axis])], pattern.axes[axis].size});
  }
  for (const size_t axis : member.row_axes) loops[axis].size = 1;
  loops[member.row_axes.back()].size = strip;
  return loops;
}

/// The pattern of what is left of a block once the loops before `first` are shared.
Pattern without_leading_axes(Pattern pattern, size_t first) {
  const auto count = static_cast<ptrdiff_t>(first);
  pattern.axes.erase(pattern.axes.begin(), pattern.axes.begin() + count);
  for (std::vector<Operand>* operands : {&pattern.inputs, &pattern.outputs}) {
    for (Operand& operand : *operands) {
      operand.strides.erase(operand.strides.begin(), operand.strides.begin() + count);
    }
  }
  return pattern;
}

/// How many rows go together. One alone would wait for its reductions.
int64_t rows_in_strip(const Cpu& cpu, const Group& group) {
  if (group.overlaps) return kStripRows;
  const Member& last = group.members.front();
  int64_t rows = std::min(kStripRows, last.pattern.axes[last.row_axes.back()].size);
  bool reduces = false;
  for (const Member& member : group.members) {
    const Pattern& pattern = member.pattern;
    const int64_t bytes = size_of(pattern.output().buffer.dtype()) *
                          (pattern.points() / pattern.points(member.row_axes));
    rows = std::min(rows, cpu.machine.l1_bytes / kStripsInCache / bytes);
    reduces |= pattern.reduces();
  }
  return reduces && rows > 1 ? static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(rows)))
                             : 1;
}

/// The input of which the block reads a whole row of its own, if the rows outgrow the cache.
const Operand* streamed_input(const Cpu& cpu, const Member& member) {
  const Pattern& pattern = member.pattern;
  const int64_t rows = pattern.points(member.row_axes);
  for (const Operand& input : pattern.inputs) {
    const int64_t row = pattern.points() / rows;
    const int64_t cached = cpu.machine.l2_bytes / size_of(input.buffer.dtype());
    if (input.strides[member.row_axes.back()] == row && row > 1 && pattern.points() > cached &&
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
       children_of(require_path(schedule.function(), place).back(), StmtKind::block)) {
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
      prefetch(schedule, *loop, input->buffer, strip * input->strides[member->row_axes.back()]);
    return;
  }
}

void fuse_group(const Cpu& cpu, const Group& group) {
  Schedule& schedule = cpu.schedule;
  const Member& last = group.members.front();
  const size_t row = last.row_axes.back();
  std::vector<SizedLoop> shared;
  std::vector<SizedLoop> own;
  for (const LoopRef& loop : loops_of(schedule, last.pattern)) {
    const size_t axis = shared.size() + own.size();
    (axis <= row ? shared : own).push_back({loop, last.pattern.axes[axis].size});
  }
  const int64_t strip = rows_in_strip(cpu, group);
  if (strip > 1) {
    const auto [outer, inner] =
        schedule.split(shared.back().loop, choose(schedule, strip, {2, 4, 8, 16, 32, 64}));
    shared.back() = {outer, (shared.back().size + strip - 1) / strip};
    own.insert(own.begin(), {inner, strip});
  }

  int64_t work = work_of(last.pattern);
  std::vector<std::vector<SizedLoop>> moved;
  for (const Member& member : std::span(group.members).subspan(1)) {
    moved.push_back(move_member(cpu, member, shared.back().loop, strip));
    work += work_of(member.pattern);
  }
  for (size_t at = 0; at < moved.size(); ++at) {
    const Member& member = group.members[at + 1];
    vectorize_block(cpu, member.pattern, moved[at]);
    // Each row has vectors of partial results, which need constant indices to stay in registers.
    if (strip > 1 && member.pattern.outputs.size() > 1 &&
        !contiguous_reduced_axis(member.pattern)) {
      schedule.unroll(moved[at][member.row_axes.back()].loop);
    }
  }
  vectorize_block(cpu, without_leading_axes(last.pattern, last.pattern.axes.size() - own.size()),
                  own);
  if (!group.overlaps) prefetch_next_rows(cpu, group, shared.back().loop, strip);
  spread_over_threads(cpu, shared, work);
}

}  // namespace

void fuse_rows(const Cpu& cpu, const Pattern& last) {
  const Group group = best_group(cpu, last);
  if (group.members.size() > 1 && try_steps(cpu.schedule, [&] { fuse_group(cpu, group); })) return;
  schedule_alone(cpu, last);
}

}  // namespace loopwright::automatic
