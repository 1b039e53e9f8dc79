// The views of FunctionBuilder.

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ir/analysis/reshape.h"
#include "ir/analysis/view.h"
#include "ir/builder.h"
#include "ir/text.h"

namespace loopwright {
namespace {

[[noreturn]] void reject_view(std::string message) {
  throw Error(ErrorCode::invalid_argument, std::move(message));
}

}  // namespace

std::vector<Expr> FunctionBuilder::strides_of(const Buffer& buffer) const {
  return Views(Block{.body = views_}).storage_strides(buffer);
}

Buffer FunctionBuilder::strided_view(BufferInfo info, const Buffer& source,
                                     const std::vector<Expr>& first) {
  info.dtype = source.dtype();
  info.scope = source.scope();
  Buffer view(std::move(info));
  append(View{view, source, {}, Views(Block{.body = views_}).storage_offset(source, first)});
  return view;
}

Buffer FunctionBuilder::reshape(std::string name, const Buffer& source, std::vector<Expr> shape) {
  for (Expr& extent : shape) extent = to_index(extent);
  std::vector<Expr> strides = reshaped_strides(source, strides_of(source), shape);
  return strided_view(
      {.name = std::move(name), .shape = std::move(shape), .strides = std::move(strides)}, source,
      std::vector<Expr>(source.rank(), 0));
}

Buffer FunctionBuilder::collapse(std::string name, const Buffer& source, size_t first,
                                 size_t last) {
  if (first > last || last >= source.rank()) {
    reject_view(fmt::format("{} has no dimensions {} to {}", source.name(), first, last));
  }
  std::vector<Expr> shape;
  for (size_t at = 0; at < source.rank(); ++at) {
    if (at <= first || at > last) shape.emplace_back(1);
    shape.back() = shape.back() * source.shape()[at];
  }
  return reshape(std::move(name), source, std::move(shape));
}

Buffer FunctionBuilder::expand(std::string name, const Buffer& source, size_t axis,
                               const std::vector<Expr>& extents) {
  if (axis >= source.rank())
    reject_view(fmt::format("{} has no dimension {}", source.name(), axis));
  std::vector<Expr> shape = source.shape();
  shape.insert(shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis)), extents.begin(),
               extents.end());
  return reshape(std::move(name), source, std::move(shape));
}

Buffer FunctionBuilder::slice(std::string name, const Buffer& source,
                              const std::vector<Slice>& slices) {
  if (slices.size() != source.rank()) {
    reject_view(fmt::format("{} has rank {}, but is given {} slices", source.name(), source.rank(),
                            slices.size()));
  }
  BufferInfo info{std::move(name), source.dtype(), {}, source.scope()};
  const std::vector<Expr> strides = strides_of(source);
  std::vector<Range> window;
  std::vector<Expr> first;
  // A window takes no steps, and drops the first dimensions of extent 1.
  bool is_window = true;
  bool kept_unit = false;
  for (const auto& [start, extent, step] : slices) {
    window.push_back({to_index(start), extent.defined() ? to_index(extent) : 1});
    first.push_back(window.back().min);
    is_window = is_window && (extent.defined() ? step.is_constant(1) : !kept_unit);
    if (!extent.defined()) continue;
    kept_unit = kept_unit || extent.is_constant(1);
    info.shape.push_back(extent);
    info.strides.push_back(strides[window.size() - 1] * to_index(step));
  }
  if (!is_window) return strided_view(std::move(info), source, first);
  info.strides.clear();
  Buffer view(std::move(info));
  append(View{view, source, std::move(window)});
  return view;
}

Buffer FunctionBuilder::transpose(std::string name, const Buffer& source,
                                  std::vector<size_t> order) {
  std::vector<size_t> reversed(source.rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  if (order.empty()) order = reversed;
  if (!std::is_permutation(order.begin(), order.end(), reversed.begin(), reversed.end())) {
    reject_view(fmt::format("[{}] is no order of the {} dimensions of {}",
                            absl::StrJoin(order, ", "), source.rank(), source.name()));
  }
  BufferInfo info{.name = std::move(name)};
  const std::vector<Expr> strides = strides_of(source);
  for (const size_t axis : order) {
    info.shape.push_back(source.shape()[axis]);
    info.strides.push_back(strides[axis]);
  }
  return strided_view(std::move(info), source, std::vector<Expr>(source.rank(), 0));
}

}  // namespace loopwright
