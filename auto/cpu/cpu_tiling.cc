// The search for a reduction's register tile: its axes, its packs and its shape.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "arith/analyzer.h"
#include "auto/cpu/cpu_tile_model.h"
#include "ir/text.h"

namespace loopwright::automatic {
namespace {

/// More rows than a prefetcher follows at once.
constexpr int64_t kManyRows = 32;
/// Rows that fall into the same sets of the cache must leave ways for the other operand.
constexpr int64_t kMaxFarRows = 6;
constexpr int64_t kMaxVectors = 4;
constexpr int64_t kMaxDotColumns = 4;
constexpr int64_t kMaxWindowTaps = 64;

/// Whether two steps are one multiplication of pairs of 16-bit integers.
bool multiplies_pairs(const Pattern& pattern) {
  const Expr product = added_product(pattern);
  if (!product.defined() || product.dtype() != i32) return false;
  Analyzer analyzer;
  return pattern.axes[pattern.reduced_axes().back()].size > 1 &&
         std::ranges::all_of(product.operands(), [&](const Expr& factor) {
           return analyzer.proves(factor >= INT16_MIN && factor <= INT16_MAX);
         });
}

/// Whether four steps are one multiplication of signed bytes by unsigned ones.
bool multiplies_bytes(const Pattern& pattern) {
  const Axis& steps = pattern.axes[pattern.reduced_axes().back()];
  const Expr product = added_product(pattern);
  const auto has = [&](DType type) {
    return std::ranges::any_of(product.operands(), [&](const Expr& factor) {
      return factor.op() == Op::cast && factor.operand(0).op() == Op::load &&
             factor.operand(0).dtype() == type;
    });
  };
  return steps.is_constant() && steps.size % 4 == 0 && has(i8) && has(u8);
}

/// How many steps one instruction takes. Nearly all processors with AVX-512 have VNNI.
int64_t depth_of(const CpuMachine& machine, const Pattern& pattern) {
  if (!multiplies_pairs(pattern)) return 1;
  return machine.vector_bytes == 64 && multiplies_bytes(pattern) ? 4 : 2;
}

/// Keeps the quickest tiling of one kind.
struct Quickest {
  void offer(const TileModel& model, const Tiling& candidate) {
    const double own = model.cycles(candidate);
    if (own >= cycles) return;
    cycles = own;
    tiling = candidate;
  }

  double cycles = INFINITY;
  std::optional<Tiling> tiling;
};

class TileSearch {
 public:
  TileSearch(const CpuMachine& machine, const Pattern& pattern)
      : machine_(machine),
        pattern_(pattern),
        lanes_(lanes_of(machine, pattern)),
        reduced_(axis_set(pattern.reduced_axes())),
        depth_(depth_of(machine, pattern)) {}

  void add_outer_tiles(size_t along, std::optional<size_t> across) {
    Tiling tiling = {.vector_axis = along, .row_axis = across};
    if (across) tiling.broadcasts = broadcasts_of(tiling);
    add_shapes(tiling, unpacked_);
    if (!across) return;
    const auto is_shared = [&](AxisSet axes) {
      return axes[along] && !axes[*across] && (axes & reduced_).any();
    };
    tiling.depth = depth_;
    for (const Part& part : parts_of(pattern_, is_shared)) tiling.packs.push_back(pack_of(part));
    tiling.broadcasts = broadcasts_of(tiling);
    if (!tiling.packs.empty()) add_shapes(tiling, packed_);
  }

  void add_dot_tiles(size_t along, size_t columns, std::optional<size_t> rows) {
    Tiling tiling = {along, rows, columns, lanes_};
    if (along == pattern_.reduced_axes().back()) tiling.depth = depth_;
    tiling.broadcasts = broadcasts_of(tiling);
    const TileModel model(machine_, pattern_, tiling);
    const int64_t height = most_rows(rows);
    const int64_t length = std::min(pattern_.axes[columns].size, kMaxDotColumns);
    for (tiling.rows = 1; tiling.rows <= height; ++tiling.rows) {
      for (tiling.columns = 1; tiling.columns <= length; ++tiling.columns) {
        const int64_t operands = std::min(tiling.rows, tiling.columns) + 1;
        if (tiling.rows * tiling.columns + operands + (rows ? model.scratch(tiling) : 0) <=
            machine_.vector_registers) {
          dots_.offer(model, tiling);
        }
      }
    }
  }

