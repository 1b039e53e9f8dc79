#pragma once

// A wgmma owns its accumulators, and reads its registers of A, until a wgmma.wait_group covers it.
// It sees what other instructions wrote to them only after a wgmma.fence.
//
// Compilers copy such registers at will, and ptxas removes the copies. So a `mov` is no access: it
// passes on the state of its source.

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "sim/decode/program.h"

namespace loopwright::sim {

/// The wgmma operations of one warp. Groups are numbered from 1.
struct MatrixGroups {
  uint64_t fences = 0;
  uint64_t completed = 0;
  std::deque<uint32_t> committed;  ///< For each later group, the time of its last operation.
  uint32_t last_time = 0;

  uint64_t open() const { return completed + committed.size() + 1; }
};

/// The state of the registers of one frame.
class MatrixRegisters {
 public:
  /// Gives `slots` to the wgmma at the current instruction. `width` is 0 for those of A.
  void lend(Warp& warp, std::span<const Slot> slots, uint32_t width);
  /// Checks any other instruction, which is about to run.
  void follow(Warp& warp, Mask lanes);

 private:
  struct State {
    uint64_t group = 0;
    uint32_t site = 0;
    uint32_t width = 0;  ///< The N of the wgmma whose accumulator it is.
    bool is_copy = false;
    uint64_t fences_needed = 0;
    uint32_t write_site = 0;
  };

  State& state(Slot slot);

  std::vector<State> states_;
};

/// Adds the check to each instruction of `code` that touches `operands` or a copy of one.
void watch_matrix_registers(std::span<Instruction> code, Slot registers,
                            const std::vector<Slot>& operands);

}  // namespace loopwright::sim
