#pragma once

#include <optional>
#include <span>
#include <vector>

#include "arith/analyzer.h"
#include "ir/analysis/view.h"
#include "ir/traverse.h"

namespace loopwright {

/// A box of a buffer that stands for a parameter of an intrinsic. Its elements, in row-major order,
/// are the parameter's.
struct OperandWindow {
  Region box;
  std::vector<Expr> shape;  ///< The parameter's.
  /// The dimension of the buffer that each of the parameter's runs along; the box is one wide in
  /// the others. It is empty if the parameter is another reshape of the box.
  std::vector<size_t> axes;

  /// The indices in the buffer of an element of the parameter.
  std::vector<Expr> indices_of(std::span<const Expr> element) const;
};

/// A load or a store of the description, and the one at the same place in the code.
struct ElementPair {
  Expr wanted;
  Expr actual;
};

/// Guesses the window from the accesses of one parameter, whose shape is given. Both sides are over
/// the same loops, which the analyzer has bound and `zeros` sets to 0. There is none if the buffer
/// has too few dimensions and no reshape fits.
std::optional<OperandWindow> guess_window(Analyzer& analyzer, std::span<const ElementPair> pairs,
                                          const std::vector<Expr>& shape,
                                          const Substitution& zeros);

/// Declares `buffer`, which has the parameter's shape, as that window. Refuses a reshape that
/// strides cannot express.
View view_of(const OperandWindow& window, const Buffer& buffer, const Views& views);

}  // namespace loopwright
