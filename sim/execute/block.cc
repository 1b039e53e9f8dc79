#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "sim/execute/machine.h"

namespace loopwright::sim {
namespace {

/// The rounds with a polling warp after which the block is taken to wait for another block.
constexpr int kPatience = 16;

constexpr const char* kBarrierHelp =
    "every thread of a block must reach the same barrier: move it out of conditions and early "
    "returns that differ between threads";

bool polls(const Warp& warp) {
  return std::any_of(warp.paths().begin(), warp.paths().end(),
                     [](const Path& path) { return path.wait == Path::Wait::turn; });
}

}  // namespace

Block::Block(Launch& owner) : launch(owner), quiet_reads_(launch.program.shared.size()) {
  for (const SharedVariable& variable : launch.program.shared) {
    Region& region = shared_.emplace_back(
        variable.name, variable.address, variable.size.value_or(launch.shape.dynamic_shared_bytes));
    region.make_shadow();
  }
  const uint64_t count = align_up(launch.shape.block.count(), kLanes) / kLanes;
  warps_.reserve(count);
  for (uint32_t index = 0; index < count; ++index) warps_.emplace_back(*this, index);
}

void Block::start(uint64_t index) {
  launch.timeline.start(order, index, static_cast<uint32_t>(launch.shape.block.count()));
  barriers_ = {};
  for (size_t i = 0; i < shared_.size(); ++i) {
    shared_[i].set_all(launch.program.shared[i].reserved ? kWritten : kUnwritten);
  }
  for (Warp& warp : warps_) warp.start();
}

bool Block::run() {
  launch.timeline.resume(order);
  for (int polling_rounds = 0; polling_rounds < kPatience;) {
    bool ran = false;
    for (Warp& warp : warps_) ran |= warp.run();
    if (std::all_of(warps_.begin(), warps_.end(), [](const Warp& w) { return w.alive() == 0; })) {
      return true;
    }
    if (!ran) fail_deadlocked();
    if (std::any_of(warps_.begin(), warps_.end(), polls)) ++polling_rounds;
  }
  return false;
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
  const auto everyone = static_cast<uint32_t>(warps_.size()) * kLanes;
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
  if (barrier.arrived < expected) return;

  if (!use.threads) timeline.sync_block(order);
  for (Warp& waiter : warps_) {
    for (const Path& path : waiter.paths()) {
      if (use.threads && path.wait == Path::Wait::barrier && path.barrier == number) {
        timeline.learn(order, waiter.index, path.lanes, barrier.knowledge);
      }
    }
    waiter.pass_barrier(number, barrier.votes, barrier.arrived);
  }
  barrier.arrived = 0;
}

/// Tells where some thread is that `waiting`, a path of `warp`, needs.
std::string Block::describe_absent(const Warp& warp, const Path& waiting) const {
  for (const Warp& other : warps_) {
    if (waiting.wait != Path::Wait::barrier && &other != &warp) continue;
    for (const Path& path : other.paths()) {
      if (path.pc == waiting.pc) continue;
      return fmt::format("{} waits at {}", other.describe(first_lane(path.lanes)),
                         to_string(launch.program.code[path.pc].location));
    }
    if (const Mask gone = other.present() & ~other.alive()) {
      return other.describe(first_lane(gone)) + " has exited";
    }
  }
  return "it names threads that do not take part";
}

void Block::fail_deadlocked() const {
  const Warp* warp = nullptr;
  const Path* waiting = nullptr;
  // A wait within a warp is what keeps its lanes from a barrier, so it is the better report.
  for (const Warp& candidate : warps_) {
    for (const Path& path : candidate.paths()) {
      if (waiting != nullptr && waiting->wait <= path.wait) continue;
      warp = &candidate;
      waiting = &path;
    }
  }
  const bool whole_block = waiting->wait == Path::Wait::barrier;
  throw Error(ErrorCode::fault,
              fmt::format("divergent barrier in kernel {}: {} waits for threads of its {} that "
                          "never arrive",
                          launch.program.name, warp->describe(first_lane(waiting->lanes)),
                          whole_block ? "block" : "warp"))
      .at(launch.program.code[waiting->pc].location)
      .with_witness(describe_absent(*warp, *waiting))
      .with_help(whole_block ? kBarrierHelp
                             : "every lane in the mask must get here, with the same mask");
}

}  // namespace loopwright::sim
