#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "kit/probes/probe.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "sim/simulator.h"

namespace loopwright::kit {
namespace {

Recording simulated(const Probe& probe) {
  const CudaDevice device =
      Simulator({.compute_capability = GpuMachine::of(probe.arch).compute_capability}).device();
  return {device.name(), device.compute_capability(), probe, run_probe(probe, device)};
}

/// What is wrong with the recordings in `folder`, if there is such a folder.
std::vector<std::string> problems_in(const std::string& folder) {
  std::vector<std::string> problems;
  std::error_code missing;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, missing)) {
    std::ifstream file(entry.path());
    for (std::string line; entry.path().extension() == ".jsonl" && std::getline(file, line);) {
      const Recording recording = Recording::of_line(line);
      const bool is_hardware =
          !recording.device.starts_with("Stand-in") && !recording.device.starts_with("PTX");
      const std::string problem = is_hardware ? recording.disagreement() : "no GPU made it";
      if (!problem.empty()) problems.push_back(recording.probe.name + ": " + problem);
    }
  }
  return problems;
}

TEST(Probes, EachRunsOnTheSimulatorAndIsReplayedFromItsLine) {
  std::set<std::string> names;
  for (const ProbeFamily& family : probe_families()) {
    for (const Probe& probe : family.make()) {
      SCOPED_TRACE(probe.name);
      EXPECT_TRUE(names.insert(probe.name).second);
      Recording recording;
      EXPECT_NO_THROW(recording = simulated(probe));
      if (recording.output.empty()) continue;
      EXPECT_NE(recording.output, std::string(recording.output.size(), '\0'));
      EXPECT_EQ(Recording::of_line(recording.to_line()).disagreement(), "");
    }
  }
}

TEST(Probes, PtxasTakesEachForItsArchitecture) {
  const std::optional<std::string> ptxas =
      find_program("ptxas") ? find_program("ptxas") : find_program("/usr/local/cuda/bin/ptxas");
  if (!ptxas) GTEST_SKIP() << "ptxas is not installed";
  std::map<std::string, std::string> modules;
  int count = 0;
  for (const ProbeFamily& family : probe_families()) {
    for (const Probe& probe : family.make()) {
      std::string& module = modules[probe.arch];
      std::string text = probe.ptx.substr(module.empty() ? 0 : probe.ptx.find(".visible"));
      module += text.insert(text.find("probe(") + 5, std::to_string(count++));
    }
  }
  const TemporaryFolder folder;
  for (const auto& [arch, module] : modules) {
    write_file(folder / "probes.ptx", module);
    const ProcessResult result = run_process(
        {*ptxas, "-arch=" + arch, folder / "probes.ptx", "-o", folder / "probes.cubin"});
    EXPECT_TRUE(result.succeeded) << arch << result.output;
  }
}

TEST(Recordings, TheSimulatorMustGiveEachBitThatAGpuGave) {
  EXPECT_THAT(problems_in("tests/kit/recorded"), testing::IsEmpty());

  const TemporaryFolder folder;
  Recording exact = simulated(scalar_probe("add.rn.f32 w0, w1, w2", "f32"));
  Recording near = simulated(scalar_probe("rcp.approx.f32 w0, w1", "f32", "sm_75", 0x1p-21));
  std::string lines = exact.to_line() + "\n";
  exact.device = near.device = "Made up";
  for (Recording* recording : {&exact, &near}) {
    lines += recording->to_line() + "\n";
    for (const size_t byte : {8, 14}) {
      recording->output[byte] ^= 1;
      lines += recording->to_line() + "\n";
    }
  }
  write_file(folder / "made_up.jsonl", lines);
  using testing::StartsWith;
  EXPECT_THAT(
      problems_in(folder.path()),
      testing::ElementsAre("add.rn.f32 w0, w1, w2: no GPU made it",
                           StartsWith("add.rn.f32 w0, w1, w2: 1 of 128 words differ; word 2 "),
                           StartsWith("add.rn.f32 w0, w1, w2: 2 of 128"),
                           StartsWith("rcp.approx.f32 w0, w1: 1 of 128 words differ; word 3 ")));
}

}  // namespace
}  // namespace loopwright::kit
