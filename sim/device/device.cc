#include "sim/device/device.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <utility>

namespace loopwright::sim {
namespace {

constexpr int kOldestSimulated = 75;

GpuMachine simulated_machine(int architecture) {
  std::string known;
  for (const auto& [number, shared] : GpuMachine::kArchitectures) {
    if (number < kOldestSimulated) continue;
    if (number == architecture) return {.compute_capability = number};
    known += fmt::format("{}sm_{}", known.empty() ? "" : ", ", number);
  }
  throw Error(ErrorCode::invalid_argument,
              fmt::format("the simulator does not know sm_{}", architecture))
      .with_help("it knows " + known);
}

SimulatorOptions with_defaults(SimulatorOptions options) {
  if (!options.print) {
    options.print = [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); };
  }
  return options;
}

std::string to_string(const Dim3& size) {
  return fmt::format("({}, {}, {})", size.extents[0], size.extents[1], size.extents[2]);
}

bool fits(const Dim3& size, const std::array<int64_t, 3>& limits) {
  return std::equal(size.extents.begin(), size.extents.end(), limits.begin(),
                    [](uint32_t extent, int64_t limit) { return extent >= 1 && extent <= limit; });
}

/// Why the kernel cannot be launched so; empty if it can.
std::string launch_problem(const Kernel& kernel, const LaunchShape& shape) {
  const Routine& routine = *kernel.routine;
  const std::vector<uint64_t>& required = routine.required_threads;
  const auto& [most_x, most_y, most_z] = GpuMachine::kMaxGrid;
  if (!fits(shape.grid, GpuMachine::kMaxGrid)) {
    return fmt::format("the grid {} is not from (1, 1, 1) to ({}, {}, {})", to_string(shape.grid),
                       most_x, most_y, most_z);
  }
  if (!fits(shape.block, GpuMachine::kMaxBlock) || shape.block.count() > GpuMachine::kMaxThreads) {
    return fmt::format("the block {} must have from 1 to {} threads, and at most {} in z",
                       to_string(shape.block), GpuMachine::kMaxThreads, GpuMachine::kMaxBlock[2]);
  }
  if (routine.max_threads != 0 && shape.block.count() > routine.max_threads) {
    return fmt::format("the block {} exceeds its launch bound of {} threads",
                       to_string(shape.block), routine.max_threads);
  }
  if (!std::equal(required.begin(), required.end(), shape.block.extents.begin())) {
    return fmt::format("it requires the block ({}, {}, {}), not {}", required[0], required[1],
                       required[2], to_string(shape.block));
  }
  if (shape.dynamic_shared_bytes > kernel.max_dynamic_shared_bytes) {
    return fmt::format("{} bytes of dynamic shared memory exceed the {} that it has opted into",
                       shape.dynamic_shared_bytes, kernel.max_dynamic_shared_bytes);
  }
  return "";
}

/// The same for the size of its clusters, which `shape` gets from the kernel if it has none.
std::string cluster_problem(const Routine& routine, int architecture, LaunchShape& shape) {
  constexpr int64_t kMaxBlocks = 8;
  Dim3& cluster = shape.cluster;
  if (const std::vector<uint64_t>& required = routine.required_cluster; !required.empty()) {
    Dim3 declared;
    std::copy(required.begin(), required.end(), declared.extents.begin());
    if (cluster != LaunchShape::kNoCluster && cluster != declared) {
      return fmt::format("it requires the cluster {}, not {}", to_string(declared),
                         to_string(cluster));
    }
    cluster = declared;
  }
  if (cluster == LaunchShape::kNoCluster) {
    return routine.explicit_cluster ? "it needs the size of its clusters" : "";
  }
  if (architecture < 90) return "clusters need sm_90";
  const uint64_t most = routine.max_cluster_blocks == 0
                            ? kMaxBlocks
                            : std::min<uint64_t>(routine.max_cluster_blocks, kMaxBlocks);
  if (!fits(cluster, {kMaxBlocks, kMaxBlocks, kMaxBlocks}) || cluster.count() > most) {
    return fmt::format("the cluster {} must have from 1 to {} blocks", to_string(cluster), most);
  }
  for (size_t axis = 0; axis < 3; ++axis) {
    if (shape.grid.extents[axis] % cluster.extents[axis] == 0) continue;
    return fmt::format("the grid {} is no multiple of the cluster {}", to_string(shape.grid),
                       to_string(cluster));
  }
  return "";
}

/// Sorts the lines, and sums those that are the same.
void merge_lines(std::vector<LineCounters>& lines) {
  std::map<std::pair<std::string_view, int>, LineCounters> sums;
  for (const auto& [location, counters] : lines) {
    const auto entry = sums.try_emplace({*location.file, location.line}, LineCounters{location});
    entry.first->second.counters += counters;
  }
  lines.clear();
  for (const auto& [key, line] : sums) lines.push_back(line);
}

KernelProfile profile_of(const Launch& launch) {
  KernelProfile profile = {launch.program.name, 1};
  for (size_t site = 0; site < launch.counters.size(); ++site) {
    if (launch.counters[site].instructions == 0) continue;
    profile.lines.push_back({launch.program.code[site].location, launch.counters[site]});
    profile.total += launch.counters[site];
  }
  merge_lines(profile.lines);
  return profile;
}

}  // namespace

