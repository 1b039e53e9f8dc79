// Estimates in cycles, for a core that starts two vector operations and two loads in each. A node
// of the update runs once for each point of the tile along the axes that it uses.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_set>

#include "arith/analyzer.h"
#include "auto/cpu/cpu.h"
#include "ir/text.h"

namespace loopwright::automatic {
namespace {

constexpr double kPorts = 2;
constexpr double kLatency = 4;
/// Loads are never quite free, which favours the tile that needs the fewest.
constexpr double kLoadDrag = 0.08;
/// A load that is not aligned touches two cache lines.
constexpr double kUnalignedLoad = 1.6;
/// Up to this stride, a vector is a few loads and shuffles.
constexpr double kMaxShuffledPace = 4;
/// Steps of this many elements outrun the prefetcher and crowd into a few sets of the cache.
constexpr int64_t kFarStride = 256;
constexpr double kFarLoad = 16;
/// More rows than a prefetcher follows at once.
constexpr int64_t kManyRows = 32;
// For each element of a pack.
constexpr double kCopyCycles = 0.15;
constexpr double kTransposeCycles = 0.5;
constexpr double kGatherCycles = 1.2;
/// Waiting for an element beyond the L2 cache, where a few rows are read a vector at a time.
constexpr double kFarRowCycles = 0.6;
/// Writing a byte beyond the L2 cache, and reading it again.
constexpr double kSpilledByte = 0.3;
/// Writing a result, after its epilogue, where the vectors do not run along the output.
constexpr double kScatteredResult = 6;
/// Folding the lanes of an accumulator into one number.
constexpr double kFoldCycles = 8;
/// More rows than this leave no scalar registers for their addresses.
constexpr int64_t kMaxRows = 8;
/// Rows that fall into the same sets of the cache must leave ways for the other operand.
constexpr int64_t kMaxFarRows = 6;
constexpr int64_t kMaxVectors = 4;
constexpr int64_t kMaxDotColumns = 4;
constexpr int64_t kSpareRegisters = 2;
constexpr int64_t kMaxWindowTaps = 64;

/// The `a * b` of `out = out + a * b`; undefined for any other update.
Expr added_product(const Pattern& pattern) {
  const Store* store = pattern.updates.size() == 1 ? pattern.updates[0].as<Store>() : nullptr;
  if (store == nullptr || store->value.op() != Op::add) return {};
  for (const size_t side : {0, 1}) {
    const Expr& term = store->value.operand(side);
    if (term.op() == Op::mul && !uses(term, store->buffer)) return term;
  }
  return {};
}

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

/// What one instance of a node of the update takes.
struct Node {
  AxisSet axes;
  double operations = 0;
  double loads = 0;
  double stalls = 0;  ///< In loads, once for the whole tile.
};

class TileModel {
 public:
  /// For the axes and the packs of `tiling`, and any shape.
  TileModel(const CpuMachine& machine, const Pattern& pattern, const Tiling& tiling)
      : pattern_(pattern),
        l2_bytes_(real(machine.l2_bytes)),
        lanes_(lanes_of(machine, pattern)),
        reduced_(axis_set(pattern.reduced_axes())),
        product_(added_product(pattern)),
        steps_(real(pattern.points(pattern.reduced_axes()))) {
    std::unordered_set<Expr> seen;
    for (const Stmt& stmt : pattern.updates)
      add_nodes(stmt.as<Let>() ? stmt.as<Let>()->value : stmt.as<Store>()->value, tiling, seen);
    for (const Pack& pack : tiling.packs) preparing_ += packing(pack, tiling);
    // With few rows, every tiling waits alike.
    const bool is_tall_dot = pattern.axes[tiling.vector_axis].reduces && tiling.row_axis &&
                             std::min(pattern.axes[*tiling.row_axis].size,
                                      pattern.axes[*tiling.column_axis].size) > kMaxRows;
    for (const Operand& input : pattern.inputs) {
      if (is_tall_dot && input.source != Operand::Source::constant) preparing_ += waiting(input);
    }
    for (const Pack& pack : tiling.broadcasts) {
      const double points = points_of(pattern, pack.part.axes);
      const double bytes = points * size_of(pack.dtype);
      preparing_ += points * (kCopyCycles + pack.part.cost / kPorts / real(lanes_)) +
                    (bytes > real(machine.l2_bytes) ? bytes * kSpilledByte : 0);
    }
  }

