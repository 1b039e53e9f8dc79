#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/call/check_site.h"
#include "runtime/cuda/cuda_driver.h"
#include "runtime/cuda_device.h"

namespace loopwright {

inline CuDevicePtr device_address(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

/// A `__global__` function of a loaded module, which stays loaded while any of its kernels lives.
struct CudaKernel {
  std::string name;
  CuFunction function = nullptr;
  std::shared_ptr<CuModuleTag> module;
};

/// Where the kernels of one function, on one stream, note an index that is out of bounds.
/// RuntimeAbi::device_faults gives its layout.
struct FaultRecord {
  CuDevicePtr address = 0;
  std::shared_ptr<const CheckSites> sites;
  CudaStream stream = nullptr;
};

/// What the launcher does with a CudaDevice, whose contract on threads and errors it shares. The
/// context is retained while a module, an event or adopted memory lives.
class CudaContext {
 public:
  static CudaDevice open(const std::shared_ptr<CudaDriver>& driver, int ordinal = 0);
  static const CudaContext& of(const CudaDevice& device) { return *device.context_; }

  Device device() const;
  const std::string& name() const;
  const GpuMachine& machine() const;

  /// Memory in stream order. Even zero bytes get an address of their own.
  CuDevicePtr allocate(size_t bytes, std::string_view name, CudaStream stream) const;
  void free(CuDevicePtr pointer, CudaStream stream) const noexcept;
  /// An owner for Tensor::wrap, which frees `pointer` in the order of the default stream.
  std::shared_ptr<const void> adopt(CuDevicePtr pointer) const;
  /// Copies in stream order. They are complete only after `synchronize`.
  void copy_to_device(CuDevicePtr to, const void* from, size_t bytes, CudaStream stream) const;
  void copy_to_host(void* to, CuDevicePtr from, size_t bytes, CudaStream stream) const;
  void copy_on_device(CuDevicePtr to, CuDevicePtr from, size_t bytes, CudaStream stream) const;

  /// Loads a cubin, or PTX.
  std::shared_ptr<CuModuleTag> load_module(const std::string& image) const;
  /// Compiles CUDA source, through the kernel cache, to what this device runs.
  std::string compile(std::string_view source, const std::string& name = "kernel.cu") const;
  CudaKernel find_kernel(std::shared_ptr<CuModuleTag> module, const std::string& name) const;
  /// Queues a launch; an empty grid or block does nothing. `args` points at each argument.
  void launch(const CudaKernel& kernel, const LaunchConfig& config, void** args,
              CudaStream stream = nullptr) const;
  /// Waits for `stream`, and reports the records that were left for it. Another failure is said to
  /// be that of `work`, such as `kernel "matmul"`.
  void synchronize(CudaStream stream, std::string_view work) const;

  /// A record for one call: that which an earlier call left, so that calls which never wait need no
  /// more than one, or else a new one. The caller must leave it or report it.
  FaultRecord take_record(const std::shared_ptr<const CheckSites>& sites, CudaStream stream) const;
  void leave_record(FaultRecord record) const;
  /// Waits for its stream, frees it, and throws the fault that it holds.
  void report(const FaultRecord& record) const;

  /// An event that happens when `stream` has done what is queued on it now.
  std::shared_ptr<CuEventTag> record(CudaStream stream) const;
  /// Waits for `end`, and gives the seconds since `start`.
  double seconds_between(CuEvent start, CuEvent end) const;

 private:
  class Primary;
  class Scope;
  CudaContext(const std::shared_ptr<CudaDriver>& driver, int ordinal);

  std::shared_ptr<Primary> primary_;
};

}  // namespace loopwright
