#pragma once

// Every access of a kernel to memory passes through here, to be checked and counted.

#include <array>
#include <cstddef>
#include <cstdint>

#include "sim/execute/machine.h"

namespace loopwright::sim {

/// What a load has found unwritten.
struct Unwritten {
  std::array<uint32_t, kLanes> bytes;  ///< A bit for each byte of a lane in `doubt`.
  Doubt doubt;
};

constexpr uint32_t kMaxAccessBytes = 32;
using LaneBytes = std::array<std::array<std::byte, kMaxAccessBytes>, kLanes>;

struct Access {
  enum class Kind : uint8_t {
    read,
    write,
    update,      ///< An atomic that reads and writes.
    begin_copy,  ///< The destination of an asynchronous copy, until finish_copies.
  };

  Kind kind = Kind::read;
  Space space = Space::generic;
  uint32_t size = 0;  ///< A power of two, which is also the alignment.
  bool atomic = false;
  bool counted = true;
  bool may_be_unwritten = false;
  bool in_cluster = false;  ///< Whether a shared address may be that of another block.
  /// If given, each lane touches only this many of the `size` bytes.
  const Row* lengths = nullptr;
  /// If given, unwritten bytes are noted here, and are not yet a fault.
  Unwritten* unwritten = nullptr;
  /// If given, what each lane writes. It is stored as part of the access.
  const LaneBytes* data = nullptr;

  bool writes() const { return kind != Kind::read; }
};

/// Where on the host each lane finds the bytes at `base[lane] + offset`. Throws Error(fault).
Pointers access_memory(Warp& warp, const Access& access, Mask lanes, const Row& base,
                       uint64_t offset);

/// The same for `length` bytes that `operation` touches: in the shared memory of `owner`, or in
/// global memory if that is null. They lie within one aligned piece of `access.size` bytes.
std::byte* access_async(AsyncOperation& operation, const Access& access, Block* owner,
                        uint64_t address, uint32_t length);

/// As "atomically writes", or "starts a wgmma that reads".
std::string describe_action(uint32_t agent, bool writes, bool atomic);
/// These add the other access, and a remedy, to the `fault` of an access by `warp`.
Error explain_race(Error fault, const Warp& warp, Stamp present, Stamp past, bool wrote,
                   bool atomic);
Error explain_missing_fence(Error fault, const Warp& warp, Stamp past);

/// Completes the asynchronous copies of `lane` in the groups before `group`.
void finish_copies(Warp& warp, uint32_t lane, uint64_t group);

/// Adds one instruction's accesses of `size` bytes to the counters.
void count_global(GlobalTraffic& traffic, Mask lanes, const Row& addresses, uint32_t size);
void count_shared(SimCounters& counters, Mask lanes, const Row& addresses, uint32_t size);

}  // namespace loopwright::sim
