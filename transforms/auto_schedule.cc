#include "loopwright/transforms/auto_schedule.h"

namespace loopwright {
namespace {

GpuMachine gpu_machine(const Target& target) {
  GpuMachine machine{.compute_capability = target.compute_capability()};
  machine.shared_bytes = std::max<int64_t>(target.capacity("shared").value_or(0), 1);
  if (machine.compute_capability >= 90) machine.multiprocessors = 132;  // An H100's.
  return machine;
}

}  // namespace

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
