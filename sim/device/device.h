#pragma once

// The simulated device with an ordinary interface: failures are exceptions. Driver puts the CUDA
// calling conventions, handles and contexts on top.

#include <cstdint>
#include <string>
#include <vector>

#include "sim/device/module.h"
#include "sim/device/streams.h"
#include "sim/execute/machine.h"
#include "sim/simulator.h"

namespace loopwright::sim {

/// A kernel that is ready to launch.
struct Kernel {
  const Routine* routine = nullptr;
  Program program;
  uint64_t max_dynamic_shared_bytes = 0;
};

Kernel link_kernel(const Module& module, const Routine& routine);

class Device {
 public:
  explicit Device(SimulatorOptions settings);

  void allow_dynamic_shared(Kernel& kernel, uint64_t bytes) const;

  /// `parameters` points to the value of each parameter. Gives the counts of this launch alone.
  KernelProfile launch(const Kernel& kernel, LaunchShape shape, uint64_t stream,
                       const void* const* parameters);
  void copy_to_device(uint64_t to, const void* from, uint64_t bytes, uint64_t stream);
  void copy_to_host(void* to, uint64_t from, uint64_t bytes, uint64_t stream);
  void copy_within(uint64_t to, uint64_t from, uint64_t bytes, uint64_t stream);

  const SimulatorOptions options;
  const GpuMachine machine;
  DeviceMemory memory;
  StreamOrder streams;
  std::vector<KernelProfile> profiles;

 private:
  /// The region that holds the bytes, and their offset in it, after checking the stream order.
  std::pair<Region*, uint64_t> copied_bytes(uint64_t address, uint64_t bytes, uint64_t stream,
                                            bool writes);
  void check_host_pointer(const void* pointer) const;
  void record(const KernelProfile& launch);
};

/// Simulator::run.
KernelProfile run_once(Device& device, std::string_view ptx, const SimLaunch& launch);

}  // namespace loopwright::sim
