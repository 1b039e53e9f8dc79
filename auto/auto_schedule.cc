#include "auto/auto_schedule.h"

#include "auto/analysis/callees.h"
#include "auto/cpu/cpu.h"
#include "runtime/cpu/host.h"

namespace loopwright {
namespace {

GpuMachine gpu_machine(const Target& target) {
  GpuMachine machine{.compute_capability = target.compute_capability()};
  machine.shared_bytes = std::max<int64_t>(target.capacity("shared").value_or(0), 1);
  if (machine.compute_capability >= 90) machine.multiprocessors = 132;  // An H100's.
  return machine;
}

}  // namespace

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
  automatic::for_each_function(schedule, hints, false, [&](const Sizes& own) {
    automatic::schedule_for_cpu({schedule, machine, own});
  });
}

void auto_schedule(Schedule& schedule, const Target& target, const Sizes& hints) {
  if (target.is_gpu()) return auto_schedule(schedule, gpu_machine(target), hints);
  CpuMachine machine = CpuMachine::host();
  if (target.kind() == Target::Kind::cpu) machine.vector_bytes = target.vector_bytes();
  auto_schedule(schedule, machine, hints);
}

Schedule auto_schedule(Function function, const Target& target, const Sizes& hints) {
  Schedule schedule(std::move(function));
  auto_schedule(schedule, target, hints);
  return schedule;
}

}  // namespace loopwright
