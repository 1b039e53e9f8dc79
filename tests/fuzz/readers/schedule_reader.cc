// The input's first byte picks a program of docs/reference/primitives.md, and the rest is a
// schedule file or a JSON trace. Accepted steps must give a valid function that reads back from
// both formats, and a trace that replays to it.

#include "ir/verify.h"
#include "round_trip.h"
#include "schedule/schedule.h"
#include "support/examples.h"

namespace loopwright {
namespace {

std::vector<Module> programs() {
  std::vector<Module> modules;
  for (const PrimitiveExample& example : primitive_examples()) {
    modules.push_back(parse_module(example.program));
  }
  return modules;
}

Schedule scheduled(const Module& module, std::string_view steps) {
  Schedule schedule(module);
  schedule.apply_text(steps);
  return schedule;
}

}  // namespace

void try_input(std::string_view input) {
  static const std::vector<Module> modules = programs();
  if (input.empty()) return;
  const Module& module = modules[static_cast<unsigned char>(input[0]) % modules.size()];
  const auto schedule = unless_refused([&] { return scheduled(module, input.substr(1)); });
  if (!schedule || schedule->trace().steps.empty()) return;
  verify(schedule->function());
  require_round_trips(schedule->module());
  for (const std::string& trace : {to_text(schedule->trace()), to_json(schedule->trace())}) {
    require_equal(schedule->function(), scheduled(module, trace).function());
  }
}

}  // namespace loopwright
