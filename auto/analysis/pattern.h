#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "schedule/schedule.h"

// What kind of work a block does, judged by how it indexes its buffers and never by a name.

namespace loopwright::automatic {

/// What a size with no hint is taken to be.
inline constexpr int64_t kAssumedSize = 1024;
/// The stride of an index that does not move by a constant, such as `i // 4` or `index[i]`.
inline constexpr int64_t kIrregular = std::numeric_limits<int64_t>::max();

enum class Kind : uint8_t {
  unknown,      ///< Not stores in a plain nest of serial loops. Only the block and its location are
                ///< set.
  elementwise,  ///< No reduction. Each input is read at one place; it may be broadcast or gathered.
  transpose,    ///< Elementwise, but an input is contiguous along another axis than the output.
  stencil,      ///< No reduction, and an input is read at several places.
  reduction,    ///< Any reduction that is no contraction: sums, maxima, pooling, depthwise filters.
  contraction,  ///< A sum of products of two operands, each reused along some axis of the output.
};

/// A loop of the nest, which is bound to one iterator of the block.
struct Axis {
  Var var;               ///< The block's iterator.
  Expr extent;           ///< A constant or in terms of sizes.
  int64_t size = 1;      ///< The extent, by the hints.
  bool reduces = false;  ///< No output is indexed by it.

  bool is_constant() const { return extent.as_int().has_value(); }
};

/// One load or store.
struct Operand {
  enum class Source : uint8_t { temporary, parameter, constant };

  Buffer buffer;
  std::vector<Expr> indices;
  /// For each axis, how many elements a step along it moves (by the hints): 0 if the indices do not
  /// use it, or kIrregular.
  std::vector<int64_t> strides;
  /// How many it moves on average, over a few steps in the middle of the axis: 1 for a clamped
  /// index, 0.5 for `i // 2` and 0 for `i // 128`. It is infinite for an index from data.
  std::vector<double> paces;
  bool conditional = false;  ///< It is in a branch of an if_then_else, as in padding.
  Source source = Source::temporary;

  bool uses(size_t axis) const { return strides[axis] != 0; }
  /// Whether the steps along the axis stay among neighbouring elements.
  bool is_in_line(size_t axis) const { return std::abs(paces[axis]) <= 1; }
};

/// The roles in `out[batch, m, n] += lhs[batch, m, k] * rhs[batch, k, n]`, as positions of axes in
/// the order of the loops. The output's last axis that is not a batch is among `n`. Axes of extent
/// 1 have roles too, and one that neither operand uses is a batch. Neither `m` nor `n` is empty.
struct Contraction {
  Operand lhs;  ///< An operand may be any expression. This is the largest of its loads.
  Operand rhs;
  std::vector<size_t> batch;
  std::vector<size_t> m;
  std::vector<size_t> n;
  std::vector<size_t> k;
  bool sliding = false;  ///< An index adds a spatial axis to a reduced one, as a convolution's do.
};

struct Pattern {
  BlockRef block;
  Kind kind = Kind::unknown;
  /// In the order of the loops. They are the last `axes.size()` of Schedule::get_loops(block), and
  /// all of them unless `nested`.
  std::vector<Axis> axes;
  bool nested = false;  ///< There are further loops around, which other statements share.
  bool scatters =
      false;  ///< Points apart in a spatial axis may write one element, as in a histogram.
  std::vector<Operand> outputs;  ///< Several in a reduction such as argmax.
  std::vector<Operand> inputs;   ///< Distinct loads, except of the elements of `outputs`.
  int cost = 0;  ///< Roughly the instructions for one point; 0 for a copy, 10 or more with `exp`.
  std::optional<Contraction> contraction;
  Body updates;  ///< The stores and lets of one point.
  bool has_init = false;
  Location location;

  const Operand& output() const { return outputs.front(); }
  bool reduces() const { return kind == Kind::reduction || kind == Kind::contraction; }
  /// The product of the sizes of all axes, or of some. It saturates.
  int64_t points() const;
  int64_t points(std::span<const size_t> some_axes) const;
  /// The positions of the axes that do not reduce, and of those that do.
  std::vector<size_t> spatial_axes() const;
  std::vector<size_t> reduced_axes() const;
  /// The axis, of size above 1, along which `operand` is contiguous.
  std::optional<size_t> contiguous_axis(const Operand& operand) const;
  /// How many times each element of `buffer` is loaded, on average; 0 if it is no input.
  int64_t reads_per_element(const Buffer& buffer) const;
  /// The input that `load` is, or null.
  const Operand* input_of(const Expr& load) const;
  /// Whether an index of `operand` adds a spatial axis to a reduced one.
  bool slides(const Operand& operand) const;
  /// Whether every operand goes on from the end of the axis `inner` to the next step of `outer`.
  bool continues(size_t outer, size_t inner) const;
};

/// The value of an expression of sizes by the hints, and at least 1.
int64_t estimate(const Expr& expr, const Sizes& hints);

/// The value of a pure index where the axes have the values `point`, by the hints.
std::optional<int64_t> index_at(const Pattern& pattern, const Expr& index,
                                std::span<const int64_t> point, const Sizes& hints);
/// A point away from the edges, where each axis is at a multiple of 16 if it is that long.
std::vector<int64_t> middle_of(const Pattern& pattern);

/// Roughly the instructions of one operator on a vector, without its operands.
int cost_of_operator(const Expr& expr);

/// The block as it is now. It adds nothing to the trace.
Pattern classify(const Schedule& schedule, const BlockRef& block, const Sizes& hints);

}  // namespace loopwright::automatic
