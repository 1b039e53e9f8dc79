#pragma once

// The happens-before order of one launch.
//
// One clock ticks at every synchronization and whenever another block gets to run, so a time
// belongs to one block. An earlier access is ordered before a thread's present one if
//   - the thread made it itself, or
//   - its block made it before their latest barrier, or its warp before their latest full sync, or
//   - the thread has learned of it in another way: a sync of some lanes, a named barrier, an
//     mbarrier, or an atomic that read what was released. Only so does it learn of the end of an
//     asynchronous operation.
// The first two cost a comparison. The last kind of knowledge is a graph that only grows, so that
// passing it on is one node whatever its size, and it is searched only if the others say no.

#include <array>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "sim/decode/program.h"
#include "sim/execute/memory.h"
#include "sim/instructions/lanes.h"

namespace loopwright::sim {

/// A set of accesses, as a node of the graph. 0 is the empty set.
using Knowledge = uint32_t;

/// The part of the order that belongs to one running block.
struct BlockOrder {
  struct Thread {
    Knowledge known = 0;
    Knowledge fenced_for_block = 0;  ///< What it knew at its latest fence.
    Knowledge fenced_for_device = 0;
  };

  uint64_t block = 0;
  uint32_t start_time = 0;
  uint32_t cluster_time = 0;  ///< When the first block of its cluster started.
  uint32_t barrier_time = 0;
  std::array<uint32_t, kLanes> warp_time = {};
  std::vector<Thread> threads;
  bool knows_more = false;  ///< Whether some thread may know more than a barrier tells.
  bool clustered = false;   ///< Whether other blocks can reach its shared memory.

  /// Earlier stamps are from before the launch, or of a former occupant of the shared memory.
  uint32_t first_time(bool shared) const { return shared ? cluster_time : 1; }
};

/// The memory order of an atomic or volatile access.
struct Semantics {
  bool releases = false;
  bool block_scope = false;
};

class Timeline {
 public:
  explicit Timeline(Reach kernel_reach) : reach(kernel_reach) {}

  uint32_t now() const { return now_; }
  uint32_t tick();
  bool is_own(const BlockOrder& order, uint32_t time) const {
    return time >= order.start_time && (time >= turn_time_ || block_at(time) == order.block);
  }
  uint64_t block_at(uint32_t time) const;

  void start(BlockOrder& order, uint64_t block, uint32_t threads);
  void resume(const BlockOrder& order);

  void sync_block(BlockOrder& order);
  void sync_warp(BlockOrder& order, uint32_t warp, Mask present);
  /// All that `lanes` have done or learned so far.
  Knowledge snapshot(const BlockOrder& order, uint32_t warp, Mask lanes);
  /// What an arrival of `lanes` passes on: all if it `releases`, else their atomics and what they
  /// have fenced.
  Knowledge release(const BlockOrder& order, uint32_t warp, Mask lanes, bool releases);
  /// The end of the copy that has `stamp`, or of that wgmma and the earlier ones of its warpgroup.
  Knowledge end_of(Stamp stamp);
  /// All that `lanes` have learned.
  Knowledge known_to(const BlockOrder& order, uint32_t warp, Mask lanes);
  Knowledge join(Knowledge a, Knowledge b);
  /// Tells each of `lanes` what the others have learned, but not what they have done themselves.
  void pool(BlockOrder& order, uint32_t warp, Mask lanes);
  void learn(BlockOrder& order, uint32_t warp, Mask lanes, Knowledge knowledge);

  void fence(BlockOrder& order, uint32_t thread, bool block_scope);
  /// Every atomic read acquires: CUDA's own idioms put a fence on the writer's side only.
  void read_atomic(BlockOrder& order, uint32_t thread, const void* location);
  /// `keeps` is true for a read-modify-write, which passes earlier releases on.
  void write_atomic(BlockOrder& order, uint32_t thread, const void* location, Semantics semantics,
                    bool keeps);

  /// Whether `past` precedes what `thread` does now, going by program order and full syncs.
  template <bool kShared>
  bool plainly_ordered(const BlockOrder& order, Stamp past, uint32_t thread) const {
    if (past.agent != kThread || ((!kShared || order.clustered) && !is_own(order, past.time))) {
      return past.time < order.first_time(kShared);
    }
    if (past.time < order.barrier_time || past.thread == thread) return true;
    return past.thread / kLanes == thread / kLanes && past.time < order.warp_time[thread / kLanes];
  }

  /// Whether `past` is among `known`.
  bool knows(Knowledge known, Stamp past, bool past_is_atomic);

  /// Adds `present` to accesses that do not conflict with each other. Two are enough if they are
  /// the farthest apart (in different blocks, else in different warps): any full sync that orders
  /// both before a thread orders the rest as well.
  template <bool kShared>
  void remember(const BlockOrder& order, Witnesses& kept, Stamp present) const {
    if (plainly_ordered<kShared>(order, kept[0], present.thread)) {
      kept[0] = present;
      return;
    }
    const bool first_is_own = kShared || is_own(order, kept[0].time);
    if (!kShared && first_is_own && kept[1].time != 0 && !is_own(order, kept[1].time)) return;
    const uint32_t warp = kept[0].thread / kLanes;
    if (!first_is_own || present.thread / kLanes != warp || kept[1].thread / kLanes == warp ||
        kept[1].time < order.barrier_time) {
      kept[1] = present;
    }
  }

  const Reach reach;

 private:
  static constexpr uint8_t kEveryWarp = 255;

  /// The accesses by `lanes` of `warp` before `time`, and those that the parents hold.
  struct Node {
    uint64_t block = 0;
    uint32_t time = 0;
    Mask lanes = 0;
    uint8_t warp = 0;
    bool atomics_only = false;
    std::array<Knowledge, 2> parents = {};
    uint32_t horizon = 0;  ///< The latest `time` of the node and its ancestors.
    uint32_t visit = 0;
    uint8_t agent = kThread;  ///< A node for a copy holds only the one just before `time`.
  };

  /// A question to `knows` whose answer was yes, and so always will be.
  struct Answer {
    Knowledge known = 0;
    uint32_t time = 0;
    uint32_t who = 0;

    bool operator==(const Answer&) const = default;
  };

  /// What reading a location teaches any thread, and what more it teaches those of `block`.
  struct Release {
    Knowledge device = 0;
    Knowledge within_block = 0;
    uint64_t block = 0;
  };

  Knowledge add(Node node);

  uint32_t now_ = 0;
  uint32_t turn_time_ = 0;
  std::vector<std::pair<uint32_t, uint64_t>> turns_;  ///< When each block began to run.
  std::vector<Node> nodes_ = {Node{}};
  uint32_t visits_ = 0;
  std::vector<Knowledge> pending_;
  std::vector<Answer> answers_;  ///< Some recent ones, by their hash.
  std::map<const void*, Release> releases_;
};

}  // namespace loopwright::sim