Kernel link_kernel(const Module& module, const Routine& routine) {
  Kernel kernel = {&routine, link(module, routine)};
  kernel.max_dynamic_shared_bytes =
      GpuMachine::kStaticSharedBytes - kernel.program.static_shared_bytes;
  return kernel;
}

Device::Device(SimulatorOptions settings)
    : options(with_defaults(std::move(settings))),
      machine(simulated_machine(options.compute_capability)),
      memory(options.memory_bytes) {}

void Device::allow_dynamic_shared(Kernel& kernel, uint64_t bytes) const {
  const Program& program = kernel.program;
  if (bytes > static_cast<uint64_t>(machine.shared_bytes) - program.static_shared_bytes) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("kernel {} cannot have {} static and {} dynamic bytes of shared memory: "
                    "sm_{} allows {} in all",
                    program.name, program.static_shared_bytes, bytes, options.compute_capability,
                    machine.shared_bytes));
  }
  kernel.max_dynamic_shared_bytes = bytes;
}

KernelProfile Device::launch(const Kernel& kernel, LaunchShape shape, uint64_t stream,
                             const void* const* parameters) {
  const Program& program = kernel.program;
  const auto refuse = [&](std::string_view why) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("cannot launch kernel {}: {}", program.name, why));
  };
  if (const std::string problem = launch_problem(kernel, shape); !problem.empty()) refuse(problem);
  if (const std::string problem =
          cluster_problem(*kernel.routine, options.compute_capability, shape);
      !problem.empty()) {
    refuse(problem);
  }
  const std::vector<FrameBytes>& places = program.parameters;
  const Region& region =
      memory.replace_parameters(places.empty() ? 0 : places.back().offset + places.back().size);
  for (size_t i = 0; i < places.size(); ++i) {
    if (parameters == nullptr || parameters[i] == nullptr) refuse("a parameter has no value");
    std::memcpy(region.bytes() + places[i].offset, parameters[i], places[i].size);
  }

  streams.enqueue(stream);
  Launch running(program, shape, memory, options);
  running.run();
  const std::string work = "kernel " + program.name;
  for (Region* touched : running.touched) {
    streams.use(stream, *touched, touched->read, false, work);
    streams.use(stream, *touched, touched->written, true, work);
  }
  KernelProfile profile = profile_of(running);
  record(profile);
  return profile;
}

void Device::record(const KernelProfile& launch) {
  auto sum = std::find_if(profiles.begin(), profiles.end(), [&](const KernelProfile& known) {
    return known.kernel == launch.kernel;
  });
  if (sum == profiles.end()) sum = profiles.insert(sum, {launch.kernel});
  ++sum->launches;
  sum->total += launch.total;
  sum->lines.insert(sum->lines.end(), launch.lines.begin(), launch.lines.end());
  merge_lines(sum->lines);
}

std::pair<Region*, uint64_t> Device::copied_bytes(uint64_t address, uint64_t bytes, uint64_t stream,
                                                  bool writes) {
  Region* region = memory.find(address);
  if (region == nullptr || !region->holds(address - region->base, bytes)) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("out of bounds: a copy {} {}", writes ? "writes" : "reads",
                            describe_bytes(region, address, bytes)));
  }
  const uint64_t offset = address - region->base;
  streams.use(stream, *region, {offset, offset + bytes}, writes, "a copy");
  return {region, offset};
}

void Device::check_host_pointer(const void* pointer) const {
  const Region* region = memory.find(reinterpret_cast<uintptr_t>(pointer));
  if (pointer != nullptr && region == nullptr) return;
  throw Error(ErrorCode::invalid_argument,
              fmt::format("a copy needs a host pointer, and is given {}",
                          region == nullptr ? "null" : "the device's " + region->name));
}

void Device::copy_to_device(uint64_t to, const void* from, uint64_t bytes, uint64_t stream) {
  if (bytes == 0) return;
  check_host_pointer(from);
  streams.enqueue(stream);
  const auto [region, offset] = copied_bytes(to, bytes, stream, true);
  std::memcpy(region->bytes() + offset, from, bytes);
  std::memset(region->states() + offset, kWritten, bytes);
}

void Device::copy_to_host(void* to, uint64_t from, uint64_t bytes, uint64_t stream) {
  if (bytes == 0) return;
  check_host_pointer(to);
  const StreamClock& done = streams.enqueue(stream);
  const auto [region, offset] = copied_bytes(from, bytes, stream, false);
  if (const void* unwritten = std::memchr(region->states() + offset, kUnwritten, bytes)) {
    throw Error(
        ErrorCode::fault,
        fmt::format("uninitialized read: a copy to the host reads byte {} of {}, which "
                    "nothing has written",
                    static_cast<const uint8_t*>(unwritten) - region->states(), region->name));
  }
  std::memcpy(to, region->bytes() + offset, bytes);
  // A copy to pageable memory returns only when it is complete.
  streams.wait(done);
}

void Device::copy_within(uint64_t to, uint64_t from, uint64_t bytes, uint64_t stream) {
  if (bytes == 0) return;
  streams.enqueue(stream);
  const auto [source, source_offset] = copied_bytes(from, bytes, stream, false);
  const auto [target, target_offset] = copied_bytes(to, bytes, stream, true);
  std::memmove(target->bytes() + target_offset, source->bytes() + source_offset, bytes);
  std::memmove(target->states() + target_offset, source->states() + source_offset, bytes);
}

}  // namespace loopwright::sim
