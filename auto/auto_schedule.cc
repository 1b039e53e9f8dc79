#include "auto/auto_schedule.h"

#include "auto/analysis/callees.h"
#include "auto/cpu/cpu.h"
#include "auto/gpu/gpu_rules.h"

namespace loopwright {

void auto_schedule(Schedule& schedule, const CpuMachine& machine, const Sizes& hints) {
  machine.check();
  automatic::for_each_function(schedule, hints, false, [&](const Sizes& own) {
    automatic::schedule_for_cpu({schedule, machine, own});
  });
}

void auto_schedule(Schedule& schedule, const GpuMachine& machine, const Sizes& hints) {
  auto_schedule(schedule, Target::cuda().with_machine(machine), hints);
}

void auto_schedule(Schedule& schedule, const Target& target, const Sizes& hints) {
  if (const CpuMachine* cpu = target.cpu_machine()) return auto_schedule(schedule, *cpu, hints);
  automatic::schedule_for_gpu(schedule, target, hints);
}

Schedule auto_schedule(Function function, const Target& target, const Sizes& hints) {
  Schedule schedule(std::move(function));
  auto_schedule(schedule, target, hints);
  return schedule;
}

}  // namespace loopwright
