#include "schedule/legality/operand_window.h"

#include <algorithm>
#include <numeric>

#include "ir/analysis/reshape.h"
#include "ir/operators.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

std::vector<Expr> extents_of(const Region& box) {
  std::vector<Expr> extents;
  for (const Range& range : box.ranges) extents.push_back(range.extent);
  return extents;
}

class WindowGuesser {
 public:
  WindowGuesser(Analyzer& analyzer, std::span<const ElementPair> pairs,
                const std::vector<Expr>& shape, const Substitution& zeros)
      : analyzer_(analyzer),
        pairs_(pairs),
        shape_(shape),
        zeros_(zeros),
        buffer_(pairs[0].actual.buffer()) {}

  /// Each dimension of the parameter is one of the buffer's that moves as it does, in order.
  std::optional<OperandWindow> by_dimensions() {
    std::vector<size_t> axes(shape_.size());
    size_t dimension = buffer_.rank();
    for (size_t axis = shape_.size(); axis-- > 0;) {
      do {
        if (dimension-- == 0) return std::nullopt;
      } while (!moves_alike(axis, dimension));
      axes[axis] = dimension;
    }
    return along(std::move(axes));
  }

  /// The accesses span a box with as many elements as the parameter, as 8 rows do that are packed
  /// as 2 by 4.
  std::optional<OperandWindow> by_extents() {
    OperandWindow window{{buffer_}, shape_, {}};
    Expr count = 1;
    for (size_t dimension = 0; dimension < buffer_.rank(); ++dimension) {
      const Expr origin = at_zeros(pairs_[0].actual.operand(dimension));
      int64_t least = 0;
      int64_t greatest = 0;
      for (const ElementPair& pair : pairs_) {
        const Bounds offsets = analyzer_.bounds(pair.actual.operand(dimension) - origin);
        if (offsets.min.value_or(INT64_MIN) < INT32_MIN ||
            offsets.max.value_or(INT64_MAX) > INT32_MAX) {
          return std::nullopt;
        }
        least = std::min(least, *offsets.min);
        greatest = std::max(greatest, *offsets.max);
      }
      window.box.ranges.push_back({origin + least, greatest - least + 1});
      count = count * (greatest - least + 1);
    }
    Expr wanted = 1;
    for (const Expr& extent : shape_) wanted = wanted * extent;
    return identical(count, wanted) ? std::optional(window) : std::nullopt;
  }

  /// The last dimensions, which show a mismatch best.
  std::optional<OperandWindow> at_the_end() {
    if (buffer_.rank() < shape_.size()) return std::nullopt;
    std::vector<size_t> axes(shape_.size());
    std::iota(axes.begin(), axes.end(), buffer_.rank() - shape_.size());
    return along(std::move(axes));
  }

 private:
  Expr at_zeros(const Expr& index) const { return substitute(index, zeros_); }

  static Expr gap(const ElementPair& pair, size_t axis, size_t dimension) {
    return pair.actual.operand(dimension) - pair.wanted.operand(axis);
  }

  bool moves_alike(size_t axis, size_t dimension) {
    const Expr start = at_zeros(gap(pairs_[0], axis, dimension));
    return std::all_of(pairs_.begin(), pairs_.end(), [&](const ElementPair& pair) {
      return analyzer_.proves(gap(pair, axis, dimension) == start);
    });
  }

  OperandWindow along(std::vector<size_t> axes) const {
    Region box{buffer_};
    for (const Expr& index : pairs_[0].actual.operands())
      box.ranges.push_back({at_zeros(index), 1});
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      box.ranges[axes[axis]] = {at_zeros(gap(pairs_[0], axis, axes[axis])), shape_[axis]};
    }
    return {std::move(box), shape_, std::move(axes)};
  }

  Analyzer& analyzer_;
  std::span<const ElementPair> pairs_;
  const std::vector<Expr>& shape_;
  const Substitution& zeros_;
  Buffer buffer_;
};

}  // namespace

std::vector<Expr> OperandWindow::indices_of(std::span<const Expr> element) const {
  std::vector<Expr> indices(box.ranges.size(), 0);
  if (axes.size() == element.size()) {
    for (size_t at = 0; at < axes.size(); ++at) indices[axes[at]] = element[at];
  } else {
    indices =
        unflatten(flat_offset(element, Buffer("dense", u8, shape).strides()), extents_of(box));
  }
  for (size_t at = 0; at < indices.size(); ++at) indices[at] = box.ranges[at].min + indices[at];
  return indices;
}

std::optional<OperandWindow> guess_window(Analyzer& analyzer, std::span<const ElementPair> pairs,
                                          const std::vector<Expr>& shape,
                                          const Substitution& zeros) {
  WindowGuesser guesser(analyzer, pairs, shape, zeros);
  std::optional<OperandWindow> window = guesser.by_dimensions();
  if (!window) window = guesser.by_extents();
  return window ? window : guesser.at_the_end();
}

View view_of(const OperandWindow& window, const Buffer& buffer, const Views& views) {
  const Buffer& source = window.box.buffer;
  const std::vector<Expr> extents = extents_of(window.box);
  View view{buffer, source, window.box.ranges};
  std::vector<Expr> kept;
  for (const size_t axis : window_axes(view)) kept.push_back(extents[axis]);
  if (std::equal(kept.begin(), kept.end(), window.shape.begin(), window.shape.end(), identical)) {
    return view;
  }
  const auto not_strided = [&] {
    return refusal("cannot pass a tile of {} with shape {} as {}: no strides reach its elements",
                   source.name(), shape_text(extents), shape_text(window.shape))
        .with_help(
            "give the intrinsic's parameter the tile's shape, or copy the tile with "
            "reindex_cache_read or reindex_cache_write");
  };
  const BufferInfo& owner = views.owner(source).info();
  if (!owner.stride_alignments.empty() || owner.swizzle.bits != 0) throw not_strided();
  BufferInfo info = buffer.info();
  try {
    info.strides = reshaped_strides(Buffer(source.name(), source.dtype(), extents),
                                    views.storage_strides(source), window.shape);
  } catch (const Error&) {
    throw not_strided();
  }
  std::vector<Expr> corner;
  for (const Range& range : window.box.ranges) corner.push_back(range.min);
  return {Buffer(std::move(info)), source, {}, views.storage_offset(source, std::move(corner))};
}

}  // namespace loopwright
