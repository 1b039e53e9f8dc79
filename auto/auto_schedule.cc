#include "auto/auto_schedule.h"

#include "auto/analysis/callees.h"
#include "auto/cpu/cpu.h"
#include "auto/gpu/gpu_rules.h"
#include "auto/scratchpad/scratchpad.h"

namespace loopwright {

Explanation auto_schedule(Schedule& schedule, const CpuMachine& machine, const Sizes& hints) {
  machine.check();
  return automatic::plan_each_function(schedule, hints, false, [&](const automatic::Planner& one) {
    automatic::schedule_for_cpu({one, machine});
  });
}

Explanation auto_schedule(Schedule& schedule, const GpuMachine& machine, const Sizes& hints) {
  return auto_schedule(schedule, Target::cuda().with_machine(machine), hints);
}

Explanation auto_schedule(Schedule& schedule, const Target& target, const Sizes& hints) {
  if (const std::optional<std::string> scope = automatic::scratchpad_of(target)) {
    return automatic::plan_each_function(schedule, hints, false,
                                         [&](const automatic::Planner& one) {
                                           automatic::schedule_for_scratchpad(one, target, *scope);
                                         });
  }
  if (const CpuMachine* cpu = target.cpu_machine()) return auto_schedule(schedule, *cpu, hints);
  return automatic::plan_each_function(schedule, hints, true, [&](const automatic::Planner& one) {
    automatic::schedule_for_gpu(one, target);
  });
}

Schedule auto_schedule(Function function, const Target& target, const Sizes& hints) {
  Schedule schedule(std::move(function));
  auto_schedule(schedule, target, hints);
  return schedule;
}

}  // namespace loopwright
