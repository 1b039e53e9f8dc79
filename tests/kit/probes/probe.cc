#include "kit/probes/probe.h"

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "runtime/cuda/cuda_context.h"
#include "sim/simulator.h"

namespace loopwright::kit {
namespace {

bool agree(uint32_t recorded, uint32_t simulated, double tolerance) {
  const auto a = std::bit_cast<float>(recorded), b = std::bit_cast<float>(simulated);
  return recorded == simulated ||
         (tolerance > 0 &&
          ((std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= tolerance * (1 + std::abs(a))));
}

}  // namespace

const std::vector<ProbeFamily>& probe_families() {
  static const std::vector<ProbeFamily> families = {{"integers", integer_probes},
                                                    {"floats", float_probes},
                                                    {"matrices", matrix_probes},
                                                    {"warpgroups", warpgroup_probes},
                                                    {"copies", copy_probes}};
  return families;
}

std::string run_probe(const Probe& probe, const CudaDevice& device) {
  const CudaContext& context = CudaContext::of(device);
  const CudaKernel kernel = context.find_kernel(context.load_module(probe.ptx), "probe");
  std::string bytes = probe.input + '\0';
  const Tensor input = device.upload(Tensor::wrap(bytes.data(), u8, {std::ssize(bytes)}));
  const Tensor output = device.upload(Tensor::zeros(u8, {probe.output_bytes}));
  void* from = input.raw_data();
  void* to = output.raw_data();
  CuTensorMap map{};
  if (!probe.map.empty()) map = context.tensor_map(probe.maps_output ? to : from, probe.map.data());
  void* arguments[] = {&from, &to, &map};
  context.launch(kernel, {.grid = {probe.blocks, 1, 1}, .block = {probe.threads, 1, 1}}, arguments);
  const Tensor result = device.download(output);
  return {static_cast<const char*>(result.raw_data()), result.bytes()};
}

std::string Recording::to_line() const {
  return nlohmann::ordered_json{{"name", probe.name},
                                {"device", device},
                                {"compute_capability", compute_capability},
                                {"threads", probe.threads},
                                {"blocks", probe.blocks},
                                {"map", probe.map},
                                {"maps_output", probe.maps_output},
                                {"tolerance", probe.tolerance},
                                {"ptx", probe.ptx},
                                {"input", absl::Base64Escape(probe.input)},
                                {"output", absl::Base64Escape(output)}}
      .dump();
}

Recording Recording::of_line(std::string_view line) {
  const nlohmann::json fields = nlohmann::json::parse(line);
  Recording read = {fields.at("device"), fields.at("compute_capability"), {fields.at("name")}, ""};
  fields.at("threads").get_to(read.probe.threads);
  fields.at("blocks").get_to(read.probe.blocks);
  fields.at("map").get_to(read.probe.map);
  fields.at("maps_output").get_to(read.probe.maps_output);
  fields.at("tolerance").get_to(read.probe.tolerance);
  fields.at("ptx").get_to(read.probe.ptx);
  absl::Base64Unescape(fields.at("input").get<std::string>(), &read.probe.input);
  absl::Base64Unescape(fields.at("output").get<std::string>(), &read.output);
  read.probe.output_bytes = static_cast<int>(read.output.size());
  return read;
}

std::string Recording::disagreement() const {
  std::string simulated;
  try {
    simulated = run_probe(probe, Simulator({.compute_capability = compute_capability}).device());
  } catch (const Error& error) {
    return "the simulator fails: " + error.message();
  }
  std::string first;
  int count = 0;
  for (size_t at = 0; at < output.size() / 4; ++at) {
    uint32_t theirs = 0, ours = 0;
    std::memcpy(&theirs, output.data() + 4 * at, 4);
    std::memcpy(&ours, simulated.data() + 4 * at, 4);
    if (agree(theirs, ours, probe.tolerance) || count++ > 0) continue;
    first = fmt::format("word {} is {:#010x} on the device and {:#010x} on the simulator", at,
                        theirs, ours);
  }
  return count == 0 ? ""
                    : fmt::format("{} of {} words differ; {}", count, output.size() / 4, first);
}

}  // namespace loopwright::kit
