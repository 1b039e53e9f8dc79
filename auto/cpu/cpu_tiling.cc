// Estimates in cycles, for a core that starts two vector operations and two loads in each.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "auto/cpu/cpu.h"

namespace loopwright::automatic {
namespace {

constexpr double kPorts = 2;
constexpr double kLatency = 4;
/// Loads are never quite free, which favours the tile that needs the fewest.
constexpr double kLoadDrag = 0.08;
/// A load that is not aligned touches two cache lines.
constexpr double kUnalignedLoad = 1.6;
/// Steps of this many elements outrun the prefetcher and crowd into a few sets of the cache.
constexpr int64_t kFarStride = 256;
constexpr double kFarLoad = 16;
/// More rows than a prefetcher follows at once.
constexpr int64_t kManyRows = 32;
constexpr double kCopyCycles = 0.15;
constexpr double kTransposeCycles = 0.5;
/// Folding the lanes of an accumulator into one number.
constexpr double kFoldCycles = 10;
/// With fewer uses of each element, a copy cannot pay for itself.
constexpr int64_t kMinReuse = 8;
/// More rows than this leave no scalar registers for their addresses.
constexpr int64_t kMaxRows = 8;
constexpr int64_t kMaxVectors = 4;
constexpr int64_t kSpareRegisters = 2;

double real(int64_t number) { return static_cast<double>(number); }

/// Whether the update is one instruction, or as good as one.
bool is_fused(const Pattern& pattern) {
  return pattern.contraction && size_of(pattern.output().buffer.dtype()) > 1;
}

/// The uses that the block makes of each element along the axes which `input` ignores.
int64_t reuse_of(const Pattern& pattern, const Operand& input) {
  std::vector<size_t> ignored = pattern.spatial_axes();
  std::erase_if(ignored, [&](size_t axis) { return input.uses(axis); });
  return pattern.points(ignored);
}

bool is_reduced(const Pattern& pattern, const Operand& input) {
  const std::vector<size_t> reduced = pattern.reduced_axes();
  return std::any_of(reduced.begin(), reduced.end(), [&](size_t k) { return input.uses(k); });
}

bool is_packable(const Pattern& pattern, const Operand& input, const Tiling& tiling) {
  const Var& along = pattern.axes[tiling.vector_axis].var;
  const auto is_along = [&](const Expr& index) { return index.same_as(along); };
  const auto is_alike = [&](const Operand& other) { return other.buffer == input.buffer; };
  return std::count_if(input.indices.begin(), input.indices.end(), is_along) == 1 &&
         std::count_if(pattern.inputs.begin(), pattern.inputs.end(), is_alike) == 1 &&
         is_reduced(pattern, input) && !input.conditional &&
         !(tiling.row_axis && input.uses(*tiling.row_axis)) &&
         reuse_of(pattern, input) >= kMinReuse;
}

class TileModel {
 public:
  TileModel(const Pattern& pattern, int64_t lanes) : pattern_(pattern), lanes_(lanes) {}

  double cycles(const Tiling& tiling) const {
    const Axis& along = pattern_.axes[tiling.vector_axis];
    const int64_t height = tiling.row_axis ? pattern_.axes[*tiling.row_axis].size : 1;
    const auto strip = [&](int64_t width) {
      return real(height / tiling.rows) * tile(tiling, tiling.rows, width) +
             tile(tiling, height % tiling.rows, width);
    };
    // The last panel of a size that is not constant is padded to the whole width.
    const int64_t rest = along.size % tiling.width;
    const bool is_padded = rest > 0 && !along.is_constant() && !tiling.packed.empty();
    const double plane = real(along.size / tiling.width) * strip(tiling.width) +
                         strip(is_padded ? tiling.width : rest);
    double total =
        plane * real(pattern_.points(pattern_.spatial_axes())) / real(along.size) / real(height);
    for (const size_t at : tiling.packed) {
      const Operand& input = pattern_.inputs[at];
      total += real(pattern_.points()) / real(reuse_of(pattern_, input)) *
               (input.strides[tiling.vector_axis] == 1 ? kCopyCycles : kTransposeCycles);
    }
    return total;
  }

  /// With vectors along a reduced axis instead.
  double cycles_along(size_t axis) const {
    const int64_t size = pattern_.axes[axis].size;
    const double steps = real(pattern_.points(pattern_.reduced_axes())) / real(size) *
                         std::ceil(real(size) / real(lanes_));
    const double loads = real(std::ssize(pattern_.inputs));
    return real(pattern_.points(pattern_.spatial_axes())) *
           (steps * std::max(loads, operations()) / kPorts + kFoldCycles);
  }

 private:
  double operations() const { return is_fused(pattern_) ? 1 : std::max(1, pattern_.cost); }

