// The input is PTX. Its first kernel is linked and run, since instructions are decoded only then.

#include "sim/ptx/ptx.h"
#include "sim/simulator.h"
#include "target.h"

namespace loopwright {
namespace {

SimArgument argument_for(const sim::Variable& parameter) {
  if (parameter.size == 8) return {Tensor::random(u32, {260})};
  return {parameter.type == sim::Type::f32 ? Scalar::from_float(f32, 1.5)
                                           : Scalar::from_int(i32, 16)};
}

KernelProfile run(std::string_view ptx, const sim::Routine& kernel) {
  SimLaunch launch = {kernel.name, {{1, 1, 1}, {64, 1, 1}, 16}};
  for (const std::string& name : kernel.parameters) {
    launch.arguments.push_back(argument_for(kernel.scopes[0].variables.at(name)));
  }
  return Simulator({.step_budget = 1000, .memory_bytes = 1 << 20, .print = [](std::string_view) {}})
      .run(ptx, launch);
}

}  // namespace

void try_input(std::string_view input) {
  const auto ptx = unless_refused([&] { return sim::read_ptx(input, "input.ptx"); });
  if (!ptx) return;
  for (const auto& entry : ptx->routines) {
    if (!entry.second.is_kernel) continue;
    unless_refused([&] { return run(input, entry.second); });
    return;
  }
}

}  // namespace loopwright
