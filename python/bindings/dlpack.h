#pragma once

#include <memory>

#include "binding.h"
#include "dlpack_abi.h"

// Tensors to and from Python, with no copy.

namespace loopwright::bindings {

/// A stream, and the Python object that keeps it alive.
struct Stream {
  CudaStream handle = nullptr;
  std::shared_ptr<PyObject> owner = nullptr;
};
/// From an address, or an object with `__cuda_stream__` or `cuda_stream`.
Stream to_stream(nb::handle object);

/// Holds memory that the library allocated on a GPU. That is freed in the order of the default
/// stream, so this first waits for the stream that used it last.
struct Residence {
  Residence(Tensor held, CudaDevice gpu, Stream last)
      : tensor(std::move(held)), device(std::move(gpu)), stream(std::move(last)) {}
  ~Residence();
  /// Waits for the work on the tensor, unless that is queued on `next`.
  void wait_before(CudaStream next) const;

  Tensor tensor;
  std::optional<CudaDevice> device;
  Stream stream;
};

/// loopwright.Tensor.
struct PyTensor {
  /// For a tensor that the library made, on `device` if it is not on the CPU.
  static PyTensor made(const Tensor& tensor, const CudaDevice* device = nullptr,
                       const Stream& stream = {});

  Tensor tensor;
  std::shared_ptr<Residence> residence = nullptr;
};
inline nb::handle tensor_class;  ///< Set when it is bound.

/// Null if `object` is no loopwright.Tensor.
inline PyTensor* as_py_tensor(nb::handle object) {
  return object.type().is(tensor_class) && nb::inst_ready(object) ? nb::inst_ptr<PyTensor>(object)
                                                                  : nullptr;
}

/// A tensor over an array's memory, and what keeps that alive.
struct Imported {
  Tensor tensor;
  nb::object keeper;
};

struct ImportOptions {
  /// The tensor holds the keeper too, and so may outlive the Imported.
  bool owning = true;
  /// The stream that will use the array, if it is on a GPU.
  std::optional<CudaStream> stream = {};
  /// The last tensor that was imported here without its keeper. Making one costs more than a small
  /// kernel does, so it serves again if it describes the array.
  Tensor* recent = nullptr;
};
/// The message of an Error goes on from the array's name, as in "must be an array, not list".
Imported import_array(nb::handle object, const ImportOptions& options);
/// The same, where `name` starts the message.
Tensor to_tensor(nb::handle object, std::string_view name = "the data");

/// The current stream of the library that `object` belongs to, if it is on a GPU and that tells.
std::optional<CudaStream> current_stream_of(nb::handle object);

DLDevice dlpack_device(const Device& device);
nb::object export_capsule(const Tensor& tensor, bool versioned, bool copied);

}  // namespace loopwright::bindings
