#pragma once

#include <unordered_set>

#include "auto/cpu/cpu.h"

namespace loopwright::automatic {

/// Up to this stride, a vector is a few loads and shuffles.
inline constexpr double kMaxShuffledPace = 4;
/// Steps of this many elements outrun the prefetcher and crowd into a few sets of the cache.
inline constexpr int64_t kFarStride = 256;
/// More rows than this leave no scalar registers for their addresses.
inline constexpr int64_t kMaxRows = 8;

/// The `a * b` of `out = out + a * b`; undefined for any other update.
Expr added_product(const Pattern& pattern);

/// The cycles that a reduction takes in register tiles.
class TileModel {
 public:
  /// For the axes and the packs of `tiling`, and any shape.
  TileModel(const CpuMachine& machine, const Pattern& pattern, const Tiling& tiling);

  /// The registers that an update needs besides its operands.
  int64_t scratch(const Tiling& tiling) const;
  double cycles(const Tiling& tiling) const;

 private:
  /// What one instance of a node of the update takes.
  struct Node {
    AxisSet axes;
    double operations = 0;
    double loads = 0;
    double stalls = 0;  ///< In loads, once for the whole tile.
    bool is_vector =
        false;  ///< What it loads comes from the L2 cache, and drags three times as much.
  };

  void add_nodes(const Expr& expr, const Tiling& tiling, std::unordered_set<Expr>& seen);
  void add_load(Node& node, const Operand& input, const Tiling& tiling) const;
  /// For reading all of `input` a few rows at a time.
  double waiting(const Operand& input) const;
  double packing(const Pack& pack, const Tiling& tiling) const;
  /// One step of a tile that has those many instances along two axes.
  double step(std::optional<size_t> first, double along_first, std::optional<size_t> second,
              double along_second) const;
  double outer_tile(const Tiling& tiling, int64_t rows, int64_t width) const;
  double dot_tile(const Tiling& tiling, int64_t rows, int64_t columns) const;

  const Pattern& pattern_;
  double l2_bytes_;
  int64_t lanes_;
  AxisSet reduced_;
  Expr product_;
  double steps_;
  std::vector<Node> nodes_;
  double preparing_ = 0;
};

}  // namespace loopwright::automatic
