#pragma once

#include <vector>

#include "arith/analyzer.h"
#include "schedule/index_map.h"

namespace loopwright {

/// Where an index map sends the points of a box.
struct MappedBox {
  std::vector<Expr> shape;  ///< Of a box from 0 that holds every image.
  /// From the indices of an image back to its point. It has no outputs if none was found.
  IndexMap inverse;
  /// Over the inputs of `inverse`: whether they are an image, rather than padding.
  Expr is_image;
  bool fills = false;  ///< It is proved to leave no padding.

  bool invertible() const { return is_image.defined(); }
  Expr is_image_at(std::span<const Expr> indices) const {
    return IndexMap(inverse.inputs(), {is_image}).apply(indices)[0];
  }
};

/// `map` with an index for each output. Throws unless it takes `inputs` indices, and is pure.
IndexMap as_layout(const IndexMap& map, size_t inputs);

/// Refuses unless the map is proved one-to-one on `box`, or `trusted` to be, and never negative.
/// The box may use only sizes, about which the analyzer has the facts.
MappedBox map_box(Analyzer& analyzer, const IndexMap& map, const std::vector<Range>& box,
                  bool trusted = false);

/// Refuses unless the map is proved one-to-one on `box`.
void require_one_to_one(Analyzer& analyzer, const IndexMap& map, const std::vector<Range>& box);

}  // namespace loopwright
