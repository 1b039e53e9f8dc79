#include "call.h"

#include <fmt/core.h>

namespace loopwright::bindings {

PyKernel::~PyKernel() {
  if (!kernel || kernel->cuda_device() == nullptr) return;
  const ReleasedGil released;
  kernel.reset();
}

CallArguments::CallArguments(const Function& function, std::span<PyObject* const> positional,
                             PyObject* keywords, bool gpu, Tensor* recent)
    : function_(function), objects_(positional) {
  const Param* const params = function.params.data();
  if (keywords != nullptr || objects_.size() != function.params.size()) arrange(keywords);
  if (gpu) choose_stream();
  for (size_t at = 0; at < objects_.size(); ++at) {
    const PyTensor* const own = as_py_tensor(objects_[at]);
    if (own != nullptr && params[at].buffer.defined()) {
      values_.emplace_back(own->tensor);
      continue;
    }
    // A result may be a view of an argument.
    convert(at, {.owning = !function.results.empty(),
                 .stream = gpu ? std::optional(stream_.handle) : std::nullopt,
                 .recent = recent != nullptr ? recent + at : nullptr});
  }
}

void CallArguments::arrange(PyObject* keywords) {
  const size_t count = function_.params.size();
  if (objects_.size() > count) refuse_count(objects_.size());
  arranged_.assign(objects_.begin(), objects_.end());
  arranged_.resize(count);
  objects_ = arranged_;
  if (keywords != nullptr) take_keywords(keywords);
  for (size_t at = 0; at < count; ++at) {
    if (objects_[at] == nullptr) refuse(function_.params[at].name(), "is missing");
  }
}

void CallArguments::take_keywords(PyObject* keywords) {
  const std::vector<Param>& params = function_.params;
  for (const auto [key, value] : nb::borrow<nb::dict>(keywords)) {
    std::string name;
    if (!nb::try_cast(key, name)) throw wrong_type("the name of a parameter", key);
    const auto param = std::ranges::find(params, name, &Param::name);
    if (param != params.end()) {
      PyObject*& object = arranged_[param - params.begin()];
      if (object != nullptr) refuse(name, "is given twice");
      object = value.ptr();
    } else if (name == "stream") {
      if (!value.is_none()) stream_ = to_stream(value);
    } else if (name == "threads") {
      if (!nb::try_cast(value, threads_)) throw wrong_type("a number of threads", value);
    } else {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("{} has no parameter \"{}\"", function_.name, name));
    }
  }
}

/// The one that was given, or the current one of the arrays' library, or the last one of a tensor
/// of our own.
void CallArguments::choose_stream() {
  bool is_chosen = stream_.owner != nullptr;
  for (size_t at = 0; at < objects_.size() && !is_chosen; ++at) {
    if (!function_.params[at].buffer.defined() || as_py_tensor(objects_[at]) != nullptr) continue;
    const std::optional<CudaStream> current = current_stream_of(objects_[at]);
    is_chosen = current.has_value();
    stream_.handle = current.value_or(nullptr);
  }
  for (PyObject* object : objects_) {
    const PyTensor* own = as_py_tensor(object);
    if (own == nullptr || !own->residence) continue;
    if (!std::exchange(is_chosen, true)) stream_ = own->residence->stream;
    own->residence->wait_before(stream_.handle);
    own->residence->stream = stream_;
  }
}

void CallArguments::convert(size_t at, const ImportOptions& how) {
  const Param& param = function_.params[at];
  const nb::handle object = objects_[at];
  if (param.buffer.defined()) {
    try {
      Imported imported = import_array(object, how);
      if (imported.keeper.is_valid()) keepers_.push_back(std::move(imported.keeper));
      values_.emplace_back(std::move(imported.tensor));
    } catch (const Error& error) {
      refuse(param.name(), error.message());
    }
    return;
  }
  const DType type = param.scalar.dtype();
  const std::optional<Scalar> number = try_scalar(object);
  if (!number) {
    refuse(param.name(),
           fmt::format("must be a number ({}), not {}", to_string(type), class_of(object)));
  }
  const bool is_address = type == DType::handle && is_integer(number->dtype());
  values_.emplace_back(is_address ? Scalar::from_pointer(number->as_pointer()) : *number);
}

nb::object CallArguments::returned(const std::vector<Tensor>& results,
                                   const CudaDevice* device) const {
  nb::handle model = nb::none();
  for (size_t at = objects_.size(); at-- > 0;) {
    if (function_.params[at].buffer.defined()) model = objects_[at];
  }
  // A static that Python code initialized could deadlock against the GIL.
  static PyObject* like = nullptr;
  if (like == nullptr) like = from_package("_arrays", "like").release().ptr();
  nb::list arrays;
  for (const Tensor& result : results) {
    const nb::object tensor = nb::cast(PyTensor::made(result, device, stream_));
    arrays.append(call_python(like, {model.ptr(), tensor.ptr()}));
  }
  return results.size() == 1 ? nb::object(arrays[0]) : nb::object(nb::tuple(arrays));
}

void CallArguments::refuse_count(size_t given) const {
  std::string names;
  for (const Param& param : function_.params) names += (names.empty() ? "" : ", ") + param.name();
  throw Error(ErrorCode::invalid_argument,
              fmt::format("{} takes {} arguments ({}), not {}", function_.name,
                          function_.params.size(), names, given));
}

void CallArguments::refuse(const std::string& param, const std::string& problem) const {
  throw Error(ErrorCode::invalid_argument,
              fmt::format("argument \"{}\" of {} {}", param, function_.name, problem));
}

PyObject* call_kernel(PyObject* self, PyObject* const* given, size_t count,
                      PyObject* names) noexcept {
  try {
    const std::span<PyObject* const> positional(given, PyVectorcall_NARGS(count));
    nb::object keywords;
    if (names != nullptr) {
      keywords = nb::dict();
      given += positional.size();
      for (const nb::handle name : nb::borrow<nb::tuple>(names))
        keywords[name] = nb::handle(*given++);
    }
    PyKernel& called = *nb::inst_ptr<PyKernel>(self);
    const Kernel& kernel = *called.kernel;
    const CudaDevice* const device = kernel.cuda_device();
    const CallArguments arguments(kernel.function(), positional, keywords.ptr(), device != nullptr,
                                  called.recent.data());
    const std::vector<Tensor> results =
        without_gil([&] { return kernel.call(arguments.values(), arguments.options()); });
    if (results.empty()) Py_RETURN_NONE;
    return arguments.returned(results, device).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    set_python_error(error);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

}  // namespace loopwright::bindings
