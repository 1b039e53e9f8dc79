// The tile of a chain. With many rows, the vectors run along them: the reductions over keys then
// stay within lanes, and keys and values are read as they lie, a number at a time. With few rows,
// as in decoding, the vectors run along the operands, and the work is to stream those.

#include "auto/cpu/cpu_chains.h"

#include <fmt/core.h>

#include <algorithm>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"

namespace loopwright::automatic {
namespace {

/// The weights of a tile this large take half the L1 cache.
constexpr int64_t kChainSide = 64;
/// Under a mask, tiles halve while the keys fill fewer than this many, as the edge wastes a share.
constexpr int64_t kMinMaskedTiles = 16;
constexpr int64_t kMinChainSide = 32;
constexpr int64_t kStreamedKeys = 256;
/// Keys and values that would fill more L2 caches than this are copied, for twice the rows.
constexpr int64_t kStreamedCaches = 8;
/// With fewer tasks than this for each thread, the keys are shared out too.
constexpr int64_t kChainTasks = 4;
constexpr int64_t kMinKeysInPart = 256;

/// A multiple of `unit`, near `wanted`, that cuts the axis evenly.
int64_t even_tile(const Axis& axis, int64_t wanted, int64_t unit) {
  if (!axis.is_constant() && axis.size >= wanted) return wanted;
  const int64_t count = std::max<int64_t>(1, (axis.size + wanted / 2) / wanted);
  return ceil_div(ceil_div(axis.size, count), unit) * unit;
}

std::optional<size_t> longest_rows(const Chain& chain) {
  std::optional<size_t> longest;
  for (const size_t axis : chain.rows) {
    const int64_t size = chain.last.axes[axis].size;
    if (size > 1 && (!longest || size >= chain.last.axes[*longest].size)) longest = axis;
  }
  return longest;
}

class ChainTiler {
 public:
  ChainTiler(const Cpu& cpu, const Chain& chain) : cpu_(cpu), s_(cpu.schedule), chain_(chain) {}

  void run() {
    const std::optional<size_t> longest = longest_rows(chain_);
    const int64_t size = longest ? axes()[*longest].size : 1;
    if (size < kChainSide && size < chain_.last.points(chain_.rows))
      try_step([&] { chain_ = join_rows(cpu_, chain_); });
    choose_tile();
    std::vector<int64_t> counts;
    for (const size_t axis : chain_.last.spatial_axes()) {
      if (tile_[axis].number)
        counts.push_back(ceil_div(axes()[axis].size, tile_[axis].number->value()));
    }
    const int64_t parts = parts_for(counts);
    const std::optional<Pattern> epilogue = epilogue_of(s_, chain_.last, cpu_.hints);
    const FusedChain fused = fuse_chain(cpu_, chain_, tile_, parts);
    cpu_.note(chain_.last,
              fmt::format("tiles of {} x {} weights, with vectors along {}{}", rows_, keys_,
                          vectors_.strip > 0 ? "the rows" : "the operands",
                          parts > 1 ? fmt::format(", in {} parts that are merged", parts) : ""));
    if (epilogue && std::ranges::count_if(fused.stages, &ChainStage::is_result) == 1) {
      cpu_.attempt(*epilogue, "applying it to each tile of block " + chain_.last.block.name(),
                   [&] { s_.reverse_compute_inline(by_name(s_, epilogue->block)); });
    }
    schedule_stages(cpu_, fused, vectors_);

    std::vector<SizedLoop> outer;
    for (const LoopRef& loop : fused.outer) outer.push_back({loop, counts[outer.size()]});
    if (fused.part) outer.push_back({*fused.part, parts});
    spread_over_threads(cpu_, outer, work());
  }

 private:
  const std::vector<Axis>& axes() const { return chain_.last.axes; }

  /// A register tile takes far fewer instructions than it has steps.
  int64_t work() const {
    const double columns = real(chain_.last.points(chain_.columns));
    const double steps = real(chain_.last.points()) * (1 + real(chain_.depth) / columns);
    return static_cast<int64_t>(std::min(steps / (vectors_.strip > 0 ? 8 : 2), 1e12));
  }

  void choose_tile() {
    const int bytes = std::max(size_of(chain_.last.output().buffer.dtype()), size_of(f32));
    const int64_t lanes = std::max(1, cpu_.machine.vector_bytes / bytes);
    vectors_ = {lanes, longest_rows(chain_)};
    tile_.assign(axes().size(), 1);
    for (const size_t axis : chain_.columns) tile_[axis] = kRest;
    // The threads and the packs need a loop around the tile.
    if (chain_.batch.empty() && chain_.rows.empty())
      tile_[chain_.columns.front()] = axes()[chain_.columns.front()].size;

    const Axis& key = axes()[chain_.key];
    rows_ = vectors_.row ? axes()[*vectors_.row].size : 1;
    if (rows_ < std::max<int64_t>(lanes, 2)) {
      if (vectors_.row) tile_[*vectors_.row] = rows_;
      keys_ = even_tile(key, chain_.is_masked ? kChainSide : kStreamedKeys, lanes);
    } else {
      const bool is_short = chain_.is_masked && key.size < kMinMaskedTiles * kChainSide;
      const int64_t side = is_short ? kMinChainSide : kChainSide;
      const int64_t count = std::min<int64_t>(
          {cpu_.machine.vector_registers / 8, ceil_div(rows_, lanes), side / lanes});
      const int64_t strip = vectors_.strip = lanes * std::max<int64_t>(count, 1);
      const int64_t numbers = chain_.depth + chain_.last.points(chain_.columns);
      vectors_.streams = key.size > kStreamedCaches * cpu_.machine.l2_bytes / (bytes * numbers);
      const int64_t strips = ceil_div(vectors_.streams ? 2 * side : side, strip);
      rows_ = even_tile(axes()[*vectors_.row], strips * strip, strip);
      tile_[*vectors_.row] = choose(s_, rows_, {strip, strip * 2, strip * 4, strip * 8});
      keys_ = even_tile(key, side, 4);
    }
    tile_[chain_.key] = choose(s_, keys_, {32, 64, 128, 256});
  }

  int64_t parts_for(const std::vector<int64_t>& counts) const {
    const int64_t threads = cpu_.machine.threads;
    int64_t parts = threads > 1 ? kChainTasks * threads : 1;
    for (const int64_t count : counts) parts = ceil_div(parts, count);
    return std::clamp<int64_t>(axes()[chain_.key].size / std::max(keys_, kMinKeysInPart), 1, parts);
  }

  const Cpu& cpu_;
  Schedule& s_;
  Chain chain_;
  ChainVectors vectors_;
  std::vector<Factor> tile_;
  int64_t rows_ = 1;
  int64_t keys_ = 1;
};

}  // namespace

void fuse_chains(const Cpu& cpu) {
  for (const Chain& chain : find_chains(cpu)) {
    cpu.attempt(chain.last, "one pass with the reductions before it",
                [&] { ChainTiler(cpu, chain).run(); });
  }
}

}  // namespace loopwright::automatic
