#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "machine.h"
#include "tensor.h"

struct CUstream_st;

namespace loopwright {

class CudaContext;

/// CUDA's own CUstream and cudaStream_t. Null is the default stream.
using CudaStream = CUstream_st*;

struct LaunchConfig {
  std::array<int64_t, 3> grid = {1, 1, 1};
  std::array<int64_t, 3> block = {1, 1, 1};
  int64_t shared_bytes = 0;  ///< Dynamic shared memory.
};

/// One GPU, real or simulated, through its primary context. A CudaDevice is a handle: the context
/// is retained while a copy of it, or a tensor that it made, lives.
///
/// Any thread may call any function, and its current context is left as it was. A failure throws
/// Error(device) with the driver's text, or Error(fault) for a kernel's fault, which may surface
/// only at a later synchronization.
class CudaDevice {
 public:
  /// The machine's own GPU. If none answers, the error names the targets that need none.
  static CudaDevice open(int ordinal = 0);
  /// True if `open` would succeed.
  static bool available();
  /// What machine() would give, without opening it. Nothing if there is no such GPU.
  static std::optional<GpuMachine> describe(int ordinal = 0);
  /// True if a GPU answers, and an installed NVRTC can compile for it and its driver.
  static bool can_compile();

  Device device() const;
  const std::string& name() const;
  /// What the driver says of it.
  const GpuMachine& machine() const;
  /// As 80 for sm_80.
  int compute_capability() const { return machine().compute_capability; }

  /// A row-major tensor on the device whose elements are not initialized.
  Tensor empty(DType dtype, Tensor::Shape shape) const;
  /// A row-major copy of a host tensor on the device, and the reverse. Both wait for `stream`.
  Tensor upload(const Tensor& tensor, CudaStream stream = nullptr) const;
  Tensor download(const Tensor& tensor, CudaStream stream = nullptr) const;
  /// Waits for the work that is queued on `stream`.
  void synchronize(CudaStream stream = nullptr) const;

 private:
  friend class CudaContext;
  explicit CudaDevice(std::shared_ptr<const CudaContext> context) : context_(std::move(context)) {}

  std::shared_ptr<const CudaContext> context_;
};

}  // namespace loopwright
