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
      memory(device_memory),
      options(simulator_options),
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
  const uint64_t max_resident = kMaxResidentThreads / align_up(shape.block.count(), kLanes);
  std::deque<std::unique_ptr<Block>> waiting;
  std::unique_ptr<Block> block;
  for (uint64_t next = 0; next < shape.grid.count() || !waiting.empty();) {
    check_interrupt();
    if (next < shape.grid.count() && waiting.size() < max_resident) {
      if (block == nullptr) block = std::make_unique<Block>(*this);
      block->start(next++);
    } else {
      block = std::move(waiting.front());
      waiting.pop_front();
    }
    if (block->run()) {
      steps = 0;
    } else {
      waiting.push_back(std::exchange(block, nullptr));
    }
  }
}

std::string Launch::describe_thread(uint64_t block, uint32_t thread) const {
  const auto t = shape.block.coordinates(thread);
  const auto b = shape.grid.coordinates(block);
  return fmt::format("thread ({}, {}, {}) of block ({}, {}, {})", t[0], t[1], t[2], b[0], b[1],
                     b[2]);
}

}  // namespace loopwright::sim
