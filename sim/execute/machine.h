#pragma once

// The state of a running kernel: a Launch runs Clusters, a Cluster its Blocks, and a Block its
// Warps. Without a size for clusters, each block is one.

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sim/check/async.h"
#include "sim/check/doubts.h"
#include "sim/check/matrix_registers.h"
#include "sim/check/quiet_reads.h"
#include "sim/check/timeline.h"
#include "sim/decode/program.h"
#include "sim/execute/mbarrier.h"
#include "sim/execute/memory.h"
#include "sim/instructions/lanes.h"
#include "sim/simulator.h"

namespace loopwright::sim {

class Block;
class Cluster;

constexpr uint32_t kGroupWarps = 4;  ///< Of a warpgroup.
constexpr const char* kBarrierHelp =
    "every thread of a block must reach the same barrier: move it out of conditions and early "
    "returns that differ between threads";

struct Dim3 {
  std::array<uint32_t, 3> extents = {1, 1, 1};

  uint64_t count() const { return uint64_t{extents[0]} * extents[1] * extents[2]; }
  /// The x, y and z of the element that has the linear `index`.
  std::array<uint32_t, 3> coordinates(uint64_t index) const;
  bool operator==(const Dim3&) const = default;
};

struct LaunchShape {
  static constexpr Dim3 kNoCluster = {{0, 0, 0}};

  Dim3 grid;
  Dim3 block;
  uint64_t dynamic_shared_bytes = 0;
  uint64_t grid_barrier = 0;  ///< The address of 8 zero bytes, if the launch is cooperative.
  Dim3 cluster = kNoCluster;  ///< In blocks, if the launch gives it.
};

class Launch {
 public:
  Launch(const Program& kernel, const LaunchShape& launch_shape, DeviceMemory& device_memory,
         const SimulatorOptions& simulator_options);
  /// Drops the shadows, since all of a launch comes before all of the next.
  ~Launch();
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;

  /// Runs every block. Throws Error(fault).
  void run();
  /// As "thread (1, 0, 0) of block (0, 2, 0)".
  std::string describe_thread(uint64_t block, uint32_t thread) const;
  /// The grid, counted in clusters.
  Dim3 clusters() const;

  const Program& program;
  const LaunchShape shape;
  const Dim3 cluster;
  DeviceMemory& memory;
  const SimulatorOptions& options;
  Timeline timeline;
  ProxyFences proxy_fences;
  std::vector<SimCounters> counters;  ///< For each instruction.
  std::vector<Region*> touched;       ///< The global regions that have a shadow.
  /// Held back until the launch ends or fails: if the write comes later, the fault is a race.
  std::optional<Error> uninitialized_read;
  uint64_t steps = 0;  ///< Instructions since a block last finished.

 private:
  void run_blocks();
};

/// One activation of a function, by lanes that called it together.
struct Frame {
  const Function* function = nullptr;
  std::vector<Row> registers;
  Doubts doubts;
  MatrixRegisters matrix_registers;
  std::shared_ptr<Frame> caller;
  uint32_t call_site = 0;
  uint32_t depth = 0;
  uint64_t stack_offset = 0;

  uint64_t stack_end() const { return stack_offset + function->frame_bytes; }
};

/// Lanes that are at the same instruction of the same activation.
struct Path {
  enum class Wait : uint8_t { none, turn, lanes, warp, barrier, condition };

  std::shared_ptr<Frame> frame;
  uint32_t pc = 0;
  Mask lanes = 0;
  Wait wait = Wait::none;
  uint32_t barrier = 0;
};

/// The local memory of one thread.
struct Stack {
  std::vector<std::byte> bytes;
  std::vector<uint8_t> states;
};

/// The asynchronous copies of one thread, which complete in the order of their groups.
struct AsyncCopies {
  struct Copy {
    uint32_t address;  ///< In shared memory.
    uint32_t size;
    uint32_t site;
    uint64_t group;
  };

  /// One side of a bulk copy to global memory. These have groups of their own.
  struct Bulk {
    Stamp stamp;
    uint64_t group;
  };

  std::vector<Copy> pending;
  uint64_t committed_groups = 0;
  std::vector<Bulk> bulk_reads;
  std::vector<Bulk> bulk_writes;
  uint64_t committed_bulk_groups = 0;
};

/// 32 threads. Each is scheduled on its own, as on hardware since Volta, but those that are at the
/// same instruction run it together.
class Warp {
 public:
  Warp(Block& owner, uint32_t warp_index);

  void start();
  /// Runs until every lane has exited or waits. Returns whether any instruction ran.
  bool run();
  /// Lets the lanes that wait at barrier `number` go on; `votes` of `threads` voted true.
  void pass_barrier(uint32_t number, uint32_t votes, uint32_t threads);

  // What steps see.
  const Row& in(Slot slot) const { return slot >= 0 ? registers_[slot] : constants_[~slot]; }
  Row& out(Slot slot) { return registers_[slot]; }
  uint32_t thread(uint32_t lane) const { return index * kLanes + lane; }
  uint32_t group_leader() const { return index / kGroupWarps * kGroupWarps; }
  uint32_t site() const { return site_; }
  uint64_t frame_offset() const { return frame_->stack_offset; }
  uint64_t stack_end() const { return frame_->stack_end(); }
  Doubts& doubts() { return frame_->doubts; }
  MatrixRegisters& matrix_registers() { return frame_->matrix_registers; }
  SimCounters& counters() { return launch.counters[site_]; }
  /// Whom each lane waited for, and what it offered, in the Flow::meet_lanes that is running.
  Mask members(uint32_t lane) const { return members_[lane]; }
  const Row& offered() const { return offered_; }
  /// Notes a read that may be part of a wait for another thread, which must get its turn.
  void note_poll();
  /// Notes a test of an mbarrier that failed. Only the warp's own cluster can change that.
  void note_stall(const MbarrierWait& wait);

