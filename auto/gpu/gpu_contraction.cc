// A contraction becomes out[batch, m, n] += lhs[batch, k, m] * rhs[batch, k, n] over caches that
// are padded with zeros, so that the main loop has no guard. The copies into and out of the caches
// hold all that is particular to it: layouts, windows, padding and the epilogue.
//
// A warp is 4 x 8 threads, and each thread owns up to 2 x 2 squares of 4 x 4 results. For each k it
// reads one wide piece of shared memory for each side of a square. The threads of a warp read
// adjacent pieces or the same one, so no bank conflicts.

#include <algorithm>
#include <numeric>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_rules.h"

namespace loopwright::automatic {
namespace {

constexpr int64_t kSquare = 4;
constexpr int64_t kWarpRows = 4;
constexpr int64_t kWarpColumns = 8;
/// The elements along k that adjacent threads fetch: a whole sector of float32.
constexpr int64_t kRun = 8;
constexpr int64_t kDeep = 32;
constexpr int64_t kMaxDepth = 36;
constexpr int64_t kBanks = 32;
constexpr int kStages = 2;
/// With fewer rows or columns, too little is reused to pay for tiles.
constexpr int64_t kMinSide = 4;
/// A part of a split sum is at least this long.
constexpr int64_t kMinPart = 256;
constexpr int64_t kMaxParts = 64;
/// What the producer of an operand may cost, to be computed again at each fetch.
constexpr int kMaxFetchCost = 4;

/// How a block's tile is cut along m or n.
struct Side {
  int64_t warps;
  int64_t squares;
  int64_t threads;

  int64_t extent() const { return warps * squares * threads * kSquare; }
};

struct Tiling {
  Side m = {4, 2, kWarpRows};
  Side n = {2, 2, kWarpColumns};
  int64_t depth = 2 * kRun;
};

/// The number of points of each role.
struct Problem {
  explicit Problem(const Pattern& pattern)
      : batch(pattern.points(pattern.contraction->batch)),
        m(pattern.points(pattern.contraction->m)),
        n(pattern.points(pattern.contraction->n)),
        k(pattern.points(pattern.contraction->k)) {}

  /// A double, which cannot overflow.
  double blocks(const Tiling& tiling) const {
    return static_cast<double>(batch) * static_cast<double>(pieces(m, tiling.m.extent())) *
           static_cast<double>(pieces(n, tiling.n.extent()));
  }

