#pragma once

// A bulk copy or a wgmma runs beside the threads that started it. Here it moves its data at once,
// and stamps its accesses with an agent of its own. So what came before must be ordered before its
// start, and what comes later must know of its end, which only a wait teaches.
//
// These operations also reach memory by another path than threads do, the asynchronous proxy. They
// see a thread's write only if a proxy fence stands between the two, in any thread.

#include <array>
#include <cstdint>
#include <vector>

#include "sim/check/timeline.h"

namespace loopwright::sim {

class Warp;

/// Lanes of one warp that start an operation together.
struct Issuer {
  uint32_t warp = 0;
  Mask lanes = 0;
  Knowledge known = 0;

  /// Whether `past` is ordered before what they do now.
  bool follows(Timeline& timeline, const BlockOrder& order, Stamp past, bool atomic = false) const;
};

/// The proxy fences of a launch.
class ProxyFences {
 public:
  enum Spaces : uint8_t { kShared = 1, kGlobal = 2, kBoth = 3 };

  void add(Timeline& timeline, const BlockOrder& order, uint32_t warp, Mask lanes, Spaces spaces);
  /// Whether one for `space` comes after `write` and before `issuer`.
  bool separates(Timeline& timeline, const BlockOrder& order, Stamp write, bool atomic,
                 Spaces space, const Issuer& issuer) const;

 private:
  struct Fence {
    uint64_t block;
    uint32_t time;
    uint32_t barrier_time;
    uint32_t warp_time;
    Issuer by;
    Spaces spaces;
  };

  std::vector<Fence> fences_;  ///< By time.
};

class AsyncOperation {
 public:
  enum class Order : uint8_t { ordered, racing, unfenced };

  /// A copy that one lane starts at the current instruction.
  AsyncOperation(Warp& starter, uint32_t starting_lane);
  /// A wgmma of the warpgroup of `starter`.
  explicit AsyncOperation(Warp& starter);

  /// How an earlier access stands to the start.
  Order order_of(Stamp past, bool shared, bool wrote, bool atomic);

  Warp& warp;
  const uint32_t lane;
  const Stamp stamp;
  std::vector<Issuer> issuers;
  bool in_proxy = true;
  size_t blamed = 0;  ///< The issuer that reports name.

 private:
  std::array<uint64_t, 64> ordered_ = {};  ///< Some stamps that have passed.
};

}  // namespace loopwright::sim
