// Attention goes first, while its stages are as the user wrote them. Scans and scatters may leave
// plain blocks, so they come next. Contractions follow, since they
// absorb the blocks before and after them. Rows are then fused from the last block backwards, which
// finds the longest chains. The rest is a kernel each.
//
// Whether threads can share a reduction, and whether shared memory suffices, is only decided in
// lowering. Where that refuses the result, each rule is tried again, and undone if it is the cause.

#include <algorithm>

#include "auto/analysis/graph.h"
#include "auto/analysis/normalize.h"
#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_chains.h"
#include "auto/gpu/gpu_matrices.h"
#include "ir/traverse.h"
#include "schedule/legality/lookup.h"
#include "transforms/pass.h"

namespace loopwright::automatic {
namespace {

/// What the passes that give loops to threads and buffers to the chip have against the function.
std::optional<Error> obstacle_to_mapping(const Function& function, const Target& target) {
  return refusal_of(
      [&] { Pipeline::lowering(target).stop_after("plan_on_chip").run(function, target); });
}

class KernelPlanner {
 public:
  using Rule = Callback<bool(const Gpu&, const Pattern&)>;

  KernelPlanner(const Planner& planner, const Target& target, bool checks_each)
      : gpu_{planner, *target.gpu_machine()}, target_(target), checks_each_(checks_each) {}

  void run() {
    separate_stages(gpu_);
    const std::vector<BlockId> in_chains = take_chains();
    normalize_for_gpu(gpu_);
    for_each_top_block(gpu_.schedule, [&](const BlockRef& block) {
      if (in_chains.empty() || !contains(in_chains, gpu_.schedule.get(block).id))
        take_irregular(gpu_.classify(block));
    });
    std::vector<BlockRef> tiled;
    for_each_free(Direction::forwards, [&](const Pattern& given) {
      const Pattern pattern = with_roles(given);
      if (pattern.contraction &&
          (apply(multiply_on_tensor_cores, pattern) || apply(tile_contraction, pattern))) {
        tiled.push_back(pattern.block);
      }
    });
    absorb_sums_of_parts(gpu_, tiled);
    for_each_free(Direction::forwards,
                  [&](const Pattern& one) { apply(join_vector_products, one); });
    for_each_free(Direction::backwards, [&](const Pattern& last) { apply(fuse_rows, last); });
    for_each_free(Direction::forwards, [&](const Pattern& pattern) {
      const bool is_taken = pattern.reduces() ? apply(fuse_rows, pattern) ||
                                                    apply(share_tuple_reduction, pattern) ||
                                                    apply(reduce_columns, pattern)
                            : pattern.kind == Kind::transpose
                                ? apply(tile_transpose, pattern)
                                : apply(widen_elementwise, pattern) ||
                                      apply(copy_in_turns, pattern) || apply(tile_stencil, pattern);
      if (!is_taken) gpu_.note(pattern, "a thread for each result");
    });
  }

 private:
  /// Visits each block that the rules so far have left.
  void for_each_free(Direction direction, Callback<void(const Pattern&)> visit) const {
    const auto if_free = [&](const BlockRef& block) {
      const Pattern pattern = gpu_.classify(block);
      if (is_unscheduled(pattern)) visit(pattern);
    };
    for_each_top_block(gpu_.schedule, if_free, direction);
  }

  /// Returns the blocks of the kernels that it makes.
  std::vector<BlockId> take_chains() const {
    std::vector<BlockId> taken;
    for (const Chain& chain : find_chains(gpu_)) {
      const auto applies = [&](bool (*rule)(const Gpu&, const Chain&)) {
        return apply([&](const Gpu& gpu, const Pattern&) { return rule(gpu, chain); }, chain.last);
      };
      const Body before = gpu_.schedule.function().body();
      if (!applies(chain_on_tensor_cores) && !applies(chain_on_threads)) continue;
      for (const Stmt& nest : gpu_.schedule.function().body()) {
        const For* loop = nest.as<For>();
        const auto is_it = [&](const Stmt& old) { return old.same_as(nest); };
        if (loop == nullptr || !is_block_axis(loop->thread) || std::ranges::any_of(before, is_it))
          continue;
        for (const Stmt& block : children_of(nest, StmtKind::block))
          taken.push_back(block.as<Block>()->id);
      }
    }
    return taken;
  }

  /// Scans, scatters, and reductions that are not plain stores.
  void take_irregular(const Pattern& pattern) const {
    const std::optional<Irregular> nest = as_irregular(gpu_, pattern.block);
    const auto rule = [&](const Gpu& gpu, const Pattern& same) {
      if (!nest) return !is_unscheduled(same) && share_tuple_reduction(gpu, same);
      return (nest->kind == Irregular::Kind::scan      ? share_scan
              : nest->kind == Irregular::Kind::updates ? update_atomically
                                                       : write_last_only)(gpu, same, *nest);
    };
    if (apply(rule, pattern) || is_unscheduled(pattern)) return;
    gpu_.note(pattern, "tiles and wide accesses",
              pattern.scatters ? "several of its points may write one element"
                               : "it is scheduled already, or is not stores in a nest of its own");
  }

  bool apply(Rule rule, const Pattern& pattern) const {
    if (!checks_each_) return rule(gpu_, pattern);
    if (is_lowered(rule, gpu_, pattern)) return true;
    if (!gpu_.machine.has_wgmma()) return false;
    // What lowering refuses of warpgroups, it may accept of warps.
    GpuMachine plain = gpu_.machine;
    plain.suffix = 0;
    return is_lowered(rule, {static_cast<const Planner&>(gpu_), plain}, pattern);
  }

  bool is_lowered(Rule rule, const Gpu& gpu, const Pattern& pattern) const {
    Schedule before = gpu_.schedule;
    const size_t noted = gpu_.explanation.size();
    const bool is_taken = rule(gpu, pattern);
    const std::optional<Error> obstacle =
        is_taken ? obstacle_to_mapping(gpu_.schedule.function(), target_) : std::nullopt;
    if (is_taken && !obstacle) return true;
    gpu_.schedule = std::move(before);
    for (AutoChoice& choice : std::span(gpu_.explanation).subspan(noted)) {
      if (obstacle && choice.obstacle.empty()) choice.obstacle = obstacle->message();
    }
    return false;
  }

  Gpu gpu_;
  const Target& target_;
  bool checks_each_;
};

}  // namespace

void schedule_for_gpu(const Planner& planner, const Target& target) {
  Schedule& schedule = planner.schedule;
  Schedule before = schedule;
  const size_t noted = planner.explanation.size();
  KernelPlanner(planner, target, false).run();
  if (!obstacle_to_mapping(schedule.function(), target) ||
      obstacle_to_mapping(before.function(), target)) {
    return;
  }
  schedule = std::move(before);
  planner.explanation.resize(noted);
  KernelPlanner(planner, target, true).run();
}

}  // namespace loopwright::automatic
