#pragma once

// Most reads of shared memory come when nothing has written the variable since the last barrier.
// Such a read cannot race with the past, and it matters to the future only if a write follows
// before the next barrier. So it is only logged, and enters the shadow when such a write comes.

#include <array>
#include <cstdint>
#include <vector>

#include "sim/check/timeline.h"
#include "sim/execute/memory.h"
#include "sim/instructions/lanes.h"

namespace loopwright::sim {

/// The log of one shared variable.
class QuietReads {
 public:
  /// Takes on the reads of `size` bytes by `lanes`, whose lane 0 has the stamp `first`, if the
  /// variable is quiet and they are all within it, aligned, and of written bytes.
  bool read(const Timeline& timeline, const BlockOrder& order, Region& region, Stamp first,
            Mask lanes, const Row& addresses, uint32_t size, Pointers& pointers);
  /// Must come before each write to the variable is checked.
  void before_write(const Timeline& timeline, const BlockOrder& order, Region& region) {
    if (!log_.empty()) flush(timeline, order, region);
    write_time_ = timeline.now();
  }

 private:
  struct Entry {
    Stamp first;
    Mask lanes;
    uint32_t size;
    std::array<uint32_t, kLanes> offsets;
  };

  void flush(const Timeline& timeline, const BlockOrder& order, Region& region);

  std::vector<Entry> log_;
  uint32_t write_time_ = 0;
};

}  // namespace loopwright::sim
