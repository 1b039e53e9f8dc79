#pragma once

#include "auto/scratchpad/layout.h"

namespace loopwright::automatic::scratchpad {

enum class Effort : uint8_t {
  estimate,  ///< Enough to compare one group with another.
  thorough,
};

/// The cheapest layout that is found. Its cost is infinite if none fits.
Layout best_layout(const Group& group, const Room& room, Effort effort);

/// The fewest bytes in which best_layout() finds one, whatever `room.bytes` is.
double least_room(const Group& group, Room room);

}  // namespace loopwright::automatic::scratchpad
