// A block is cut into tiles, and a producer may join it once all its readers have. Its footprint in
// one tile then follows from theirs. Joining saves the traffic of a buffer that no cache holds, and
// costs what the tiles compute twice. Estimates are in cycles.

#include <algorithm>

#include "arith/analyzer.h"
#include "auto/analysis/graph.h"
#include "auto/cpu/cpu.h"

namespace loopwright::automatic {
namespace {

/// Keeps the search small.
constexpr size_t kMaxMembers = 24;
/// Tiles that do not overlap gain nothing from more rows than this.
constexpr int64_t kStripRows = 8;
constexpr int64_t kTileRows[] = {1, 2, 4, 8, 16, 32, 64};
/// The rows that a window slides down, before the next thread starts anew.
constexpr int64_t kSlidRows[] = {32, 128};
constexpr int64_t kStripsPerThread = 4;
constexpr int64_t kTileColumns[] = {0, 1024, 512, 256};  // 0 is all of them.
// Writing a byte and reading it again.
constexpr double kByteInL1 = 0.02;
constexpr double kByteInL2 = 0.06;
constexpr double kByteInL3 = 0.2;
constexpr double kByteInMemory = 0.4;
constexpr double kDoublingsToL3 = 4;
/// A reduction's result is waited for once in each tile.
constexpr double kReductionWait = 40;
constexpr double kStageInTile = 5;
constexpr double kStageAlone = 2000;
/// The prefetcher finds each piece of a row anew.
constexpr double kRowPiece = 200;

/// The first and the last point of each axis.
using Box = std::vector<std::pair<int64_t, int64_t>>;

struct Stage {
  Member member;
  std::vector<size_t> readers;  ///< Earlier stages.
};

/// The producers that could join, whatever the tile.
std::vector<Stage> joinable_stages(const Cpu& cpu, const Pattern& last) {
  std::vector<Stage> stages = {{{last, cpu.schedule.get(last.block).id}}};
  const auto find = [&](const BlockRef& block) {
    return std::ranges::find_if(stages,
                                [&](const Stage& one) { return one.member.id == block.id(); });
  };
  for (size_t at = 0; at < stages.size(); ++at) {
    for (const BlockRef& block : producers(cpu.schedule, stages[at].member.pattern.block)) {
      if (stages.size() == kMaxMembers || find(block) != stages.end()) continue;
      Stage stage = {{cpu.classify(by_name(cpu.schedule, block)), *block.id()}};
      const Pattern& pattern = stage.member.pattern;
      if (pattern.kind == Kind::unknown || pattern.kind == Kind::transpose || pattern.nested ||
          pattern.scatters || pattern.axes.empty() || (pattern.reduces() && !pattern.has_init) ||
          !writes_temporaries(cpu.schedule, pattern) ||
          (cpu.precomputed.contains(pattern.output().buffer) &&
           !cpu.precomputed.contains(last.output().buffer))) {
        continue;
      }
      for (const BlockRef& reader : consumers(cpu.schedule, block))
        stage.readers.push_back(find(reader) - stages.begin());
      if (std::ranges::count(stage.readers, stages.size()) == 0) stages.push_back(std::move(stage));
    }
  }
  return stages;
}

class GroupModel {
 public:
  GroupModel(const Cpu& cpu, const std::vector<Stage>& stages) : cpu_(cpu), stages_(stages) {}

