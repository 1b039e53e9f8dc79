// Steps that leave each block in a nest of its own, and decide which temporaries are never stored.

#include <algorithm>
#include <numeric>

#include "auto/analysis/graph.h"
#include "auto/analysis/normalize.h"
#include "auto/analysis/parts.h"
#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_rules.h"
#include "ir/instructions/intrinsic.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

/// A reduction of no more steps than this may be written out.
constexpr int64_t kMaxWrittenSteps = 16;
/// What the producer of an operand may cost, to be computed again at each fetch.
constexpr int kMaxFetchCost = 4;
/// The side of a thread block's tile, which is how many uses share one fetch.
constexpr int64_t kUsesPerFetch = 128;

void for_each_plain(const Gpu& gpu, void (*visit)(const Gpu&, const Pattern&)) {
  for_each_top_block(gpu.schedule, [&](const BlockRef& block) {
    const Pattern pattern = gpu.classify(block);
    if (is_unscheduled(pattern)) visit(gpu, pattern);
  });
}

bool is_short_reduction(const Pattern& pattern) {
  const std::vector<size_t> reduced = pattern.reduced_axes();
  return pattern.kind == Kind::reduction && pattern.has_init && pattern.outputs.size() == 1 &&
         pattern.points(reduced) <= kMaxWrittenSteps &&
         std::ranges::all_of(reduced, [&](size_t at) { return pattern.axes[at].is_constant(); });
}

void write_out_window(const Gpu& gpu, const Pattern& pattern) {
  const auto slides = [&](const Operand& input) { return pattern.slides(input); };
  if (!is_short_reduction(pattern) || std::ranges::none_of(pattern.inputs, slides)) return;
  gpu.attempt(pattern, "writing out its window",
              [&] { gpu.schedule.expand_reduction(pattern.block); });
}

/// Whether the block is in a nest that TMA computes, which must stay a plain copy.
bool is_copied_by_tma(const Gpu& gpu, const BlockRef& block) {
  return std::ranges::any_of(
      require_path(*around(gpu.schedule, block), block), [](const Stmt& stmt) {
        const For* loop = stmt.as<For>();
        return loop != nullptr && loop->marks.instruction == WarpInstruction::tma_load;
      });
}

/// A residual that several blocks read is better added once, as the product leaves its registers.
void inline_unless_epilogue(const Gpu& gpu, const Pattern& pattern) {
  const auto is_product = [&](const BlockRef& block) {
    return gpu.classify(block).contraction && consumers(gpu.schedule, block).size() == 1;
  };
  const auto is_tma = [&](const BlockRef& block) { return is_copied_by_tma(gpu, block); };
  if (intrinsic_for(IntrinsicKind::tile_fetch, &gpu.machine) != nullptr &&
      std::ranges::any_of(consumers(gpu.schedule, pattern.block), is_tma)) {
    return;
  }
  if (pattern.inputs.size() < 2 || pattern.reduces() ||
      consumers(gpu.schedule, pattern.block).size() < 2 ||
      std::ranges::none_of(producers(gpu.schedule, pattern.block), is_product)) {
    inline_if_cheap(gpu, pattern);
  }
}

/// Whether a contraction fetches the producer's value more cheaply than a copy of it.
bool is_worth_absorbing(const Pattern& producer, const Pattern& reader) {
  const Operand* source = largest_input(producer);
  const Operand& result = producer.output();
  const std::optional<size_t> along = producer.contiguous_axis(result);
  if (source == nullptr || !along || producer.kind == Kind::stencil) return false;
  const bool is_in_line = source->is_in_line(*along);
  // Wide accesses and asynchronous copies still serve one that only moves or pads.
  const bool is_padding = producer.inputs.size() == 1 && source->conditional;
  if (producer.cost == 0 || is_padding) return is_in_line || !reader.contraction->sliding;
  if (size_of(result.buffer.dtype()) >= size_of(f32) && producer.inputs.size() == 1 &&
      producer.cost <= kMaxFetchCost) {
    return is_in_line;
  }
  // A temporary may never have to leave the kernel that computes it.
  const auto is_temporary = [](const Operand& input) {
    return input.source == Operand::Source::temporary;
  };
  if (std::ranges::any_of(producer.inputs, is_temporary)) return false;
  const double bits = std::abs(source->paces[*along]) * bits_of(source->buffer.dtype());
  return bits < bits_of(result.buffer.dtype()) ||
         reader.reads_per_element(result.buffer) <= 2 * kUsesPerFetch;
}

