#include "loopwright/transforms/auto_schedule.h"

namespace loopwright {

void auto_schedule(Schedule& schedule, const Target& target, const Sizes& hints) {
  if (target.is_gpu()) return;  // Lowering maps unbound loops to threads.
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
