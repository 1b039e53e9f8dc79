#include "runtime/cuda_device.h"

#include <fmt/core.h>

#include <utility>

#include "runtime/cuda/primary_context.h"
#include "runtime/error.h"
#include "runtime/nvrtc.h"

namespace loopwright {
namespace {

std::optional<DeviceFacts> facts_of(int ordinal) {
  try {
    return DeviceFacts(load_cuda_driver(), ordinal);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

CudaDevice CudaDevice::open(int ordinal) {
  try {
    return CudaContext::open(load_cuda_driver(), ordinal);
  } catch (const Error& error) {
    throw Error(ErrorCode::device, "no GPU is available: " + error.message())
        .with_help(nvrtc_available()
                       ? "the targets cpu, interp and sim (a simulated GPU) work without one"
                       : "the targets cpu and interp work without one");
  }
}

bool CudaDevice::available() { return facts_of(0).has_value(); }

std::optional<GpuMachine> CudaDevice::describe(int ordinal) {
  const std::optional<DeviceFacts> facts = facts_of(ordinal);
  return facts ? std::optional(facts->machine) : std::nullopt;
}

bool CudaDevice::can_compile() {
  const std::optional<DeviceFacts> facts = facts_of(0);
  return facts && !code_choices(facts->consumer(0), nvrtc_releases()).empty();
}

Device CudaDevice::device() const { return context_->device(); }
const std::string& CudaDevice::name() const { return context_->name(); }
const GpuMachine& CudaDevice::machine() const { return context_->machine(); }

Tensor CudaDevice::empty(DType dtype, Tensor::Shape shape) const {
  const size_t bytes = Tensor::wrap(&shape, dtype, shape).bytes();
  // A kernel updates a packed element through the 32-bit word that holds it.
  const CuDevicePtr pointer =
      context_->allocate(is_packed(dtype) ? (bytes + 3) / 4 * 4 : bytes, "", nullptr);
  std::shared_ptr<const void> owner = context_->adopt(pointer, nullptr);
  // From here on the memory may be used on any stream.
  synchronize();
  return Tensor::wrap(reinterpret_cast<void*>(pointer), dtype, std::move(shape), {}, device(),
                      std::move(owner));
}

Tensor CudaDevice::upload(const Tensor& tensor, CudaStream stream) const {
  const Tensor dense = tensor.is_contiguous() && tensor.device().is_cpu() ? tensor : tensor.clone();
  Tensor result = empty(dense.dtype(), dense.shape());
  context_->copy_to_device(device_address(result.raw_data()), dense.raw_data(), dense.bytes(),
                           stream);
  synchronize(stream);
  return result;
}

Tensor CudaDevice::download(const Tensor& tensor, CudaStream stream) const {
  if (tensor.device() != device()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("cannot download a tensor on {} from {}", to_string(tensor.device()),
                            to_string(device())));
  }
  if (tensor.size() == 0) return Tensor::empty(tensor.dtype(), tensor.shape());
  const auto [begin, end] = tensor.addresses();
  const auto elements_in = [&](uintptr_t bytes) {
    return 8 * static_cast<int64_t>(bytes) / bits_of(tensor.dtype());
  };
  const Tensor span = Tensor::empty(tensor.dtype(), {elements_in(end - begin)});
  context_->copy_to_host(span.raw_data(), begin, end - begin, stream);
  synchronize(stream);
  const int64_t first = elements_in(device_address(tensor.raw_data()) - begin);
  return span.view(tensor.shape(), tensor.strides(), first).contiguous();
}

void CudaDevice::synchronize(CudaStream stream) const {
  context_->synchronize(stream, "queued work");
}

}  // namespace loopwright
