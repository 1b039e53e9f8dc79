#include <fmt/core.h>

#include <deque>
#include <utility>

#include "runtime/interrupt.h"
#include "sim/execute/machine.h"

namespace loopwright::sim {
namespace {

/// How many threads may be in unfinished blocks, waiting for later blocks.
constexpr uint64_t kMaxResidentThreads = 1 << 15;

}  // namespace

std::array<uint32_t, 3> Dim3::coordinates(uint64_t index) const {
  return {static_cast<uint32_t>(index % extents[0]),
          static_cast<uint32_t>(index / extents[0] % extents[1]),
          static_cast<uint32_t>(index / extents[0] / extents[1])};
}

Launch::Launch(const Program& kernel, const LaunchShape& launch_shape, DeviceMemory& device_memory,
               const SimulatorOptions& simulator_options)
    : program(kernel),
      shape(launch_shape),
      cluster(shape.cluster == LaunchShape::kNoCluster ? Dim3() : shape.cluster),
      memory(device_memory),
      options(simulator_options),
      timeline(kernel.needs.reach),
      counters(kernel.code.size()) {}

Launch::~Launch() {
  for (Region* region : touched) {
    region->shadow = std::vector<ShadowPage>();
    region->read = region->written = {};
  }
}

void Launch::run() {
  try {
    run_blocks();
  } catch (Error& fault) {
    if (!uninitialized_read) throw;
    // Any other fault may be the doing of the value that was read.
    if (!fault.message().starts_with("race")) throw Error(*uninitialized_read);
    fault.with_witness(fmt::format("{}\nbefore that: {}, at {}", fault.witness(),
                                   uninitialized_read->message(),
                                   to_string(uninitialized_read->location())));
    throw;
  }
  if (uninitialized_read) throw Error(*uninitialized_read);
}

void Launch::run_blocks() {
  const uint64_t max_resident =
      kMaxResidentThreads / (align_up(shape.block.count(), kLanes) * cluster.count());
  const uint64_t count = clusters().count();
  std::deque<std::unique_ptr<Cluster>> waiting;
  std::unique_ptr<Cluster> running;
  for (uint64_t next = 0; next < count || !waiting.empty();) {
    check_interrupt();
    if (next < count && waiting.size() < max_resident) {
      if (running == nullptr) running = std::make_unique<Cluster>(*this);
      running->start(next++);
    } else {
      running = std::move(waiting.front());
      waiting.pop_front();
    }
    if (running->run()) {
      steps = 0;
    } else {
      waiting.push_back(std::exchange(running, nullptr));
    }
  }
}

Dim3 Launch::clusters() const {
  Dim3 result = shape.grid;
  for (size_t axis = 0; axis < 3; ++axis) result.extents[axis] /= cluster.extents[axis];
  return result;
}

std::string Launch::describe_thread(uint64_t block, uint32_t thread) const {
  const auto t = shape.block.coordinates(thread);
  const auto b = shape.grid.coordinates(block);
  return fmt::format("thread ({}, {}, {}) of block ({}, {}, {})", t[0], t[1], t[2], b[0], b[1],
                     b[2]);
}

}  // namespace loopwright::sim