  /// The registers that an update needs besides its operands.
  int64_t scratch(const Tiling& tiling) const {
    const auto is_shared = [&](const Node& node) {
      return node.operations == 0 || (tiling.row_axis && !node.axes[*tiling.row_axis]);
    };
    const auto others = std::ranges::count_if(nodes_, std::not_fn(is_shared));
    return others <= 1 && tiling.depth == 1 ? 0 : others <= 2 ? 1 : 2;
  }

  double cycles(const Tiling& tiling) const {
    const bool is_dot = pattern_.axes[tiling.vector_axis].reduces;
    const std::optional<size_t> across = is_dot ? tiling.column_axis : tiling.vector_axis;
    const int64_t width = is_dot ? tiling.columns : tiling.width;
    const int64_t length = across ? pattern_.axes[*across].size : 1;
    const int64_t height = tiling.row_axis ? pattern_.axes[*tiling.row_axis].size : 1;
    const auto strip = [&](int64_t columns) {
      const auto one = is_dot ? &TileModel::dot_tile : &TileModel::outer_tile;
      if (columns == 0) return 0.0;
      return real(height / tiling.rows) * (this->*one)(tiling, tiling.rows, columns) +
             (height % tiling.rows == 0 ? 0 : (this->*one)(tiling, height % tiling.rows, columns));
    };
    // The last panel of a size that is not constant is padded to the whole width.
    const int64_t rest = length % width;
    const bool is_padded =
        rest > 0 && !tiling.packs.empty() && !pattern_.axes[*across].is_constant();
    const double plane = real(length / width) * strip(width) + strip(is_padded ? width : rest);
    return preparing_ +
           plane * real(pattern_.points(pattern_.spatial_axes())) / real(length) / real(height);
  }

 private:
  void add_nodes(const Expr& expr, const Tiling& tiling, std::unordered_set<Expr>& seen) {
    if ((expr.op() != Op::load && expr.operands().empty()) || !seen.insert(expr).second) return;
    Node node = {axes_of(pattern_, expr)};
    const auto is_it = [&](const Pack& pack) { return identical(pack.part.value, expr); };
    const Operand* input = expr.op() == Op::load ? pattern_.input_of(expr) : nullptr;
    if (std::ranges::any_of(tiling.packs, is_it) || std::ranges::any_of(tiling.broadcasts, is_it)) {
      node.loads = 1;
    } else if (input != nullptr) {
      add_load(node, *input, tiling);
    } else if (expr.op() != Op::load) {
      const bool is_fused = expr.same_as(product_) && (is_float(expr.dtype()) || tiling.depth > 1);
      node.operations = is_fused ? 0 : cost_of_operator(expr);
      for (const Expr& operand : expr.operands()) add_nodes(operand, tiling, seen);
    }
    if (tiling.depth > 1 && node.operations + node.loads > 0 &&
        !uses(expr, pattern_.output().buffer)) {
      node.operations /= real(tiling.depth);
      node.loads /= real(tiling.depth);
    }
    // The others are computed once, before the loop.
    if ((node.axes & reduced_).any()) nodes_.push_back(node);
  }

  void add_load(Node& node, const Operand& input, const Tiling& tiling) const {
    const double pace = std::abs(input.paces[tiling.vector_axis]);
    const bool is_dot = pattern_.axes[tiling.vector_axis].reduces;
    const size_t last = pattern_.reduced_axes().back();
    if (pace == 0) {
      node.loads = 1;
    } else if (pace <= kMaxShuffledPace && (is_dot || tiling.depth == 1)) {
      node.loads = (is_dot ? 1 : kUnalignedLoad) * std::ceil(pace);
      node.operations = pace == 1 ? 0 : std::ceil(pace);
    } else {
      node.loads = 2 * real(lanes_ * tiling.depth);
    }
    if (!is_dot && std::abs(input.paces[last]) >= kFarStride) node.stalls = kFarLoad;
  }

  /// For reading all of `input` a few rows at a time.
  double waiting(const Operand& input) const {
    const double points = points_of(pattern_, axes_of(pattern_, input.buffer.load(input.indices)));
    return points * size_of(input.buffer.dtype()) > l2_bytes_ ? points * kFarRowCycles : 0;
  }

