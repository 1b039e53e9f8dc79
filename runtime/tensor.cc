#include "runtime/tensor.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "runtime/error.h"
#include "runtime/os/huge_pages.h"

namespace loopwright {
namespace {

std::string describe(DType dtype, const Tensor::Shape& shape) {
  return fmt::format("{}[{}]", to_string(dtype), absl::StrJoin(shape, ", "));
}

/// The number of elements, after checking that every product of dimensions fits in bytes.
int64_t checked_size(DType dtype, const Tensor::Shape& shape) {
  if (!is_data(dtype)) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("a tensor cannot hold {}", to_string(dtype)));
  }
  if (shape.size() > kMaxRank) {
    throw Error(ErrorCode::limit,
                fmt::format("a tensor has at most {} dimensions, not {}", kMaxRank, shape.size()));
  }
  int64_t bytes = size_of(dtype);
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("{} has a negative dimension", describe(dtype, shape)));
    }
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      throw Error(ErrorCode::limit, fmt::format("{} is too large", describe(dtype, shape)));
    }
    count *= extent;
  }
  return count;
}

bool is_row_major(const Tensor::Shape& shape, const Tensor::Shape& strides) {
  int64_t expected = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    if (shape[d] != 1 && strides[d] != expected) return false;
    expected *= shape[d];
  }
  return true;
}

Tensor::Addresses addresses_of(const void* data, DType dtype, const Tensor::Shape& shape,
                               const Tensor::Shape& strides) {
  int64_t low = 0;
  int64_t high = size_of(dtype);
  for (size_t d = 0; d < shape.size(); ++d) {
    int64_t reach = 0;
    int64_t& side = strides[d] < 0 ? low : high;
    if (__builtin_mul_overflow((shape[d] - 1) * size_of(dtype), strides[d], &reach) ||
        __builtin_add_overflow(side, reach, &side)) {
      throw Error(ErrorCode::limit,
                  fmt::format("the strides of {} are too large", describe(dtype, shape)));
    }
  }
  const auto address = reinterpret_cast<uintptr_t>(data);
  if (is_packed(dtype)) return {address - bytes_for(dtype, -low), address + bytes_for(dtype, high)};
  return {address + low, address + high};
}

/// SplitMix64, whose output is fixed by its definition, unlike the standard distributions'.
uint64_t next_random(uint64_t& state) {
  uint64_t z = state += 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

/// One of the evenly spaced values of [-1, 1) that `precision` significant bits hold exactly.
double random_fraction(uint64_t bits, int precision) {
  return static_cast<double>(static_cast<int64_t>(bits) >> (63 - precision)) /
         static_cast<double>(int64_t{1} << precision);
}

Scalar random_scalar(DType dtype, uint64_t bits) {
  if (dtype == boolean) return Scalar::from_bool((bits >> 63) != 0);
  if (is_unsigned(dtype)) return Scalar::from_uint(dtype, bits >> 61);
  if (is_signed(dtype)) return Scalar::from_int(dtype, static_cast<int64_t>(bits) >> 60);
  return Scalar::from_float(dtype, random_fraction(bits, info_of(dtype).format.mantissa + 1));
}

/// `target` and `source` are offsets in elements.
void copy_elements(const Tensor& to, const Tensor& from, size_t dim, int64_t target,
                   int64_t source) {
  if (dim < to.rank()) {
    for (int64_t i = 0; i < to.shape()[dim]; ++i) {
      copy_elements(to, from, dim + 1, target + i * to.strides()[dim],
                    source + i * from.strides()[dim]);
    }
  } else if (is_packed(to.dtype())) {
    Scalar::load(to.dtype(), from.raw_data(), source).store(to.raw_data(), target);
  } else {
    const int64_t width = size_of(to.dtype());
    std::memcpy(static_cast<char*>(to.raw_data()) + target * width,
                static_cast<const char*>(from.raw_data()) + source * width, width);
  }
}

}  // namespace

std::string to_string(const Device& device) {
  return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.ordinal);
}

Tensor::Shape row_major_strides(const Tensor::Shape& shape) {
  Tensor::Shape strides(shape.size(), 1);
  for (size_t d = shape.size(); d > 1; --d) {
    strides[d - 2] = strides[d - 1] * std::max<int64_t>(shape[d - 1], 1);
  }
  return strides;
}

Tensor Tensor::empty(DType dtype, Shape shape) {
  const auto bytes = static_cast<size_t>(bytes_for(dtype, checked_size(dtype, shape)));
  void* data = std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment);
  if (data == nullptr) {
    throw Error(ErrorCode::limit,
                fmt::format("cannot allocate {} bytes for {}", bytes, describe(dtype, shape)));
  }
  prefer_huge_pages(data, bytes);
  // Writing a packed element reads its byte, and the bits past the last one should be zeros.
  if (is_packed(dtype)) std::memset(data, 0, bytes);
  return wrap(data, dtype, std::move(shape), {}, {}, std::shared_ptr<void>(data, std::free));
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor result = empty(dtype, std::move(shape));
  std::memset(result.raw_data(), 0, result.bytes());
  return result;
}

Tensor Tensor::random(DType dtype, Shape shape, uint64_t seed) {
  Tensor result = empty(dtype, std::move(shape));
  uint64_t state = next_random(seed);
  const int64_t count = result.size();
  if (dtype == f32) {
    auto* data = result.data<float>();
    for (int64_t i = 0; i < count; ++i)
      data[i] = static_cast<float>(random_fraction(next_random(state), 24));
    return result;
  }
  for (int64_t i = 0; i < count; ++i)
    random_scalar(dtype, next_random(state)).store(result.raw_data(), i);
  return result;
}

