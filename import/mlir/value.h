#pragma once

#include <memory>

#include "ir/builder.h"

namespace loopwright::mlir {

/// What the values that alias each other share.
struct Storage {
  int uses_left = 0;  ///< By operations that are still to come.
  /// The number of loops around the place from which a tensor may be updated where it is. It is -1
  /// for a parameter or a constant.
  int depth = -1;
  bool is_constant = false;
  /// A slice that is updated by itself, since the one use that is left here overwrites it.
  std::shared_ptr<Storage> lent = {};

  int uses_of_lent() const { return lent ? lent->uses_left + lent->uses_of_lent() : 0; }
};

/// A scalar has only `scalar`. A tensor that is the same everywhere has it too, and no buffer.
struct Value {
  Expr scalar = {};
  Buffer buffer = {};
  std::vector<Expr> shape = {};
  std::shared_ptr<Storage> storage = {};
  /// What it takes of each dimension of the buffer, unless that is all. Unlike the shape of a view,
  /// this may follow a loop.
  std::vector<Slice> window = {};
  bool is_dense = true;             ///< The buffer is all of its storage, in row-major order.
  std::vector<Expr> elements = {};  ///< Of a short list that may be a shape, if they are known.

  bool is_uniform() const { return storage != nullptr && !buffer.defined(); }
  /// Where an element is in the buffer.
  std::vector<Expr> place(std::span<const Expr> indices) const;
  Expr at(std::span<const Expr> indices) const {
    return buffer.defined() ? buffer.load(place(indices)) : scalar;
  }
  /// `slices` has one for each of its own dimensions.
  Value part(std::span<const Slice> slices) const;
  bool is_at_place_of(const Value& other) const;
};
using Values = std::vector<Value>;

}  // namespace loopwright::mlir
