#pragma once

#include <optional>

#include "ir/traverse.h"

namespace loopwright::gpu {

/// How `wgmma` and TMA want a matrix in shared memory: cut into panels of 32, 64 or 128 bytes of
/// columns, which follow each other. A panel is row-major, and swizzled over eight rows.
///
/// A buffer takes the swizzle when an instruction is chosen for it, and keeps its shape until
/// `cut_panels`, so that the analyses see plain indices.
struct Panels {
  /// The period of the widest swizzle.
  static constexpr int kAlignment = 1024;

  /// Of the buffer's last two dimensions. Nothing unless they have whole panels.
  static std::optional<Panels> of(const Buffer& buffer);

  int element_bytes = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t width = 0;  ///< The columns of one panel.

  int64_t row_bytes() const { return width * element_bytes; }
  /// In bytes, before the swizzle.
  Expr offset(const Expr& row, const Expr& column) const;
  /// The matrix descriptor of a tile at `offset_bytes` past an address. Its rows are those of the
  /// product, or if `is_transposed` the steps of its sum.
  uint64_t descriptor(bool is_transposed, int64_t offset_bytes) const;
};

/// Whether `kernel` declares the buffer, and reaches it by indices alone.
bool can_choose_layout(const Stmt& kernel, const Buffer& buffer);
/// `buffer`, which has whole panels, with their swizzle and alignment.
Buffer in_panels(const Buffer& buffer);
bool is_in_panels(const Buffer& buffer);

}  // namespace loopwright::gpu