  int64_t batch, m, n, k;
};

void shrink_to(Side& side, int64_t size) {
  while (side.extent() >= 2 * size && side.warps * side.squares > 1) {
    (side.warps > 1 ? side.warps : side.squares) /= 2;
  }
}

int64_t shared_bytes(const Contraction& roles, const Tiling& tiling) {
  const auto row = [](const Side& side, const Operand& operand) {
    return (std::max(side.extent(), kBanks) + kSquare) * size_of(operand.buffer.dtype());
  };
  return kStages * tiling.depth * (row(tiling.m, roles.lhs) + row(tiling.n, roles.rhs));
}

/// A fetch through a window works out its place from k, which a deeper tile pays for less often. If
/// the tile holds whole windows, the places are the same in every tile.
int64_t depth_for_windows(const Pattern& pattern) {
  const int64_t taps = pattern.points(std::span(pattern.contraction->k).subspan(1));
  const int64_t whole = taps > kMaxDepth ? kDeep : std::lcm(taps, kSquare);
  return whole > kMaxDepth ? kDeep : kMaxDepth / whole * whole;
}

/// The largest tile that the sizes fill, halved up to twice if processors would be idle.
Tiling choose_tiling(const Pattern& pattern, const GpuMachine& machine) {
  const Problem problem(pattern);
  Tiling tiling;
  if (size_of(pattern.output().buffer.dtype()) > 4) tiling.m.squares = 1;  // For the registers.
  if (problem.k <= kRun) tiling.depth = kRun;
  shrink_to(tiling.m, problem.m);
  shrink_to(tiling.n, problem.n);
  const auto is_few = [&] { return problem.blocks(tiling) < machine.multiprocessors; };
  if (is_few() && tiling.m.warps > 2) tiling.m.warps /= 2;
  if (is_few() && tiling.n.warps > 1) tiling.n.warps /= 2;
  if (!pattern.contraction->sliding || pattern.contraction->k.size() == 1) return tiling;
  Tiling deep = tiling;
  deep.depth = depth_for_windows(pattern);
  const bool leaves_room = 2 * shared_bytes(*pattern.contraction, deep) <= machine.shared_bytes;
  return leaves_room && problem.k >= 4 * deep.depth ? deep : tiling;
}

/// Into how many equal parts the first reduced axis is cut, so that each processor gets a block.
int64_t choose_parts(const Pattern& pattern, const Tiling& tiling, const GpuMachine& machine) {
  const Problem problem(pattern);
  const Axis& axis = pattern.axes[pattern.contraction->k.front()];
  if (!axis.is_constant() || size_of(pattern.output().buffer.dtype()) < 4) return 1;
  int64_t parts = 1;
  while (parts < kMaxParts && axis.size % (2 * parts) == 0 && problem.k >= 2 * parts * kMinPart &&
         problem.blocks(tiling) * static_cast<double>(2 * parts) <= machine.multiprocessors) {
    parts *= 2;
  }
  return parts;
}

/// Leaves the block with the iterators (batch, m, n, k), or (m, n, k) if it has no batch.
void fuse_roles(Schedule& schedule, const Pattern& pattern) {
  const Contraction& roles = *pattern.contraction;
  std::vector<Var> iterators;
  for (const BlockIter& iter : schedule.get(pattern.block).iters) iterators.push_back(iter.var);
  std::vector<Expr> layout;
  for (const std::vector<size_t>* role : {&roles.batch, &roles.m, &roles.n, &roles.k}) {
    Expr position;
    for (const size_t at : *role) {
      const Axis& axis = pattern.axes[at];
      position = position.defined() ? position * axis.extent + axis.var : Expr(axis.var);
    }
    if (position.defined()) layout.push_back(position);
  }
  const auto same = [](const Expr& a, const Var& b) { return a.same_as(b); };
  const auto in_order = [](const Axis& a, const Var& b) { return a.var.same_as(b); };
  if (!std::equal(layout.begin(), layout.end(), iterators.begin(), iterators.end(), same) ||
      !std::equal(pattern.axes.begin(), pattern.axes.end(), iterators.begin(), iterators.end(),
                  in_order)) {
    schedule.transform_block_layout(pattern.block, IndexMap(iterators, layout));
  }
}

/// How an operand lies in global memory.
struct Source {
  bool along_k = false;  ///< It is contiguous along k, so its fetch transposes.
  bool wide = false;     ///< Aligned pieces of it can be contiguous.
};

Source source_of(const Pattern& pattern, const Operand& operand, std::span<const size_t> side) {
  const std::vector<size_t>& k = pattern.contraction->k;
  // Whether the last axes of a role are contiguous over a multiple of a piece.
  const auto has_pieces = [&](std::span<const size_t> role) {
    int64_t run = 1;
    for (auto at = role.rbegin(); at != role.rend(); ++at) {
      const Axis& axis = pattern.axes[*at];
      if (axis.size > 1 && operand.strides[*at] != run) return false;
      run *= axis.size;
      if (!axis.is_constant() || run % kSquare == 0) return true;
    }
    return false;
  };
  const auto contiguous = std::count(operand.strides.begin(), operand.strides.end(), 1);
  const std::optional<size_t> axis = pattern.contiguous_axis(operand);
  const bool along_k = axis && pattern.axes[*axis].reduces;
  // A window that slides along the contiguous axis starts anywhere.
  const bool slides = pattern.contraction->sliding && !along_k && contiguous > 1;
  return {along_k, !slides && has_pieces(along_k ? std::span(k) : side)};
}

class ContractionTiler {
 public:
  ContractionTiler(Schedule& schedule, const Pattern& pattern, const Tiling& tiling,
                   const Sizes& hints)
      : s_(schedule),
        pattern_(pattern),
        roles_(*pattern.contraction),
        block_(pattern.block),
        tiling_(tiling),
        hints_(hints) {}