  /// What the best group with that tile saves.
  double grow(const std::vector<int64_t>& tile, Group& group) {
    const Pattern& last = stages_[0].member.pattern;
    Cut cut = middle_tile(tile);
    const double tiles = cut.count;
    std::vector<int64_t> strip = tile;
    strip[group.row_axis] = std::max(group.strip, tile[group.row_axis]);
    Cut task = middle_tile(strip);
    group.members = {{last, stages_[0].member.id, tile}};
    const double streamed = 2 * bytes_of(last, tile);
    const double all_streamed = streamed * real(last.points()) / points_in(tile);
    const double alone = byte_cycles(all_streamed);
    double held = streamed;
    double traffic = 0;
    double saving = 0;
    double work = cycles_of(last, tile) * tiles;
    for (size_t at = 1; at < stages_.size(); ++at) {
      const Pattern& pattern = stages_[at].member.pattern;
      const Box box = footprint(stages_[at], cut);
      if (box.empty()) continue;
      const Box in_task = group.strip > 0 ? footprint(stages_[at], task) : box;
      const std::vector<int64_t> extents = extents_of(pattern, box);
      std::vector<int64_t> whole;
      for (const Axis& axis : pattern.axes) whole.push_back(axis.size);
      const double scale = real(last.points()) / points_in(whole);
      const double repeats = scale * points_in(extents_of(pattern, in_task)) / points_in(strip);
      const double bytes = bytes_of(pattern, whole);
      const double read_again = pattern.reduces() ? all_streamed / 4 : 0;
      const double gain = kStageAlone + (bytes + read_again) * std::max(alone, byte_cycles(bytes)) -
                          std::max(0.0, repeats - 1) * cycles_of(pattern, whole);
      if (repeats > 1.001 && gain <= bytes * repeats * kByteInL2) continue;
      cut.boxes[at] = box;
      task.boxes[at] = in_task;
      const bool slides = scale * points_in(extents) / points_in(tile) > 1.001 * repeats;
      group.members.push_back({pattern, stages_[at].member.id, extents, slides});
      group.overlaps |= repeats > 1.001;
      held += bytes_of(pattern, extents);
      traffic += bytes * repeats + read_again;
      saving += gain - tiles * (pattern.reduces() ? kReductionWait : kStageInTile);
      work += cycles_of(pattern, whole) * repeats;
    }
    if (group.column_axis)
      saving -= kRowPiece * 2 * real(last.points()) / real(tile[*group.column_axis]);
    const double threads = cpu_.machine.threads;
    const double idle = std::ceil(task.count / threads) * threads / task.count - 1;
    return saving - traffic * byte_cycles(held) - work * idle;
  }

 private:
  /// One of `count` tiles.
  struct Cut {
    std::vector<Box> boxes;  ///< Of each stage; empty unless it has joined.
    double count = 1;
  };

  Cut middle_tile(const std::vector<int64_t>& tile) const {
    Cut cut = {std::vector<Box>(stages_.size())};
    for (size_t axis = 0; axis < tile.size(); ++axis) {
      const int64_t count = ceil_div(stages_[0].member.pattern.axes[axis].size, tile[axis]);
      cut.boxes[0].emplace_back(count / 2 * tile[axis], count / 2 * tile[axis] + tile[axis] - 1);
      cut.count *= real(count);
    }
    return cut;
  }

  static std::vector<int64_t> extents_of(const Pattern& pattern, const Box& box) {
    std::vector<int64_t> extents;
    for (const auto& [first, last] : box)
      extents.push_back(
          std::clamp<int64_t>(last - first + 1, 1, pattern.axes[extents.size()].size));
    return extents;
  }

  static double points_in(const std::vector<int64_t>& extents) {
    double points = 1;
    for (const int64_t extent : extents) points *= real(extent);
    return points;
  }

  static double bytes_of(const Pattern& pattern, const std::vector<int64_t>& extents) {
    double bytes = 0;
    for (const Operand& output : pattern.outputs) bytes += size_of(output.buffer.dtype());
    for (const size_t axis : pattern.spatial_axes()) bytes *= real(extents[axis]);
    return bytes;
  }

  double cycles_of(const Pattern& pattern, const std::vector<int64_t>& extents) const {
    return points_in(extents) * real(pattern.cost + std::ssize(pattern.inputs) + 1) / 2 /
           real(lanes_of(cpu_.machine, pattern));
  }

  /// Where that many bytes are in use at once.
  double byte_cycles(double bytes) const {
    const CpuMachine& machine = cpu_.machine;
    if (bytes <= real(machine.l1_bytes)) return kByteInL1;
    if (bytes > real(machine.l3_bytes)) return kByteInMemory;
    // A stage reads what the one before has just written, so the L2 cache gives out gradually.
    const double doublings = std::log2(2 * bytes / real(machine.l2_bytes));
    return std::lerp(kByteInL2, kByteInL3, std::clamp(doublings / kDoublingsToL3, 0.0, 1.0));
  }

  /// The points of the stage that its readers need. Empty if one of those has not joined.
  Box footprint(const Stage& stage, const Cut& cut) {
    const Pattern& pattern = stage.member.pattern;
    Box box(pattern.axes.size(), {INT64_MAX, INT64_MIN});
    for (const size_t reader : stage.readers) {
      if (cut.boxes[reader].empty()) return {};
      add_reads(pattern, stages_[reader].member.pattern, cut.boxes[reader], box);
    }
    for (size_t axis = 0; axis < box.size(); ++axis) {
      if (box[axis].first > box[axis].second) box[axis] = {0, pattern.axes[axis].size - 1};
    }
    return box;
  }

