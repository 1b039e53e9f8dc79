#pragma once

#include <fmt/core.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/cuda/code_choice.h"
#include "runtime/cuda/cuda_context.h"
#include "runtime/cuda/device_heap.h"
#include "runtime/error.h"

namespace loopwright {

/// What a driver says of one of its devices. Asking makes no context.
struct DeviceFacts {
  DeviceFacts(std::shared_ptr<CudaDriver> given, int number);

  /// Throws Error(device), or Error(fault) for a kernel's fault, unless `result` is success.
  template <class... Args>
  void check(CuResult result, fmt::format_string<const Args&...> action,
             const Args&... args) const {
    if (result != CuResult::success)
      throw failure(result, fmt::format(action, args...), driver->error_text(result));
  }
  static Error failure(CuResult result, std::string_view action, std::string_view cause);

  CodeConsumer consumer(char suffix) const {
    return {machine.compute_capability, suffix, driver_version, !driver->is_simulator()};
  }

  const std::shared_ptr<CudaDriver> driver;
  const int ordinal;
  CuDevice device = 0;
  std::string name;
  GpuMachine machine;
  int driver_version = 0;
  bool has_pools = false;
};

/// The retained primary context of a device, and what its handles share.
class PrimaryContext : public DeviceFacts {
 public:
  /// Makes the context current while it lives. If that fails, the call made under it fails too.
  class Current {
   public:
    explicit Current(const PrimaryContext& primary);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();
    CudaDriver* operator->() const { return &driver_; }

   private:
    CudaDriver& driver_;
    bool pushed_;
  };

  PrimaryContext(std::shared_ptr<CudaDriver> given, int number);
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;
  ~PrimaryContext();

  /// All handles of a device share one, so that any of them can report what another's kernel did.
  static std::shared_ptr<PrimaryContext> of(const std::shared_ptr<CudaDriver>& given, int number);

  DeviceHeap& heap() { return *heap_; }

  /// Checks a launch against the device's limits, and asks for its shared memory. The context must
  /// be current.
  CuKernelNodeParams prepare(const CudaKernel& kernel, const LaunchConfig& config, void** args);
  void forget(CuModule module);

  void leave(FaultRecord record);
  /// Removes the records of `stream`, or one of them that is for `sites` if that is not null.
  std::vector<FaultRecord> take(CudaStream stream, const CheckSites* sites);

 private:
  void check_limits(const CudaKernel& kernel, const LaunchConfig& config) const;
  void allow_shared(const CudaKernel& kernel, int64_t bytes);

  CuContext context_ = nullptr;
  std::optional<DeviceHeap> heap_;
  std::mutex mutex_;
  std::unordered_map<CuModule, std::unordered_map<CuFunction, int64_t>> allowances_;
  std::vector<FaultRecord> records_;
};

}  // namespace loopwright
