#include "dlpack.h"

#include <fmt/core.h>

#include <array>

namespace loopwright::bindings {
namespace {

constexpr ExchangeApi kWrapperApi = {.describe = [](void* /*object*/, DLTensor* /*out*/) {
  PyErr_SetString(PyExc_BufferError, "a fake or wrapping tensor has no memory of its own");
  return -1;
}};

const ExchangeApi* look_up_exchange_api(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  constexpr const char* kName = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  if (nb::cast<bool>(array_helper("is_wrapper", type))) return &kWrapperApi;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (api != nullptr && api->major != 1) api = api->older;
  return api != nullptr && api->describe != nullptr ? api : nullptr;
}

/// Null if the object's type has none. Finding that out raises, so the last few types are kept.
const ExchangeApi* exchange_api_of(nb::handle object) {
  static std::array<std::pair<PyObject*, const ExchangeApi*>, 8> known = {};
  static size_t next = 0;
  const nb::handle type = object.type();
  for (const auto& [other, api] : known) {
    if (other == type.ptr()) return api;
  }
  const ExchangeApi* const api = look_up_exchange_api(type);
  Py_XDECREF(std::exchange(known[next++ % known.size()], {type.inc_ref().ptr(), api}).first);
  return api;
}

bool is_cuda(int device_type) {
  return device_type == kDLCUDA || device_type == kDeviceCudaManaged;
}

DType dtype_from_dlpack(DLDataType given) {
  for (const DTypeInfo& known : kDTypes) {
    if (known.dlpack == given.code && known.bits == given.bits && given.lanes == 1)
      return known.type;
  }
  constexpr int kComplex = 5;
  throw Error(ErrorCode::invalid_argument,
              given.code == kComplex
                  ? "has the wrong dtype: no buffer holds complex numbers"
                  : fmt::format("has the wrong dtype: no buffer holds DLPack's code {} with {} "
                                "bits and {} lanes",
                                given.code, given.bits, given.lanes));
}

void* first_element(const DLTensor& given) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(given.data) + given.byte_offset);
}

bool describes(const Tensor& tensor, const DLTensor& given) {
  if (!tensor.defined() || tensor.raw_data() != first_element(given)) return false;
  const DTypeInfo& type = info_of(tensor.dtype());
  const DLDevice device = dlpack_device(tensor.device());
  if (type.dlpack != given.dtype.code || type.bits != given.dtype.bits || given.dtype.lanes != 1 ||
      device.device_type != given.device.device_type ||
      device.device_id != given.device.device_id || std::ssize(tensor.shape()) != given.ndim ||
      given.strides == nullptr)
    return false;
  for (int d = 0; d < given.ndim; ++d) {
    if (tensor.shape()[d] != given.shape[d] || tensor.strides()[d] != given.strides[d])
      return false;
  }
  return true;
}

Tensor wrap_described(const DLTensor& given, std::shared_ptr<const void> owner) {
  const int place = given.device.device_type;
  if (place != kDLCPU && place != kDLCUDAHost && !is_cuda(place)) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("is on the wrong device: DLPack's device type {} is neither the CPU "
                            "nor CUDA",
                            place));
  }
  if (given.ndim < 0 || given.ndim > kMaxRank) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("has the wrong rank: {} is not from 0 to {}", given.ndim, kMaxRank));
  }
  const DType dtype = dtype_from_dlpack(given.dtype);
  try {
    return Tensor::wrap(
        first_element(given), dtype, Tensor::Shape(given.shape, given.shape + given.ndim),
        given.strides == nullptr ? Tensor::Shape()
                                 : Tensor::Shape(given.strides, given.strides + given.ndim),
        is_cuda(place) ? Device::cuda(given.device.device_id) : Device::cpu(), std::move(owner));
  } catch (const Error& error) {
    throw Error(ErrorCode::invalid_argument, "cannot be used: " + error.message());
  }
}

Tensor tensor_over(const DLTensor& given, nb::handle keeper, const ImportOptions& options) {
  if (options.owning) return wrap_described(given, share(keeper));
  if (options.recent == nullptr) return wrap_described(given, nullptr);
  if (!describes(*options.recent, given)) *options.recent = wrap_described(given, nullptr);
  return *options.recent;
}

