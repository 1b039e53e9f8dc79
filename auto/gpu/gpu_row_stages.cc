#include "auto/gpu/gpu_row_stages.h"

#include <absl/algorithm/container.h>

#include <algorithm>

#include "auto/analysis/graph.h"
#include "ir/analysis/same_exprs.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

/// A shorter row is left to one thread.
constexpr int64_t kMinColumns = 16;
constexpr size_t kMaxStages = 16;

std::vector<size_t> without_units(const Pattern& pattern, std::vector<size_t> axes) {
  std::erase_if(axes, [&](size_t at) { return pattern.axes[at].extent.is_constant(1); });
  return axes;
}

bool reduces_rows(const Schedule& schedule, const Pattern& pattern) {
  const Operand* input = largest_input(pattern);
  if (input == nullptr || pattern.points(pattern.reduced_axes()) < kMinColumns) return false;
  const std::optional<size_t> axis = pattern.contiguous_axis(*input);
  const bool has_rows = !without_units(pattern, pattern.spatial_axes()).empty();
  const bool is_tuple = pattern.has_init && pattern.outputs.size() > 1;
  return (axis ? pattern.axes[*axis].reduces : !has_rows) &&
         (is_tuple || threads_can_reduce(schedule, pattern));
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

/// Whether each row of `reader` reads that row of `stage`, and no other.
bool lines_up(const Stage& stage, const Stage& reader) {
  return absl::c_all_of(reader.pattern.inputs, [&](const Operand& input) {
    const auto is_used = [&](size_t axis) { return input.uses(axis); };
    const bool has_columns = !stage.pattern.reduces() && !stage.columns.empty();
    return input.buffer != stage.pattern.output().buffer ||
           (absl::c_all_of(reader.rows, is_used) &&
            absl::c_any_of(reader.columns, is_used) == has_columns);
  });
}

void sort_last_first(const Schedule& schedule, std::vector<Stage>& stages) {
  const std::vector<Stmt> all = children_of(schedule.function().root, StmtKind::block);
  std::ranges::sort(stages, std::greater(), [&](const Stage& stage) {
    return absl::c_find_if(all, [&](const Stmt& one) { return one.as<Block>()->id == stage.id; });
  });
}

}  // namespace

std::vector<Expr> extents_of(const Pattern& pattern, std::span<const size_t> axes) {
  std::vector<Expr> extents;
  for (const size_t at : axes) extents.push_back(pattern.axes[at].extent);
  return extents;
}

std::optional<Stage> as_stage(const Schedule& schedule, const Pattern& pattern,
                              std::span<const Expr> rows) {
  if (!is_unscheduled(pattern) || (pattern.outputs.size() != 1 && !pattern.reduces()))
    return std::nullopt;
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

std::vector<Stage> find_stages(const Schedule& schedule, const Pattern& last, const Sizes& hints,
                               bool keeps) {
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
      if (is_stage(block)) continue;
      const bool feeds_more = !absl::c_all_of(consumers(schedule, block), is_stage);
      if (feeds_more && !keeps) continue;
      std::optional<Stage> stage =
          as_stage(schedule, classify(schedule, by_name(schedule, block), hints), rows);
      if (!stage) continue;
      stage->is_kept = feeds_more || !writes_temporaries(schedule, stage->pattern);
      if (!stage->is_kept || (keeps && lines_up(*stage, stages[at]))) stages.push_back(*stage);
    }
  }
  if (keeps) {
    // A stage may have been met before the last of its readers.
    for (Stage& stage : std::span(stages).subspan(1)) {
      stage.is_kept = !absl::c_all_of(consumers(schedule, stage.pattern.block), is_stage) ||
                      !writes_temporaries(schedule, stage.pattern);
    }
    if (absl::c_any_of(stages, [](const Stage& stage) { return stage.is_kept; }))
      sort_last_first(schedule, stages);
  }
  const auto reduces = [](const Stage& stage) { return stage.pattern.reduces(); };
  return absl::c_any_of(stages, reduces) ? stages : std::vector<Stage>();
}

}  // namespace loopwright::automatic