  std::string describe(uint32_t lane) const;
  /// A fault at the current instruction: "`kind` in kernel K: thread T `what`".
  Error fault(std::string_view kind, uint32_t lane, std::string_view what) const;

  /// The lanes that exist, and those of them that have not exited.
  Mask present() const { return present_; }
  Mask alive() const { return alive_; }
  const std::vector<Path>& paths() const { return paths_; }

  Launch& launch;
  Block& block;
  const uint32_t index;
  std::array<Stack, kLanes> stacks;
  std::array<AsyncCopies, kLanes> copies;
  MatrixGroups matrix_groups;
  std::optional<uint32_t> at_wgmma;  ///< The instruction, while it waits for its warpgroup there.
  uint32_t register_count = 0;
  Mask at_cluster_barrier = 0;
  Mask owes_cluster_wait = 0;
  std::optional<MbarrierWait> passed_wait;  ///< The latest.
  std::optional<MbarrierWait> failed_wait;  ///< The latest of this round.

 private:
  void enter(Frame& frame, uint32_t pc);
  void begin_call(Frame& frame, Mask lanes);
  uint64_t special_value(Special which, uint32_t lane) const;
  std::optional<Path> take_next_path();
  uint32_t next_rank_in(const Frame& frame) const;
  void run_path(Path path);
  void run_steps(const Instruction& instruction, Mask lanes);
  void transfer(Path path, const Instruction& instruction);
  void branch_each(const Path& path, const Instruction& instruction);
  void call(const Path& path, const Instruction& instruction, uint64_t address);
  void leave(const Path& path);
  void copy_parameters(const std::vector<FrameBytes>& from, const Frame& from_frame,
                       const std::vector<FrameBytes>& to, const Frame& to_frame, Mask lanes);
  void meet_warp(Path path, const Instruction& instruction);
  void run_and_wait(Path path, const Instruction& instruction);
  void meet_lanes(Path path, const Instruction& instruction);
  void release_met_lanes();
  void arrive(Path path, const Instruction& instruction);

  const Row* constants_;
  Row* registers_ = nullptr;
  Frame* frame_ = nullptr;
  std::shared_ptr<Frame> kernel_frame_;
  std::vector<Path> paths_;
  Mask present_;
  Mask alive_ = 0;
  uint32_t site_ = 0;
  uint32_t polls_ = 0;
  Mask meeting_ = 0;  ///< The lanes that wait for the lanes in their `members_`.
  std::array<Mask, kLanes> members_ = {};
  Row offered_ = {};
};

/// A thread block.
class Block {
 public:
  Block(Cluster& owner, uint32_t block_rank);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  void start(uint64_t index);
  /// Gives each warp a turn. Returns whether any instruction ran.
  bool run();

  /// Counts `lanes` of `warp` in at barrier `number`, which opens if they are the last.
  void arrive(Warp& warp, Mask lanes, uint32_t number, const BarrierUse& use);
  std::string describe_barrier(uint32_t number) const;

  /// The shared variable in whose slot `address` lies, or null.
  Region* find_shared(uint32_t address) {
    const size_t slot = (address >> kSharedSlotBits) - 1;
    return slot < shared_.size() ? &shared_[slot] : find_nearest(address);
  }

  QuietReads& quiet_reads(const Region& variable) {
    return quiet_reads_[static_cast<size_t>(&variable - shared_.data())];
  }

  Launch& launch;
  Cluster& cluster;
  const uint32_t rank;
  BlockOrder order;
  std::vector<Warp> warps;
  bool finished = false;
  int64_t spare_registers = 0;  ///< What warps have given up, for each lane.
  Crowd visits;                 ///< Accesses to its shared memory by threads of other blocks.

 private:
  struct Barrier {
    uint32_t arrived = 0;
    uint32_t votes = 0;
    Knowledge knowledge = 0;
    // Of the first to arrive.
    uint32_t expected = 0;
    uint32_t site = 0;
    uint32_t thread = 0;
  };

  void check_arrival(const Warp& warp, Mask lanes, const Barrier& barrier, uint32_t expected) const;
  Region* find_nearest(uint32_t address);

  std::vector<Region> shared_;
  std::vector<QuietReads> quiet_reads_;
  std::array<Barrier, 16> barriers_;
};

/// Blocks that run together. One object runs many clusters in turn, to save allocations.
class Cluster {
 public:
  explicit Cluster(Launch& owner);

  void start(uint64_t index);
  /// Returns true once finished, and false to let other clusters run because it may wait for one.
  bool run();

  /// The block that has this index in the grid, or null.
  const Block* find(uint64_t block) const;
  /// The block whose shared memory `lane` is about to touch. Throws Error(fault).
  Block& reach(const Warp& warp, uint32_t lane, uint32_t rank);

  /// The two halves of the cluster's barrier. `pass` returns false while the lanes must wait.
  void arrive(Warp& warp, Mask lanes, bool releases);
  bool pass(Warp& warp, Mask lanes);

  /// Something has happened that may end a wait.
  void note_progress() { progressed_ = true; }
  void note_poll() { polled_ = true; }

  Launch& launch;
  std::deque<Block> blocks;
  std::map<const std::byte*, Mbarrier> mbarriers;  ///< By where their bytes are on the host.

 private:
  void open_if_complete();
  void check_exit(const Block& block) const;

  bool progressed_ = false;
  bool polled_ = false;
  bool has_met_ = false;  ///< Whether the barrier has opened yet.
  Knowledge arriving_ = 0;
  Knowledge met_ = 0;
};

Error describe_deadlock(const Cluster& cluster);

}  // namespace loopwright::sim