  void run() {
    const std::optional<Pattern> epilogue = epilogue_of(s_, pattern_, hints_);
    fuse_roles(s_, pattern_);
    make_caches();
    if (epilogue) try_step([&] { s_.reverse_compute_inline(by_name(s_, epilogue->block)); });
    tile_loops();
    fetch(lhs_, source_of(pattern_, roles_.lhs, roles_.m));
    fetch(rhs_, source_of(pattern_, roles_.rhs, roles_.n));
    s_.unroll(step_);
    s_.decompose_reduction(block_, tile_);
    try_step([&] { s_.software_pipeline(tile_, kStages); });
  }

 private:
  bool is_batched() const { return !roles_.batch.empty(); }

  /// The map from the block's iterators to the batch and two of "mnk".
  IndexMap layout(std::string_view roles) const {
    std::vector<Var> inputs;
    for (const char role : std::string_view(is_batched() ? "bmnk" : "mnk")) {
      inputs.emplace_back(std::string(1, role));
    }
    std::vector<Expr> outputs;
    if (is_batched()) outputs.push_back(inputs[0]);
    for (const char role : roles) {
      outputs.push_back(inputs[inputs.size() - 3 + std::string_view("mnk").find(role)]);
    }
    return {inputs, outputs};
  }

  void make_caches() {
    lhs_ = s_.reindex_cache_read(block_, roles_.lhs.buffer.name(), "global", layout("km"));
    rhs_ = s_.reindex_cache_read(block_, roles_.rhs.buffer.name(), "global", layout("kn"));
    store_ = s_.reindex_cache_write(block_, 0, "global", layout("mn"));
    std::vector<int64_t> padding = {tiling_.m.extent(), tiling_.n.extent(), tiling_.depth};
    if (is_batched()) padding.insert(padding.begin(), 1);
    s_.pad_einsum(block_, padding);

    for (BlockRef* copy : {&lhs_, &rhs_}) {
      absorb_producers(*copy);
      const BlockRef reader = s_.get_consumers(*copy).front();
      if (s_.get(reader).id != s_.get(block_).id) {
        s_.compute_inline(std::exchange(*copy, reader));
      } else {
        // It needs no padding. Its iterators get the order of the cache, as a padding block's have.
        s_.reorder_block_iter_var(*copy, is_batched() ? std::vector{0, 2, 1} : std::vector{1, 0});
      }
      s_.set_scope(*copy, 0, "shared");
    }
    const BlockRef reader = s_.get_consumers(block_).front();
    if (reader != store_) s_.reverse_compute_inline(std::exchange(store_, reader));
    s_.set_scope(block_, 0, "local");
  }

  /// Padding and casts happen as the operand is fetched.
  void absorb_producers(const BlockRef& copy) {
    for (const BlockRef& block : producers(s_, copy)) {
      const Pattern producer = classify(s_, block, hints_);
      if (!is_unscheduled(producer) || producer.kind != Kind::elementwise ||
          producer.inputs.size() != 1 || consumers(s_, block).size() != 1) {
        continue;
      }
      if (producer.cost <= kMaxFetchCost || producer.inputs[0].conditional) {
        try_step([&] { s_.compute_inline(by_name(s_, block)); });
      }
    }
  }

  std::array<LoopRef, 5> split(const LoopRef& loop, const Side& side, Factor& warps) {
    warps = choose(s_, side.warps, {1, 2, 4});
    return s_.split(loop, {kRest, warps, choose(s_, side.squares, {1, 2}), side.threads, kSquare});
  }

  void tile_loops() {
    const std::vector<LoopRef> loops = s_.get_loops(block_);
    const auto [m_block, m_warp, m_square, m_thread, m_own] =
        split(loops.end()[-3], tiling_.m, m_warps_);
    const auto [n_block, n_warp, n_square, n_thread, n_own] =
        split(loops.end()[-2], tiling_.n, n_warps_);
    const auto [tile, step] =
        s_.split(loops.back(), choose(s_, tiling_.depth, {kRun, 2 * kRun, kDeep}));
    s_.reorder(m_block, n_block, m_square, n_square, m_warp, n_warp, m_thread, n_thread, tile, step,
               m_own, n_own);
    tile_ = tile;
    step_ = step;
    use_registers(n_thread);  // Before the fuse, while its indices have no division.
    if (is_batched()) s_.bind(loops.front(), Thread::block_z);
    s_.bind(m_block, Thread::block_y);
    s_.bind(n_block, Thread::block_x);
    s_.bind(m_square, Thread::virtual_y);
    s_.bind(n_square, Thread::virtual_x);
    s_.bind(s_.fuse(m_warp, n_warp, m_thread, n_thread), Thread::thread_x);
    s_.unroll(m_own);
    s_.unroll(n_own);
  }

