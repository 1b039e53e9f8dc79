#pragma once

#include <cmath>
#include <tuple>
#include <vector>

#include "auto/scratchpad/group.h"

// Where each member of a group lives in a nest of tile loops, and what that costs.

namespace loopwright::automatic::scratchpad {

struct TileLoop {
  size_t axis;
  int64_t step;
  /// It is one of the anchor's own loops, which come after the others. Its sums stay meanwhile.
  bool is_inner = false;
  bool operator==(const TileLoop&) const = default;
};

/// How a stage trades memory for work.
enum class Habit : uint8_t {
  lean,   ///< Computed anew for each run of its reader.
  plain,  ///< Computed anew for each tile.
  slide,  ///< Each tile keeps its overlap with the last.
  kept,   ///< Computed outside the innermost loop that would repeat it.
};

struct Tiling {
  std::vector<TileLoop> loops;
  std::vector<Habit> habits;  ///< For each member. Those from outside go where there is room.
  bool operator==(const Tiling&) const = default;
};

/// What a group is asked to fit.
struct Room {
  int64_t bytes = 0;
  /// For each member, whether the scope holds it whole, apart from `bytes`.
  std::vector<bool> resident;
  bool is_doubled = false;  ///< A copy in a loop needs room to run one iteration ahead.
  /// Each step up rules out more of what a primitive may refuse.
  enum class Caution : uint8_t {
    none,
    no_inlined_repeats,
    no_sliding,
    plain_tiles
  } caution = Caution::none;
  bool operator<(const Room& other) const {
    return std::tie(bytes, resident, is_doubled, caution) <
           std::tie(other.bytes, other.resident, other.is_doubled, other.caution);
  }
};

struct Place {
  enum class Kind : uint8_t { resident, tile, point, inlined };

  Kind kind = Kind::tile;
  size_t level = 0;  ///< How many of the loops are around it, or around its host.
  bool slides = false;
  size_t host = 0;   ///< The member in whose own loops it is; itself if it has a tile.
  double bytes = 0;  ///< With padding.
  double padding = 0;
  double elements = 0;  ///< Computed or copied in all.
  double runs = 0;      ///< Of its nest.
  /// The members from the last that reads it to the first that it is alive beside.
  size_t from = 0;
  size_t to = 0;
};

struct Layout {
  std::vector<TileLoop> loops;  ///< Without those of one iteration.
  std::vector<Place> places;
  double peak = INFINITY;
  double moved = 0;    ///< Bytes.
  double repeats = 0;  ///< The work done again, as a share of the work.
  /// The bytes moved, a little more for repeats, and a hair for each transfer. It is infinite if
  /// the layout does not fit.
  double cost = INFINITY;
};

/// The bytes that no layout moves less than.
double least_moved(const Group& group, const Room& room);

/// Whether a lean stage repeats no work.
bool is_read_once(const Group& group, size_t member);

/// Lays out tilings of one group in one room.
class LayoutBuilder {
 public:
  LayoutBuilder(const Group& group, const Room& room) : group_(group), room_(room) {}

  /// It lasts until the next call.
  const Layout& build(const Tiling& tiling);

 private:
  struct Upgrade {
    size_t member;
    Place place;
    double gain;
    double growth;
  };

  void measure_levels(const Tiling& tiling);
  bool is_doubled(size_t level) const;
  size_t depth_of(size_t member) const;
  size_t deepest_level(size_t member) const;
  Place in_tile(size_t member, size_t level) const;
  std::optional<Place> sliding(size_t member, size_t level) const;
  std::optional<Place> at_point(size_t member) const;
  Place inlined(size_t member) const;
  void set_life(size_t member, Place& place) const;
  bool place_stage(size_t member, Habit habit);
  void offer_copies(size_t member);
  double copy_cost(size_t member, const Place& place) const;
  double peak(double enough) const;
  bool try_move(size_t member, const Place& place);
  void add_up();

  const Group& group_;
  const Room& room_;
  Layout layout_;
  size_t outer_ = 0;  ///< The loops that are not the anchor's own.
  std::vector<Footprints> levels_;
  std::vector<double> iterations_;
  std::vector<int64_t> steps_;
  std::vector<double> alive_;  ///< The bytes, while each member runs.
  std::vector<Place> options_;
  std::vector<Upgrade> upgrades_;
};

}  // namespace loopwright::automatic::scratchpad
