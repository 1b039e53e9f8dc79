// A pack has the layout [panel, shared axes..., reduced axes..., lane], so that a tile reads it
// from its start to its end. It is filled along whichever axis its source is contiguous in.

#include <algorithm>
#include <numeric>

#include "auto/analysis/steps.h"
#include "auto/cpu/cpu.h"

namespace loopwright::automatic {
namespace {

/// An operand larger than this many L2 caches is taken to come from memory.
constexpr int64_t kUncachedOperand = 8;
constexpr int64_t kPrefetchedRows = 4;

class Packer {
 public:
  Packer(const Cpu& cpu, const Pattern& pattern, const Tiling& tiling, const Pack& pack,
         const PackPlace& place)
      : cpu_(cpu),
        s_(cpu.schedule),
        pattern_(pattern),
        tiling_(tiling),
        pack_(pack),
        place_(place) {
    for (const Var& var : place.dimensions) {
      const auto axis =
          std::ranges::find_if(pattern.axes, [&](const Axis& one) { return one.var.same_as(var); });
      axes_.push_back(axis == pattern.axes.end()
                          ? std::nullopt
                          : std::optional<size_t>(axis - pattern.axes.begin()));
    }
    order_.resize(axes_.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](size_t dimension) -> size_t {
      const std::optional<size_t> axis = axes_[dimension];
      if (axis == tiling.vector_axis) return pattern.axes.size() + 1;
      return axis && pattern.axes[*axis].reduces ? *axis + 1 : 0;
    });
    const auto reach = [&](const Operand* input) {
      return points_of(pattern, axes_of(pattern, input->buffer.load(input->indices)));
    };
    if (!pack.part.inputs.empty()) source_ = *std::ranges::max_element(pack.part.inputs, {}, reach);
  }

  void run() {
    if (!pack_.is_constant) fill();
    lay_out();
  }

 private:
  int64_t side() const { return std::min(lanes_of(cpu_.machine, pattern_), kMaxSquare); }

  /// The dimension along which the source is contiguous, unless the vectors can be read as they
  /// are.
  std::optional<size_t> transposed_dimension() const {
    if (source_ == nullptr || tiling_.depth > 1 ||
        std::abs(source_->paces[tiling_.vector_axis]) <= 2) {
      return std::nullopt;
    }
    const std::optional<size_t> axis = pattern_.contiguous_axis(*source_);
    if (!axis || !pattern_.axes[*axis].reduces) return std::nullopt;
    return std::ranges::find(axes_, axis) - axes_.begin();
  }

  /// Fuses the loops before that of `dimension`, such as those of a filter's 3 x 3, while it fits
  /// squares badly and the source goes on. Returns its length.
  int64_t join_short_loops(std::vector<LoopRef>& loops, std::vector<size_t>& order, size_t& last) {
    int64_t size = pattern_.axes[*axes_[last]].size;
    for (; last > 0 && size % side() != 0 && size < side() * side() &&
           pattern_.axes[*axes_[last]].is_constant();
         --last) {
      const auto at = std::ranges::find(order, last);
      if (at == order.begin() || at[-1] != last - 1 || !axes_[last - 1] ||
          source_->strides[*axes_[last - 1]] != size ||
          !try_step([&] { loops[last - 1] = s_.fuse(loops[last - 1], loops[last]); })) {
        break;
      }
      size *= pattern_.axes[*axes_[last - 1]].size;
      order.erase(at);
    }
    return size;
  }

