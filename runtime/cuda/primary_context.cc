#include "runtime/cuda/primary_context.h"

#include <map>
#include <utility>

namespace loopwright {

DeviceFacts::DeviceFacts(std::shared_ptr<CudaDriver> given, int number)
    : driver(std::move(given)), ordinal(number) {
  check(driver->init(0), "starting the CUDA driver");
  check(driver->driver_get_version(&driver_version), "asking the driver's version");
  check(driver->device_get(&device, ordinal), "opening GPU {}", ordinal);
  std::array<char, 256> text{};
  check(driver->device_get_name(text.data(), text.size() - 1, device), "asking the GPU's name");
  name = text.data();
  const auto attribute = [&](CuDeviceAttribute which) {
    int value = 0;
    check(driver->device_get_attribute(&value, which, device), "asking the GPU's limits");
    return value;
  };
  machine = {.compute_capability = 10 * attribute(CuDeviceAttribute::compute_capability_major) +
                                   attribute(CuDeviceAttribute::compute_capability_minor),
             .shared_bytes = attribute(CuDeviceAttribute::max_shared_memory_per_block_optin),
             .multiprocessors = attribute(CuDeviceAttribute::multiprocessor_count)};
  has_pools = attribute(CuDeviceAttribute::memory_pools_supported) != 0;
}

Error DeviceFacts::failure(CuResult result, std::string_view action, std::string_view cause) {
  const bool is_fault = result >= CuResult::illegal_address && result <= CuResult::launch_failed &&
                        result != CuResult::launch_out_of_resources;
  return Error(is_fault ? ErrorCode::fault : ErrorCode::device,
               fmt::format("{} failed: {}", action, cause));
}

PrimaryContext::Current::Current(const PrimaryContext& primary)
    : driver_(*primary.driver),
      pushed_(driver_.ctx_push_current(primary.context_) == CuResult::success) {}

PrimaryContext::Current::~Current() {
  CuContext popped = nullptr;
  if (pushed_) driver_.ctx_pop_current(&popped);
}

PrimaryContext::PrimaryContext(std::shared_ptr<CudaDriver> given, int number)
    : DeviceFacts(std::move(given), number) {
  check(driver->device_primary_ctx_retain(&context_, device), "opening GPU {}", ordinal);
  const Current cuda(*this);
  heap_.emplace(*driver, ordinal, has_pools);
}

PrimaryContext::~PrimaryContext() {
  {
    const Current cuda(*this);
    for (const FaultRecord& record : records_) heap_->drop(record.address, record.stream);
    heap_.reset();
  }
  driver->device_primary_ctx_release(device);
}

std::shared_ptr<PrimaryContext> PrimaryContext::of(const std::shared_ptr<CudaDriver>& given,
                                                   int number) {
  static std::mutex mutex;
  static std::map<std::pair<const CudaDriver*, int>, std::weak_ptr<PrimaryContext>> opened;
  const std::lock_guard lock(mutex);
  std::erase_if(opened, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<PrimaryContext>& known = opened[{given.get(), number}];
  std::shared_ptr<PrimaryContext> primary = known.lock();
  if (!primary) known = primary = std::make_shared<PrimaryContext>(given, number);
  return primary;
}

CuKernelNodeParams PrimaryContext::prepare(const CudaKernel& kernel, const LaunchConfig& config,
                                           void** args) {
  check_limits(kernel, config);
  if (config.shared_bytes > 0) allow_shared(kernel, config.shared_bytes);
  CuKernelNodeParams launch = {.function = kernel.function,
                               .shared_bytes = static_cast<unsigned>(config.shared_bytes),
                               .params = args};
  for (size_t axis = 0; axis < 3; ++axis) {
    launch.grid[axis] = static_cast<unsigned>(config.grid[axis]);
    launch.block[axis] = static_cast<unsigned>(config.block[axis]);
  }
  return launch;
}

void PrimaryContext::check_limits(const CudaKernel& kernel, const LaunchConfig& config) const {
  const auto at_most = [&](int64_t value, int64_t limit, std::string_view what, char axis) {
    if (value <= limit) return;
    throw Error(ErrorCode::limit,
                fmt::format("kernel \"{}\" needs {} {}{}, and {} allows {}", kernel.name, value,
                            what, axis == 0 ? "" : fmt::format(" in {}", axis), name, limit));
  };
  for (int axis = 0; axis < 3; ++axis) {
    at_most(config.grid[axis], GpuMachine::kMaxGrid[axis], "blocks", "xyz"[axis]);
    at_most(config.block[axis], GpuMachine::kMaxBlock[axis], "threads", "xyz"[axis]);
  }
  at_most(config.block[0] * config.block[1] * config.block[2], GpuMachine::kMaxThreads,
          "threads a block", 0);
  at_most(config.shared_bytes, machine.shared_bytes, "bytes of shared memory", 0);
}

/// Static and dynamic shared memory may pass 48 KB together only by request. The allowance is
/// never lowered, because another thread may be about to launch with more.
void PrimaryContext::allow_shared(const CudaKernel& kernel, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  int64_t& allowed = allowances_[kernel.module.get()][kernel.function];
  if (bytes <= allowed) return;
  check(driver->func_set_attribute(kernel.function,
                                   CuFunctionAttribute::max_dynamic_shared_size_bytes,
                                   static_cast<int>(bytes)),
        "giving kernel \"{}\" {} bytes of shared memory", kernel.name, bytes);
  allowed = bytes;
}

void PrimaryContext::forget(CuModule module) {
  const std::lock_guard lock(mutex_);
  allowances_.erase(module);
}

void PrimaryContext::leave(FaultRecord record) {
  const std::lock_guard lock(mutex_);
  records_.push_back(std::move(record));
}

std::vector<FaultRecord> PrimaryContext::take(CudaStream stream, const CheckSites* sites) {
  const std::lock_guard lock(mutex_);
  std::vector<FaultRecord> taken;
  std::erase_if(records_, [&](const FaultRecord& record) {
    const bool fits = record.stream == stream &&
                      (sites == nullptr || (record.sites.get() == sites && taken.empty()));
    if (fits) taken.push_back(record);
    return fits;
  });
  return taken;
}

}  // namespace loopwright
