#include "ir/analysis/view.h"

#include <algorithm>

#include "ir/analysis/same_exprs.h"
#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

std::vector<Expr> source_indices(const View& view, std::span<const Expr> indices) {
  std::vector<Expr> source;
  for (const Range& range : view.window) source.push_back(range.min);
  const std::vector<size_t> axes = window_axes(view);
  for (size_t at = 0; at < axes.size(); ++at) source[axes[at]] = source[axes[at]] + indices[at];
  return source;
}

/// The indices in `owner` of a strided view that starts with it and only permutes its dimensions or
/// adds unit ones. Analyses are far better with these than with a flat offset taken apart.
std::optional<std::vector<Expr>> permuted_indices(const View& view, const Buffer& owner,
                                                  std::span<const Expr> indices) {
  if (!view.offset.is_constant(0)) return std::nullopt;
  const std::vector<Expr> strides = view.buffer.strides();
  const std::vector<Expr> owner_strides = owner.strides();
  std::vector<Expr> result(owner.rank());
  for (size_t at = 0; at < indices.size(); ++at) {
    const Expr& extent = view.buffer.shape()[at];
    if (extent.is_constant(1)) continue;
    size_t axis = 0;
    while (axis < owner.rank() &&
           (result[axis].defined() || !identical(owner_strides[axis], strides[at]) ||
            !identical(owner.shape()[axis], extent))) {
      ++axis;
    }
    if (axis == owner.rank()) return std::nullopt;
    result[axis] = indices[at];
  }
  for (Expr& index : result) {
    if (!index.defined()) index = 0;
  }
  return result;
}

}  // namespace

Views::Views(const Stmt& root) {
  walk_pruned(root, [&](const Stmt& stmt) {
    if (const View* view = stmt.as<View>()) views_.emplace(view->buffer, stmt);
    return stmt.contains(StmtKind::view);
  });
}

const View* Views::find(const Buffer& buffer) const {
  if (views_.empty()) return nullptr;
  const auto found = views_.find(buffer);
  return found == views_.end() ? nullptr : found->second.as<View>();
}

const Buffer& Views::owner(const Buffer& buffer) const {
  const Buffer* current = &buffer;
  while (const View* view = find(*current)) current = &view->source;
  return *current;
}

std::optional<std::vector<Expr>> Views::owner_indices(const Buffer& buffer,
                                                      std::vector<Expr> indices) const {
  const View* view = find(buffer);
  for (; view != nullptr && !view->offset.defined(); view = find(view->source)) {
    indices = source_indices(*view, indices);
  }
  if (view == nullptr) return indices;
  const Buffer& base = owner(buffer);
  if (base.dtype() != view->buffer.dtype()) return std::nullopt;
  if (!base.info().strides.empty() &&
      !same_exprs(base.strides(), Buffer(base.name(), base.dtype(), base.shape()).strides())) {
    return std::nullopt;
  }
  if (auto permuted = permuted_indices(*view, base, indices)) return permuted;
  return unflatten(storage_offset(view->buffer, std::move(indices)), base.shape());
}

Expr Views::storage_offset(const Buffer& buffer, std::vector<Expr> indices) const {
  const Buffer* current = &buffer;
  const View* view = find(buffer);
  for (; view != nullptr && !view->offset.defined(); view = find(*current)) {
    indices = source_indices(*view, indices);
    current = &view->source;
  }
  const Expr offset = flat_offset(indices, current->strides());
  return view == nullptr ? offset : view->offset + offset;
}

std::vector<Expr> Views::storage_strides(const Buffer& buffer) const {
  const View* view = find(buffer);
  if (view == nullptr || view->offset.defined()) return buffer.strides();
  const std::vector<Expr> source = storage_strides(view->source);
  std::vector<Expr> strides;
  for (const size_t axis : window_axes(*view)) strides.push_back(source[axis]);
  return strides;
}

std::vector<size_t> window_axes(const View& view) {
  std::vector<size_t> axes;
  size_t rank = view.window.size();
  for (size_t axis = 0; axis < view.window.size(); ++axis) {
    if (rank > view.buffer.rank() && view.window[axis].extent.is_constant(1)) {
      --rank;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

Expr flat_offset(std::span<const Expr> indices, std::span<const Expr> strides) {
  Expr offset = 0;
  for (size_t at = 0; at < indices.size(); ++at) offset = offset + indices[at] * strides[at];
  return offset;
}

std::vector<Expr> unflatten(const Expr& offset, std::span<const Expr> shape) {
  std::vector<Expr> indices(shape.size());
  Expr rest = offset;
  for (size_t at = shape.size(); at > 1; --at) {
    indices[at - 1] = rest % shape[at - 1];
    rest = rest / shape[at - 1];
  }
  if (!shape.empty()) indices[0] = rest;
  return indices;
}

}  // namespace loopwright