  double tile(const Tiling& tiling, int64_t rows, int64_t width) const {
    if (rows == 0 || width == 0) return 0;
    const double vectors = std::ceil(real(width) / real(lanes_));
    const size_t last_reduced = pattern_.reduced_axes().back();
    double loads = 0;
    for (size_t at = 0; at < pattern_.inputs.size(); ++at) {
      const Operand& input = pattern_.inputs[at];
      const int64_t stride = input.strides[tiling.vector_axis];
      if (!is_reduced(pattern_, input)) continue;  // It is loaded once, before the loop.
      const bool packed = std::count(tiling.packed.begin(), tiling.packed.end(), at) > 0;
      const double each = packed ? 1 : stride == 1 ? kUnalignedLoad : 2 * real(lanes_);
      if (!packed && std::abs(input.strides[last_reduced]) >= kFarStride) loads += kFarLoad;
      loads += (stride == 0 ? 1 : vectors * each) *
               (tiling.row_axis && input.uses(*tiling.row_axis) ? real(rows) : 1);
    }
    const double arithmetic = real(rows) * vectors * operations();
    const double step =
        std::max({arithmetic / kPorts, loads / kPorts, kLatency}) + kLoadDrag * loads;
    const bool in_line = pattern_.output().strides[tiling.vector_axis] == 1;
    return real(pattern_.points(pattern_.reduced_axes())) * step +
           real(rows) * (in_line ? 2 * vectors : real(width));
  }

  const Pattern& pattern_;
  int64_t lanes_;
};

/// The tiles that fit the registers, along the two axes of `tiling`.
void add_shapes(std::vector<Tiling>& tilings, Tiling tiling, const Pattern& pattern, int64_t lanes,
                int64_t registers) {
  for (size_t at = 0; at < pattern.inputs.size(); ++at) {
    if (is_packable(pattern, pattern.inputs[at], tiling)) tiling.packed.push_back(at);
  }
  const Axis& along = pattern.axes[tiling.vector_axis];
  const int64_t height = tiling.row_axis ? pattern.axes[*tiling.row_axis].size : 1;
  for (int64_t vectors = 1; vectors <= kMaxVectors && (vectors - 1) * lanes < along.size;
       ++vectors) {
    const auto enough = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(along.size)));
    tiling.width = along.is_constant() ? std::min(vectors * lanes, enough) : vectors * lanes;
    // Any update but a product and a sum needs room for its intermediate values.
    const int64_t fit = (registers - kSpareRegisters) / vectors - (is_fused(pattern) ? 1 : 3);
    for (tiling.rows = 1; tiling.rows <= std::min({fit, height, kMaxRows}); ++tiling.rows) {
      tilings.push_back(tiling);
    }
  }
}

/// Whether an input too large for the cache is read just once, in long rows, as the matrix of a
/// vector times a matrix is. Tiles would go down its columns, which no prefetcher follows.
bool is_streamed(const CpuMachine& machine, const Pattern& pattern) {
  const std::optional<size_t> along = pattern.contiguous_axis(pattern.output());
  if (!along || pattern.axes[*along].size < kFarStride) return false;
  return std::any_of(pattern.inputs.begin(), pattern.inputs.end(), [&](const Operand& input) {
    return input.strides[*along] == 1 && reuse_of(pattern, input) == 1 &&
           pattern.reads_per_element(input.buffer) == 1 &&
           pattern.points(pattern.reduced_axes()) >= kManyRows &&
           pattern.points() * size_of(input.buffer.dtype()) > machine.l2_bytes;
  });
}

}  // namespace

int64_t lanes_of(const CpuMachine& machine, const Pattern& pattern) {
  const DType result = pattern.output().buffer.dtype();
  int widest = 1;
  for (const std::vector<Operand>* operands : {&pattern.inputs, &pattern.outputs}) {
    for (const Operand& operand : *operands) {
      const DType type = operand.buffer.dtype();
      // Integers are truncated to the output's width early.
      if (is_integer(type) && is_integer(result) && size_of(type) > size_of(result)) continue;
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
    const auto is_in_line = [&](const Operand& other) {
      return other.strides[*axis] == 0 || other.strides[*axis] == 1;
    };
    if (std::all_of(pattern.inputs.begin(), pattern.inputs.end(), is_in_line)) found = axis;
  }
  return found;
}

std::optional<Tiling> best_tiling(const CpuMachine& machine, const Pattern& pattern) {
  if (!pattern.reduces() || pattern.outputs.size() != 1 || is_streamed(machine, pattern))
    return std::nullopt;
  const int64_t lanes = lanes_of(machine, pattern);
  std::vector<size_t> axes = pattern.spatial_axes();
  std::erase_if(axes, [&](size_t axis) { return pattern.axes[axis].size == 1; });
  std::reverse(axes.begin(), axes.end());  // Of equals, the innermost wins.
  std::vector<Tiling> tilings;
  for (const size_t along : axes) {
    add_shapes(tilings, {.vector_axis = along}, pattern, lanes, machine.vector_registers);
    for (const size_t across : axes) {
      if (across == along) continue;
      add_shapes(tilings, {along, across}, pattern, lanes, machine.vector_registers);
    }
  }

  const TileModel model(pattern, lanes);
  const std::optional<size_t> reduced = contiguous_reduced_axis(pattern);
  // Such rows fill a masked vector well enough, and stay free to join a chain.
  if (reduced && !pattern.contraction && pattern.reduced_axes().size() == 1 &&
      2 * pattern.axes[*reduced].size >= lanes)
    return std::nullopt;
  double least = reduced ? model.cycles_along(*reduced) : std::numeric_limits<double>::infinity();
  std::optional<Tiling> best;
  for (const Tiling& tiling : tilings) {
    const double cycles = model.cycles(tiling);
    if (cycles >= least) continue;
    least = cycles;
    best = tiling;
  }
  return best;
}

}  // namespace loopwright::automatic
