// Runs single instructions on the GPU and on the simulator, and says where they differ.
//
//   gpu_probes                lists the families of probes
//   gpu_probes FAMILY FILE    runs one, and saves the GPU's outputs in FILE, a line for each probe

#include <fmt/core.h>

#include <fstream>

#include "kit/probes/probe.h"
#include "runtime/error.h"

namespace loopwright::kit {
namespace {

int record(const ProbeFamily& family, const std::string& path) {
  const CudaDevice device = CudaDevice::open();
  std::ofstream file(path);
  if (!file) throw Error(ErrorCode::io, "cannot write " + path);
  int ran = 0;
  int failures = 0;
  for (const Probe& probe : family.make()) {
    if (!device.machine().runs_code_for(GpuMachine::of(probe.arch))) continue;
    std::string problem;
    try {
      const Recording recording = {device.name(), device.compute_capability(), probe,
                                   run_probe(probe, device)};
      // The next one may hang.
      file << recording.to_line() << '\n' << std::flush;
      problem = recording.disagreement();
    } catch (const Error& error) {
      problem = "the device fails: " + error.message();
    }
    ++ran;
    if (problem.empty()) continue;
    ++failures;
    fmt::print("{}: {}\n", probe.name, problem);
    std::fflush(stdout);
  }
  fmt::print("{}: {} of {} probes agree on {}\n", family.name, ran - failures, ran, device.name());
  return failures == 0 ? 0 : 1;
}

int run(const std::vector<std::string>& arguments) {
  for (const ProbeFamily& family : probe_families()) {
    if (arguments.empty()) fmt::print("{}\n", family.name);
    if (arguments.size() == 2 && arguments[0] == family.name) return record(family, arguments[1]);
  }
  if (arguments.empty()) return 0;
  throw Error(ErrorCode::invalid_argument,
              "give a family and a file, or nothing to list the families");
}

}  // namespace
}  // namespace loopwright::kit

int main(int argc, char** argv) {
  try {
    return loopwright::kit::run({argv + 1, argv + argc});
  } catch (const loopwright::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
