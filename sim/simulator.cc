#include "sim/simulator.h"

#include <utility>

#include "runtime/cuda/cuda_context.h"
#include "sim/device/driver.h"

namespace loopwright {

Simulator::Simulator(SimulatorOptions options)
    : driver_(std::make_shared<sim::Driver>(std::move(options))) {}

CudaDevice Simulator::device() const { return CudaContext::open(driver_); }

KernelProfile Simulator::run(std::string_view ptx, const SimLaunch& launch) const {
  KernelProfile result;
  driver_->with_device([&](sim::Device& device) { result = sim::run_once(device, ptx, launch); });
  return result;
}

std::optional<Error> Simulator::last_error() const { return driver_->last_error(); }

std::vector<KernelProfile> Simulator::profiles() const {
  std::vector<KernelProfile> result;
  driver_->with_device([&](sim::Device& device) { result = device.profiles; });
  return result;
}

uint64_t Simulator::peak_bytes() const {
  uint64_t result = 0;
  driver_->with_device([&](sim::Device& device) { result = device.memory.peak_bytes(); });
  return result;
}

void Simulator::reset_counters() {
  driver_->with_device([](sim::Device& device) {
    device.profiles.clear();
    device.memory.reset_peak();
  });
}

std::vector<std::string> Simulator::leaks() const { return driver_->leaks(); }

}  // namespace loopwright