  void use_registers(const LoopRef& thread) {
    s_.reverse_compute_at(store_, thread, true);
    const std::vector<LoopRef> store_loops = s_.get_loops(store_);
    s_.unroll(store_loops.end()[-2]);
    s_.vectorize(store_loops.back());
    for (const int operand : {0, 1}) {
      const BlockRef piece = s_.cache_read(block_, operand, "local");
      s_.compute_at(piece, step_, true);
      s_.vectorize(s_.get_loops(piece).back());
    }
  }

  /// In a fetch that transposes, a warp stores runs of 8 along k. With rows that are 4 longer than
  /// a multiple of the banks, its 32 stores meet 32 banks.
  void fetch(const BlockRef& copy, const Source& source) {
    s_.compute_at(copy, tile_, true);
    const std::vector<LoopRef> loops = s_.get_loops(copy);
    const LoopRef& k = loops.end()[-2];
    const LoopRef& side = loops.back();
    const int64_t lanes = source.wide ? kSquare : 1;
    LoopRef all;
    if (source.along_k) {
      const auto [run, in_run] = s_.split(k, kRun);
      s_.reorder(run, side, in_run);
      all = s_.fuse(run, side, in_run);
      s_.storage_align(copy, 0, is_batched() ? 1 : 0, kBanks, kSquare);
    } else {
      all = s_.fuse(k, side);
    }
    const auto [round, m_warp, n_warp, thread, lane] =
        s_.split(all, {kRest, m_warps_, n_warps_, kWarpThreads, lanes});
    s_.bind(s_.fuse(m_warp, n_warp, thread), Thread::thread_x);
    s_.unroll(round);
    if (source.wide) s_.vectorize(lane);
  }

  Schedule& s_;
  const Pattern& pattern_;
  const Contraction& roles_;
  const BlockRef& block_;
  Tiling tiling_;
  const Sizes& hints_;
  BlockRef lhs_, rhs_, store_;  ///< The copies into and out of the caches.
  LoopRef tile_, step_;         ///< Along k.
  Factor m_warps_, n_warps_;
};

/// Has another block compute `parts` partial sums, as a batch.
Pattern split_sum(Schedule& schedule, const Pattern& pattern, int64_t parts, const Sizes& hints) {
  const LoopRef k = loops_of(schedule, pattern)[pattern.contraction->k.front()];
  const BlockRef block = schedule.rfactor(schedule.split(k, {parts, kRest})[0], 0);
  Pattern partial = classify(schedule, block, hints);
  if (is_unscheduled(partial) && partial.contraction) return partial;
  throw Error(ErrorCode::refused, "the parts are no contraction");
}

}  // namespace

bool tile_contraction(Schedule& schedule, const Pattern& pattern, const GpuMachine& machine,
                      const Sizes& hints) {
  const Problem problem(pattern);
  const Tiling tiling = choose_tiling(pattern, machine);
  if (std::min(problem.m, problem.n) < kMinSide ||
      shared_bytes(*pattern.contraction, tiling) > machine.shared_bytes) {
    return false;
  }
  const auto tile = [&](const Pattern& tiled) {
    ContractionTiler(schedule, tiled, tiling, hints).run();
  };
  const auto in_parts = [&](int64_t parts) {
    return try_steps(schedule, [&] { tile(split_sum(schedule, pattern, parts, hints)); });
  };
  const int64_t parts = choose_parts(pattern, tiling, machine);
  // A sum that starts from what its output holds cannot be padded, but its only part can.
  return (parts > 1 && in_parts(parts)) || try_steps(schedule, [&] { tile(pattern); }) ||
         in_parts(1);
}

}  // namespace loopwright::automatic