  std::vector<Tiling> result() {
    std::vector<Quickest> kinds = {std::move(packed_), std::move(unpacked_), std::move(dots_)};
    std::ranges::stable_sort(kinds, {}, &Quickest::cycles);
    std::vector<Tiling> tilings;
    for (Quickest& kind : kinds) {
      if (kind.tiling) tilings.push_back(*std::move(kind.tiling));
    }
    return tilings;
  }

 private:
  /// A constant stays as narrow as it is, and so does an integer that is only widened, or whose
  /// high bits are dropped.
  Pack pack_of(const Part& part) const {
    const DType type = part.value.dtype();
    const std::optional<Part> load = sole_load(pattern_, part);
    const auto is_fixed = [&](const Axis& axis) {
      return axis.is_constant() || !uses(part.value, axis.var);
    };
    const bool is_constant =
        part.reads_only(Operand::Source::constant) && std::ranges::all_of(pattern_.axes, is_fixed);
    const auto is_as_wide = [&](const Operand* input) {
      return size_of(input->buffer.dtype()) >= size_of(type) &&
             axes_of(pattern_, input->buffer.load(input->indices)) == part.axes;
    };
    if (is_constant && std::ranges::any_of(part.inputs, is_as_wide)) return {part, type, true};
    const bool is_truncated =
        is_integer(type) && size_of(type) > size_of(pattern_.output().buffer.dtype());
    const bool is_widened = part.cost <= (is_constant ? 2 : depth_ > 1 ? 1 : -1);
    if (load && load->axes == part.axes && (is_truncated || is_widened))
      return {*load, load->value.dtype(), is_constant};
    return {part, depth_ > 1 && type == i32 ? i16 : type};
  }

  int64_t most_rows(std::optional<size_t> axis) const {
    if (!axis) return 1;
    const auto shares_sets = [&](const Operand& input) {
      const int64_t stride = input.strides[*axis];
      return stride != 0 && stride != kIrregular && stride % kFarStride == 0;
    };
    return std::min(pattern_.axes[*axis].size,
                    std::ranges::any_of(pattern_.inputs, shares_sets) ? kMaxFarRows : kMaxRows);
  }

  /// Whether each step would take another line of an input that the cache does not hold, and would
  /// do so again for many panels.
  bool is_read_across_lines(const Part& part, const Tiling& tiling) const {
    return !tiling.column_axis && tiling.row_axis &&
           pattern_.axes[tiling.vector_axis].size >= kFarStride &&
           std::ranges::any_of(part.inputs, [&](const Operand* input) {
             const double size = size_of(input->buffer.dtype());
             return input->is_in_line(*tiling.row_axis) && input->uses(*tiling.row_axis) &&
                    std::abs(input->paces[pattern_.reduced_axes().back()]) * size >= kCacheLine &&
                    2 * points_of(pattern_, part.axes) * size > real(machine_.l2_bytes);
           });
  }

