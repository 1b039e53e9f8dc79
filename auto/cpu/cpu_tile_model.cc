// Estimates in cycles, for a core that starts two vector operations and two loads in each. A node
// of the update runs once for each point of the tile along the axes that it uses.

#include "auto/cpu/cpu_tile_model.h"

#include <algorithm>
#include <cmath>

namespace loopwright::automatic {
namespace {

constexpr double kPorts = 2;
/// An addition takes four cycles, and a tile that only just covers them stalls at each late load.
constexpr double kLatency = 4.5;
/// Loads are never quite free, which favours the tile that needs the fewest.
constexpr double kLoadDrag = 0.08;
/// A load that is not aligned touches two cache lines.
constexpr double kUnalignedLoad = 1.6;
constexpr double kFarLoad = 16;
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

}  // namespace

Expr added_product(const Pattern& pattern) {
  const Store* store = pattern.updates.size() == 1 ? pattern.updates[0].as<Store>() : nullptr;
  if (store == nullptr || store->value.op() != Op::add) return {};
  for (const size_t side : {0, 1}) {
    const Expr& term = store->value.operand(side);
    if (term.op() == Op::mul && !uses(term, store->buffer)) return term;
  }
  return {};
}

TileModel::TileModel(const CpuMachine& machine, const Pattern& pattern, const Tiling& tiling)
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

int64_t TileModel::scratch(const Tiling& tiling) const {
  const auto is_shared = [&](const Node& node) {
    return node.operations == 0 || (tiling.row_axis && !node.axes[*tiling.row_axis]);
  };
  const auto others = std::ranges::count_if(nodes_, std::not_fn(is_shared));
  return others <= 1 && tiling.depth == 1 ? 0 : others <= 2 ? 1 : 2;
}

double TileModel::cycles(const Tiling& tiling) const {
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
  const bool is_padded = rest > 0 && !tiling.packs.empty() && !pattern_.axes[*across].is_constant();
  const double plane = real(length / width) * strip(width) + strip(is_padded ? width : rest);
  return preparing_ +
         plane * real(pattern_.points(pattern_.spatial_axes())) / real(length) / real(height);
}

void TileModel::add_nodes(const Expr& expr, const Tiling& tiling, std::unordered_set<Expr>& seen) {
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
  node.is_vector = node.axes[tiling.vector_axis];
  // The others are computed once, before the loop.
  if ((node.axes & reduced_).any()) nodes_.push_back(node);
}

void TileModel::add_load(Node& node, const Operand& input, const Tiling& tiling) const {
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

double TileModel::waiting(const Operand& input) const {
  const double points = points_of(pattern_, axes_of(pattern_, input.buffer.load(input.indices)));
  return points * size_of(input.buffer.dtype()) > l2_bytes_ ? points * kFarRowCycles : 0;
}

double TileModel::packing(const Pack& pack, const Tiling& tiling) const {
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

double TileModel::step(std::optional<size_t> first, double along_first,
                       std::optional<size_t> second, double along_second) const {
  double operations = 0;
  double loads = 0;
  double vector_loads = 0;
  for (const Node& node : nodes_) {
    const double count = (first && node.axes[*first] ? along_first : 1) *
                         (second && node.axes[*second] ? along_second : 1);
    operations += count * node.operations;
    loads += count * node.loads + node.stalls;
    if (node.is_vector) vector_loads += count * node.loads;
  }
  return std::max({operations / kPorts, loads / kPorts, kLatency}) +
         kLoadDrag * (loads + 2 * vector_loads);
}

double TileModel::outer_tile(const Tiling& tiling, int64_t rows, int64_t width) const {
  const double vectors = std::ceil(real(width) / real(lanes_));
  const bool in_line = pattern_.output().paces[tiling.vector_axis] == 1;
  return steps_ * step(tiling.row_axis, real(rows), tiling.vector_axis, vectors) +
         real(rows) * (in_line ? 2 * vectors : kScatteredResult * real(width));
}

double TileModel::dot_tile(const Tiling& tiling, int64_t rows, int64_t columns) const {
  const double size = real(pattern_.axes[tiling.vector_axis].size);
  const double vectors = std::ceil(size / real(lanes_));
  return steps_ / size * vectors *
             step(tiling.row_axis, real(rows), tiling.column_axis, real(columns)) +
         real(rows * columns) * kFoldCycles;
}

}  // namespace loopwright::automatic
