#pragma once

#include <optional>

#include "ir/analysis/view.h"

namespace loopwright {

/// A block that is one assignment, or folds one value.
struct Formula {
  Store store;           ///< For a reduction, its value is the term of one step.
  std::optional<Op> op;  ///< Of a reduction, as is `start`.
  Expr start = {};
};
/// Refuses any other block, and one that has an effect or takes a pointer.
Formula formula_of(const Stmt& block, const Views& views);

/// Whether each element of the buffer is stored by the one point whose iterators are its indices.
bool fills_by_iterators(const Block& block, const Store& store);

}  // namespace loopwright
