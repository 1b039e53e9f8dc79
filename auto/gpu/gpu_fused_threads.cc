// The threads along threadIdx.y share out the rows, and those along threadIdx.x the keys of the
// scores and the columns of the sums. A thread keeps its scores and sums in registers. The weights,
// which all the threads of a row need, are shared, as are the values of the rows.

#include <algorithm>
#include <numeric>

#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_fused_tiles.h"
#include "auto/gpu/gpu_matrices.h"

namespace loopwright::automatic {
namespace {

/// The float32 values in the widest access.
constexpr int64_t kRunOfSums = GpuMachine::kWidestAccess / 4;

/// Adds the largest subexpressions that read memory, and all of whose reads are `wanted`.
void add_operands(const Pattern& product, const Expr& value, const std::vector<int64_t>& position,
                  Callback<bool(const Part&)> wanted, std::vector<Part>& found) {
  const Part whole = part_at(product, value, position);
  const auto is_wanted = [&](const Operand* input) {
    const Part read = part_at(product, input->buffer.load(input->indices), {});
    return read.axes.none() || wanted(read);
  };
  const bool widens = value.op() == Op::cast && is_float(value.operand(0).dtype()) &&
                      !is_storage(value.operand(0).dtype()) &&
                      size_of(value.operand(0).dtype()) < size_of(value.dtype());
  const bool is_choice = value.op() == Op::if_then_else;
  if (!widens && !whole.inputs.empty() && wanted(whole) && !uses(value, product.output().buffer) &&
      (is_choice || value.op() == Op::load || std::ranges::all_of(whole.inputs, is_wanted))) {
    const auto is_it = [&](const Part& other) { return identical(other.value, value); };
    if (std::ranges::none_of(found, is_it)) found.push_back(whole);
    return;
  }
  if (is_choice || value.op() == Op::load || op_info(value.op()).group == OpClass::logical) return;
  for (size_t at = 0; at < value.operands().size(); ++at) {
    std::vector<int64_t> below = position;
    below.push_back(static_cast<int64_t>(at));
    add_operands(product, value.operand(at), below, wanted, found);
  }
}

class FusedThreadRule {
 public:
  FusedThreadRule(const Gpu& gpu, const FusedPlan& plan, FusedTiles& tiles)
      : gpu_(gpu),
        s_(gpu.schedule),
        plan_(plan),
        tiles_(tiles),
        run_(std::gcd(kRunOfSums, plan.columns / plan.across)) {}

  void apply() {
    for (const BlockRef& product : tiles_.sums) sum_values(product);
    for (const BlockRef& product : tiles_.scores) give_scores(product);
    for (const BlockRef& stage : tiles_.stages) place(stage);
    tiles_.finish();
  }

 private:
  using Wanted = Callback<bool(const Pattern&, const Part&)>;

  /// Returns the caches.
  std::vector<Buffer> fetch(const BlockRef& block, const LoopRef& loop, Wanted wanted) {
    const Pattern product = gpu_.classify(block);
    std::vector<Part> operands;
    add_operands(
        product, product.updates.front().as<Store>()->value, {0},
        [&](const Part& part) { return part.axes.any() && wanted(product, part); }, operands);
    std::vector<Buffer> caches;
    for (const Part& operand : operands)
      caches.push_back(output_of(s_, tiles_.fetch(product, operand, loop, {})));
    return caches;
  }

  /// Has each thread read what an iteration of `loop` needs of a shared buffer, in wide accesses.
  void load(const BlockRef& product, const Buffer& shared, const LoopRef& loop) {
    const BlockRef copy = s_.cache_read(product, shared.name(), "local", {product});
    s_.compute_at(copy, loop, true);
    const std::vector<LoopRef> loops = s_.get_loops(copy);
    if (shared.rank() == 2) s_.unroll(loops.end()[-2]);
    s_.vectorize(loops.back());
  }

  /// The loops of a stage: those over the threads, and then those over what each holds.
  struct Threads {
    std::vector<LoopRef> bound, own;
  };

  Threads share_out(const StageLoops& loops, bool by_columns) {
    Threads threads;
    if (loops.rows) {
      const auto [down, row] = s_.split(*loops.rows, {plan_.down, kRest});
      threads = {{down}, {row}};
    }
    if (by_columns) {
      const auto [turn, across, run] = s_.split(*loops.columns, {kRest, plan_.across, run_});
      threads.bound.push_back(across);
      threads.own.insert(threads.own.end(), {turn, run});
    } else {
      const auto [turn, across] = s_.split(*loops.keys, plan_.across);
      threads.bound.push_back(across);
      threads.own.push_back(turn);
    }
    return threads;
  }