  void fill() {
    std::optional<size_t> across = transposed_dimension();
    const BlockRef& block = place_.block;
    // Squares are transposed as they are loaded, so any other work is first done along the rows.
    std::optional<BlockRef> rows;
    if (across && (pack_.part.cost > 1 || source_->strides[*axes_[*across]] != 1))
      rows = s_.cache_value(block, {0}, "local");
    s_.compute_at(block, place_.loop, true);
    std::vector<LoopRef> loops = loops_inside(s_, block, place_.loop);
    const std::vector<LoopRef> given = loops;
    std::vector<size_t> dimensions = order_;
    const int64_t length = !across ? 0
                           : rows  ? pattern_.axes[*axes_[*across]].size
                                   : join_short_loops(loops, dimensions, *across);
    std::vector<LoopRef> order;
    for (const size_t dimension : dimensions) order.push_back(loops[dimension]);
    if (length >= side()) {
      const auto [square, line] = s_.split(loops[*across], side());
      const auto [piece, lane] = s_.split(order.back(), side());
      std::erase(order, loops[*across]);
      order.pop_back();
      order.insert(order.begin(), piece);
      order.insert(order.end(), {square, line, lane});
      s_.unroll(line);
    }
    if (order != given) s_.reorder(order);
    s_.vectorize(order.back());
    if (rows) {
      const LoopRef& piece = length >= side() ? order.end()[-4] : place_.loop;
      s_.compute_at(*rows, piece, true);
      std::vector<LoopRef> own = loops_inside(s_, *rows, piece);
      if (*across + 1 != own.size()) {
        std::rotate(own.begin() + static_cast<ptrdiff_t>(*across),
                    own.begin() + static_cast<ptrdiff_t>(*across) + 1, own.end());
        s_.reorder(own);
      }
      s_.vectorize(own.back());
    }
    if (!across) prefetch_rows(order.front());
  }

  /// The processor does not foresee the next row of a panel, which matters if it is in no cache.
  void prefetch_rows(const LoopRef& loop) {
    if (source_ == nullptr) return;
    const int64_t stride = source_->strides[pattern_.reduced_axes().back()];
    const int64_t cached =
        kUncachedOperand * cpu_.machine.l2_bytes / size_of(source_->buffer.dtype());
    if (stride != kIrregular && stride > place_.panels * tiling_.width &&
        stride > cached / pattern_.points(pattern_.reduced_axes())) {
      prefetch(s_, loop, source_->buffer, kPrefetchedRows * stride);
    }
  }

  void lay_out() {
    std::vector<Var> indices;
    std::vector<Expr> moved;
    for (size_t d = 0; d < order_.size(); ++d) indices.emplace_back("i" + std::to_string(d));
    for (const size_t dimension : order_) moved.push_back(indices[dimension]);
    const bool has_panels = pack_.is_constant || place_.panels > 1;
    if (has_panels) {
      const auto first_reduced = std::ranges::find_if(order_, [&](size_t dimension) {
        return axes_[dimension] && pattern_.axes[*axes_[dimension]].reduces;
      });
      const Expr along = std::exchange(moved.back(), moved.back() % tiling_.width);
      moved.insert(moved.begin() + (first_reduced - order_.begin()), along / tiling_.width);
    }
    const bool has_pairs = tiling_.depth > 1 && pack_.part.axes[pattern_.reduced_axes().back()];
    if (has_pairs) {
      const Expr step = moved.end()[-2];
      moved.end()[-2] = step / tiling_.depth;
      moved.push_back(step % tiling_.depth);
    }
    if (has_panels || has_pairs || !std::ranges::is_sorted(order_))
      s_.transform_layout(place_.block, BufferRef::write(0), IndexMap(indices, moved));
  }

  const Cpu& cpu_;
  Schedule& s_;
  const Pattern& pattern_;
  const Tiling& tiling_;
  const Pack& pack_;
  const PackPlace& place_;
  std::vector<std::optional<size_t>> axes_;  ///< Of each dimension, unless it has no loop.
  std::vector<size_t> order_;                ///< The dimensions, as the tile goes through them.
  const Operand* source_ = nullptr;          ///< The largest input.
};

}  // namespace

BlockRef compute_ahead(Schedule& schedule, const BlockRef& block, const Pack& pack) {
  const bool narrows = pack.dtype != pack.part.value.dtype();
  return schedule.cache_value(block, pack.part.position, "global",
                              narrows ? std::optional(pack.dtype) : std::nullopt);
}

void place_pack(const Cpu& cpu, const Pattern& pattern, const Tiling& tiling, const Pack& pack,
                const PackPlace& place) {
  Packer(cpu, pattern, tiling, pack, place).run();
}

}  // namespace loopwright::automatic
