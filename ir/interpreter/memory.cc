#include "ir/interpreter/memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

namespace loopwright::interpreter {
namespace {

struct Span {
  int64_t low = 0;
  int64_t high = 0;
};

/// The bits that hold the elements, relative to the one with all indices 0.
Span span_of(const Array& array) {
  Span span{0, bits_of(array.buffer.dtype())};
  for (const Dimension& dimension : array.dimensions) {
    if (dimension.extent == 0) return {};
  }
  for (const Dimension& dimension : array.dimensions) {
    int64_t reach = 0;
    int64_t& end = dimension.stride < 0 ? span.low : span.high;
    if (__builtin_mul_overflow(dimension.extent - 1, dimension.stride, &reach) ||
        __builtin_add_overflow(end, reach, &end)) {
      throw Error(ErrorCode::limit,
                  fmt::format("{} has more bits than 64 bits can count", array.buffer.name()));
    }
  }
  return span;
}

void mark(const Array& array, size_t axis, int64_t position, const int64_t* low,
          const int64_t* high) {
  if (axis == array.dimensions.size()) {
    const int width = bits_of(array.buffer.dtype());
    if (array.holds(position, width)) array.memory->set_written(position, width);
    return;
  }
  const Dimension& dimension = array.dimensions[axis];
  const int64_t end = std::min(high[axis], dimension.first + dimension.count);
  for (int64_t index = std::max(low[axis], dimension.first); index < end; ++index) {
    mark(array, axis + 1, multiply_add(position, index, dimension.stride), low, high);
  }
}

}  // namespace

void Memory::adopt(const Tensor& tensor) {
  holder = tensor;
  const auto [begin, end] = tensor.addresses();
  size = 8 * static_cast<int64_t>(end - begin);
  origin = size == 0
               ? 0
               : 8 * static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.raw_data()) - begin);
  bytes = static_cast<char*>(tensor.raw_data()) - origin / 8;
}

void Memory::allocate(int64_t count) {
  const int64_t whole_bytes = (count - 1) / 8 + (count > 0 ? 1 : 0);
  if (!holder.defined() || size != count) adopt(Tensor::zeros(u8, {whole_bytes}));
  size = count;
  flags.assign(whole_bytes, 0);
  written = flags.data();
  freed = false;
  ++lifetime;
}

void Memory::release() { *this = {.freed = true, .lifetime = lifetime}; }

void Array::set_dimension(size_t at, int64_t extent, int64_t stride_in_elements) {
  if (extent < 0) {
    throw Error(ErrorCode::fault,
                fmt::format("dimension {} of {} has the extent {}", at, buffer.name(), extent));
  }
  int64_t stride = 0;
  // A stride that is too large must stay so, for allocate() to refuse it.
  if (__builtin_mul_overflow(stride_in_elements, bits_of(buffer.dtype()), &stride))
    stride = INT64_MAX;
  dimensions[at] = {extent, stride, 0, extent};
}

void Array::allocate() {
  const Span span = span_of(*this);
  memory->allocate(span.high - span.low);
  start = memory->origin = -span.low;
}

void Array::mark_written(const int64_t* low, const int64_t* high) const {
  if (memory->written != nullptr) mark(*this, 0, start, low, high);
}

Tensor::Shape Array::shape() const {
  Tensor::Shape extents;
  for (const Dimension& dimension : dimensions) extents.push_back(dimension.extent);
  return extents;
}

Tensor Array::to_tensor() const {
  const Span span = span_of(*this);
  if (span.high == 0) return Tensor::empty(buffer.dtype(), shape());
  bool inside = holds(start + span.low, span.high - span.low);
  Tensor::Shape strides;
  for (const Dimension& dimension : dimensions) {
    inside = inside && dimension.count == dimension.extent;
    strides.push_back(dimension.stride / bits_of(buffer.dtype()));
  }
  if (!inside) {
    throw Error(ErrorCode::fault,
                fmt::format("the result {} is out of bounds of its storage", buffer.name()));
  }
  if (start % 8 != 0) {
    throw Error(ErrorCode::unsupported,
                fmt::format("the result {} starts inside a byte", buffer.name()));
  }
  const Tensor tensor =
      Tensor::wrap(memory->bytes + start / 8, buffer.dtype(), shape(), std::move(strides), {},
                   std::make_shared<const Tensor>(memory->holder));
  return memory->holder.is_read_only() ? tensor.as_read_only() : tensor;
}

}  // namespace loopwright::interpreter
