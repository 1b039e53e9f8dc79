#pragma once

#include <absl/container/inlined_vector.h>

#include "dlpack.h"

namespace loopwright::bindings {

/// Calls a loopwright.Kernel by Python's vectorcall protocol, which makes no tuple.
PyObject* call_kernel(PyObject* self, PyObject* const* given, size_t count,
                      PyObject* names) noexcept;

inline std::span<PyObject* const> items_of(const nb::tuple& tuple) {
  return {PySequence_Fast_ITEMS(tuple.ptr()), tuple.size()};
}

/// loopwright.Kernel.
struct PyKernel {
  explicit PyKernel(const Kernel& made) : kernel(made), recent(made.function().params.size()) {}
  PyKernel(PyKernel&& other) noexcept
      : kernel(std::exchange(other.kernel, std::nullopt)), recent(std::move(other.recent)) {}
  ~PyKernel();

  vectorcallfunc entry = call_kernel;
  std::optional<Kernel> kernel;
  std::vector<Tensor> recent;  ///< ImportOptions::recent of each parameter. The GIL guards them.
};

/// The arguments of a call from Python, for as long as their objects live.
class CallArguments {
 public:
  /// `keywords` is a dict or null. `gpu` says that the call runs on one.
  CallArguments(const Function& function, std::span<PyObject* const> positional, PyObject* keywords,
                bool gpu, Tensor* recent = nullptr);

  ParamValues values() const { return {values_.data(), values_.size()}; }
  CallOptions options() const { return {stream_.handle, threads_}; }
  /// One array or a tuple of them, of the kind of the first array among the arguments.
  nb::object returned(const std::vector<Tensor>& results, const CudaDevice* device) const;

 private:
  static constexpr size_t kFew = 8;

  void arrange(PyObject* keywords);
  void take_keywords(PyObject* keywords);
  void choose_stream();
  void convert(size_t at, const ImportOptions& how);
  [[noreturn]] void refuse_count(size_t given) const;
  [[noreturn]] void refuse(const std::string& param, const std::string& problem) const;

  const Function& function_;
  std::span<PyObject* const>
      objects_;  ///< One for each parameter: the positional ones, or `arranged_`.
  std::vector<PyObject*> arranged_;
  absl::InlinedVector<nb::object, kFew> keepers_;
  absl::InlinedVector<ParamValue, kFew> values_;
  Stream stream_;
  int threads_ = 0;
};

}  // namespace loopwright::bindings
