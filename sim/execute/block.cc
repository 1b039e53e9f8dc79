#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "sim/execute/machine.h"

namespace loopwright::sim {

Block::Block(Cluster& owner, uint32_t block_rank)
    : launch(owner.launch),
      cluster(owner),
      rank(block_rank),
      quiet_reads_(launch.program.shared.size()) {
  for (const SharedVariable& variable : launch.program.shared) {
    Region& region = shared_.emplace_back(
        variable.name, variable.address, variable.size.value_or(launch.shape.dynamic_shared_bytes));
    region.make_shadow();
  }
  const uint64_t count = align_up(launch.shape.block.count(), kLanes) / kLanes;
  warps.reserve(count);
  for (uint32_t index = 0; index < count; ++index) warps.emplace_back(*this, index);
}

void Block::start(uint64_t index) {
  launch.timeline.start(order, index, static_cast<uint32_t>(launch.shape.block.count()));
  barriers_ = {};
  finished = false;
  spare_registers = 0;
  visits.clear();
  for (size_t i = 0; i < shared_.size(); ++i) {
    shared_[i].set_all(launch.program.shared[i].reserved ? kWritten : kUnwritten);
  }
  for (Warp& warp : warps) warp.start();
}

bool Block::run() {
  launch.timeline.resume(order);
  bool ran = false;
  for (Warp& warp : warps) ran |= warp.run();
  finished = std::all_of(warps.begin(), warps.end(), [](const Warp& w) { return w.alive() == 0; });
  return ran;
}

/// Variables that lie together have no slots. A stray address is put down to the nearest.
Region* Block::find_nearest(uint32_t address) {
  if (!launch.program.needs.hopper) return nullptr;
  Region* nearest = nullptr;
  uint64_t least = UINT64_MAX;
  for (Region& region : shared_) {
    if (address - region.base < region.size) return &region;
    const uint64_t distance =
        address < region.base ? region.base - address : address - region.base - region.size;
    if (distance >= least) continue;
    least = distance;
    nearest = &region;
  }
  return nearest;
}

void Block::check_arrival(const Warp& warp, Mask lanes, const Barrier& barrier,
                          uint32_t expected) const {
  const std::vector<Instruction>& code = launch.program.code;
  const BarrierUse& use = code[warp.site()].barrier;
  const bool strays = use.aligned && !use.threads && code[barrier.site].barrier.aligned &&
                      warp.site() != barrier.site;
  if (!strays && expected == barrier.expected) return;
  throw warp
      .fault("divergent barrier", first_lane(lanes),
             strays ? "waits at another barrier than the rest of its block"
                    : fmt::format("expects {} threads, but others {}", expected, barrier.expected))
      .with_witness(fmt::format("{} waits at {}",
                                launch.describe_thread(order.block, barrier.thread),
                                to_string(code[barrier.site].location)))
      .with_help(kBarrierHelp);
}

void Block::arrive(Warp& warp, Mask lanes, uint32_t number, const BarrierUse& use) {
  const uint32_t leader = first_lane(lanes);
  // Barriers count whole warps, so a warp's first lane also stands for those that do not exist.
  const auto everyone = static_cast<uint32_t>(warps.size()) * kLanes;
  const auto expected =
      use.threads ? static_cast<uint32_t>(warp.in(*use.threads)[leader]) : everyone;
  if (number >= barriers_.size() || expected == 0 || expected % kLanes != 0) {
    throw warp.fault("invalid barrier", leader,
                     fmt::format("asks for barrier {} with {} threads", number, expected));
  }
  Barrier& barrier = barriers_[number];
  if (barrier.arrived == 0) {
    barrier = {.expected = expected, .site = warp.site(), .thread = warp.thread(leader)};
  }
  check_arrival(warp, lanes, barrier, expected);
  barrier.arrived += count_lanes(leader == 0 ? lanes | ~warp.present() : lanes);
  if (use.reduction != BarrierUse::Reduction::none) {
    const Mask votes = true_lanes(warp.in(use.vote), lanes);
    barrier.votes += count_lanes(leader == 0 && use.reduction == BarrierUse::Reduction::all
                                     ? votes | ~warp.present()
                                     : votes);
  }
  Timeline& timeline = launch.timeline;
  if (use.threads) {
    barrier.knowledge =
        timeline.join(barrier.knowledge, timeline.snapshot(order, warp.index, lanes));
  }
  cluster.note_progress();
  if (barrier.arrived < expected) return;

  if (!use.threads) timeline.sync_block(order);
  for (Warp& waiter : warps) {
    for (const Path& path : waiter.paths()) {
      if (use.threads && path.wait == Path::Wait::barrier && path.barrier == number) {
        timeline.learn(order, waiter.index, path.lanes, barrier.knowledge);
      }
    }
    waiter.pass_barrier(number, barrier.votes, barrier.arrived);
  }
  barrier.arrived = 0;
}

std::string Block::describe_barrier(uint32_t number) const {
  return fmt::format("barrier {} ({} of {} threads have come)", number, barriers_[number].arrived,
                     barriers_[number].expected);
}

}  // namespace loopwright::sim
