#pragma once

#include <cstring>

#include "sim/check/access.h"
#include "sim/decode/decoder.h"

namespace loopwright::sim {

/// An access and its address operand.
struct Place {
  Access access;
  Address address;
  Semantics semantics;

  Pointers resolve(Warp& warp, Mask lanes) const {
    return access_memory(warp, access, lanes, warp.in(address.base), address.offset);
  }

  /// Atomically replaces each lane's value by `function(lane, old)`.
  template <class Function>
  void update(Warp& warp, Mask lanes, Function function) const {
    const Pointers pointers = resolve(warp, lanes);
    Timeline& timeline = warp.launch.timeline;
    for (const uint32_t lane : Lanes{lanes}) {
      uint64_t old = 0;
      std::memcpy(&old, pointers[lane], access.size);
      const uint64_t value = function(lane, old);
      std::memcpy(pointers[lane], &value, access.size);
      if (std::memcmp(&old, &value, access.size) == 0) warp.note_poll();
      timeline.read_atomic(warp.block.order, warp.thread(lane), pointers[lane]);
      timeline.write_atomic(warp.block.order, warp.thread(lane), pointers[lane], semantics, true);
    }
  }
};

/// Takes the modifiers of space, memory order and caching, and the address at `operand`.
Place take_place(Decoder& d, Access::Kind kind, size_t operand);
/// The number of elements, which also gives `access` its size.
size_t take_vector(Decoder& d, Type type, Access& access);

enum class Update : uint8_t {
  add,
  min,
  max,
  inc,
  dec,
  bit_and,
  bit_or,
  bit_xor,
  exchange,
  swap_if
};

Update take_update(Decoder& d);
/// What an atomic makes of `old`. Only `swap_if` has a `replacement`.
uint64_t updated(Update update, Type type, uint64_t old, uint64_t operand, uint64_t replacement);

}  // namespace loopwright::sim