/// Gives the capsule of an array that failed to give one, or throws why there is none.
nb::object rescue(nb::handle object, nb::handle stream) {
  nb::python_error failure;
  if (!failure.matches(PyExc_Exception)) throw nb::python_error(std::move(failure));
  nb::object outcome = array_helper("rescue", object, failure.value(), stream);
  if (std::string problem; nb::try_cast(outcome, problem))
    throw Error(ErrorCode::invalid_argument, problem);
  return outcome;
}

/// What `__dlpack__` calls the stream, for an array on a GPU. Otherwise None.
nb::object stream_argument(nb::handle object, CudaStream stream) {
  if (!is_cuda(nb::cast<int>(array_helper("device_type", object)))) return nb::none();
  constexpr uintptr_t kDefaultStream = 1;
  return nb::int_(stream == nullptr ? kDefaultStream : reinterpret_cast<uintptr_t>(stream));
}

nb::object capsule_of(nb::handle object, std::optional<CudaStream> stream) {
  static PyObject* const method = PyUnicode_InternFromString("__dlpack__");
  static PyObject* const version = Py_BuildValue("(ii)", 1, 1);
  static PyObject* const version_key = PyUnicode_InternFromString("max_version");
  static PyObject* const one_key = Py_BuildValue("(O)", version_key);
  static PyObject* const two_keys = Py_BuildValue("(Os)", version_key, "stream");
  const nb::object consumer = stream ? stream_argument(object, *stream) : nb::none();
  PyObject* const arguments[] = {object.ptr(), version, consumer.ptr()};
  PyObject* const capsule =
      call_method(method, arguments, 1, consumer.is_none() ? one_key : two_keys);
  return capsule != nullptr ? nb::steal(capsule) : rescue(object, consumer);
}

/// The capsule is kept and not consumed, so its own destructor releases the array.
Imported import_capsule(nb::object capsule, const ImportOptions& options) {
  if (PyCapsule_IsValid(capsule.ptr(), kVersionedCapsule) != 0) {
    const auto& given =
        *static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), kVersionedCapsule));
    if (given.major != 1) {
      throw Error(ErrorCode::unsupported,
                  fmt::format("speaks DLPack {}, and not DLPack 1", given.major));
    }
    if ((given.flags & VersionedTensor::kPadded) != 0)
      throw Error(ErrorCode::invalid_argument, "has a byte for each element, and must be packed");
    Tensor tensor = tensor_over(given.dl_tensor, capsule, options);
    // What is written to a copy would be lost.
    if ((given.flags & (VersionedTensor::kReadOnly | VersionedTensor::kCopied)) != 0)
      tensor = tensor.as_read_only();
    return {std::move(tensor), std::move(capsule)};
  }
  if (PyCapsule_IsValid(capsule.ptr(), kLegacyCapsule) == 0)
    throw Error(ErrorCode::invalid_argument, "has a __dlpack__ that gives no DLPack capsule");
  Tensor tensor = tensor_over(
      static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), kLegacyCapsule))->dl_tensor,
      capsule, options);
  return {std::move(tensor), std::move(capsule)};
}

template <class Managed, const char* const& kName>
nb::object make_capsule(const Tensor& tensor, Managed managed) {
  struct Export {
    Tensor tensor;
    Managed managed;
  };
  auto* const held = new Export{tensor, managed};
  const DTypeInfo& info = info_of(tensor.dtype());
  held->managed.dl_tensor = {
      .data = tensor.raw_data(),
      .device = dlpack_device(tensor.device()),
      .ndim = static_cast<int>(tensor.rank()),
      .dtype = {static_cast<uint8_t>(info.dlpack), static_cast<uint8_t>(info.bits), 1},
      .shape = const_cast<int64_t*>(tensor.shape().data()),
      .strides = const_cast<int64_t*>(tensor.strides().data())};
  held->managed.manager_ctx = held;
  held->managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->manager_ctx); };
  return nb::steal(PyCapsule_New(&held->managed, kName, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kName) == 0) return;  // A consumer has renamed it.
    auto* const unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kName));
    unused->deleter(unused);
  }));
}

}  // namespace

