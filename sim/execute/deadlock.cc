// The report of a cluster in which no thread can go on.

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "sim/execute/machine.h"

namespace loopwright::sim {
namespace {

constexpr size_t kMaxWaitsListed = 8;

/// Tells where some thread is that `waiting`, a path of `warp`, needs.
std::string describe_absent(const Warp& warp, const Path& waiting) {
  for (const Warp& other : warp.block.warps) {
    if (waiting.wait != Path::Wait::barrier && &other != &warp) continue;
    for (const Path& path : other.paths()) {
      if (path.pc == waiting.pc) continue;
      return fmt::format("{} waits at {}", other.describe(first_lane(path.lanes)),
                         to_string(warp.launch.program.code[path.pc].location));
    }
    if (const Mask gone = other.present() & ~other.alive()) {
      return other.describe(first_lane(gone)) + " has exited";
    }
  }
  return "it names threads that do not take part";
}

Error describe_divergence(const Block& block) {
  const Warp* warp = nullptr;
  const Path* waiting = nullptr;
  // A wait within a warp is what keeps its lanes from a barrier, so it is the better report.
  for (const Warp& candidate : block.warps) {
    for (const Path& path : candidate.paths()) {
      if (waiting != nullptr && waiting->wait <= path.wait) continue;
      warp = &candidate;
      waiting = &path;
    }
  }
  const Program& program = block.launch.program;
  const bool whole_block = waiting->wait == Path::Wait::barrier;
  return Error(ErrorCode::fault,
               fmt::format("divergent barrier in kernel {}: {} waits for threads of its {} that "
                           "never arrive",
                           program.name, warp->describe(first_lane(waiting->lanes)),
                           whole_block ? "block" : "warp"))
      .at(program.code[waiting->pc].location)
      .with_witness(describe_absent(*warp, *waiting))
      .with_help(whole_block ? kBarrierHelp
                             : "every lane in the mask must get here, with the same mask");
}

struct Waiter {
  /// In the order of how likely each is to be the cause.
  enum Kind : uint8_t { kBytes, kParity, kRegisters, kMbarrier, kCounted, kCondition, kPlain };

  Kind kind;
  std::string who;
  std::string what;
  uint32_t site;
};

Waiter describe_waiter(const Warp& warp, const Path& path) {
  const Instruction& instruction = warp.launch.program.code[path.pc];
  const std::string who = warp.describe(first_lane(path.lanes));
  if (path.wait == Path::Wait::turn && warp.failed_wait) {
    const MbarrierWait& wait = *warp.failed_wait;
    const Mbarrier& barrier = *wait.barrier;
    Waiter::Kind kind = Waiter::kMbarrier;
    if (wait.parity && barrier.is_unseen()) kind = Waiter::kParity;
    if (barrier.lacks_bytes()) kind = Waiter::kBytes;
    return {
        kind, warp.describe(wait.lane),
        fmt::format("{}{} ({}{})", wait.parity ? fmt::format("parity {} of ", *wait.parity) : "",
                    barrier.name(), barrier.describe_state(),
                    kind == Waiter::kParity ? "; no wait has seen the phase before" : ""),
        wait.site};
  }
  if (path.wait == Path::Wait::condition) {
    return {instruction.awaited == kRegistersAwaited ? Waiter::kRegisters : Waiter::kCondition, who,
            std::string(instruction.awaited), path.pc};
  }
  if (path.wait != Path::Wait::barrier) return {Waiter::kPlain, who, "its warp", path.pc};
  return {instruction.barrier.threads ? Waiter::kCounted : Waiter::kPlain, who,
          warp.block.describe_barrier(path.barrier), path.pc};
}

}  // namespace

Error describe_deadlock(const Cluster& cluster) {
  std::vector<Waiter> waiters;
  for (const Block& block : cluster.blocks) {
    const size_t first = waiters.size();
    std::set<uint32_t> sites;
    for (const Warp& warp : block.warps) {
      for (const Path& path : warp.paths()) {
        Waiter waiter = describe_waiter(warp, path);
        if (sites.insert(waiter.site).second) waiters.push_back(std::move(waiter));
      }
    }
    const auto is_plain = [](const Waiter& waiter) { return waiter.kind == Waiter::kPlain; };
    if (!block.finished &&
        std::all_of(waiters.begin() + static_cast<ptrdiff_t>(first), waiters.end(), is_plain)) {
      return describe_divergence(block);
    }
  }
  std::stable_sort(waiters.begin(), waiters.end(),
                   [](const Waiter& a, const Waiter& b) { return a.kind < b.kind; });
  const Program& program = cluster.launch.program;
  std::string others;
  for (size_t i = 1; i < std::min(waiters.size(), kMaxWaitsListed); ++i) {
    others += fmt::format("{}{} waits at {} for {}", i == 1 ? "" : "\n", waiters[i].who,
                          to_string(program.code[waiters[i].site].location), waiters[i].what);
  }
  constexpr const char* kCauses[] = {" from a wrong byte count", " from a wrong parity"};
  constexpr const char* kHelps[] = {
      "expect the bytes of all the phase's copies; a box counts whole, edge or not",
      "the parity of phase n is n % 2, and a wait for parity 1 passes a new mbarrier",
      "the warpgroups together may hold no more registers than the block started with",
      "check each mbarrier's count of arrivals, and the parity: 1 passes a new mbarrier, 0 waits"};
  const Waiter& cause = waiters[0];
  return Error(ErrorCode::fault,
               fmt::format("deadlock{} in kernel {}: {} waits forever for {}",
                           cause.kind <= Waiter::kParity ? kCauses[cause.kind] : "", program.name,
                           cause.who, cause.what))
      .at(program.code[cause.site].location)
      .with_witness(others.empty() ? "every other thread waits there too, or has exited" : others)
      .with_help(cause.kind <= Waiter::kMbarrier
                     ? kHelps[cause.kind]
                     : "as many threads must arrive as a barrier counts");
}

}  // namespace loopwright::sim
