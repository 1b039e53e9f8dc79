#include "loopwright/schedule/auto_schedule.h"
#include "loopwright/schedule/internal/auto/graph.h"

namespace loopwright {

void auto_schedule(Schedule& schedule, const GpuMachine& machine, const Sizes& hints) {
  if (machine.compute_capability < 1 || machine.shared_bytes < 1 || machine.multiprocessors < 1) {
    throw Error(ErrorCode::invalid_argument, "each number of a GpuMachine must be positive");
  }
  automatic::inline_cheap_blocks(schedule, hints);
}

}  // namespace loopwright
