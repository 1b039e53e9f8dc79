// A step of decoding normalizes one short vector, and multiplies some matrices by it. Each such
// stage is over too soon to pay for a launch. So every thread block normalizes the vector again,
// into shared memory, and then its warps take some rows of each matrix.

#include <algorithm>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_matrices.h"
#include "ir/analysis/same_exprs.h"

namespace loopwright::automatic {
namespace {

constexpr int64_t kVectorWarps = kBlockThreads / kWarpThreads;
/// The points of a stage that each thread block may repeat.
constexpr int64_t kMaxRepeatedPoints = 8192;
constexpr size_t kMaxRepeatedStages = 8;
constexpr int64_t kBlocksPerProcessor = 4;

/// Whether threads can share the block's reduction, which runs along the rows of its matrix.
bool reads_along_rows(const Gpu& gpu, const Pattern& pattern) {
  const Operand* matrix = largest_input(pattern);
  const std::optional<size_t> axis = matrix ? pattern.contiguous_axis(*matrix) : std::nullopt;
  return axis && pattern.axes[*axis].reduces && pattern.outputs.size() == 1 &&
         threads_can_reduce(gpu.schedule, pattern);
}

bool can_be_repeated(const Gpu& gpu, const Pattern& pattern) {
  return is_unscheduled(pattern) && pattern.outputs.size() == 1 && !pattern.axes.empty() &&
         pattern.points() <= kMaxRepeatedPoints &&
         std::ranges::all_of(pattern.axes, &Axis::is_constant) &&
         writes_temporaries(gpu.schedule, pattern) &&
         (!pattern.reduces() || reads_along_rows(gpu, pattern));
}

/// `vector`, and then the short stages that feed nothing but those before them in the list.
std::vector<Pattern> stages_behind(const Gpu& gpu, const Pattern& vector) {
  const Schedule& s = gpu.schedule;
  std::vector<Pattern> stages = {vector};
  const auto is_stage = [&](const BlockRef& block) {
    return std::ranges::any_of(
        stages, [&](const Pattern& one) { return s.get(one.block).id == block.id(); });
  };
  for (size_t at = 0; at < stages.size() && stages.size() < kMaxRepeatedStages; ++at) {
    for (const BlockRef& block : producers(s, stages[at].block)) {
      if (is_stage(block) || !std::ranges::all_of(consumers(s, block), is_stage)) continue;
      const Pattern stage = gpu.classify(by_name(s, block));
      if (can_be_repeated(gpu, stage)) stages.push_back(stage);
    }
  }
  return stages;
}

class VectorKernel {
 public:
  VectorKernel(const Gpu& gpu, std::vector<Pattern> stages, std::vector<Pattern> products)
      : gpu_(gpu), s_(gpu.schedule), stages_(std::move(stages)), products_(std::move(products)) {}

  void run() {
    std::vector<std::optional<Epilogue>> epilogues;
    int64_t most_rows = 1;
    for (const Pattern& product : products_) {
      epilogues.push_back(epilogue_for(gpu_, product));
      most_rows = std::max(most_rows, product.points(product.spatial_axes()));
    }
    // A block has no more rows than a warp has threads, which then share its epilogue.
    const int64_t rounds =
        pieces(most_rows, kVectorWarps * kBlocksPerProcessor * gpu_.machine.multiprocessors);
    const int64_t blocks = pieces(most_rows, std::min(rounds * kVectorWarps, kWarpThreads));
    std::vector<LoopRef> block_loops;
    std::vector<std::array<LoopRef, 2>> own_loops;
    for (size_t at = 0; at < products_.size(); ++at) {
      const std::vector<LoopRef> loops = loops_of(s_, products_[at]);
      const LoopRef columns = fused(s_, pick(loops, products_[at].reduced_axes()));
      const auto [block, rows] = cut(fused(s_, pick(loops, products_[at].spatial_axes())), blocks,
                                     pair_distance(epilogues[at], products_[at]));
      block_loops.push_back(block);
      own_loops.push_back({rows, columns});
    }
    thread_block_ = block_loops.size() == 1 ? block_loops[0] : s_.merge(block_loops);
    for (size_t at = 0; at < products_.size(); ++at) {
      if (const int64_t distance = pair_distance(epilogues[at], products_[at]); distance > 0)
        follow_in_pairs(epilogues[at]->pattern, blocks, distance);
    }
    s_.bind(thread_block_, Thread::block_x);
    for (const Pattern& stage : stages_) repeat(stage);
    for (size_t at = 0; at < products_.size(); ++at) {
      if (epilogues[at] && can_follow(*epilogues[at], products_[at]))
        follow(epilogues[at]->pattern);
    }
    for (size_t at = 0; at < products_.size(); ++at) {
      s_.bind(s_.split(own_loops[at][0], kVectorWarps)[1], Thread::thread_y);
      deal(products_[at], own_loops[at][1], false);
      if (at > 0) gpu_.note(products_[at], joining());
    }
  }

 private:
  std::string joining() const { return "joining the kernel of block " + products_[0].block.name(); }

