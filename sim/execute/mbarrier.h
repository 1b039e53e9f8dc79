#pragma once

// A barrier object in shared memory. A phase ends when all its arrivals have come and copies have
// brought as many bytes as were expected. A wait for it teaches what the arrivals released, and the
// ends of those copies.
//
// Copies here end at once. So that no result rests on that, whatever could fall into another phase
// with other timing is a fault: it must be ordered after the end of the phase before its own,
// and a wait for a parity also before the end of the phase after.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/error.h"
#include "sim/check/async.h"
#include "sim/check/timeline.h"

namespace loopwright::sim {

class Block;
class Mbarrier;
class Warp;

/// One test of an mbarrier, for reports.
struct MbarrierWait {
  const Mbarrier* barrier = nullptr;
  uint32_t site = 0;
  uint32_t lane = 0;
  std::optional<uint32_t> parity;
  uint64_t phase = 0;     ///< The one that was open.
  bool repeated = false;  ///< Whether the warp's wait before it saw the same.

  std::string describe_passed() const;
};

class Mbarrier {
 public:
  /// What its bytes hold while it is valid.
  static constexpr uint64_t kValid = 0x7265697272616265;
  static constexpr uint32_t kMaxCount = (1 << 20) - 1;

  Mbarrier() = default;
  Mbarrier(Block& owner, uint32_t address, uint32_t count);

  /// How many phases have ended.
  uint64_t phase() const { return phase_; }
  /// What waiting for those teaches.
  Knowledge knowledge() const { return ended_; }

  /// Adds to what a wait for the open phase teaches.
  void release(Timeline& timeline, Knowledge knowledge);
  void arrive(Warp& warp, uint32_t lane, uint32_t count, bool drops);
  /// A negative count stands for bytes that have come.
  void expect_bytes(Warp& warp, uint32_t lane, int64_t bytes);
  void complete_copy(AsyncOperation& copy, uint32_t bytes);
  /// Whether the latest phase of that parity has ended.
  bool test_parity(Warp& warp, uint32_t lane, uint32_t parity);

  /// Whether only a wrong count of bytes keeps the phase open.
  bool lacks_bytes() const { return pending_ == 0; }
  /// Whether no wait has yet seen the end of the latest phase.
  bool is_unseen() const { return seen_ < phase_; }
  /// Returns whether `warp` has seen it before.
  bool note_seen(uint32_t warp);
  /// A copy from another block that no wait has covered, if there is one.
  std::optional<Stamp> unseen_remote_copy() const;
  std::string name() const;
  /// As "in phase 2, 1 of 4 arrivals are missing".
  std::string describe_state() const;
  const Block& owner() const { return *owner_; }

 private:
  struct Phase {
    Stamp end;
    std::vector<Stamp> parts;  ///< Its arrivals and copies.
    int64_t expected_bytes = 0;
    int64_t copied_bytes = 0;
    uint32_t expect_site = 0;
  };

  /// The latest wait of a warp for a parity.
  struct Passage {
    uint64_t phase = 0;  ///< The one that was open.
    Stamp stamp;
    Mask lanes = 0;
  };

  static bool follows(const Warp& warp, uint32_t lane, const Phase& phase);
  void check_late_waits() const;
  void end_if_complete(Warp& warp, uint32_t lane);
  std::string describe_bytes_of(const Phase& phase) const;

  Block* owner_ = nullptr;
  uint32_t address_ = 0;
  uint32_t count_ = 0;
  uint32_t pending_ = 0;
  uint64_t phase_ = 0;
  uint64_t seen_ = 0;
  std::array<uint64_t, GpuMachine::kMaxThreads / kLanes> seen_by_ = {};
  std::array<Passage, GpuMachine::kMaxThreads / kLanes> passages_ = {};
  Phase open_;
  Phase last_;
  Phase before_last_;
  Knowledge released_ = 0;
  Knowledge ended_ = 0;
  std::optional<Stamp> remote_copy_;
  uint64_t remote_copy_phase_ = 0;
};

/// The mbarrier whose bytes, which `lane` has just accessed, are at `bytes`. Throws Error(fault).
Mbarrier& mbarrier_at(Warp& warp, uint32_t lane, const std::byte* bytes);

}  // namespace loopwright::sim
