// The automatic schedule for a GPU: what can be counted without one. gpu_times.cc has the times.
// Arguments select the workloads whose names contain them.

#include <fmt/core.h>
#include <loopwright/loopwright.h>

#include <algorithm>

#include "exit_status.h"
#include "gpu_table.h"
#include "machine_code.h"

namespace loopwright::bench {
namespace {

constexpr double kMinUsedShare = 0.95;
constexpr double kMinFfmaShare = 0.85;

/// Prints the static figures, and says whether they meet their targets.
bool print_counts(const Workload& workload) {
  const Function function = workload.at(workload.sizes);
  const Schedule schedule = auto_schedule(function, Target::cuda("sm_80"), workload.sizes);
  const MachineCode ampere(emit(schedule.function(), Target::cuda("sm_80")), 80);
  const Target sm_90 = Target::cuda("sm_90");
  const MachineCode hopper(emit(auto_schedule(function, sm_90, workload.sizes).function(), sm_90),
                           90);
  const Kernel small = compile(workload.small_scheduled(Target::sim()), Target::sim());
  Reference(workload.at(workload.small_sizes()), workload.arguments(workload.small_sizes()))
      .check(small);
  const std::vector<KernelProfile> profiles = small.simulator()->profiles();
  SimCounters counts;
  for (const KernelProfile& profile : profiles) counts += profile.total;

  const std::string& kernel = profiles.front().kernel;
  const bool has_ffma = !workload.product.empty() && workload.type() == f32;
  const double ffma = has_ffma ? ampere.main_loop_share(kernel, "FFMA").value_or(0) : 1;
  const double used = counts.global_loads.efficiency();
  fmt::print("{:<26}{:>8}{:>10}{:>8}{:>8}{:>10}{:>7.1f}%{:>8}", workload.name, profiles.size(),
             ampere.registers(kernel), ampere.local_bytes(), hopper.local_bytes(),
             counts.bank_conflicts, 100 * used,
             has_ffma ? fmt::format("{:.1f}%", 100 * ffma) : "-");
  return ampere.local_bytes() + hopper.local_bytes() == 0 && counts.bank_conflicts == 0 &&
         (used >= kMinUsedShare || !workload.aligned) && ffma >= kMinFfmaShare;
}

void run(const std::vector<std::string>& filters) {
  fmt::print("These are counts. ./dev gpu-kit times the same workloads on a GPU.\n\n");
  fmt::print("{:<26}{:>8}{:>10}{:>16}{:>10}{:>8}{:>8}\n", "", "", "", "spilled bytes", "bank",
             "bytes", "");
  fmt::print("{:<26}{:>8}{:>10}{:>8}{:>8}{:>10}{:>8}{:>8}", "workload", "kernels", "registers",
             "sm_80", "sm_90", "conflicts", "used", "FFMA");
  fmt::print("\n");
  for (const Workload& workload : all_workloads()) {
    const auto selects = [&](const std::string& part) {
      return workload.name.find(part) != std::string::npos;
    };
    if (!filters.empty() && std::none_of(filters.begin(), filters.end(), selects)) continue;
    const bool holds = print_counts(workload);
    fmt::print("{}\n", holds ? "" : "  misses a target");
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace loopwright::bench

int main(int argc, char** argv) {
  if (!loopwright::nvrtc_available()) {
    fmt::print("skipped: NVRTC is not installed\n");
    return 0;
  }
  return loopwright::bench::exit_status([&] { loopwright::bench::run({argv + 1, argv + argc}); });
}