  void add_reads(const Pattern& producer, const Pattern& reader, const Box& read, Box& box) {
    const Analyzer::Frame frame(analyzer_);
    for (size_t axis = 0; axis < reader.axes.size(); ++axis) {
      const auto [first, last] = read[axis];
      analyzer_.bind(reader.axes[axis].var, {first, last - first + 1});
    }
    for (const Operand& output : producer.outputs) {
      for (size_t d = 0; d < output.indices.size(); ++d) {
        const auto axis = std::ranges::find_if(
            producer.axes, [&](const Axis& one) { return output.indices[d].same_as(one.var); });
        if (axis == producer.axes.end()) continue;
        std::vector<Expr> done;
        for (const Operand& load : reader.inputs) {
          if (load.buffer != output.buffer) continue;
          const auto is_same = [&](const Expr& other) { return identical(other, load.indices[d]); };
          if (std::ranges::any_of(done, is_same)) continue;
          const Bounds bounds = bounds_of(reader, read, done.emplace_back(load.indices[d]));
          auto& [first, last] = box[axis - producer.axes.begin()];
          first = std::min(first, std::max<int64_t>(bounds.min.value_or(0), 0));
          last = std::max(last, std::min(bounds.max.value_or(INT64_MAX), axis->size - 1));
        }
      }
    }
  }

  Bounds bounds_of(const Pattern& reader, const Box& read, const Expr& index) {
    if (!index.is_pure()) return {};
    Substitution sizes;
    for (const Var& var : free_vars(index)) {
      const auto axis =
          std::ranges::find_if(reader.axes, [&](const Axis& one) { return one.var.same_as(var); });
      if (axis == reader.axes.end()) {
        if (var.dtype() == DType::index) sizes.emplace_back(var, estimate(var, cpu_.hints));
      } else if (index.same_as(var)) {
        const auto [first, last] = read[axis - reader.axes.begin()];
        return {first, last};
      }
    }
    return analyzer_.bounds(substitute(index, sizes));
  }

  const Cpu& cpu_;
  const std::vector<Stage>& stages_;
  Analyzer analyzer_;
};

}  // namespace

Group best_group(const Cpu& cpu, const Pattern& last, bool may_slide) {
  const std::vector<Stage> stages = joinable_stages(cpu, last);
  Group best = {{stages[0].member}};
  if (stages.size() == 1 || last.scatters) return best;
  const std::optional<size_t> along = contiguous_reduced_axis(last) && !is_window(last)
                                          ? std::nullopt
                                          : last.contiguous_axis(last.output());
  GroupModel model(cpu, stages);
  double most = -INFINITY;
  std::vector<int64_t> tile;
  for (const Axis& axis : last.axes) tile.push_back(axis.size);
  // Returns whether its tiles overlap.
  const auto offer = [&](const std::vector<int64_t>& cut, Group group) {
    const double saving = model.grow(cut, group);
    const bool is_plain = !group.overlaps && cut[group.row_axis] > kStripRows;
    const bool is_idle = group.strip > 0 && std::ranges::none_of(group.members, &Member::slides);
    if (group.members.size() > 1 && !is_plain && !is_idle && saving >= most) {
      most = saving;
      best = group;
    }
    return group.overlaps;
  };
  int64_t rows_in_all = 1;
  for (size_t row = 0; row < last.axes.size() && !last.axes[row].reduces; tile[row++] = 1) {
    const bool is_only_axis = last.points(last.spatial_axes()) == last.axes[row].size;
    if (last.kind == Kind::transpose || (along == row && !is_only_axis)) break;
    rows_in_all *= last.axes[row].size;
    for (const int64_t rows : kTileRows) {
      if (rows >= last.axes[row].size || (along == row && rows != kStripRows)) continue;
      tile[row] = rows;
      bool overlaps = false;
      for (const int64_t columns : kTileColumns) {
        Group group = {.row_axis = row};
        std::vector<int64_t> cut = tile;
        if (columns > 0) {
          if (!overlaps || !along || *along <= row || 2 * columns > tile[*along]) continue;
          group.column_axis = along;
          cut[*along] = columns;
        }
        overlaps |= offer(cut, group);
        for (const int64_t strip : kSlidRows) {
          if (rows != kStencilRows || !may_slide || 2 * strip > last.axes[row].size) continue;
          const int64_t strips = rows_in_all / strip;
          if (strip > kSlidRows[0] && strips < kStripsPerThread * cpu.machine.threads) continue;
          group.strip = strip;
          overlaps |= offer(cut, group);
        }
      }
    }
  }
  if (best.overlaps && most < 0) best = {{stages[0].member}};
  return best;
}

}  // namespace loopwright::automatic
