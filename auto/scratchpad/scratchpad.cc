// The search goes by a model of the footprints. Lowering has the last word: each group is measured
// once its steps are taken, and one that is refused or too large is planned again with that known.

#include "auto/scratchpad/scratchpad.h"

#include <fmt/core.h>

#include <algorithm>

#include "auto/analysis/steps.h"
#include "auto/scratchpad/gathers.h"
#include "auto/scratchpad/group_steps.h"
#include "auto/scratchpad/irregular_steps.h"
#include "auto/scratchpad/partition.h"
#include "schedule/legality/lookup.h"
#include "transforms/memory/staged.h"

namespace loopwright::automatic {
namespace scratchpad {
namespace {

/// Stands for a size that has no bound.
constexpr int64_t kUnbounded = Span::kFar;
constexpr int kMaxRestarts = 6;
/// A group that is too large by more than half its room and this has not compacted as planned.
constexpr int64_t kAlignmentSlack = 64;
/// Double buffers are worth this much more traffic.
constexpr double kOverlapAllowance = 1.02;

/// One attempt at one capacity.
class Fitter {
 public:
  /// `irregular` has the blocks whose groups were all refused, and gains those that are found.
  Fitter(const Planner& planner, const Target& target, const std::string& scope, int64_t capacity,
         std::vector<BlockId>& irregular)
      : planner_(planner),
        sch_(planner.schedule),
        target_(target),
        scope_(scope),
        capacity_(std::min(capacity, kUnbounded - 1)),
        irregular_(irregular),
        normal_(save()),
        start_(normal_) {}

  /// Takes the best schedule that fits, if one is found.
  bool fit() {
    prepare(false);
    const bool fits_whole = fit_stages();
    const Snapshot whole = save();
    const double whole_cost = cost_;
    if (prepare(true) && fit_stages() && (!fits_whole || cost_ < whole_cost)) return true;
    restore(whole);
    return fits_whole;
  }

  /// Takes the schedule that needs the least, whatever the capacity, and returns what that is.
  int64_t take_least() {
    for (;;) {
      prepare(true);
      Partitioner partitioner(graph_, scope_);
      while (const std::optional<int64_t> capacity = partitioner.least_capacity().bytes) {
        const Outcome outcome = schedule_parts(partitioner, *capacity, true);
        if (outcome == Outcome::done) return arena_bytes(sch_.function());
        if (outcome == Outcome::impossible) break;
      }
      restore(start_);
      const Stage& stage = graph_.stages[partitioner.least_capacity().obstacle];
      if (!stage.is_regular)
        throw cannot_move(stage, stage.pattern.block.name(), "no plan holds it");
      irregular_.push_back(owner_of(stage));
    }
  }

 private:
  enum class Outcome : uint8_t {
    measured,  ///< It is one group, which has been seen to fit.
    done,
    stuck,
    impossible,
  };

  struct Snapshot {
    Schedule schedule;
    Explanation explanation;
  };

  Snapshot save() const { return {sch_, planner_.explanation}; }
  void restore(const Snapshot& snapshot) {
    sch_ = snapshot.schedule;
    planner_.explanation = snapshot.explanation;
  }

  /// Makes the gathers, and reads the stages. Returns whether any crossing loads were parted.
  bool prepare(bool parts_crossings) {
    restore(normal_);
    SpecialStages special = {.irregular = irregular_};
    separate_gathers(planner_, scope_, capacity_, special);
    const bool has_parted = parts_crossings && separate_crossings(planner_, scope_, special);
    graph_ = read_stages(planner_, special);
    start_ = save();
    return has_parted;
  }

  /// The stage's own block. For a gather, which is made anew each time, it is that of its reader.
  BlockId owner_of(const Stage& stage) const {
    const BlockId id = sch_.get(stage.pattern.block).id;
    if (!path_to(normal_.schedule.function().root, id).empty()) return id;
    const std::vector<size_t>& readers = graph_.values[stage.output].readers;
    if (readers.empty()) throw cannot_move(stage, stage.pattern.block.name(), "no plan holds it");
    return owner_of(graph_.stages[readers[0]]);
  }

