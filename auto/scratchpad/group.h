#pragma once

#include <absl/container/node_hash_map.h>

#include <span>
#include <vector>

#include "auto/scratchpad/stage_graph.h"

// Consecutive stages of which only the last is read from outside, and how much of each value a tile
// needs.
//
// The axes of a group are those of its last stage's output, and then the reduced ones of one stage,
// its anchor. Axes that meet in some index, as a row and the row of a window do, form a bundle. A
// footprint is a product of one factor for each bundle, so each is found once for each tile size.

namespace loopwright::automatic::scratchpad {

struct Member {
  struct Use {
    size_t member;
    const Reading* reading;
  };

  size_t value;
  const Stage* stage = nullptr;        ///< Null for a value from outside.
  std::vector<Use> uses = {};          ///< By earlier members, which run later.
  std::vector<uint64_t> follows = {};  ///< For each dimension, a bit for each axis that moves it.
  std::vector<Span> whole = {};        ///< What the whole group needs.
  double elements = 1;                 ///< In `whole`.
  double element_bytes = 1;
  double steps = 1;  ///< Of its stage.
  /// With one use: the box that one run of that reader needs, and the same at its largest.
  double for_one_run = 1;
  double most_for_one_run = 1;
};

struct GroupAxis {
  Span domain;
  bool is_symbolic = false;
  /// A dimension of the last stage's output, or else an axis of the anchor.
  size_t position = 0;
  bool reduces = false;
  /// For a spatial one: the anchor's axis that moves in step with it.
  std::optional<size_t> in_anchor = {};
  /// Where indices divide, only tiles that start at multiples of this are alike.
  int64_t period = 1;
};

/// The elements of each member for one size of tile.
struct Footprints {
  std::vector<double> largest;  ///< In one tile. It is infinite where it grows with a size.
  std::vector<double> total;    ///< In all tiles, counting repeats.
};

class Group {
 public:
  Group(const StageGraph& graph, size_t first, size_t last);

  const StageGraph& graph() const { return graph_; }
  /// The last stage comes first, and each value after all that read it.
  const std::vector<Member>& members() const { return members_; }
  const std::vector<GroupAxis>& axes() const { return axes_; }
  std::optional<size_t> anchor() const { return anchor_; }

  /// `steps` has the tile's extent for each axis, or 0 where that is not cut.
  void measure(std::span<const int64_t> steps, Footprints& footprints) const;

 private:
  using Boxes = std::vector<std::vector<Span>>;

  void add_members(size_t first, size_t last);
  void choose_axes();
  void follow_axes();
  void find_periods();
  void measure_single_runs();
  std::vector<Span> runs_of(size_t member, std::span<const Span> box,
                            std::span<const Span> tile) const;
  /// Fills in the dimensions that follow one of the axes in `bundle`.
  void propagate(std::span<const Span> tile, uint64_t bundle, Boxes& boxes) const;
  Footprints factors(uint64_t bundle, std::span<const int64_t> steps) const;

  const StageGraph& graph_;
  std::vector<Member> members_;
  std::vector<GroupAxis> axes_;
  std::optional<size_t> anchor_;
  std::vector<uint64_t> bundles_;
  Footprints fixed_;  ///< The factor of the dimensions that follow no axis.
  mutable absl::node_hash_map<uint64_t, Footprints> known_;
};

}  // namespace loopwright::automatic::scratchpad