  double packing(const Pack& pack, const Tiling& tiling) const {
    if (pack.is_constant) return 0;
    double each = pack.part.cost / kPorts / real(lanes_);
    for (const Operand* input : pack.part.inputs) {
      const double pace = std::abs(input->paces[tiling.vector_axis]);
      const std::optional<size_t> own = pattern_.contiguous_axis(*input);
      const double points =
          points_of(pattern_, axes_of(pattern_, input->buffer.load(input->indices)));
      const double share = points / points_of(pattern_, pack.part.axes);
      const double transposing = kTransposeCycles + waiting(*input) / points;
      each += share * (tiling.depth > 1                     ? kGatherCycles
                       : pace <= kMaxShuffledPace           ? kCopyCycles * std::ceil(pace)
                       : own && pattern_.axes[*own].reduces ? transposing
                                                            : kGatherCycles);
    }
    return points_of(pattern_, pack.part.axes) * std::max(each, kCopyCycles);
  }

  /// One step of a tile that has those many instances along two axes.
  double step(std::optional<size_t> first, double along_first, std::optional<size_t> second,
              double along_second) const {
    double operations = 0;
    double loads = 0;
    for (const Node& node : nodes_) {
      const double count = (first && node.axes[*first] ? along_first : 1) *
                           (second && node.axes[*second] ? along_second : 1);
      operations += count * node.operations;
      loads += count * node.loads + node.stalls;
    }
    return std::max({operations / kPorts, loads / kPorts, kLatency}) + kLoadDrag * loads;
  }

  double outer_tile(const Tiling& tiling, int64_t rows, int64_t width) const {
    const double vectors = std::ceil(real(width) / real(lanes_));
    const bool in_line = pattern_.output().paces[tiling.vector_axis] == 1;
    return steps_ * step(tiling.row_axis, real(rows), tiling.vector_axis, vectors) +
           real(rows) * (in_line ? 2 * vectors : kScatteredResult * real(width));
  }

  double dot_tile(const Tiling& tiling, int64_t rows, int64_t columns) const {
    const double size = real(pattern_.axes[tiling.vector_axis].size);
    const double vectors = std::ceil(size / real(lanes_));
    return steps_ / size * vectors *
               step(tiling.row_axis, real(rows), tiling.column_axis, real(columns)) +
           real(rows * columns) * kFoldCycles;
  }

  const Pattern& pattern_;
  double l2_bytes_;
  int64_t lanes_;
  AxisSet reduced_;
  Expr product_;
  double steps_;
  std::vector<Node> nodes_;
  double preparing_ = 0;
};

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
        depth_(multiplies_pairs(pattern) ? 2 : 1) {}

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

  /// A window would hold each element many times over.
  std::vector<Pack> broadcasts_of(const Tiling& tiling) const {
    const auto is_broadcast = [&](AxisSet axes) {
      return !axes[tiling.vector_axis] && (axes & reduced_).any();
    };
    std::vector<Pack> found;
    for (const Part& part : parts_of(pattern_, is_broadcast)) {
      const auto slides = [&](const Operand* input) { return pattern_.slides(*input); };
      const DType type = part.value.dtype();
      const auto holds_it = [&](const Pack& pack) {
        return std::ranges::mismatch(pack.part.position, part.position).in1 ==
               pack.part.position.end();
      };
      if (part.cost > 0 && std::ranges::none_of(part.inputs, slides) &&
          std::ranges::none_of(tiling.packs, holds_it) &&
          !part.reads_only(Operand::Source::constant) &&
          size_of(type) <= size_of(pattern_.output().buffer.dtype()) &&
          pattern_.axes[tiling.vector_axis].size > kMaxVectors * lanes_) {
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
    const int64_t registers = machine_.vector_registers - kSpareRegisters;
    for (int64_t vectors = 1; vectors <= kMaxVectors && (vectors - 1) * lanes_ < along.size;
         ++vectors) {
      const auto enough = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(along.size)));
      tiling.width = along.is_constant() ? std::min(vectors * lanes_, enough) : vectors * lanes_;
      const int64_t fit = (registers - model.scratch(tiling)) / vectors - 1;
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
  if (tiling.depth > 1) text += ", two steps to an instruction";
  for (const Pack& pack : tiling.packs) {
    text += fmt::format(", packing {}{}", to_string(pack.part.value),
                        pack.is_constant ? " when it is compiled" : "");
  }
  return text;
}

}  // namespace loopwright::automatic
