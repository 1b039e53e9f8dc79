#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "call.h"
#include "counts.h"

namespace loopwright::cli {
namespace {

using Json = nlohmann::ordered_json;

Json to_json(const Statistics& times) {
  return {{"median_seconds", times.median},
          {"spread_seconds", times.spread},
          {"min_seconds", times.min},
          {"max_seconds", times.max},
          {"samples", times.samples}};
}

void print_json(const Kernel& kernel, Json report) {
  report["device"] = kernel.device_name();
  report["target"] = to_string(kernel.target());
  fmt::print("{}\n", report.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_times(std::string_view label, const Statistics& times) {
  fmt::print("{:<10} median {}, spread {}, least {} ({} samples)\n", label,
             format_seconds(times.median), format_seconds(times.spread), format_seconds(times.min),
             times.samples);
}

/// One call gives the counts. The only time to tell is how long simulating took.
void count(const PreparedCall& prepared, bool as_json) {
  const Kernel& kernel = prepared.kernel;
  Simulator simulator = *kernel.simulator();
  const auto once = [&] {
    simulator.reset_counters();
    kernel.call(prepared.arguments);
  };
  const Statistics simulating = measure(once, {.max_samples = 1, .warmup = 0});
  if (!as_json) {
    fmt::print("{} on {}: counts for one call; the simulator cannot tell a GPU's time\n",
               kernel.function().name, to_string(kernel.target()));
    for (const KernelProfile& profile : simulator.profiles()) fmt::print("\n{}", to_text(profile));
    return;
  }
  Json report = {{"median_seconds", simulating.median},
                 {"timed", "the simulation on the host, not a GPU"},
                 {"peak_device_bytes", simulator.peak_bytes()},
                 {"kernels", Json::array()}};
  for (const KernelProfile& profile : simulator.profiles())
    report["kernels"].push_back(json_of(profile));
  print_json(kernel, std::move(report));
}

}  // namespace

void bench_command(const BenchOptions& options) {
  const PreparedCall prepared = prepare_call(options.program, options.call, options.check);
  const Kernel& kernel = prepared.kernel;
  if (prepared.reference) prepared.reference->check(kernel);
  if (kernel.simulator() != nullptr) return count(prepared, options.json);

  const Timing timing = kernel.time(prepared.arguments, {.seconds = 0.5, .min_samples = 3});
  const bool transfers = timing.transfers.samples > 0;
  if (options.json) {
    Json report = to_json(timing.compute);
    if (transfers)
      report.update({{"transfers", to_json(timing.transfers)}, {"call", to_json(timing.call)}});
    return print_json(kernel, std::move(report));
  }
  fmt::print("{} on {} ({})\n", kernel.function().name, to_string(kernel.target()),
             kernel.device_name());
  if (transfers) {
    print_times("kernels", timing.compute);
    print_times("transfers", timing.transfers);
  }
  print_times("call", timing.call);
}

}  // namespace loopwright::cli