/// Inlines the block if only contractions read it, and each `gains` by that.
void absorb_if(const Gpu& gpu, const Pattern& pattern,
               bool (*gains)(const Pattern& producer, const Pattern& reader)) {
  if (pattern.reduces() || pattern.outputs.size() != 1 ||
      !writes_temporaries(gpu.schedule, pattern)) {
    return;
  }
  const std::vector<BlockRef> readers = consumers(gpu.schedule, pattern.block);
  const auto can_absorb = [&](const BlockRef& block) {
    const Pattern reader = gpu.classify(block);
    return reader.contraction && is_unscheduled(reader) && gains(pattern, reader);
  };
  if (readers.empty() || !std::ranges::all_of(readers, can_absorb)) return;
  gpu.attempt(pattern, "computing it as block " + readers.front().name() + " fetches it",
              [&] { gpu.schedule.compute_inline(pattern.block); });
}

void absorb_operand(const Gpu& gpu, const Pattern& pattern) {
  absorb_if(gpu, pattern, is_worth_absorbing);
}

/// No kernel of a matrix times a vector can take a stencil such as a rotary embedding for its
/// epilogue. It joins the tiles that read it, if their other operand outweighs its repeated loads.
void absorb_small_stencil(const Gpu& gpu, const Pattern& pattern) {
  if (pattern.kind != Kind::stencil) return;
  absorb_if(gpu, pattern, [](const Pattern& producer, const Pattern& reader) {
    const Contraction& roles = *reader.contraction;
    const int64_t thin = std::min(reader.points(roles.m), reader.points(roles.n));
    return !roles.sliding && thin >= kMinTiledSide &&
           thin * std::ssize(producer.inputs) <= kUsesPerFetch / 4 &&
           reader.reads_per_element(producer.output().buffer) >= kUsesPerFetch;
  });
}

/// The spatial loops follow the output through memory, and then the others the largest input.
void order_loops(const Gpu& gpu, const Pattern& pattern) {
  const Operand* input = largest_input(pattern);
  std::vector<size_t> order(pattern.axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](size_t at) { return pattern.axes[at].extent.is_constant(1); });
  std::ranges::stable_sort(order, {}, [&](size_t at) {
    const bool reduces = pattern.axes[at].reduces;
    const Operand& followed = reduces && input != nullptr ? *input : pattern.output();
    return std::pair(reduces, -std::abs(followed.paces[at]));
  });
  if (std::ranges::is_sorted(order)) return;
  gpu.attempt(pattern, "ordering its loops as its buffers lie",
              [&] { gpu.schedule.reorder(pick(loops_of(gpu.schedule, pattern), order)); });
}

/// The block's only reader, if that reduces nothing and has no more points.
std::optional<Pattern> pointwise_reader(const Gpu& gpu, const Pattern& pattern) {
  const std::vector<BlockRef> readers = consumers(gpu.schedule, pattern.block);
  if (readers.size() != 1 || !writes_temporaries(gpu.schedule, pattern)) return std::nullopt;
  Pattern reader = gpu.classify(by_name(gpu.schedule, readers.front()));
  if (!is_unscheduled(reader) || reader.reduces() || reader.points() > pattern.points())
    return std::nullopt;
  return reader;
}

}  // namespace

void normalize_for_gpu(const Gpu& gpu) {
  for_each_plain(gpu, write_out_window);
  for_each_top_block(gpu.schedule, [&](const BlockRef& block) {
    inline_unless_epilogue(gpu, gpu.classify(block));
  });
  for_each_plain(gpu, absorb_operand);
  split_packed_axes(gpu);
  for_each_plain(gpu, absorb_small_stencil);
  for_each_plain(gpu, order_loops);
}

void absorb_sums_of_parts(const Gpu& gpu, std::span<const BlockRef> contractions) {
  for (const BlockRef& block : contractions) {
    Pattern stage = gpu.classify(block);
    if (!is_unscheduled(stage) || !is_short_reduction(stage)) continue;
    if (!gpu.attempt(stage, "writing out the sum of its parts",
                     [&] { gpu.schedule.expand_reduction(block); })) {
      continue;
    }
    stage = gpu.classify(block);
    while (std::optional<Pattern> reader = pointwise_reader(gpu, stage)) {
      if (!try_step([&] { gpu.schedule.compute_inline(stage.block); })) break;
      stage = gpu.classify(reader->block);
    }
  }
}

}  // namespace loopwright::automatic