  bool fit_stages() {
    Partitioner partitioner(graph_, scope_);
    int64_t room = capacity_;
    for (int attempt = 0; attempt < kMaxRestarts; ++attempt) {
      const Outcome outcome = schedule_parts(partitioner, room, false);
      if (outcome == Outcome::impossible) break;
      if (outcome == Outcome::stuck) continue;
      if (outcome == Outcome::measured) return true;
      const int64_t needed = arena_bytes(sch_.function());
      if (needed <= capacity_) return true;
      room -= std::min(room / 2, std::max(needed - capacity_, room >> (kMaxRestarts - attempt)));
    }
    return false;
  }

  /// Of the arena that lowering makes for `function`.
  int64_t arena_bytes(const Function& function) const {
    // Only with a capacity is a size that has no bound an error.
    PassContext context(target_.with_capacity(scope_.name(), kUnbounded));
    try {
      return stage_memory(function, Pipeline::lowering(target_), context)
          .arena_bytes[scope_.name()];
    } catch (const Error& error) {
      const bool is_ours = error.message().find('"' + scope_.name() + '"') != std::string::npos;
      if (error.code() != ErrorCode::limit || !is_ours) throw;
      return kUnbounded;
    }
  }

  /// The statements that hold `blocks`, with the temporaries that no other uses.
  Function excerpt(const std::vector<BlockRef>& blocks) const {
    Function function = sch_.function();
    Body inside;
    Body outside;
    for (const Stmt& stmt : function.body()) {
      const bool holds = std::ranges::any_of(blocks, [&](const BlockRef& block) {
        return !path_to(stmt, sch_.get(block).id).empty();
      });
      if (!declared_buffer(stmt).defined()) (holds ? inside : outside).push_back(stmt);
    }
    const Stmt own = Block{.body = inside};
    const Stmt others = Block{.body = std::move(outside)};
    Body body;
    for (const Stmt& stmt : function.body()) {
      const Buffer buffer = declared_buffer(stmt);
      if (!buffer.defined() || (stmt.kind() == StmtKind::alloc && !uses(own, buffer))) continue;
      if (stmt.kind() == StmtKind::alloc && (buffer.scope() != scope_ || uses(others, buffer))) {
        function.params.emplace_back(buffer);
      } else {
        body.push_back(stmt);
      }
    }
    body.insert(body.end(), inside.begin(), inside.end());
    function.results.clear();
    return function.with_body(std::move(body));
  }

  /// With `is_least`, nothing has to fit `capacity` but the model.
  Outcome schedule_parts(Partitioner& partitioner, int64_t capacity, bool is_least) {
    restore(start_);
    cost_ = 0;
    std::optional<std::vector<Part>> parts = partitioner.plan(capacity);
    if (!parts) return Outcome::impossible;
    for (size_t at = 0; at < parts->size();) {
      const Part part = (*parts)[at];
      if (part.group == nullptr) {
        if (!schedule_irregular(graph_.stages[part.first], is_least ? 0 : capacity_) && !is_least)
          return Outcome::impossible;
      } else if (!schedule_group(partitioner, part, is_least)) {
        parts = partitioner.plan(capacity, part.first, part.before);
        if (!parts) return Outcome::stuck;
        at = 0;
        continue;
      }
      ++at;
    }
    const bool is_one =
        parts->size() == 1 && parts->front().first == 0 && parts->front().before.empty();
    return is_one && !is_least ? Outcome::measured : Outcome::done;
  }

  bool schedule_group(Partitioner& partitioner, const Part& part, bool is_least) {
    Layout layout = best_layout(*part.group, part.room, Effort::thorough);
    if (!is_least && target_.copy_engines().contains(scope_.name())) {
      Room doubled = part.room;
      doubled.is_doubled = true;
      const Layout roomy = best_layout(*part.group, doubled, Effort::thorough);
      if (roomy.cost <= layout.cost * kOverlapAllowance && try_layout(part, doubled, roomy) == 0)
        return true;
    }
    const std::optional<int64_t> excess = try_layout(part, part.room, layout, is_least);
    if (excess == 0) return true;
    if (!excess || *excess > part.room.bytes / 2 + kAlignmentSlack) {
      partitioner.note_refusal(part);
    } else {
      partitioner.note_excess(part, *excess + part.room.bytes - static_cast<int64_t>(layout.peak));
    }
    return false;
  }

