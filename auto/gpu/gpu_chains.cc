#include "auto/gpu/gpu_chains.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_fused_tiles.h"
#include "ir/instructions/intrinsic.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

/// With fewer queries than this, the heads that share keys share a tile.
constexpr int64_t kFewQueries = 64;
/// With no more queries or heads in a group, as in decoding, the keys may be shared out among
/// thread blocks.
constexpr int64_t kDecodedQueries = 32;
constexpr int64_t kMaxKeyParts = 64;
constexpr int64_t kMinKeysInPart = 128;
/// A cache whose length is symbolic is taken to be at least this long. An empty part costs little.
constexpr int64_t kLongCache = 4096;
/// The thread blocks for each multiprocessor that keep memory busy.
constexpr int64_t kStreamingBlocks = 4;
/// A thread block's sums must fit in registers. Wider values take several, which repeat the scores.
constexpr int64_t kMaxSumColumns = 256;

int64_t rounded_up(int64_t count, int64_t unit) { return pieces(count, unit) * unit; }
int64_t power_above(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

/// A chain whose last block has the axes (batch..., rows, columns, key), or no rows.
struct ArrangedChain {
  Chain chain;
  int64_t longest = 1;  ///< Of the axes that were joined into the rows.

  const Axis& key() const { return chain.last.axes.back(); }
  const Axis& columns() const { return chain.last.axes.end()[-2]; }
  int64_t rows() const { return chain.last.points(chain.rows); }
  /// A size that is only a hint may be larger in a call.
  int64_t keys() const {
    return key().is_constant() ? key().size : std::max(key().size, kLongCache);
  }
  int64_t tile_columns(int64_t unit) const {
    const bool fits = columns().is_constant() && columns().size <= kMaxSumColumns;
    return fits ? rounded_up(columns().size, unit) : kMaxSumColumns / 2;
  }
  int64_t blocks(const FusedPlan& plan) const {
    return std::min<int64_t>(chain.last.points(chain.batch), INT32_MAX) *
           std::min<int64_t>(pieces(rows(), plan.rows) * pieces(columns().size, plan.columns),
                             INT16_MAX);
  }
};

ArrangedChain arrange(const Gpu& gpu, const Chain& given) {
  const std::vector<Axis>& axes = given.last.axes;
  std::vector<size_t> batch = given.batch;
  std::vector<size_t> rows = given.rows;
  ArrangedChain arranged = {{.earlier = given.earlier, .depth = given.depth}};
  if (!rows.empty()) {
    const auto length = [&](size_t at) {
      return std::pair(!axes[at].is_constant(), axes[at].size);
    };
    const auto longest = std::ranges::max_element(rows, {}, length);
    arranged.longest = axes[*longest].size;
    // An iterator can be taken apart again only by constants, so a symbolic axis goes first.
    std::rotate(rows.begin(), longest, longest + 1);
    const auto apart = std::stable_partition(rows.begin() + 1, rows.end(), [&](size_t at) {
      return arranged.longest < kFewQueries && axes[at].is_constant();
    });
    batch.insert(batch.end(), apart, rows.end());
    rows.erase(apart, rows.end());
  }
  std::vector<Expr> layout;
  const auto add = [&](std::vector<size_t>& role, std::span<const size_t> joined) {
    if (joined.empty()) return;
    Expr position = axes[joined[0]].var;
    for (const size_t at : joined.subspan(1)) position = position * axes[at].extent + axes[at].var;
    role.push_back(layout.size());
    layout.push_back(position);
  };
  Chain& chain = arranged.chain;
  for (const size_t at : batch) add(chain.batch, {&at, 1});
  add(chain.rows, rows);
  add(chain.columns, given.columns);
  chain.key = layout.size();
  layout.emplace_back(axes[given.key].var);
  const auto is_same = [](const Expr& a, const Var& b) { return a.same_as(b); };
  if (!std::ranges::equal(layout, gpu.schedule.get(given.last.block).iters, is_same, {},
                          &BlockIter::var) ||
      !std::ranges::equal(layout, axes, is_same, {}, &Axis::var)) {
    remap_iterators(gpu.schedule, given.last.block, std::move(layout));
  }
  chain.last = gpu.classify(given.last.block);
  return arranged;
}

/// Where many tiles of rows fetch the keys and values, those should be plain copies, which can be
/// asynchronous. A block that narrows them, or that another kernel can end with, then stays
/// outside.
void leave_out_conversions(const Gpu& gpu, ArrangedChain& arranged) {
  Chain& chain = arranged.chain;
  if (arranged.rows() <= 2 * kFewQueries) return;
  const double operand_points =
      static_cast<double>(chain.last.points(chain.batch)) *
      static_cast<double>(std::max(arranged.rows(), arranged.key().size)) *
      static_cast<double>(std::max(chain.depth, arranged.columns().size));
  const auto is_member = [&](const BlockRef& block) {
    return std::ranges::any_of(chain.earlier, [&](const BlockRef& member) {
      return gpu.schedule.get(member).id == block.id();
    });
  };
  const auto converts = [&](const BlockRef& block) {
    const Pattern stage = gpu.classify(block);
    if (stage.kind == Kind::unknown || stage.reduces() ||
        static_cast<double>(stage.points()) > operand_points ||
        std::ranges::any_of(producers(gpu.schedule, block), is_member)) {
      return false;
    }
    return std::ranges::any_of(stage.inputs, [&](const Operand& input) {
      const bool narrows = size_of(input.buffer.dtype()) > size_of(stage.output().buffer.dtype());
      return narrows || (input.source == Operand::Source::temporary && stage.cost > 1);
    });
  };
  std::vector<BlockRef> kept = chain.earlier;
  std::erase_if(kept, converts);
  chain.earlier = std::move(kept);
}

/// The bytes of an element of the widest operand of the products.
int64_t operand_bytes(const Gpu& gpu, const Chain& chain) {
  int bytes = 1;
  for (const Operand& input : chain.last.inputs) {
    if (input.uses(chain.columns.front())) bytes = std::max(bytes, size_of(input.buffer.dtype()));
  }
  for (const BlockRef& block : chain.earlier) {
    const Pattern stage = gpu.classify(block);
    const bool gives_scores =
        stage.reduces() && stage.points() > chain.last.points() / chain.last.points(chain.columns);
    for (const Operand& input : stage.inputs) {
      if (gives_scores) bytes = std::max(bytes, size_of(input.buffer.dtype()));
    }
  }
  return bytes;
}

/// Whether the scores become weights with few registers: by no more than a scale, a mask that reads
/// nothing, and the softmax.
bool has_plain_weights(const Gpu& gpu, const Chain& chain) {
  int functions = 0;
  for (const BlockRef& block : chain.earlier) {
    const Pattern stage = gpu.classify(block);
    const auto is_given = [](const Operand& one) {
      return one.source != Operand::Source::temporary;
    };
    if (stage.points() != chain.last.points() / chain.last.points(chain.columns)) continue;
    if (std::ranges::any_of(stage.inputs, is_given)) return false;
    for (const Stmt& update : stage.updates) {
      walk_exprs(update, [&](const Expr& node) {
        functions += op_info(node.op()).group == OpClass::floating && node.op() != Op::exp &&
                     node.op() != Op::div && !node.is_pure();
      });
    }
  }
  return functions == 0;
}

void choose_key_parts(const Gpu& gpu, const ArrangedChain& arranged, FusedPlan& plan) {
  const int64_t blocks = arranged.blocks(plan);
  if (arranged.rows() > plan.rows || arranged.longest > kDecodedQueries) return;
  plan.parts = std::clamp<int64_t>(std::min(kStreamingBlocks * gpu.machine.multiprocessors / blocks,
                                            arranged.keys() / kMinKeysInPart),
                                   1, kMaxKeyParts);
}

FusedPlan plan_for_cores(const Gpu& gpu, const ArrangedChain& arranged) {
  constexpr int64_t kTile = 16, kBytes = 2, kGap = 8;
  FusedPlan plan = {.rows = std::clamp<int64_t>(power_above(arranged.rows()), kTile, 128),
                    .keys = std::clamp<int64_t>(power_above(arranged.keys()), kTile, 64),
                    .columns = arranged.tile_columns(kTile)};
  const int64_t depth = rounded_up(arranged.chain.depth, kTile);
  if (plan.rows == 128 && arranged.blocks(plan) < gpu.machine.multiprocessors) plan.rows = 64;
  if (plan.columns > 128 || (plan.rows == kTile && depth + plan.columns > 128))
    plan.keys = std::min<int64_t>(plan.keys, 32);
  // Two tiles of rows halve a warp's loads of keys and values, if their sums leave room.
  const int64_t warp_rows =
      plan.rows == 128 && plan.columns <= 64 && has_plain_weights(gpu, arranged.chain) ? 2 * kTile
                                                                                       : kTile;
  plan.holds_queries = warp_rows * depth <= 128 * kTile && plan.columns <= 128;
  const auto bytes = [&] {
    const int64_t queries = plan.rows * (depth + kGap) * kBytes;
    const int64_t slots = plan.stages * plan.keys * (depth + plan.columns + 2 * kGap) * kBytes;
    return plan.holds_queries ? std::max(queries, slots) : queries + slots;
  };
  for (int64_t* size : {&plan.keys, &plan.rows}) {
    while (*size > kTile && bytes() > gpu.machine.shared_bytes) *size /= 2;
  }
  if (bytes() > gpu.machine.shared_bytes)
    throw Error(ErrorCode::refused, "its operands do not fit in shared memory");
  plan.down = pieces(plan.rows, warp_rows);
  return plan;
}

/// One or two warpgroups. The queries stay in shared memory, beside the rings of keys and values.
FusedPlan plan_for_groups(const Gpu& gpu, const ArrangedChain& arranged) {
  constexpr int64_t kTile = 16, kGroupRows = 64, kBytes = 2, kOtherBytes = 4096;
  if (arranged.longest <= kDecodedQueries)
    throw Error(ErrorCode::refused, "it has too few queries for a warpgroup");
  FusedPlan plan = {.rows = 2 * kGroupRows,
                    .keys = std::clamp<int64_t>(power_above(arranged.keys()), kTile, 128),
                    .columns = arranged.tile_columns(kTile),
                    .has_groups = true};
  if (arranged.rows() <= kGroupRows || 2 * arranged.blocks(plan) <= gpu.machine.multiprocessors)
    plan.rows = kGroupRows;
  if (plan.columns > 128 || !has_plain_weights(gpu, arranged.chain))
    plan.keys = std::min<int64_t>(plan.keys, 64);
  const int64_t depth = rounded_up(arranged.chain.depth, kTile);
  const auto is_over = [&] {
    return (plan.rows * depth + plan.stages * plan.keys * (depth + plan.columns)) * kBytes +
               kOtherBytes >
           gpu.machine.shared_bytes;
  };
  while (plan.keys > kTile && is_over()) plan.keys /= 2;
  if (is_over()) throw Error(ErrorCode::refused, "its operands do not fit in shared memory");
  plan.down = plan.rows / kTile;
  return plan;
}

FusedPlan plan_for_threads(const Gpu& gpu, const ArrangedChain& arranged) {
  constexpr int64_t kSide = 16, kGap = 8, kOtherBytes = 4096;
  const int64_t depth = arranged.chain.depth;
  FusedPlan plan = {.rows = std::min<int64_t>(power_above(arranged.rows()), 4 * kSide)};
  const bool is_wide = plan.rows >= kSide;
  plan.across = is_wide ? kSide : kWarpThreads;
  plan.down = std::min<int64_t>(plan.rows, is_wide ? kSide : 4);
  plan.keys = is_wide && depth <= 64 && arranged.keys() > 32 ? 64 : 32;
  const int64_t run =
      std::min<int64_t>(4, power_above(pieces(arranged.columns().size, plan.across)));
  plan.columns = arranged.tile_columns(plan.across * run);
  const int64_t element = operand_bytes(gpu, arranged.chain);
  const auto is_over = [&] {
    const int64_t cached = plan.caches_depth ? depth + kGap : 0;
    return (plan.rows * cached + plan.stages * plan.keys * (cached + plan.columns + kGap)) *
                   element +
               plan.rows * (plan.keys + kGap) * std::max<int64_t>(element, 4) + kOtherBytes >
           gpu.machine.shared_bytes;
  };
  if (is_over()) plan.keys = plan.across;
  if (is_over()) plan.rows = plan.down;
  if (is_over()) plan.stages = 1;
  if (is_over()) plan.caches_depth = false;
  return plan;
}

/// Has the blocks that store the results compute the elementwise blocks that follow them.
void join_epilogues(const Gpu& gpu, const BlockRef& last) {
  Schedule& s = gpu.schedule;
  for (bool has_joined = true; std::exchange(has_joined, false);) {
    for (const Stmt& stage : children_of(require_path(s.function(), last)[1], StmtKind::block)) {
      const std::vector<BlockRef> readers = consumers(s, BlockRef(*stage.as<Block>()));
      if (readers.size() != 1) continue;
      const Pattern reader = gpu.classify(by_name(s, readers.front()));
      if (!is_unscheduled(reader) || reader.reduces() ||
          !try_step([&] { s.reverse_compute_inline(reader.block); })) {
        continue;
      }
      gpu.note(reader, "joining the kernel of block " + last.name());
      has_joined = true;
    }
  }
}

using Planning = FusedPlan (*)(const Gpu&, const ArrangedChain&);
using Mapping = void (*)(const Gpu&, const FusedPlan&, FusedTiles&);

void fuse_for_gpu(const Gpu& gpu, const Chain& given, Planning make_plan, Mapping map) {
  ArrangedChain arranged = arrange(gpu, given);
  leave_out_conversions(gpu, arranged);
  const Chain& chain = arranged.chain;
  FusedPlan plan = make_plan(gpu, arranged);
  choose_key_parts(gpu, arranged, plan);
  gpu.note(
      chain.last,
      fmt::format(
          "tiles of {} by {} weights on {} threads{}", plan.rows, plan.keys,
          plan.down * plan.across,
          plan.parts > 1 ? fmt::format(", in {} parts that are then merged", plan.parts) : ""));

  Value::List tile(chain.last.axes.size(), 1);
  if (!chain.rows.empty()) tile[chain.rows.front()] = plan.rows;
  tile[chain.columns.front()] = plan.columns;
  tile[chain.key] = plan.keys;
  Schedule& s = gpu.schedule;
  // The sums of tensor cores round in their own way, so the scale's rounding may move too.
  const Value loops =
      s.call("fuse_reductions", {chain.last.block, Value::list(chain.earlier), tile},
             {{"parts", plan.parts}, {"scale_later", map == fuse_on_tensor_cores}});
  join_epilogues(gpu, chain.last.block);
  // A result that only an epilogue read, as the maximum of a log-sum-exp, need not be stored.
  for (const BlockRef& block : chain.earlier) {
    const Path path = find_path(s.function(), block);
    if (!path.empty() && path[1].same_as(require_path(s.function(), chain.last.block)[1]))
      try_step([&] { s.compute_inline(block); });
  }
  FusedTiles tiles(gpu, plan, chain.last.block, loops.items<LoopRef>());
  map(gpu, plan, tiles);
}

}  // namespace

