#include <fmt/core.h>

#include <utility>

#include "sim/check/access.h"

namespace loopwright::sim {
namespace {

/// Tells of the last wait for an mbarrier by the warp of `stamp`, which may have been for too
/// little.
std::string describe_last_wait(const Warp& warp, Stamp stamp) {
  const Launch& launch = warp.launch;
  const Block* block = warp.block.cluster.find(launch.timeline.block_at(stamp.time));
  if (block == nullptr) return "";
  const std::optional<MbarrierWait>& wait = block->warps[stamp.thread / kLanes].passed_wait;
  if (!wait) return "";
  return fmt::format("\nthe last wait of {} for an mbarrier, at {}, {}",
                     launch.describe_thread(block->order.block, stamp.thread),
                     to_string(launch.program.code[wait->site].location), wait->describe_passed());
}

const char* remedy(Stamp present, Stamp past, bool wrote, bool same_block, bool same_cluster) {
  if (!same_cluster) return "blocks run in any order: use atomics, or separate kernels";
  if (past.agent == kMatrix) {
    return "release the tile only after wgmma.commit_group and wgmma.wait_group, and wait for that";
  }
  if (past.agent == kCopy) {
    return wrote
               ? "wait for the copy: for the parity of its mbarrier's phase, or for its bulk group"
               : "commit the copy's bulk group and wait for it, before a barrier with this thread";
  }
  if (!same_block) return "put a barrier of the cluster between them";
  return present.agent == kThread
             ? "put a __syncthreads() between them, or make both atomic"
             : "put a barrier between them, and wait at an mbarrier for the right parity";
}

}  // namespace

std::string describe_action(uint32_t agent, bool writes, bool atomic) {
  constexpr const char* kSubjects[] = {"", "starts a wgmma that ", "starts a bulk copy that "};
  return fmt::format("{}{}{}", kSubjects[agent], atomic ? "atomically " : "",
                     writes ? "writes" : "reads");
}

Error explain_race(Error fault, const Warp& warp, Stamp present, Stamp past, bool wrote,
                   bool atomic) {
  const Launch& launch = warp.launch;
  const uint64_t block = launch.timeline.block_at(past.time);
  std::string witness =
      fmt::format("{} {} there at {}, and {}", launch.describe_thread(block, past.thread),
                  describe_action(past.agent, wrote, atomic),
                  to_string(launch.program.code[past.site].location),
                  past.agent == kThread ? "nothing orders the two" : "that may still be in flight");
  if (present.agent != kThread || past.agent != kThread) {
    witness += describe_last_wait(warp, present);
    if (block != warp.block.order.block || past.thread / kLanes != present.thread / kLanes) {
      witness += describe_last_wait(warp, past);
    }
  }
  fault.with_witness(std::move(witness))
      .with_help(remedy(present, past, wrote, block == warp.block.order.block,
                        warp.block.cluster.find(block) != nullptr));
  return fault;
}

Error explain_missing_fence(Error fault, const Warp& warp, Stamp past) {
  const Launch& launch = warp.launch;
  fault
      .with_witness(
          fmt::format("{} writes there at {}, and no proxy fence stands between the two",
                      launch.describe_thread(launch.timeline.block_at(past.time), past.thread),
                      to_string(launch.program.code[past.site].location)))
      .with_help("put a fence.proxy.async after the write, before the barrier");
  return fault;
}

}  // namespace loopwright::sim