  /// By how much the layout is too large; it is taken only if that is 0. Missing if it is refused.
  std::optional<int64_t> try_layout(const Part& part, const Room& room, const Layout& layout,
                                    bool takes_any_size = false) {
    std::optional<int64_t> excess;
    planner_.attempt(graph_.stages[part.last].pattern, "computing in " + scope_.name(), [&] {
      if (part.first == 0) fetch_resident_inputs(part.before);
      const BlockRef root = take_steps(planner_, *part.group, room, layout, scope_);
      const int64_t limit = part.left;
      const int64_t needed = arena_bytes(excerpt({root}));
      excess = takes_any_size && needed < kUnbounded ? 0 : std::max<int64_t>(needed - limit, 0);
      if (excess > 0)
        throw Error(ErrorCode::limit,
                    needed == kUnbounded
                        ? "nothing bounds those tiles"
                        : fmt::format("those tiles take {} bytes too many", *excess));
      cost_ += layout.cost;
      if (part.first != 0) return;
      for (const size_t input : part.before) cost_ += graph_.values[input].bytes();
    });
    return excess;
  }

  void fetch_resident_inputs(const Residents& inputs) {
    for (const size_t input : inputs) {
      const Value& value = graph_.values[input];
      const BlockRef& reader = graph_.stages[value.readers[0]].pattern.block;
      sch_.cache_read(reader, buffer_ref(sch_, reader, value.buffer, BufferRef::Side::read),
                      scope_);
    }
  }

  /// Takes the outermost copies that fit, and else the smallest. Returns whether they fit.
  bool schedule_irregular(const Stage& stage, int64_t limit) {
    const std::vector<BlockRef> blocks = blocks_outside(sch_, stage, scope_);
    if (blocks.empty()) return true;
    size_t deepest = 0;
    for (const BlockRef& block : blocks)
      deepest = std::max(deepest, Schedule(sch_).get_loops(block).size());
    const Schedule before = sch_;
    std::optional<std::pair<int64_t, Schedule>> best;
    std::optional<Error> refusal;
    for (size_t depth = 0; depth <= deepest && (!best || best->first > limit); ++depth) {
      sch_ = before;
      std::vector<BlockRef> all;
      refusal = refusal_of([&] { all = copy_around(sch_, graph_, stage, blocks, depth, scope_); });
      if (refusal) continue;
      all.insert(all.end(), blocks.begin(), blocks.end());
      const int64_t needed = arena_bytes(excerpt(all));
      if (!best || needed < best->first) best.emplace(needed, sch_);
    }
    if (!best) throw cannot_move(stage, blocks[0].name(), refusal->message());
    if (best->first == kUnbounded)
      throw cannot_move(stage, blocks[0].name(), "nothing bounds what it needs at once");
    sch_ = best->second;
    for (const BlockRef& block : blocks) {
      planner_.note(
          {.block = block, .location = stage.stmt.location()},
          fmt::format("its own loops, with copies in {} bytes of {}", best->first, scope_.name()));
    }
    return best->first <= limit;
  }

  Error cannot_move(const Stage& stage, const std::string& block, const std::string& cause) const {
    return Error(ErrorCode::unsupported,
                 fmt::format("block \"{}\" cannot be moved to scope \"{}\": {}", block,
                             scope_.name(), cause))
        .at(stage.stmt.location());
  }

