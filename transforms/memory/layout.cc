#include "transforms/memory/layout.h"

#include "ir/operators.h"

namespace loopwright {

bool is_on_chip(const Scope& scope) {
  return scope.kind() == Scope::Kind::shared || scope.kind() == Scope::Kind::custom;
}

std::vector<Expr> padded_strides(const Buffer& buffer) {
  const BufferInfo& info = buffer.info();
  if (!info.strides.empty() || info.stride_alignments.empty()) return buffer.strides();
  std::vector<Expr> strides(buffer.rank());
  Expr stride = 1;
  for (size_t axis = buffer.rank(); axis-- > 0;) {
    for (const StrideAlignment& wanted : info.stride_alignments) {
      if (static_cast<size_t>(wanted.axis) != axis) continue;
      stride = stride + (wanted.offset - stride) % wanted.factor;
    }
    strides[axis] = stride;
    stride = stride * info.shape[axis];
  }
  return strides;
}

Expr storage_elements(const Buffer& buffer) {
  const BufferInfo& info = buffer.info();
  Expr count = buffer.element_count();
  if (!info.strides.empty()) {
    Expr last = 0;
    for (size_t axis = 0; axis < buffer.rank(); ++axis) {
      last = last + (info.shape[axis] - 1) * max(info.strides[axis], 0);
    }
    count = min(count, 1) * (last + 1);
  } else if (!info.stride_alignments.empty()) {
    count = padded_strides(buffer)[0] * info.shape[0];
  }
  if (info.swizzle.bits == 0) return count;
  const int64_t period = int64_t{1} << (info.swizzle.base + info.swizzle.bits);
  return ceildiv(count, period) * period;
}

Expr storage_bytes(const Buffer& buffer) {
  const DType dtype = buffer.dtype();
  const Expr count = storage_elements(buffer);
  return is_packed(dtype) ? ceildiv(count, packing_of(dtype)) : count * size_of(dtype);
}

bool fits_on_stack(const Buffer& buffer) {
  const std::optional<int64_t> bytes = storage_bytes(buffer).as_int();
  return bytes && *bytes <= kMaxStackBufferBytes;
}

bool is_dense(const Buffer& buffer) {
  const BufferInfo& info = buffer.info();
  if (!info.stride_alignments.empty() || info.swizzle.bits != 0) return false;
  Expr stride = 1;
  for (size_t axis = info.strides.size(); axis-- > 0;) {
    if (!identical(info.strides[axis], stride) && !info.shape[axis].is_constant(1)) return false;
    stride = stride * info.shape[axis];
  }
  return true;
}

Expr apply_swizzle(const Swizzle& swizzle, const Expr& offset) {
  if (swizzle.bits == 0) return offset;
  // Only the bits that change go through the xor. The analyzer can then see that a run of the low
  // bits is contiguous, and a constant in the high bits becomes an instruction's offset.
  const int64_t run = int64_t{1} << swizzle.base;
  const int64_t runs = int64_t{1} << swizzle.bits;
  const int64_t above = run << swizzle.shift;
  return offset / (run * runs) * (run * runs) +
         ((offset / run % runs) ^ (offset / above % runs)) * run + offset % run;
}

}  // namespace loopwright
