#pragma once

// Sound code reads unwritten memory when it fetches one element ahead, or a whole vector of which
// it needs a part. So the value is followed through the thread's registers, and the read is a fault
// only when something depends on it: a store, an address, a branch or another thread.

#include <memory>
#include <vector>

#include "runtime/error.h"
#include "sim/decode/program.h"
#include "sim/instructions/lanes.h"

namespace loopwright::sim {

class Warp;

/// The lanes in which a register depends on unwritten memory, and the report of the read.
struct Doubt {
  Mask lanes = 0;
  std::shared_ptr<const Error> read;
  uint8_t bytes = UINT8_MAX;  ///< A bit for each byte of the register that does, in some lane.
};

/// The doubts about the registers of one frame.
class Doubts {
 public:
  bool empty() const { return registers_.empty(); }
  void add(Slot slot, const Doubt& doubt);
  /// Follows `instruction`, which `reached` lanes are at and `active` ones are about to run.
  void follow(Warp& warp, const Instruction& instruction, Mask reached, Mask active);

 private:
  Doubt of(Slot slot, Mask among) const;

  std::vector<Doubt> registers_;
};

}  // namespace loopwright::sim
