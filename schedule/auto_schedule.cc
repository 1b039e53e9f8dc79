#include "loopwright/schedule/auto_schedule.h"

#include "loopwright/runtime/internal/host.h"
#include "loopwright/schedule/internal/auto/cpu.h"

namespace loopwright {

CpuMachine CpuMachine::host() {
  const HostFeatures& host = host_features();
  return {.vector_bytes = host.vector_bytes,
          .vector_registers = host.vector_registers,
          .l1_bytes = host.l1_bytes,
          .l2_bytes = host.l2_bytes,
          .threads = host.cores};
}

void auto_schedule(Schedule& schedule, const CpuMachine& machine, const Sizes& hints) {
  if (machine.vector_bytes < 1 || machine.vector_registers < 1 || machine.l1_bytes < 1 ||
      machine.l2_bytes < 1 || machine.threads < 1) {
    throw Error(ErrorCode::invalid_argument, "each number of a CpuMachine must be positive");
  }
  automatic::schedule_for_cpu({schedule, machine, hints});
}

}  // namespace loopwright
