#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "dtype.h"
#include "scalar.h"

struct DLManagedTensor;

namespace loopwright {

/// Where a tensor's elements are.
struct Device {
  enum class Kind : uint8_t { cpu, cuda };
  Kind kind = Kind::cpu;
  int ordinal = 0;

  static Device cpu() { return {}; }
  static Device cuda(int ordinal = 0) { return {Kind::cuda, ordinal}; }
  bool is_cpu() const { return kind == Kind::cpu; }
  bool operator==(const Device&) const = default;
};
/// "cpu" or "cuda:0".
std::string to_string(const Device& device);

/// A strided array. A Tensor is a handle: its copies and views share the elements, which live
/// until the last of them is gone, and `const` does not protect the elements: as_read_only() does.
/// Strides count elements. Whatever reads or writes elements needs a tensor on the CPU, and throws
/// otherwise. A tensor of a packed type starts at a whole byte, though its rows need not.
class Tensor {
 public:
  using Shape = std::vector<int64_t>;

  /// What the memory of every tensor that the library allocates is aligned to, in bytes.
  static constexpr size_t kAlignment = 64;

  /// An undefined tensor, on which only `defined` may be called.
  Tensor() = default;

  /// A row-major tensor whose elements are not initialized.
  static Tensor empty(DType dtype, Shape shape);
  static Tensor zeros(DType dtype, Shape shape);
  /// The same elements for the same seed, on every machine: floats in [-1, 1), integers in [0, 8)
  /// if unsigned and in [-8, 8) if signed.
  static Tensor random(DType dtype, Shape shape, uint64_t seed = 0);
  /// A copy of `values`, in row-major order: `Tensor::of<float>({2, 2}, {1, 2, 3, 4})`.
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor result = empty(dtype_of<T>(), std::move(shape));
    result.expect_size(values.size());
    T* next = result.data<T>();
    for (const T value : values) *next++ = value;
    return result;
  }

  /// A tensor over the caller's memory, row-major if `strides` is empty. It holds `owner` for as
  /// long as it or a view lives; with no owner, the memory must outlive them.
  static Tensor wrap(void* data, DType dtype, Shape shape, Shape strides = {}, Device device = {},
                     std::shared_ptr<const void> owner = nullptr);
  /// The tensor is read-only if `T` is const.
  template <class T>
  static Tensor wrap(T* data, Shape shape) {
    const Tensor tensor =
        wrap(const_cast<std::remove_const_t<T>*>(data), dtype_of<T>(), std::move(shape));
    return std::is_const_v<T> ? tensor.as_read_only() : tensor;
  }

  /// Takes over `managed`, whose deleter runs with the last view. After a throw, it is still the
  /// caller's.
  static Tensor from_dlpack(DLManagedTensor* managed);
  /// Shares the elements. The receiver must call the result's deleter. DLPack does not say that a
  /// tensor is read-only.
  DLManagedTensor* to_dlpack() const;

  bool defined() const { return state_ != nullptr; }
  DType dtype() const { return state_->dtype; }
  Device device() const { return state_->device; }
  size_t rank() const { return state_->shape.size(); }
  const Shape& shape() const { return state_->shape; }
  const Shape& strides() const { return state_->strides; }
  /// The number of elements.
  int64_t size() const { return state_->size; }
  size_t bytes() const { return static_cast<size_t>(bytes_for(dtype(), size())); }
  /// True if the elements are dense and row-major.
  bool is_contiguous() const { return state_->contiguous; }
  bool is_read_only() const { return read_only_; }
  /// As "float32[4, 3]".
  std::string type_string() const;

  /// The address of the element whose indices are all 0, on the tensor's device.
  void* raw_data() const { return state_->data; }
  /// The same, after checking that the tensor is on the CPU and holds `T`, which for a read-only
  /// tensor must be const.
  template <class T>
  T* data() const {
    if constexpr (!std::is_const_v<T>) expect_writable();
    return static_cast<T*>(host_data(dtype_of<T>()));
  }
  /// One element, with the type and the indices checked: `t.at<float>(i, j) = 1`.
  template <class T, class... Index>
  T& at(Index... index) const {
    const int64_t indices[] = {static_cast<int64_t>(index)..., 0};
    return data<T>()[offset_of({indices, sizeof...(index)})];
  }
  /// The element at `position` in row-major order, whatever the dtype and the strides.
  Scalar get(int64_t position) const;
  /// Casts `value` to the dtype and stores it at `position` in row-major order.
  void set(int64_t position, Scalar value) const;
  /// The elements in row-major order.
  template <class T>
  std::vector<T> to_vector() const {
    const Tensor dense = contiguous();
    return std::vector<T>(dense.data<const T>(), dense.data<const T>() + size());
  }

  /// Another shape over the same memory, starting `offset` elements after raw_data(). It must stay
  /// within the memory that this tensor spans. Row-major if `strides` is empty.
  Tensor view(Shape shape, Shape strides = {}, int64_t offset = 0) const;
  /// A handle to the same elements through which, and through whose views, writing is refused.
  Tensor as_read_only() const;
  /// A row-major copy, which may be written.
  Tensor clone() const;
  /// This tensor if it is contiguous, and otherwise a clone.
  Tensor contiguous() const { return is_contiguous() ? *this : clone(); }
  /// Overwrites the elements with those of `source`, which has the same dtype and shape.
  void copy_from(const Tensor& source) const;

  /// The addresses [begin, end) that hold all the elements. Empty if there is no element.
  struct Addresses {
    uintptr_t begin = 0;
    uintptr_t end = 0;
  };
  Addresses addresses() const { return state_->addresses; }

 private:
  struct State {
    void* data;
    DType dtype;
    Device device;
    Shape shape;
    Shape strides;
    int64_t size;
    bool contiguous;
    Addresses addresses;
    std::shared_ptr<const void> owner;
  };

  void* host_data(DType expected) const;
  int64_t offset_of(std::span<const int64_t> indices) const;
  int64_t offset_at(int64_t position) const;
  void expect_size(size_t count) const;
  void expect_writable() const;

  std::shared_ptr<const State> state_;
  bool read_only_ = false;
};

/// The strides of a dense row-major tensor.
Tensor::Shape row_major_strides(const Tensor::Shape& shape);

}  // namespace loopwright