  const Planner& planner_;
  Schedule& sch_;
  const Target& target_;
  Scope scope_;
  int64_t capacity_;
  std::vector<BlockId>& irregular_;
  Snapshot normal_;
  Snapshot start_;  ///< With the gathers.
  StageGraph graph_;
  double cost_ = 0;  ///< Of the groups that are taken, by the model.
};

/// The bytes that the best plan moves, by the model. It is infinite if there is none.
double planned_traffic(const StageGraph& graph, Partitioner& partitioner, int64_t capacity) {
  const std::optional<std::vector<Part>> parts = partitioner.plan(capacity);
  if (!parts) return INFINITY;
  double moved = 0;
  for (const size_t input : parts->front().before) moved += graph.values[input].bytes();
  for (const Part& part : *parts)
    moved += best_layout(*part.group, part.room, Effort::thorough).moved;
  return moved;
}

void fit_or_refuse(const Planner& planner, const Target& target, const std::string& scope) {
  normalize_stages(planner);
  const Schedule normal = planner.schedule;
  const size_t noted = planner.explanation.size();
  std::vector<BlockId> irregular;
  const auto fitter = [&](int64_t bytes) {
    planner.schedule = normal;
    planner.explanation.resize(noted);
    return Fitter(planner, target, scope, bytes, irregular);
  };
  const int64_t capacity = *target.capacity(scope);
  if (fitter(capacity).fit()) return;
  int64_t least = fitter(0).take_least();
  if (!irregular.empty()) {
    if (fitter(capacity).fit()) return;
    least = fitter(0).take_least();
  }
  if (least <= capacity) return;
  // The model may have missed a smaller schedule, which the search comes upon.
  for (int64_t step = 16; step > 0; step /= 2) {
    while (least - step > capacity && fitter(least - step).fit()) least -= step;
  }
  throw Error(ErrorCode::limit,
              fmt::format("no schedule fits scope \"{}\": it needs at least {} bytes, and has {}",
                          scope, least, capacity))
      .with_help(fmt::format("the least capacity that would do is {}={}", scope, least));
}

}  // namespace
}  // namespace scratchpad

std::optional<std::string> scratchpad_of(const Target& target) {
  std::optional<std::string> largest;
  for (const auto& [scope, bytes] : target.capacities()) {
    if (target.is_gpu() || Scope(scope).kind() != Scope::Kind::custom) continue;
    if (!largest || bytes > *target.capacity(*largest)) largest = scope;
  }
  return largest;
}

std::vector<TrafficEstimate> estimate_traffic(const Function& function, const Scope& scope,
                                              int64_t around) {
  using namespace scratchpad;
  Schedule schedule(function);
  const Sizes hints;
  Explanation notes;
  const Planner planner = {schedule, hints, notes, function.name};
  normalize_stages(planner);
  SpecialStages special;
  separate_gathers(planner, scope, around, special);
  const StageGraph graph = read_stages(planner, special);
  const bool crosses = separate_crossings(planner, scope, special);
  const StageGraph parted = read_stages(planner, special);
  std::vector<TrafficEstimate> curve;
  if (graph.stages.empty() || !std::ranges::all_of(graph.stages, &Stage::is_regular)) return curve;
  double least = 0;
  for (const Value& value : graph.values) least += value.is_pinned ? value.bytes() : 0;
  Partitioner partitioner(graph, scope);
  Partitioner of_parted(parted, scope);
  around = std::clamp<int64_t>(around, 16, int64_t{1} << 40);
  for (int64_t capacity = std::max<int64_t>(around >> 5, 16); capacity <= around << 5;
       capacity *= 2) {
    double moved = planned_traffic(graph, partitioner, capacity);
    if (crosses) moved = std::min(moved, planned_traffic(parted, of_parted, capacity));
    if (!std::isfinite(moved)) continue;
    curve.push_back({capacity, moved});
    if (capacity > around && moved <= least) break;
  }
  return curve;
}

void schedule_for_scratchpad(const Planner& planner, const Target& target,
                             const std::string& scope) {
  const Schedule before = planner.schedule;
  try {
    scratchpad::fit_or_refuse(planner, target, scope);
  } catch (const Error&) {
    planner.schedule = before;
    throw;
  }
}

}  // namespace loopwright::automatic
