#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "loopwright/runtime/cuda_driver.h"
#include "loopwright/runtime/tensor.h"

namespace loopwright {

struct LaunchConfig {
  std::array<int64_t, 3> grid = {1, 1, 1};
  std::array<int64_t, 3> block = {1, 1, 1};
  int64_t shared_bytes = 0;  ///< Dynamic shared memory.
};

/// A `__global__` function of a loaded module, which stays loaded while any of its kernels lives.
struct CudaKernel {
  std::string name;
  CuFunction function = nullptr;
  std::shared_ptr<CuModuleTag> module;
};

/// One GPU, real or simulated, through its primary context. A CudaDevice is a handle: the context
/// is retained while a copy of it, or a tensor, module or event that it made, lives.
///
/// Any thread may call any function, and its current context is left as it was. A failure throws
/// Error(device) with the driver's text, or Error(fault) for a kernel's fault, which may surface
/// only at a later synchronization.
class CudaDevice {
 public:
  explicit CudaDevice(std::shared_ptr<CudaDriver> driver, int ordinal = 0);
  /// The machine's own GPU. If none answers, the error names the targets that need none.
  static CudaDevice open(int ordinal = 0);
  /// True if `open` would succeed.
  static bool available();

  CudaDriver& driver() const;
  Device device() const;
  const std::string& name() const;
  /// The compute capability: 80 for sm_80.
  int arch() const;

  /// A row-major tensor on the device whose elements are not initialized.
  Tensor empty(DType dtype, Tensor::Shape shape, std::string_view name = "") const;
  /// A row-major copy of a host tensor on the device, and the reverse. Both wait for `stream`.
  Tensor upload(const Tensor& tensor, CuStream stream = nullptr) const;
  Tensor download(const Tensor& tensor, CuStream stream = nullptr) const;

  /// Memory in stream order. Even zero bytes get an address of their own.
  CuDevicePtr allocate(size_t bytes, std::string_view name, CuStream stream) const;
  void free(CuDevicePtr pointer, CuStream stream) const noexcept;
  /// An owner for Tensor::wrap, which frees `pointer` in the order of the default stream.
  std::shared_ptr<const void> adopt(CuDevicePtr pointer) const;
  /// Copies in stream order. They are complete only after `synchronize`.
  void copy_to_device(CuDevicePtr to, const void* from, size_t bytes, CuStream stream) const;
  void copy_to_host(void* to, CuDevicePtr from, size_t bytes, CuStream stream) const;
  void copy_on_device(CuDevicePtr to, CuDevicePtr from, size_t bytes, CuStream stream) const;

  /// Loads a cubin, or PTX.
  std::shared_ptr<CuModuleTag> load_module(const std::string& image) const;
  /// Compiles CUDA source, through the kernel cache, to what this device runs.
  std::string compile(std::string_view source, const std::string& name = "kernel.cu") const;
  CudaKernel find_kernel(std::shared_ptr<CuModuleTag> module, const std::string& name) const;
  /// Queues a launch; an empty grid or block does nothing. `args` points at each argument.
  void launch(const CudaKernel& kernel, const LaunchConfig& config, void** args,
              CuStream stream = nullptr) const;
  /// Waits for `stream`. A failure is said to be that of `work`, such as `kernel "matmul"`.
  void synchronize(CuStream stream = nullptr, std::string_view work = "queued work") const;

  /// An event that happens when `stream` has done what is queued on it now.
  std::shared_ptr<CuEventTag> record(CuStream stream) const;
  /// Waits for `end`, and gives the seconds since `start`.
  double seconds_between(CuEvent start, CuEvent end) const;

 private:
  class Context;
  class Scope;
  std::shared_ptr<Context> context_;
};

}  // namespace loopwright