  /// Leaves the loops in that order.
  void bind(const Threads& threads, const std::vector<LoopRef>& inner) {
    std::vector<LoopRef> order = threads.bound;
    order.insert(order.end(), inner.begin(), inner.end());
    s_.reorder(order);
    if (threads.bound.size() > 1) s_.bind(threads.bound.front(), Thread::thread_y);
    s_.bind(threads.bound.back(), Thread::thread_x);
    for (const LoopRef& loop : threads.own) s_.unroll(loop);
  }

  /// The loops that a thread holds, with that of its turns across first.
  std::vector<LoopRef> across_first(const Threads& threads) const {
    std::vector<LoopRef> own = threads.own;
    if (plan_.rows > 1) std::swap(own[0], own[1]);
    return own;
  }

  void sum_values(const BlockRef& block) {
    const Pattern product = gpu_.classify(block);
    const size_t columns = product.axes.size() - 2;
    for (const Operand& input : product.inputs) {
      if (!input.uses(columns) && input.source == Operand::Source::temporary)
        weights_.push_back(input.buffer.name());
    }
    const std::vector<Buffer> values =
        fetch(block, tiles_.key_loop, [&](const Pattern& stage, const Part& part) {
          return part.axes[columns] && !tiles_.uses_rows(stage, part);
        });
    s_.set_scope(block, 0, "local");
    const StageLoops loops = tiles_.loops_of(block);
    const Threads threads = share_out(loops, true);
    const auto [turn, step] = s_.split(*loops.keys, kRunOfSums);
    std::vector<LoopRef> inner = across_first(threads);
    inner.insert(inner.begin(), {turn, step});
    bind(threads, inner);
    s_.unroll(step);
    for (const Buffer& cache : values) load(block, cache, inner[2]);
  }

  void give_scores(const BlockRef& block) {
    const std::vector<Axis> axes = gpu_.classify(block).axes;
    std::vector<Buffer> keys, queries;
    if (plan_.caches_depth && std::ranges::all_of(axes, &Axis::is_constant)) {
      keys = fetch(block, tiles_.key_loop, [&](const Pattern& stage, const Part& part) {
        return tiles_.uses_keys(stage, part) && !tiles_.uses_rows(stage, part);
      });
      queries = fetch(block, tiles_.block_loop, [&](const Pattern& stage, const Part& part) {
        return !tiles_.uses_keys(stage, part);
      });
    }
    set_scope(block);
    const StageLoops loops = tiles_.loops_of(block);
    const Threads threads = share_out(loops, false);
    const int bytes = size_of(keys.empty() ? f32 : keys.front().dtype());
    const auto [turn, step] = s_.split(loops.others.back(), GpuMachine::kWidestAccess / bytes);
    std::vector<LoopRef> inner = loops.others;
    inner.back() = turn;
    const std::vector<LoopRef> own = across_first(threads);
    inner.insert(inner.end(), own.begin(), own.end());
    inner.push_back(step);
    bind(threads, inner);
    s_.unroll(step);
    for (const Buffer& cache : queries) load(block, cache, turn);
    for (const Buffer& cache : keys) load(block, cache, own.front());
    s_.decompose_reduction(block, inner.front());
  }

  void set_scope(const BlockRef& stage) {
    const Buffer buffer = output_of(s_, stage);
    if (buffer.scope().kind() != Scope::Kind::global || !tiles_.is_private(stage)) return;
    const bool is_shared =
        buffer.rank() < (plan_.rows > 1 ? 2 : 1) || std::ranges::count(weights_, buffer.name()) > 0;
    s_.set_scope(stage, 0, is_shared ? "shared" : "local");
    if (is_shared) tiles_.pad_rows(stage);
  }

  void place(const BlockRef& stage) {
    const StageLoops loops = tiles_.loops_of(stage);
    if (loops.folds_rows) return tiles_.spread(tiles_.fold_rows(stage));
    if ((!loops.keys && !loops.columns) || (plan_.rows > 1 && !loops.rows))
      return tiles_.spread(stage);
    set_scope(stage);
    const Threads threads = share_out(loops, !loops.keys);
    bind(threads, threads.own);
    if (!loops.keys && run_ > 1 && output_of(s_, stage).scope().kind() == Scope::Kind::global)
      s_.vectorize(threads.own.back());
  }

  const Gpu& gpu_;
  Schedule& s_;
  const FusedPlan& plan_;
  FusedTiles& tiles_;
  int64_t run_;                       ///< How many neighbouring columns a thread has.
  std::vector<std::string> weights_;  ///< The buffers that the sums read along the keys.
};

}  // namespace

void fuse_on_threads(const Gpu& gpu, const FusedPlan& plan, FusedTiles& tiles) {
  FusedThreadRule(gpu, plan, tiles).apply();
}

}  // namespace loopwright::automatic
