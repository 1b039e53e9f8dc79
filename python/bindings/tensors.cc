// loopwright.Tensor and loopwright.CudaDevice.

#include <fmt/core.h>
#include <nanobind/stl/pair.h>

#include "dlpack.h"
#include "runtime/npy.h"

namespace loopwright::bindings {
namespace {

using DeviceCode = std::pair<int, int>;
using Numbers = Py<"tuple[int, ...]">;

Numbers as_tuple(const Tensor::Shape& numbers) { return nb::object(nb::tuple(nb::cast(numbers))); }

DeviceCode device_code(const PyTensor& self) {
  const DLDevice device = dlpack_device(self.tensor.device());
  return {device.device_type, device.device_id};
}

PyTensor on_cpu(const PyTensor& self) {
  if (self.tensor.device().is_cpu()) return self;
  const Stream stream = self.residence ? self.residence->stream : Stream();
  return {without_gil([&] {
    return (self.residence ? *self.residence->device
                           : CudaDevice::open(self.tensor.device().ordinal))
        .download(self.tensor, stream.handle);
  })};
}

AnyObject to_capsule(const PyTensor& self, std::optional<int64_t> stream,
                     std::optional<DeviceCode> max_version, std::optional<DeviceCode> dl_device,
                     std::optional<bool> copy) {
  const bool versioned = max_version && max_version->first >= 1;
  const bool moves = dl_device && *dl_device != device_code(self);
  if (moves || copy == true) {
    if (dl_device.value_or(device_code(self)).first != kDLCPU || copy == false)
      throw nb::buffer_error("a tensor can only be copied to the CPU");
    const Tensor host = on_cpu(self).tensor;
    return export_capsule(moves ? host : host.clone(), versioned, true);
  }
  if (self.tensor.is_read_only() && !versioned)
    throw nb::buffer_error("the tensor is read-only, which DLPack cannot say before version 1");
  if (self.residence && stream != -1)
    self.residence->wait_before(to_stream(nb::int_(stream.value_or(0))).handle);
  return export_capsule(self.tensor, versioned, false);
}

/// The same bytes as elements of `dtype`. If their width differs, so does the last extent.
PyTensor reinterpreted(const PyTensor& self, const DTypeLike& given) {
  const Tensor& from = self.tensor;
  const DType dtype = to_dtype(given);
  Tensor::Shape shape = from.shape();
  Tensor::Shape strides = from.strides();
  if (is_data(dtype) && bits_of(dtype) != bits_of(from.dtype())) {
    const int64_t row_bits = shape.empty() ? 0 : shape.back() * bits_of(from.dtype());
    if (shape.empty() || !from.is_contiguous() || row_bits % bits_of(dtype) != 0) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("cannot view {} as {}: it must be contiguous, with rows of whole "
                              "elements",
                              from.type_string(), to_string(dtype)));
    }
    shape.back() = row_bits / bits_of(dtype);
    strides.clear();
  }
  const Tensor view = Tensor::wrap(from.raw_data(), dtype, shape, strides, from.device(),
                                   std::make_shared<const Tensor>(from));
  return {from.is_read_only() ? view.as_read_only() : view, self.residence};
}

