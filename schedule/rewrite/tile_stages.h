#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "arith/analyzer.h"
#include "ir/traverse.h"

// Code for one tile of a block's points, as plain nests over temporaries of the tile's shape. A
// tile is always whole. Where it hangs over an edge, loads from outside give 0.

namespace loopwright {

struct TileAxis {
  Var iterator;
  Expr size;   ///< Of a tile.
  Expr count;  ///< Of the tiles.
  Var outer;   ///< Undefined if a tile is the whole axis.
  Var inner;   ///< Undefined if a tile is 1 long.
  Expr position;
  Expr inside;  ///< The position is not past the end.
};

class TileStages {
 public:
  /// `analyzer` knows what holds where the code is to stand, at the place of `block`.
  TileStages(const Function& function, Analyzer& analyzer, const Stmt& block);

  /// Cuts an iterator into tiles of that size, or into one.
  TileAxis add_axis(const Var& iterator, const Range& domain, std::optional<int64_t> size);
  const std::vector<TileAxis>& axes() const { return axes_; }
  const std::vector<Buffer>& temporaries() const { return temporaries_; }

  /// `expr` with positions for the iterators.
  Expr placed(const Expr& expr);
  /// The same, which can be evaluated at every point of the tile.
  Expr padded(const Expr& expr) { return pad(placed(expr), true); }
  /// The inner variables that some of `values` use, in the order of the axes.
  std::vector<Var> inner_in(std::span<const Expr> values) const;

  /// An element of a new temporary, with a dimension for each of `outer` and then of `inner`.
  Expr new_element(const std::string& name, DType type, std::span<const Var> inner,
                   std::span<const std::pair<Expr, Expr>> outer = {});

  struct Stage {
    std::string name;
    Expr element;
    Expr value;
    std::vector<Var> reduced = {};
    Expr start = {};
  };
  /// A block in a loop for each inner variable that it uses or reduces over.
  Stmt nest_of(const Stage& stage);
  /// The same for a result, which is stored where `condition` holds. It takes the place of `block`.
  Stmt nest_in_place_of(const Stmt& block, const Expr& element, const Expr& value,
                        const Expr& condition);

  /// Adds to `body` a stage that computes `value`, unless one has. Returns its element.
  Expr compute(Body& body, const std::string& name, const Expr& value);
  /// `expr` with elements for what stages have computed.
  Expr reusing(const Expr& expr) const;
  /// The same, after adding stages for the parts of `expr` that ignore some of `inner`.
  Expr hoisting(Body& body, const std::string& name, const Expr& expr, std::span<const Var> inner);

 private:
  bool reads_outside(const Expr& expr) const;
  Expr pad(const Expr& expr, const Expr& conditions) const;
  const Expr& size_of(const Var& inner) const;
  Stmt nest_of(const Stmt& place, Block block, const Stage& stage) const;

  Analyzer& analyzer_;
  Stmt block_;
  std::vector<TileAxis> axes_;
  std::vector<Buffer> temporaries_;
  std::vector<std::pair<Expr, Expr>> computed_;  ///< Values, and their elements.
  std::unordered_set<std::string> block_names_;
  std::unordered_set<std::string> buffer_names_;
};

}  // namespace loopwright
