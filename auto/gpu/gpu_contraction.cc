// A warp is 4 x 8 threads, and each thread owns up to 2 x 2 squares of 4 x 4 results. For each k it
// reads one wide piece of shared memory for each side of a square. The threads of a warp read
// adjacent pieces or the same one, so no bank conflicts.

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "auto/analysis/steps.h"
#include "auto/gpu/gpu_matrices.h"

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
/// A part of a split sum is at least this long.
constexpr int64_t kMinPart = 256;
constexpr int64_t kMaxParts = 64;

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
  Problem(const Pattern& pattern, const Roles& roles)
      : batch(pattern.points(roles.batch)),
        m(pattern.points(roles.m)),
        n(pattern.points(roles.n)),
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

int64_t shared_bytes(const Pattern& pattern, const Tiling& tiling) {
  const auto row = [](const Side& side) { return std::max(side.extent(), kBanks) + kSquare; };
  return kStages * tiling.depth * (row(tiling.m) + row(tiling.n)) *
         size_of(pattern.output().buffer.dtype());
}

/// A fetch through a window works out its place from k, which a deeper tile pays for less often. If
/// the tile holds whole windows, the places are the same in every tile.
int64_t depth_for_windows(const Pattern& pattern, const Roles& roles) {
  const int64_t taps = pattern.points(std::span(roles.k).subspan(1));
  const int64_t whole = taps > kMaxDepth ? kDeep : std::lcm(taps, kSquare);
  return whole > kMaxDepth ? kDeep : kMaxDepth / whole * whole;
}

/// The largest tile that the sizes fill, halved up to twice if processors would be idle.
Tiling choose_tiling(const Pattern& pattern, const GpuMachine& machine, int64_t least_columns) {
  const Roles roles(pattern);
  const Problem problem(pattern, roles);
  Tiling tiling;
  if (size_of(pattern.output().buffer.dtype()) > 4) tiling.m.squares = 1;  // For the registers.
  if (problem.k <= kRun) tiling.depth = kRun;
  shrink_to(tiling.m, problem.m);
  shrink_to(tiling.n, problem.n);
  const auto is_few = [&] { return problem.blocks(tiling) < machine.multiprocessors; };
  if (is_few() && tiling.m.warps > 2) tiling.m.warps /= 2;
  if (is_few() && tiling.n.warps > 1 && tiling.n.extent() > least_columns) tiling.n.warps /= 2;
  if (!pattern.contraction->sliding || roles.k.size() == 1) return tiling;
  Tiling deep = tiling;
  deep.depth = depth_for_windows(pattern, roles);
  const bool leaves_room = 2 * shared_bytes(pattern, deep) <= machine.shared_bytes;
  return leaves_room && problem.k >= 4 * deep.depth ? deep : tiling;
}

/// Into how many equal parts the first reduced axis is cut, so that each processor gets a block.
int64_t choose_parts(const Pattern& pattern, const Tiling& tiling, const GpuMachine& machine) {
  const Roles roles(pattern);
  const Problem problem(pattern, roles);
  const Axis& axis = pattern.axes[(roles.depths.empty() ? roles.k : roles.depths).front()];
  if (!axis.is_constant() || size_of(pattern.output().buffer.dtype()) < 4) return 1;
  int64_t parts = 1;
  while (parts < kMaxParts && axis.size % (2 * parts) == 0 && problem.k >= 2 * parts * kMinPart &&
         problem.blocks(tiling) * static_cast<double>(2 * parts) <= machine.multiprocessors) {
    parts *= 2;
  }
  return parts;
}

class ContractionTiler {
 public:
  ContractionTiler(const Gpu& gpu, const Pattern& pattern, const Tiling& tiling)
      : gpu_(gpu),
        s_(gpu.schedule),
        tiling_(tiling),
        roles_(pattern),
        sources_(roles_.sources(pattern)),
        form_(gpu, pattern, roles_, {}, {tiling.m.extent(), tiling.n.extent(), tiling.depth},
              "local") {}

  void run(const Epilogue* epilogue) {
    if (epilogue != nullptr) form_.join(gpu_, *epilogue);
    tile_loops();
    if (form_.last) {
      const LoopRef all = follow_in_block(s_, *form_.last, thread_block_);
      share(all, kSquare);
    }
    for (const size_t at : {0, 1}) fetch(form_.fetches[at], sources_[at]);
    s_.unroll(step_);
    s_.decompose_reduction(form_.product, tile_);
    try_step([&] { s_.software_pipeline(tile_, kStages); });
  }

 private:
  std::array<LoopRef, 5> split(const LoopRef& loop, const Side& side, Factor& warps) {
    warps = choose(s_, side.warps, {1, 2, 4});
    return s_.split(loop, {kRest, warps, choose(s_, side.squares, {1, 2}), side.threads, kSquare});
  }

