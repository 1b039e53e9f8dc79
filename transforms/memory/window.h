#pragma once

#include <optional>
#include <span>

#include "arith/access/access.h"
#include "arith/analyzer.h"

namespace loopwright {

/// The part of one dimension that a buffer needs in one lifetime, and how indices map into it.
struct Window {
  Expr extent;
  Expr origin = 0;
  /// If not 0, indices are taken modulo this, which is injective on any run that long.
  int64_t modulus = 0;

  Expr map(const Expr& index) const;
};

/// The smallest window found for the accesses of one lifetime, under the facts that hold at its
/// start. Its extent uses no variables but `sizes`. It is missing where nothing bounds the indices
/// better than the declared extent does, and `unbounded` then says whether that is for lack of
/// proof.
struct WindowSearch {
  std::optional<Window> window;
  bool unbounded = false;
};
WindowSearch find_window(Analyzer& analyzer, std::span<const Access> accesses, size_t dimension,
                         std::span<const Var> sizes);

}  // namespace loopwright
