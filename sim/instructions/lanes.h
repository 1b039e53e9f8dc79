#pragma once

// A warp executes an instruction for all its active lanes at once, over rows of 32 values.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "runtime/machine.h"

namespace loopwright::sim {

constexpr uint32_t kLanes = GpuMachine::kWarpSize;

/// A set of lanes.
using Mask = uint32_t;
constexpr Mask kAllLanes = ~Mask{0};

/// One register of each lane. The bits above the register's width are arbitrary, so whoever
/// reads a value truncates it. A predicate is 0 or 1.
using Row = std::array<uint64_t, kLanes>;

/// Where on the host each lane's bytes of device memory are.
using Pointers = std::array<std::byte*, kLanes>;

/// What is read where hardware gives no defined value. It is a NaN in every float format.
constexpr uint64_t kUndefined = 0x7ffd7ffd7ffd7ffd;

/// Names a row: a register of the current call if it is at least 0, else the constant `~slot`.
using Slot = int32_t;

constexpr Mask lane_bit(uint32_t lane) { return Mask{1} << lane; }
constexpr bool contains(Mask mask, uint32_t lane) { return (mask >> lane & 1) != 0; }
constexpr uint32_t first_lane(Mask mask) { return static_cast<uint32_t>(std::countr_zero(mask)); }
constexpr uint32_t count_lanes(Mask mask) { return static_cast<uint32_t>(std::popcount(mask)); }

/// `for (uint32_t lane : Lanes{mask})` visits the members in increasing order.
struct Lanes {
  Mask rest;

  Lanes begin() const { return *this; }
  static Lanes end() { return {0}; }
  uint32_t operator*() const { return first_lane(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator!=(Lanes other) const { return rest != other.rest; }
};

/// The same loop for hot code, where a whole warp is worth a version of its own.
template <class Action>
[[gnu::always_inline]] inline void for_lanes(Mask lanes, Action action) {
  if (lanes == kAllLanes) {
#pragma GCC unroll 4
    for (size_t lane = 0; lane < kLanes; ++lane) action(lane);
  } else {
    for (const size_t lane : Lanes{lanes}) action(lane);
  }
}

/// The lanes of `among` whose predicate is true.
inline Mask true_lanes(const Row& predicate, Mask among) {
  Mask result = 0;
  for (uint32_t lane = kLanes; lane-- > 0;) result = result * 2 + (predicate[lane] & 1);
  return result & among;
}

/// The lanes of `among` that hold the same value as the first of them.
inline Mask like_first(const Row& row, Mask among, uint64_t significant) {
  Mask same = 0;
  for (const uint32_t lane : Lanes{among}) {
    if (((row[lane] ^ row[first_lane(among)]) & significant) == 0) same |= lane_bit(lane);
  }
  return same;
}

template <class T>
T from_bits(uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

template <class T>
uint64_t to_bits(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<uint64_t>(value);
  } else {
    return static_cast<uint64_t>(value);
  }
}

}  // namespace loopwright::sim