  void tile_loops() {
    const auto [m_block, m_warp, m_square, m_thread, m_own] = split(form_.m, tiling_.m, m_warps_);
    const auto [n_block, n_warp, n_square, n_thread, n_own] = split(form_.n, tiling_.n, n_warps_);
    const auto [tile, step] = s_.split(form_.k, choose(s_, tiling_.depth, {kRun, 2 * kRun, kDeep}));
    std::vector<LoopRef> depths = form_.depths;
    depths.push_back(tile);
    std::vector<LoopRef> order = {m_block, n_block, m_square, n_square,
                                  m_warp,  n_warp,  m_thread, n_thread};
    order.insert(order.end(), depths.begin(), depths.end());
    order.insert(order.end(), {step, m_own, n_own});
    s_.reorder(order);
    thread_block_ = n_block;
    tile_ = fused(s_, depths);
    step_ = step;
    use_registers(n_thread);  // Before the fuse, while its indices have no division.
    if (!form_.batch.empty()) s_.bind(fused(s_, form_.batch), Thread::block_z);
    s_.bind(m_block, Thread::block_y);
    s_.bind(n_block, Thread::block_x);
    s_.bind(m_square, Thread::virtual_y);
    s_.bind(n_square, Thread::virtual_x);
    s_.bind(s_.fuse(m_warp, n_warp, m_thread, n_thread), Thread::thread_x);
    s_.unroll(m_own);
    s_.unroll(n_own);
  }

  void use_registers(const LoopRef& thread) {
    s_.reverse_compute_at(form_.store, thread, true);
    const std::vector<LoopRef> store_loops = s_.get_loops(form_.store);
    s_.unroll(store_loops.end()[-2]);
    s_.vectorize(store_loops.back());
    const auto [first, second] = std::minmax({read_position(s_, form_.fetches[0], form_.product),
                                              read_position(s_, form_.fetches[1], form_.product)});
    for (const int operand : {first, second}) {
      const BlockRef piece = s_.cache_read(form_.product, operand, "local");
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
    LoopRef all;
    if (source.along_k) {
      const auto [run, in_run] = s_.split(k, kRun);
      s_.reorder(run, side, in_run);
      all = s_.fuse(run, side, in_run);
      s_.storage_align(copy, 0, static_cast<int>(output_of(s_, copy).shape().size()) - 2, kBanks,
                       kSquare);
    } else {
      all = s_.fuse(k, side);
    }
    share(all, source.piece >= kSquare ? kSquare : 1);
  }

  /// Has all the threads of the block share a loop.
  void share(const LoopRef& elements, int64_t lanes) {
    const auto [round, m_warp, n_warp, thread, lane] =
        s_.split(elements, {kRest, m_warps_, n_warps_, kWarpThreads, lanes});
    s_.bind(s_.fuse(m_warp, n_warp, thread), Thread::thread_x);
    s_.unroll(round);
    if (lanes > 1) s_.vectorize(lane);
  }

  const Gpu& gpu_;
  Schedule& s_;
  Tiling tiling_;
  Roles roles_;
  std::array<Source, 2> sources_;
  Matrices form_;
  LoopRef thread_block_;
  LoopRef tile_, step_;  ///< Along k.
  Factor m_warps_, n_warps_;
};

}  // namespace

bool tile_contraction(const Gpu& gpu, const Pattern& pattern) {
  const Extents size = Roles(pattern).extents(pattern);
  if (std::min(size.m, size.n) < kMinTiledSide || size.k < 2) return false;
  const std::optional<Epilogue> epilogue = epilogue_for(gpu, pattern);
  const Tiling tiling = choose_tiling(pattern, gpu.machine, epilogue ? epilogue->columns : 1);
  const std::string plan = fmt::format("register tiles, {} x {} x {} for a block",
                                       tiling.m.extent(), tiling.n.extent(), tiling.depth);
  if (shared_bytes(pattern, tiling) > gpu.machine.shared_bytes) {
    gpu.note(pattern, plan, "they do not fit in shared memory");
    return false;
  }
  const auto in_parts = [&](int64_t parts) {
    return gpu.attempt(
        pattern, fmt::format("{}, the sum in {} part{}", plan, parts, parts > 1 ? "s" : ""),
        [&] { ContractionTiler(gpu, split_sum(gpu, pattern, parts), tiling).run(nullptr); });
  };
  const auto whole = [&](const Epilogue* joined) {
    ContractionTiler(gpu, pattern, tiling).run(joined);
  };
  const int64_t parts = choose_parts(pattern, tiling, gpu.machine);
  // A sum that starts from what its output holds cannot be padded, but its only part can.
  return (parts > 1 && in_parts(parts)) ||
         (pattern.has_init && attempt_with_epilogue(gpu, pattern, plan, epilogue, whole)) ||
         in_parts(1);
}

}  // namespace loopwright::automatic
