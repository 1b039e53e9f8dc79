#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/function.h"

namespace loopwright {

/// The views that a statement declares, and how they map to the buffers that own their storage.
class Views {
 public:
  Views() = default;
  explicit Views(const Stmt& root);

  /// Takes in one more statement that is a View.
  void add(const Stmt& view) { views_.emplace(view.as<View>()->buffer, view); }

  bool empty() const { return views_.empty(); }
  /// Null if `buffer` is no view.
  const View* find(const Buffer& buffer) const;
  /// The parameter or temporary whose storage `buffer` is in: `buffer` itself if it is no view.
  const Buffer& owner(const Buffer& buffer) const;
  /// The indices in owner(buffer) of buffer[indices]. There are none where a view changes the
  /// dtype, or is strided over an owner that is not dense.
  std::optional<std::vector<Expr>> owner_indices(const Buffer& buffer,
                                                 std::vector<Expr> indices) const;
  /// The position of buffer[indices] in the owner's storage, in elements of `buffer`.
  Expr storage_offset(const Buffer& buffer, std::vector<Expr> indices) const;
  /// The strides of `buffer` in that storage.
  std::vector<Expr> storage_strides(const Buffer& buffer) const;

 private:
  std::unordered_map<Buffer, Stmt> views_;
};

/// For a window, the dimension of the source that each dimension of the view runs along.
std::vector<size_t> window_axes(const View& view);

/// The sum of the indices times the strides.
Expr flat_offset(std::span<const Expr> indices, std::span<const Expr> strides);
/// The indices of the element at row-major position `offset` in `shape`.
std::vector<Expr> unflatten(const Expr& offset, std::span<const Expr> shape);

}  // namespace loopwright
