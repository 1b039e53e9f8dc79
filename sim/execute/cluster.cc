#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "sim/check/crowds.h"
#include "sim/execute/machine.h"

namespace loopwright::sim {
namespace {

/// The rounds with a polling warp after which the cluster is taken to wait for another.
constexpr int kPatience = 16;
/// The rounds in which threads only test mbarriers in vain, after which they are taken to be stuck.
constexpr int kMaxIdleRounds = 1024;

constexpr const char* kExitHelp =
    "no block may exit while another can touch its shared memory: end with a barrier of the "
    "cluster";

bool yields(const Block& block) {
  return std::any_of(block.warps.begin(), block.warps.end(), [](const Warp& warp) {
    return std::any_of(warp.paths().begin(), warp.paths().end(),
                       [](const Path& path) { return path.wait == Path::Wait::turn; });
  });
}

}  // namespace

Cluster::Cluster(Launch& owner) : launch(owner) {
  for (uint32_t rank = 0; rank < launch.cluster.count(); ++rank) blocks.emplace_back(*this, rank);
}

void Cluster::start(uint64_t index) {
  const auto& grid = launch.shape.grid.extents;
  const auto& size = launch.cluster.extents;
  const auto corner = launch.clusters().coordinates(index);
  for (Block& block : blocks) {
    const auto within = launch.cluster.coordinates(block.rank);
    uint64_t linear = 0;
    for (size_t axis = 3; axis-- > 0;) {
      linear = linear * grid[axis] + uint64_t{corner[axis]} * size[axis] + within[axis];
    }
    block.start(linear);
    block.order.cluster_time = blocks[0].order.start_time;
    block.order.clustered = blocks.size() > 1;
  }
  mbarriers.clear();
  has_met_ = false;
  arriving_ = met_ = 0;
}

bool Cluster::run() {
  for (int polling_rounds = 0, idle_rounds = 0; polling_rounds < kPatience;) {
    progressed_ = polled_ = false;
    bool ran = false;
    for (Block& block : blocks) {
      if (block.finished) continue;
      ran |= block.run();
      if (block.finished) check_exit(block);
    }
    if (std::all_of(blocks.begin(), blocks.end(), [](const Block& b) { return b.finished; })) {
      return true;
    }
    idle_rounds = progressed_ || polled_ ? 0 : idle_rounds + 1;
    if (!ran || idle_rounds > kMaxIdleRounds) throw describe_deadlock(*this);
    if (polled_ && std::any_of(blocks.begin(), blocks.end(), yields)) ++polling_rounds;
  }
  return false;
}

const Block* Cluster::find(uint64_t block) const {
  const auto found = std::find_if(blocks.begin(), blocks.end(),
                                  [&](const Block& b) { return b.order.block == block; });
  return found == blocks.end() ? nullptr : &*found;
}

Block& Cluster::reach(const Warp& warp, uint32_t lane, uint32_t rank) {
  if (rank >= blocks.size()) {
    throw warp.fault("out of bounds", lane,
                     fmt::format("reaches for block {} of a cluster of {}", rank, blocks.size()));
  }
  Block& block = blocks[rank];
  if (&block == &warp.block || (has_met_ && !block.finished)) return block;
  throw warp
      .fault("race", lane,
             fmt::format("touches the shared memory of block {} of its cluster, which {}", rank,
                         has_met_ ? "has exited" : "may not have started"))
      .with_help(has_met_ ? kExitHelp : "pass a barrier of the cluster first");
}

void Cluster::arrive(Warp& warp, Mask lanes, bool releases) {
  if ((warp.owes_cluster_wait & lanes) != 0) {
    throw warp.fault("invalid barrier", first_lane(warp.owes_cluster_wait & lanes),
                     "arrives at the cluster's barrier twice, with no wait between");
  }
  Timeline& timeline = launch.timeline;
  arriving_ =
      timeline.join(arriving_, timeline.release(warp.block.order, warp.index, lanes, releases));
  warp.at_cluster_barrier |= lanes;
  warp.owes_cluster_wait |= lanes;
  note_progress();
  open_if_complete();
}

void Cluster::open_if_complete() {
  for (const Block& block : blocks) {
    for (const Warp& warp : block.warps) {
      if ((warp.alive() & ~warp.at_cluster_barrier) != 0) return;
    }
  }
  for (Block& block : blocks) {
    for (Warp& warp : block.warps) warp.at_cluster_barrier = 0;
  }
  met_ = std::exchange(arriving_, 0);
  has_met_ = true;
}

bool Cluster::pass(Warp& warp, Mask lanes) {
  if ((lanes & ~warp.owes_cluster_wait) != 0) {
    throw warp.fault("deadlock", first_lane(lanes & ~warp.owes_cluster_wait),
                     "waits at the cluster's barrier, and has not arrived at it");
  }
  // Threads that have exited since are not waited for.
  if ((warp.at_cluster_barrier & lanes) != 0) open_if_complete();
  if ((warp.at_cluster_barrier & lanes) != 0) return false;
  warp.owes_cluster_wait &= ~lanes;
  launch.timeline.learn(warp.block.order, warp.index, lanes, met_);
  return true;
}

/// The block's shared memory goes to another now, so all use of it must have ended.
void Cluster::check_exit(const Block& block) const {
  Timeline& timeline = launch.timeline;
  const auto fail = [&](Stamp use, std::string_view what, const char* help) {
    throw Error(ErrorCode::fault,
                fmt::format("race in kernel {}: {} {}", launch.program.name,
                            launch.describe_thread(timeline.block_at(use.time), use.thread), what))
        .at(launch.program.code[use.site].location)
        .with_help(help);
  };
  if (!launch.program.needs.hopper) return;
  Knowledge known = 0;
  for (const Warp& warp : block.warps) {
    for (const AsyncCopies& copies : warp.copies) {
      if (copies.bulk_reads.empty()) continue;
      fail(copies.bulk_reads[0].stamp,
           "starts a bulk copy that may still be in flight, reading shared memory, when the block "
           "exits",
           "commit the copy's bulk group, and wait for it");
    }
    if (blocks.size() == 1) continue;
    known = timeline.join(known, timeline.known_to(block.order, warp.index, warp.present()));
  }
  const std::string what = fmt::format(
      "touches the shared memory of block {} of its cluster, which may have exited", block.rank);
  for (const Stamp visit : block.visits.stamps) {
    if (!timeline.knows(known, visit, true)) fail(visit, what, kExitHelp);
  }
  for (const auto& [bytes, barrier] : mbarriers) {
    const std::optional<Stamp> copy = barrier.unseen_remote_copy();
    if (copy && &barrier.owner() == &block) fail(*copy, what, "wait for the copy before exiting");
  }
}

}  // namespace loopwright::sim