Tensor Tensor::wrap(void* data, DType dtype, Shape shape, Shape strides, Device device,
                    std::shared_ptr<const void> owner) {
  const int64_t size = checked_size(dtype, shape);
  if (strides.empty()) strides = row_major_strides(shape);
  if (strides.size() != shape.size()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{} cannot have {} strides", describe(dtype, shape), strides.size()));
  }
  if (data == nullptr && size > 0) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the data of {} is null", describe(dtype, shape)));
  }
  const bool contiguous = size == 0 || is_row_major(shape, strides);
  const Addresses addresses = size == 0 ? Addresses{} : addresses_of(data, dtype, shape, strides);
  Tensor result;
  result.state_ =
      std::make_shared<const State>(State{data, dtype, device, std::move(shape), std::move(strides),
                                          size, contiguous, addresses, std::move(owner)});
  return result;
}

std::string Tensor::type_string() const { return describe(dtype(), shape()); }

Scalar Tensor::get(int64_t position) const {
  const int64_t offset = offset_at(position);
  return Scalar::load(dtype(), host_data(dtype()), offset);
}

void Tensor::set(int64_t position, Scalar value) const {
  expect_writable();
  const int64_t offset = offset_at(position);
  value.cast(dtype()).store(host_data(dtype()), offset);
}

Tensor Tensor::view(Shape shape, Shape strides, int64_t offset) const {
  if (offset % packing_of(dtype()) != 0) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("a view of {} at offset {} would start inside a byte", type_string(), offset));
  }
  int64_t skipped = 0;
  const bool overflow =
      __builtin_mul_overflow(offset / packing_of(dtype()), size_of(dtype()), &skipped);
  void* start = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(raw_data()) + skipped);
  Tensor result =
      wrap(start, dtype(), std::move(shape), std::move(strides), device(), state_->owner);
  result.read_only_ = read_only_;
  const Addresses inner = result.addresses();
  if (result.size() > 0 && (overflow || inner.begin < addresses().begin ||
                            inner.end > addresses().end || inner.end < inner.begin)) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the view {} at offset {} reaches outside {}", result.type_string(),
                            offset, type_string()));
  }
  return result;
}

Tensor Tensor::as_read_only() const {
  Tensor result = *this;
  result.read_only_ = true;
  return result;
}

Tensor Tensor::clone() const {
  Tensor result = empty(dtype(), shape());
  result.copy_from(*this);
  return result;
}

void Tensor::copy_from(const Tensor& source) const {
  if (!defined() || !source.defined())
    throw Error(ErrorCode::invalid_argument, "cannot copy to or from an undefined tensor");
  expect_writable();
  if (source.dtype() != dtype() || source.shape() != shape()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("cannot copy {} into {}", source.type_string(), type_string()));
  }
  auto* to = static_cast<char*>(host_data(dtype()));
  const auto* from = static_cast<const char*>(source.host_data(dtype()));
  if (size() == 0) return;
  if (is_contiguous() && source.is_contiguous()) {
    // A last byte that is not full may also hold an element of another tensor.
    const int64_t whole = size() - size() % packing_of(dtype());
    const char last = from[bytes() - 1];
    std::memmove(to, from, bytes_for(dtype(), whole));
    for (int64_t at = whole; at < size(); ++at)
      Scalar::load(dtype(), &last, at - whole).store(to, at);
  } else if (addresses().begin < source.addresses().end &&
             source.addresses().begin < addresses().end) {
    copy_from(source.clone());
  } else {
    copy_elements(*this, source, 0, 0, 0);
  }
}

void* Tensor::host_data(DType expected) const {
  if (!device().is_cpu()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the elements of {} are on {}", type_string(), to_string(device())))
        .with_help("copy the tensor to the host with CudaDevice::download");
  }
  if (expected != dtype()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("cannot access {} as {}", type_string(), to_string(expected)));
  }
  return raw_data();
}

int64_t Tensor::offset_of(std::span<const int64_t> indices) const {
  bool inside = indices.size() == rank();
  int64_t offset = 0;
  for (size_t d = 0; inside && d < rank(); ++d) {
    inside = indices[d] >= 0 && indices[d] < shape()[d];
    if (inside) offset += indices[d] * strides()[d];
  }
  if (inside) return offset;
  throw Error(
      ErrorCode::invalid_argument,
      fmt::format("[{}] is not an element of {}", absl::StrJoin(indices, ", "), type_string()));
}

int64_t Tensor::offset_at(int64_t position) const {
  if (position < 0 || position >= size()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{} has no element at position {}", type_string(), position));
  }
  int64_t offset = is_contiguous() ? position : 0;
  for (size_t d = is_contiguous() ? 0 : rank(); d-- > 0;) {
    offset += position % shape()[d] * strides()[d];
    position /= shape()[d];
  }
  return offset;
}

void Tensor::expect_writable() const {
  if (!read_only_) return;
  throw Error(ErrorCode::invalid_argument, fmt::format("{} is read-only", type_string()))
      .with_help("read it through a const type, or write to its clone()");
}

void Tensor::expect_size(size_t count) const {
  if (count == static_cast<size_t>(size())) return;
  throw Error(ErrorCode::invalid_argument,
              fmt::format("{} needs {} values, not {}", type_string(), size(), count));
}

}  // namespace loopwright
