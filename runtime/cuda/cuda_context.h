#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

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
  std::vector<int> argument_bytes = {};  ///< Only a graph needs them.
};

/// CUDA source, for an architecture with that suffix.
struct CudaSource {
  std::string_view text;
  std::string name = "kernel.cu";
  char suffix = 0;
};

class PrimaryContext;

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
  /// The same, with the architecture that code gets if it asks for `suffix`. That is an earlier
  /// one, or has no suffix, if no installed NVRTC knows the device's.
  GpuMachine compiled_machine(char suffix) const;
  PrimaryContext& primary() const { return *primary_; }

  /// Memory in stream order. Even zero bytes get an address of their own.
  CuDevicePtr allocate(size_t bytes, std::string_view name, CudaStream stream) const;
  void free(CuDevicePtr pointer, CudaStream stream) const noexcept;
  /// An owner for Tensor::wrap. It frees `pointer` behind the work of `maker`, of the default
  /// stream, and of every stream that was followed.
  std::shared_ptr<const void> adopt(CuDevicePtr pointer, CudaStream maker) const;
  /// For a call that leaves work on `stream`.
  void follow(CudaStream stream) const noexcept;
  /// Whether the user is recording a graph of its own on `stream`.
  bool is_capturing(CudaStream stream) const noexcept;
  /// Copies in stream order. They are complete only after `synchronize`.
  void copy_to_device(CuDevicePtr to, const void* from, size_t bytes, CudaStream stream) const;
  void copy_to_host(void* to, CuDevicePtr from, size_t bytes, CudaStream stream) const;
  void copy_on_device(CuDevicePtr to, CuDevicePtr from, size_t bytes, CudaStream stream) const;

  /// Loads a cubin, or PTX.
  std::shared_ptr<CuModuleTag> load_module(const std::string& image) const;
  /// Compiles, through the kernel cache, to what this device runs.
  std::string compile(const CudaSource& source) const;
  /// Loads `image`, which was made of `source`. If the driver refuses it, the source is compiled in
  /// each other way, as to PTX.
  std::shared_ptr<CuModuleTag> load_module(const std::string& image,
                                           const CudaSource& source) const;
  CudaKernel find_kernel(std::shared_ptr<CuModuleTag> module, const std::string& name) const;
  /// `shape` is that of RuntimeAbi::tensor_map.
  CuTensorMap tensor_map(const void* first, const int64_t* shape) const;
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
  CudaContext(const std::shared_ptr<CudaDriver>& driver, int ordinal);

  std::shared_ptr<PrimaryContext> primary_;
};

}  // namespace loopwright