  /// A window would hold each element many times over.
  std::vector<Pack> broadcasts_of(const Tiling& tiling) const {
    const size_t across = tiling.column_axis.value_or(tiling.vector_axis);
    const auto is_broadcast = [&](AxisSet axes) {
      return !axes[across] && (axes & reduced_).any();
    };
    std::vector<Pack> found;
    for (const Part& part : parts_of(pattern_, is_broadcast)) {
      const auto slides = [&](const Operand* input) { return pattern_.slides(*input); };
      const DType type = part.value.dtype();
      const auto holds_it = [&](const Pack& pack) {
        return std::ranges::mismatch(pack.part.position, part.position).in1 ==
               pack.part.position.end();
      };
      if (((part.cost > 0 && tiling.depth < 4) || is_read_across_lines(part, tiling)) &&
          (!tiling.column_axis || !part.inputs.empty()) &&
          std::ranges::none_of(part.inputs, slides) &&
          std::ranges::none_of(tiling.packs, holds_it) &&
          !part.reads_only(Operand::Source::constant) &&
          size_of(type) <= size_of(pattern_.output().buffer.dtype()) &&
          pattern_.axes[across].size > kMaxVectors * lanes_) {
        found.push_back({part, tiling.depth > 1 && type == i32 ? i16 : type});
      }
    }
    return found;
  }

  /// The tiles that fit the registers, along the two axes of `tiling`.
  void add_shapes(Tiling tiling, Quickest& quickest) const {
    const TileModel model(machine_, pattern_, tiling);
    const Axis& along = pattern_.axes[tiling.vector_axis];
    const int64_t height = most_rows(tiling.row_axis);
    // One holds the number that a row broadcasts, and the compiler needs one beside any scratch.
    const int64_t scratch = model.scratch(tiling);
    const int64_t registers = machine_.vector_registers - 1 - (scratch > 0 ? scratch + 1 : 0);
    for (int64_t vectors = 1; vectors <= kMaxVectors && (vectors - 1) * lanes_ < along.size;
         ++vectors) {
      const auto enough = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(along.size)));
      tiling.width = along.is_constant() ? std::min(vectors * lanes_, enough) : vectors * lanes_;
      const int64_t fit = registers / vectors - 1;
      for (tiling.rows = 1; tiling.rows <= std::clamp<int64_t>(fit, 1, height); ++tiling.rows) {
        quickest.offer(model, tiling);
      }
    }
  }

  const CpuMachine& machine_;
  const Pattern& pattern_;
  int64_t lanes_;
  AxisSet reduced_;
  int64_t depth_;
  Quickest packed_;
  Quickest unpacked_;
  Quickest dots_;
};

/// How many points of the output use each element that the reduction reads of `input`.
double reuse_of(const Pattern& pattern, const Operand& input) {
  const AxisSet axes = axes_of(pattern, input.buffer.load(input.indices));
  if ((axes & axis_set(pattern.reduced_axes())).none()) return 0;
  return points_of(pattern, axis_set(pattern.spatial_axes()) & ~axes);
}

/// Whether an input too large for the cache is read in long rows and seldom reused, as the matrix
/// of a few vectors times a matrix is. Tiles would go down its columns, which no prefetcher
/// follows.
bool is_streamed(const CpuMachine& machine, const Pattern& pattern) {
  const std::optional<size_t> along = pattern.contiguous_axis(pattern.output());
  if (!along || pattern.axes[*along].size < kFarStride) return false;
  return std::ranges::any_of(pattern.inputs, [&](const Operand& input) {
    const auto reuse = static_cast<int64_t>(reuse_of(pattern, input));
    return pattern.contiguous_axis(input) == along && reuse >= 1 &&
           reuse <= (input.source == Operand::Source::constant ? 1 : kMaxStreamedReuse) &&
           pattern.reads_per_element(input.buffer) == reuse &&
           pattern.points(pattern.reduced_axes()) >= kManyRows &&
           pattern.points() / reuse * size_of(input.buffer.dtype()) > machine.l2_bytes;
  });
}

}  // namespace

int64_t lanes_of(const CpuMachine& machine, const Pattern& pattern) {
  const DType result = pattern.output().buffer.dtype();
  int widest = 1;
  for (const std::vector<Operand>* operands : {&pattern.inputs, &pattern.outputs}) {
    for (const Operand& operand : *operands) {
      const DType type = operand.buffer.dtype();
      // Integers are truncated to the output's width early, and others only pick a row.
      if (is_integer(type) && size_of(type) > size_of(result)) continue;
      widest = std::max({widest, size_of(type), is_float(type) ? size_of(f32) : 1});
    }
  }
  return std::max(1, machine.vector_bytes / widest);
}