void bind_tensor(nb::module_& module) {
  nb::class_<PyTensor> tensor(module, "Tensor", nb::is_final(), nb::is_weak_referenceable(),
                              "A strided array that speaks DLPack. It holds what NumPy cannot: "
                              "bfloat16, packed types, and memory on a GPU.");
  tensor_class = tensor;
  tensor
      .def(
          "__init__",
          [](PyTensor* self, const ArrayLike& array) {
            const PyTensor* own = as_py_tensor(array);
            new (self) PyTensor(own != nullptr ? *own : PyTensor{to_tensor(array, "the array")});
          },
          "array"_a, "Shares the memory of any array.")
      .def_static(
          "zeros",
          [](const DTypeLike& dtype, const Tensor::Shape& shape) {
            return PyTensor{Tensor::zeros(to_dtype(dtype), shape)};
          },
          "dtype"_a, "shape"_a, "A row-major tensor of zeros, aligned to 64 bytes.")
      .def_static(
          "random",
          [](const DTypeLike& dtype, const Tensor::Shape& shape, uint64_t seed) {
            return PyTensor{Tensor::random(to_dtype(dtype), shape, seed)};
          },
          "dtype"_a, "shape"_a, "seed"_a = 0, "Floats in [-1, 1), or small integers.")
      .def_static(
          "load",
          [](const FilePath& path, const DTypeLike& dtype) {
            return PyTensor{load_npy(path, dtype.object.is_none() ? DType::none : to_dtype(dtype))};
          },
          "path"_a, "dtype"_a = nb::none(), "Reads a .npy file. `dtype` names a storage type.")
      .def(
          "save",
          [](const PyTensor& self, const FilePath& path) { save_npy(path, on_cpu(self).tensor); },
          "path"_a, "Writes a .npy file.")
      .def_prop_ro(
          "dtype", [](const PyTensor& self) { return std::string(to_string(self.tensor.dtype())); },
          "As \"float32\".")
      .def_prop_ro(
          "shape", [](const PyTensor& self) { return as_tuple(self.tensor.shape()); },
          "The extents.")
      .def_prop_ro(
          "strides", [](const PyTensor& self) { return as_tuple(self.tensor.strides()); },
          "In elements.")
      .def_prop_ro(
          "device", [](const PyTensor& self) { return to_string(self.tensor.device()); },
          "\"cpu\", or as \"cuda:0\".")
      .def_prop_ro(
          "read_only", [](const PyTensor& self) { return self.tensor.is_read_only(); },
          "Whether a kernel is refused writing it.")
      .def("view", reinterpreted, "dtype"_a,
           "The same bytes as another type. The last extent follows the width, so uint8[n] gives "
           "int4[2 * n].")
      .def("cpu", on_cpu, "Itself if it is on the CPU, and otherwise a copy there.")
      .def(
          "numpy",
          [](nb::pointer_and_handle<PyTensor> self) -> Py<"numpy.typing.NDArray[typing.Any]"> {
            return from_package("_arrays", "to_numpy")(self.h);
          },
          "An array over the elements of cpu(). A type that NumPy lacks needs ml_dtypes.")
      .def(
          "__array__",
          [](nb::pointer_and_handle<PyTensor> self, const AnyObject& dtype,
             std::optional<bool> copy) -> AnyObject {
            return nb::module_::import_("numpy").attr("array")(self.h.attr("numpy")(), dtype,
                                                               "copy"_a = copy);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack__", to_capsule, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", device_code)
      .def("__getstate__",
           [](const PyTensor& self) {
             const std::string bytes = to_npy(on_cpu(self).tensor);
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("__setstate__",
           [](PyTensor* self, const nb::bytes& bytes) {
             new (self) PyTensor{parse_npy({bytes.c_str(), bytes.size()})};
           })
      .def("__repr__", [](const PyTensor& self) {
        return fmt::format("<loopwright.Tensor {} on {}>", self.tensor.type_string(),
                           to_string(self.tensor.device()));
      });
}

void bind_device(nb::module_& module) {
  nb::class_<CudaDevice>(module, "CudaDevice", "One GPU, real or simulated.")
      .def_static(
          "open",
          [](int ordinal) { return without_gil([&] { return CudaDevice::open(ordinal); }); },
          "ordinal"_a = 0, "The machine's own GPU.")
      .def_static(
          "available", [] { return without_gil(CudaDevice::available); },
          "Whether open() would succeed.")
      .def_prop_ro("name", &CudaDevice::name, "The model.")
      .def_prop_ro("compute_capability", &CudaDevice::compute_capability, "As 80 for sm_80.")
      .def(
          "empty",
          [](const CudaDevice& self, const DTypeLike& given, const Tensor::Shape& shape) {
            const DType dtype = to_dtype(given);
            return PyTensor::made(without_gil([&] { return self.empty(dtype, shape); }), &self);
          },
          "dtype"_a, "shape"_a, "A row-major tensor on the device, with no values yet.")
      .def(
          "upload",
          [](const CudaDevice& self, const ArrayLike& array) {
            const Tensor host = to_tensor(array, "the array");
            return PyTensor::made(without_gil([&] { return self.upload(host); }), &self);
          },
          "array"_a, "A row-major copy on the device.")
      .def(
          "synchronize",
          [](const CudaDevice& self, const AnyObject& given) {
            const Stream stream = given.object.is_none() ? Stream() : to_stream(given);
            without_gil([&] { self.synchronize(stream.handle); });
          },
          "stream"_a = nb::none(), "Waits for the work on a stream, and raises its faults.");
}

}  // namespace

void bind_tensors(nb::module_& module) {
  bind_tensor(module);
  bind_device(module);
}

}  // namespace loopwright::bindings
