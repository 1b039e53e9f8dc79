#include "import/mlir/value.h"

#include <algorithm>

#include "ir/equal.h"

namespace loopwright::mlir {

std::vector<Expr> Value::place(std::span<const Expr> indices) const {
  if (indices.size() != shape.size())
    throw Error(ErrorCode::invalid_program, "the indices do not fit the rank");
  if (window.empty()) return {indices.begin(), indices.end()};
  std::vector<Expr> outer;
  size_t next = 0;
  for (const Slice& slice : window)
    outer.push_back(slice.extent.defined() ? slice.min + indices[next++] * slice.step : slice.min);
  return outer;
}

Value Value::part(std::span<const Slice> slices) const {
  Value result = {.scalar = scalar,
                  .buffer = buffer,
                  .storage = storage,
                  .window = window,
                  .is_dense = is_dense};
  if (window.empty()) result.window.assign(slices.size(), {0, 1});
  size_t next = 0;
  for (Slice& outer : result.window) {
    if (!outer.extent.defined()) continue;
    const Slice& inner = slices[next++];
    outer = {outer.min + inner.min * outer.step, inner.extent, inner.step * outer.step};
    if (inner.extent.defined()) result.shape.push_back(inner.extent);
  }
  return result;
}

bool Value::is_at_place_of(const Value& other) const {
  const auto same = [](const Slice& a, const Slice& b) {
    return identical(a.min, b.min) && a.extent.defined() == b.extent.defined() &&
           identical(a.step, b.step);
  };
  return buffer.defined() && buffer == other.buffer &&
         std::ranges::equal(window, other.window, same);
}

}  // namespace loopwright::mlir
