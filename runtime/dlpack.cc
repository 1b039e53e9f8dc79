#include <dlpack/dlpack.h>
#include <fmt/core.h>

#include "runtime/error.h"
#include "runtime/tensor.h"

namespace loopwright {
namespace {

/// A code that DLPack gained after the oldest version that we build with.
constexpr int kCudaManaged = 13;

DLDataType to_dlpack_type(DType type) {
  return {static_cast<uint8_t>(info_of(type).dlpack), static_cast<uint8_t>(bits_of(type)), 1};
}

DType from_dlpack_type(DLDataType given) {
  for (const DTypeInfo& known : kDTypes) {
    if (known.dlpack == given.code && known.bits == given.bits && given.lanes == 1)
      return known.type;
  }
  throw Error(ErrorCode::unsupported,
              fmt::format("no dtype matches DLPack's code {} with {} bits and {} lanes", given.code,
                          given.bits, given.lanes));
}

Device from_dlpack_device(DLDevice device) {
  const int type = device.device_type;
  if (type == kDLCPU || type == kDLCUDAHost) return Device::cpu();
  if (type == kDLCUDA || type == kCudaManaged) return Device::cuda(device.device_id);
  throw Error(ErrorCode::unsupported,
              fmt::format("DLPack's device type {} is neither the CPU nor CUDA", type));
}

/// Deletes an imported tensor, once the import can no longer fail.
struct Import {
  DLManagedTensor* managed = nullptr;
  ~Import() {
    if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
  }
};

struct Export {
  Tensor tensor;
  DLManagedTensor managed{};
};

}  // namespace

Tensor Tensor::from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr || managed->dl_tensor.ndim < 0) {
    throw Error(ErrorCode::invalid_argument, "the DLPack tensor is null or has a negative rank");
  }
  const DLTensor& given = managed->dl_tensor;
  const auto owner = std::make_shared<Import>();
  Tensor result =
      wrap(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(given.data) + given.byte_offset),
           from_dlpack_type(given.dtype), Shape(given.shape, given.shape + given.ndim),
           given.strides == nullptr ? Shape() : Shape(given.strides, given.strides + given.ndim),
           from_dlpack_device(given.device), owner);
  owner->managed = managed;
  return result;
}

DLManagedTensor* Tensor::to_dlpack() const {
  auto* exported = new Export{*this};
  exported->managed.dl_tensor = {.data = raw_data(),
                                 .device = {device().is_cpu() ? kDLCPU : kDLCUDA, device().ordinal},
                                 .ndim = static_cast<int>(rank()),
                                 .dtype = to_dlpack_type(dtype()),
                                 .shape = const_cast<int64_t*>(shape().data()),
                                 .strides = const_cast<int64_t*>(strides().data())};
  exported->managed.manager_ctx = exported;
  exported->managed.deleter = [](DLManagedTensor* self) {
    delete static_cast<Export*>(self->manager_ctx);
  };
  return &exported->managed;
}

}  // namespace loopwright