  /// How far apart the two rows are that the epilogue may mix, as RoPE does; 0 if it mixes none.
  static int64_t pair_distance(const std::optional<Epilogue>& epilogue, const Pattern& product) {
    const int64_t rows = product.points(product.spatial_axes());
    const bool mixes = epilogue && epilogue->columns > 1 && rows % epilogue->columns == 0 &&
                       epilogue->pattern.points() == rows;
    return mixes ? epilogue->columns / 2 : 0;
  }

  /// A loop over the thread blocks, and one over the rows of each, which has both of a pair.
  std::array<LoopRef, 2> cut(const LoopRef& rows, int64_t blocks, int64_t distance) {
    if (distance == 0) return s_.split(rows, {blocks, kRest});
    const auto [group, side, place] = s_.split(rows, {kRest, 2, distance});
    s_.reorder(place, side);
    const auto [block, pair] = s_.split(s_.fuse(group, place), {blocks, kRest});
    return {block, s_.fuse(pair, side)};
  }

  void follow_in_pairs(const Pattern& epilogue, int64_t blocks, int64_t distance) {
    gpu_.attempt(epilogue, joining(), [&] {
      const auto [block, rows] = cut(fused(s_, loops_of(s_, epilogue)), blocks, distance);
      s_.bind(rows, Thread::thread_x);
      thread_block_ = s_.merge({thread_block_, block});
    });
  }

  /// Gives pieces of a loop to the threads of a warp, or of the whole block.
  void deal(const Pattern& pattern, const LoopRef& loop, bool to_all_warps) {
    int64_t lanes = widest_lanes(pattern);
    while (s_.get(loop).range.extent.as_int().value_or(0) % lanes != 0) lanes /= 2;
    const auto [round, warp, thread, lane] =
        s_.split(loop, {kRest, to_all_warps ? kVectorWarps : 1, kWarpThreads, lanes});
    s_.reorder(warp, thread, round);
    if (to_all_warps) s_.bind(warp, Thread::thread_y);
    s_.bind(thread, Thread::thread_x);
    if (lanes > 1) s_.vectorize(lane);
  }

  void repeat(const Pattern& stage) {
    s_.compute_at(stage.block, thread_block_, true);
    s_.set_scope(stage.block, 0, "shared");
    const std::vector<BlockIter> iters = s_.get(stage.block).iters;
    const std::vector<LoopRef> loops = s_.get_loops(stage.block);
    std::vector<LoopRef> dealt;
    for (size_t at = 0; at < iters.size(); ++at) {
      if (!stage.reduces() || iters[at].kind == IterKind::reduce) dealt.push_back(loops[at + 1]);
    }
    if (dealt.empty()) throw Error(ErrorCode::refused, "a stage has no iterator to deal out");
    deal(stage, fused(s_, dealt), true);
    gpu_.note(stage, joining() + ", in each thread block");
  }

  /// Whether each thread block has all that its share of the epilogue reads.
  bool can_follow(const Epilogue& epilogue, const Pattern& product) const {
    const std::vector<Operand>& inputs = epilogue.pattern.inputs;
    const Operand& own = *std::ranges::find(inputs, product.output().buffer, &Operand::buffer);
    return epilogue.columns == 1 && std::ranges::all_of(inputs, [&](const Operand& input) {
             const auto writes_it = [&](const Pattern& one) {
               return one.output().buffer == input.buffer;
             };
             return std::ranges::none_of(products_, writes_it) ||
                    (same_exprs(input.indices, own.indices) &&
                     same_exprs(input.buffer.shape(), own.buffer.shape()));
           });
  }

  void follow(const Pattern& epilogue) {
    gpu_.attempt(epilogue, joining(), [&] {
      s_.bind(follow_in_block(s_, epilogue.block, thread_block_), Thread::thread_x);
    });
  }

  const Gpu& gpu_;
  Schedule& s_;
  std::vector<Pattern> stages_;
  std::vector<Pattern> products_;
  LoopRef thread_block_;
};

}  // namespace

bool join_vector_products(const Gpu& gpu, const Pattern& vector) {
  if (vector.reduces() || !can_be_repeated(gpu, vector)) return false;
  std::vector<Pattern> products;
  for (const BlockRef& block : consumers(gpu.schedule, vector.block)) {
    const Pattern& product = products.emplace_back(gpu.classify(by_name(gpu.schedule, block)));
    if (!is_unscheduled(product) || !reads_along_rows(gpu, product) ||
        !std::ranges::all_of(product.axes, &Axis::is_constant) ||
        product.reads_per_element(vector.output().buffer) < kVectorWarps) {
      return false;
    }
  }
  if (products.empty()) return false;
  const std::vector<Pattern> stages = stages_behind(gpu, vector);
  // An activation is computed once if it follows the product before it.
  const auto is_free_reduction = [&](const BlockRef& block) {
    const Pattern producer = gpu.classify(block);
    return is_unscheduled(producer) && producer.reduces();
  };
  return (std::ranges::any_of(stages, &Pattern::reduces) ||
          std::ranges::none_of(producers(gpu.schedule, vector.block), is_free_reduction)) &&
         gpu.attempt(products.front(), "a warp for each row, with the vector in shared memory",
                     [&] { VectorKernel(gpu, stages, products).run(); });
}

}  // namespace loopwright::automatic