std::optional<size_t> contiguous_reduced_axis(const Pattern& pattern) {
  std::optional<size_t> found;
  for (const Operand& input : pattern.inputs) {
    const std::optional<size_t> axis = pattern.contiguous_axis(input);
    if (!axis || !pattern.axes[*axis].reduces) continue;
    const auto is_in_line = [&](const Operand& other) { return other.is_in_line(*axis); };
    if (std::ranges::all_of(pattern.inputs, is_in_line) && (!found || *axis > *found)) found = axis;
  }
  return found;
}

bool is_window(const Pattern& pattern) {
  const std::vector<size_t> reduced = pattern.reduced_axes();
  const std::optional<size_t> along = pattern.contiguous_axis(pattern.output());
  const auto is_near = [&](const Operand& input) {
    return std::abs(input.paces[*along]) <= kMaxShuffledPace;
  };
  return pattern.kind == Kind::reduction && pattern.outputs.size() == 1 && along &&
         std::ranges::all_of(reduced, [&](size_t at) { return pattern.axes[at].is_constant(); }) &&
         pattern.points(reduced) <= kMaxWindowTaps &&
         std::ranges::all_of(pattern.inputs, is_near) &&
         std::ranges::any_of(pattern.inputs, [&](const Operand& in) { return pattern.slides(in); });
}

std::vector<Tiling> best_tilings(const CpuMachine& machine, const Pattern& pattern) {
  if (!pattern.reduces() || pattern.outputs.size() != 1 || pattern.scatters || is_window(pattern) ||
      is_streamed(machine, pattern)) {
    return {};
  }
  const std::optional<size_t> reduced = contiguous_reduced_axis(pattern);
  const auto is_reused = [&](const Operand& input) { return reuse_of(pattern, input) > 1; };
  const bool reuses = std::ranges::any_of(pattern.inputs, is_reused);
  // Such rows fill a masked vector well enough, and stay free to join a chain.
  if (reduced && !reuses && 2 * pattern.axes[*reduced].size >= lanes_of(machine, pattern))
    return {};

  std::vector<size_t> axes = pattern.spatial_axes();
  std::erase_if(axes, [&](size_t axis) { return pattern.axes[axis].size == 1; });
  std::ranges::reverse(axes);  // Of equals, the innermost wins.
  TileSearch search(machine, pattern);
  for (const size_t along : axes) {
    search.add_outer_tiles(along, std::nullopt);
    if (reduced) search.add_dot_tiles(*reduced, along, std::nullopt);
    for (const size_t across : axes) {
      if (across == along) continue;
      search.add_outer_tiles(along, across);
      if (reduced) search.add_dot_tiles(*reduced, along, across);
    }
  }
  return search.result();
}

std::string describe(const Pattern& pattern, const Tiling& tiling) {
  const auto side = [&](int64_t size, std::optional<size_t> axis) {
    return axis ? fmt::format("{} {}", size, pattern.axes[*axis].var.name()) : "1";
  };
  const bool is_dot = pattern.axes[tiling.vector_axis].reduces;
  std::string text = fmt::format(
      "a tile of {} x {} in registers, with vectors along {}", side(tiling.rows, tiling.row_axis),
      is_dot ? side(tiling.columns, tiling.column_axis) : side(tiling.width, tiling.vector_axis),
      pattern.axes[tiling.vector_axis].var.name());
  if (tiling.depth > 1)
    text += fmt::format(", {} steps to an instruction", tiling.depth == 2 ? "two" : "four");
  for (const Pack& pack : tiling.packs) {
    text += fmt::format(", packing {}{}", to_string(pack.part.value),
                        pack.is_constant ? " when it is compiled" : "");
  }
  return text;
}

}  // namespace loopwright::automatic