bool chain_on_tensor_cores(const Gpu& gpu, const Chain& chain) {
  const auto is_narrow = [](const Operand& input) {
    return size_of(input.buffer.dtype()) < size_of(f32) && input.buffer.dtype() != boolean;
  };
  bool has_narrow = std::ranges::any_of(chain.last.inputs, is_narrow);
  for (const BlockRef& block : chain.earlier)
    has_narrow = has_narrow || std::ranges::any_of(gpu.classify(block).inputs, is_narrow);
  const auto fuses = [&](const std::string& where, Planning make_plan) {
    return gpu.attempt(chain.last, "one pass with the reductions before it, on " + where, [&] {
      if (chain.rows.empty()) throw Error(ErrorCode::refused, "each key meets only one query");
      fuse_for_gpu(gpu, chain, make_plan, fuse_on_tensor_cores);
    });
  };
  const bool has_groups = intrinsic_for(IntrinsicKind::group_product, &gpu.machine) != nullptr;
  return has_narrow && ((has_groups && fuses("tensor cores of warpgroups", plan_for_groups)) ||
                        fuses("tensor cores", plan_for_cores));
}

bool chain_on_threads(const Gpu& gpu, const Chain& chain) {
  return gpu.attempt(chain.last, "one pass with the reductions before it",
                     [&] { fuse_for_gpu(gpu, chain, plan_for_threads, fuse_on_threads); });
}

}  // namespace loopwright::automatic