Stream to_stream(nb::handle object) {
  const auto address = nb::cast<uintptr_t>(array_helper("stream_address", object));
  return {reinterpret_cast<CudaStream>(address), share(object)};
}

Residence::~Residence() {
  std::optional<ReleasedGil> released;
  if (nb::is_alive() && PyGILState_Check() != 0) released.emplace();
  try {
    if (stream.handle != nullptr) device->synchronize(stream.handle);
  } catch (const Error& error) {
    fmt::print(stderr, "loopwright: while freeing a tensor: {}\n", error.what());
  }
  tensor = {};
  device.reset();
}

void Residence::wait_before(CudaStream next) const {
  const Stream last = stream;
  if (next != last.handle) without_gil([&] { device->synchronize(last.handle); });
}

PyTensor PyTensor::made(const Tensor& tensor, const CudaDevice* device, const Stream& stream) {
  if (tensor.device().is_cpu() || device == nullptr) return {tensor};
  const auto residence = std::make_shared<Residence>(tensor, *device, stream);
  const Tensor view = Tensor::wrap(tensor.raw_data(), tensor.dtype(), tensor.shape(),
                                   tensor.strides(), tensor.device(), residence);
  return {tensor.is_read_only() ? view.as_read_only() : view, residence};
}

Imported import_array(nb::handle object, const ImportOptions& options) {
  if (const PyTensor* own = as_py_tensor(object)) return {own->tensor, {}};
  const ExchangeApi* const api = exchange_api_of(object);
  if (api == nullptr) return import_capsule(capsule_of(object, options.stream), options);
  DLTensor described = {};
  if (api->describe(object.ptr(), &described) != 0)
    return import_capsule(rescue(object, nb::none()), options);
  Tensor tensor = tensor_over(described, object, options);
  // PyTorch's `z.conj().imag` takes every other number, and has a sign that DLPack drops.
  if ((!tensor.is_contiguous() || tensor.size() == 1) && nb::hasattr(object, "is_neg") &&
      nb::cast<bool>(object.attr("is_neg")())) {
    throw Error(ErrorCode::invalid_argument, "is negated lazily: pass its resolve_neg()");
  }
  return {std::move(tensor), {}};
}

Tensor to_tensor(nb::handle object, std::string_view name) {
  try {
    return import_array(object, {}).tensor;
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{} {}", name, error.message()));
  }
}

std::optional<CudaStream> current_stream_of(nb::handle object) {
  const ExchangeApi* const api = exchange_api_of(object);
  if (api == nullptr) {
    const nb::object address = array_helper("announced_stream", object);
    if (address.is_none()) return std::nullopt;
    return reinterpret_cast<CudaStream>(nb::cast<uintptr_t>(address));
  }
  DLTensor described = {};
  if (api->describe(object.ptr(), &described) != 0) {
    PyErr_Clear();  // Importing it fails in the same way, under the parameter's name.
    return std::nullopt;
  }
  if (!is_cuda(described.device.device_type)) return std::nullopt;
  void* stream = nullptr;
  if (api->current_stream(described.device.device_type, described.device.device_id, &stream) != 0)
    throw nb::python_error();
  return static_cast<CudaStream>(stream);
}

DLDevice dlpack_device(const Device& device) {
  return {device.is_cpu() ? kDLCPU : kDLCUDA, device.ordinal};
}

nb::object export_capsule(const Tensor& tensor, bool versioned, bool copied) {
  if (!versioned) return make_capsule<DLManagedTensor, kLegacyCapsule>(tensor, {});
  VersionedTensor managed;
  if (tensor.is_read_only()) managed.flags |= VersionedTensor::kReadOnly;
  if (copied) managed.flags |= VersionedTensor::kCopied;
  return make_capsule<VersionedTensor, kVersionedCapsule>(tensor, managed);
}

}  // namespace loopwright::bindings
