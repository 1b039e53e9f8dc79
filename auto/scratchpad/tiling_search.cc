// Each order of loops starts from the smallest tiles, and doubles whichever gains the most. The
// best few then move two sizes at a time, since one can only grow where another shrinks, and try
// each stage's other habits.

#include "auto/scratchpad/tiling_search.h"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/interrupt.h"

namespace loopwright::automatic::scratchpad {
namespace {

/// Every order of up to this many axes is tried, and beyond that only the output's own.
constexpr size_t kMaxPermutedAxes = 3;
constexpr size_t kMaxOrders = 64;
/// An axis has no more tiles than this, unless they are among the small sizes.
constexpr int64_t kMaxTileCounts = 256;

using Loops = std::vector<TileLoop>;

/// The least size for each number of tiles, and some small ones. Each keeps to the axis's period.
std::vector<int64_t> tile_sizes(const GroupAxis& axis) {
  const int64_t extent = axis.domain.size();
  std::set<int64_t> sizes;
  const auto add = [&](int64_t size) {
    while (size % axis.period != 0 && axis.period % size != 0) ++size;
    sizes.insert(std::min(size, extent));
  };
  for (int64_t count = 1; count <= std::min(extent, kMaxTileCounts); ++count) {
    const int64_t size = (extent + count - 1) / count;
    add(size);
    add((extent + size - 1) / size);
  }
  for (int64_t size = 2; size < extent; size *= 2) add(size);
  return {sizes.begin(), sizes.end()};
}

std::vector<Loops> outer_orders(const Group& group) {
  Loops all;
  for (size_t axis = 0; axis < group.axes().size(); ++axis) {
    if (!group.axes()[axis].reduces) all.push_back({axis, 1});
  }
  std::vector<Loops> orders = {{}};
  for (size_t at = 0; at < orders.size() && orders.size() < kMaxOrders; ++at) {
    for (const TileLoop& loop : all) {
      if (orders[at].size() == kMaxPermutedAxes || std::ranges::count(orders[at], loop) > 0)
        continue;
      orders.push_back(orders[at]);
      orders.back().push_back(loop);
    }
  }
  for (size_t last = 0; all.size() > kMaxPermutedAxes && last < all.size(); ++last) {
    Loops& order = orders.emplace_back(all);
    std::rotate(order.begin() + static_cast<ptrdiff_t>(last),
                order.begin() + static_cast<ptrdiff_t>(last) + 1, order.end());
  }
  return orders;
}

/// The anchor's own loops: none, its longest reduced axis or all of them, and then perhaps one of
/// its other axes.
std::vector<Loops> inner_orders(const Group& group, const Room& room, Effort effort) {
  Loops reduced;
  for (size_t axis = 0; axis < group.axes().size(); ++axis) {
    if (group.axes()[axis].reduces) reduced.push_back({axis, 1, true});
  }
  std::vector<Loops> orders = {{}};
  if (reduced.empty() || room.caution == Room::Caution::plain_tiles) return orders;
  orders.push_back({std::ranges::max(
      reduced, {}, [&](const TileLoop& loop) { return group.axes()[loop.axis].domain.size(); })});
  if (effort == Effort::estimate) return orders;
  if (reduced.size() > 1) orders.push_back(reduced);
  for (size_t axis = 0; axis < group.axes().size(); ++axis) {
    if (!group.axes()[axis].in_anchor) continue;
    orders.push_back(reduced);
    orders.back().push_back({axis, 1, true});
  }
  return orders;
}

std::vector<std::vector<Habit>> starting_habits(const Group& group, Effort effort) {
  std::vector<std::vector<Habit>> all;
  for (const Habit usual : {Habit::slide, Habit::plain, Habit::lean}) {
    std::vector<Habit> habits;
    for (size_t at = 0; at < group.members().size(); ++at) {
      const bool is_free = group.members()[at].stage == nullptr || is_read_once(group, at);
      habits.push_back(is_free ? Habit::lean : usual);
    }
    if (std::ranges::count(all, habits) > 0) continue;
    all.push_back(habits);
    habits[0] = Habit::plain;
    if (effort == Effort::thorough) all.push_back(habits);
  }
  return all;
}

template <class Visit>
void for_each_start(const Group& group, const Room& room, Effort effort, const Visit& visit) {
  const std::vector<Loops> outers = outer_orders(group);
  const std::vector<Loops> inners = inner_orders(group, room, effort);
  for (const std::vector<Habit>& habits : starting_habits(group, effort)) {
    for (const Loops& inner : inners) {
      for (const Loops& outer : outers) {
        Tiling tiling = {outer, habits};
        tiling.loops.insert(tiling.loops.end(), inner.begin(), inner.end());
        if (!visit(tiling)) return;
      }
    }
  }
}

class TilingSearch {
 public:
  TilingSearch(const Group& group, const Room& room, Effort effort)
      : group_(group), room_(room), effort_(effort), builder_(group, room) {
    for (const GroupAxis& axis : group.axes()) sizes_.push_back(tile_sizes(axis));
  }

  Layout run() {
    const bool is_thorough = effort_ == Effort::thorough;
    const double enough = is_thorough ? -1 : least_moved(group_, room_) * (1 + 1e-5);
    std::vector<Candidate> candidates;
    for_each_start(group_, room_, effort_, [&](const Tiling& tiling) {
      Candidate candidate = {tiling, builder_.build(tiling).cost};
      if (!std::isfinite(candidate.cost)) return true;
      check_interrupt();
      if (sized_loops(tiling).size() > 1 && tiling.loops.back().is_inner)
        grow(candidates.emplace_back(squarest(candidate)));
      grow(candidate);
      candidates.push_back(std::move(candidate));
      return candidates.back().cost > enough;
    });
    if (candidates.empty()) return {};
    std::ranges::stable_sort(candidates, {}, &Candidate::cost);
    keep_best_of_each_kind(candidates, is_thorough ? 10 : 1);
    for (Candidate& candidate : candidates) {
      if (candidates[0].cost > enough) refine(candidate, is_thorough ? 4 : 2);
    }
    Candidate& best = *std::ranges::min_element(candidates, {}, &Candidate::cost);
    if (is_thorough) refine(best, 16);
    // Longer steps of a reduction only make transfers larger, so they get the room that is left.
    for (Candidate& candidate : candidates) {
      if (!is_thorough || candidate.cost > best.cost * (1 + 1e-4)) continue;
      Candidate longer = candidate;
      grow(longer, true);
      if (longer.cost < best.cost) best = std::move(longer);
    }
    return builder_.build(best.tiling);
  }

 private:
  struct Candidate {
    Tiling tiling;
    double cost;
  };

  /// Of sorted candidates. Those with the same inner loops are often equal, and would crowd out
  /// others.
  static void keep_best_of_each_kind(std::vector<Candidate>& candidates, int count) {
    std::map<std::vector<size_t>, int> seen;
    std::vector<Candidate> kept;
    for (Candidate& candidate : candidates) {
      std::vector<size_t> kind;
      for (const TileLoop& loop : candidate.tiling.loops) {
        if (loop.is_inner) kind.push_back(loop.axis);
      }
      if (++seen[kind] <= count || kept.size() < 2) kept.push_back(std::move(candidate));
    }
    candidates = std::move(kept);
  }

  bool offer(Candidate& best, const Tiling& tiling) {
    const double cost = builder_.build(tiling).cost;
    if (!(cost < best.cost)) return false;
    best.tiling = tiling;
    best.cost = cost;
    return true;
  }

  /// The group's loops, or else those of the anchor that may take more than a point at a time.
  std::vector<size_t> sized_loops(const Tiling& tiling, bool inner = false) const {
    std::vector<size_t> found;
    for (size_t at = 0; at < tiling.loops.size(); ++at) {
      const TileLoop& loop = tiling.loops[at];
      if (inner ? group_.axes()[loop.axis].reduces : !loop.is_inner) found.push_back(at);
    }
    return found;
  }

  int64_t doubled(const TileLoop& loop) const {
    const std::vector<int64_t>& sizes = sizes_[loop.axis];
    if (loop.step == sizes.back()) return loop.step;
    return std::max(*(std::ranges::upper_bound(sizes, 2 * loop.step) - 1),
                    *std::ranges::upper_bound(sizes, loop.step));
  }

  /// With the largest tile that fits when all its sizes double together. Growing by gain may never
  /// get there, since a thin tile can keep a whole operand.
  Candidate squarest(Candidate candidate) {
    for (Tiling tiling = candidate.tiling;;) {
      for (const size_t at : sized_loops(tiling)) tiling.loops[at].step = doubled(tiling.loops[at]);
      const double cost = builder_.build(tiling).cost;
      if (tiling == candidate.tiling || !std::isfinite(cost)) return candidate;
      candidate = {tiling, cost};
    }
  }

  void grow(Candidate& best, bool inner = false) {
    const std::vector<size_t> sized = sized_loops(best.tiling, inner);
    for (bool has_grown = true; has_grown;) {
      has_grown = false;
      Tiling tiling = best.tiling;
      for (const size_t at : sized) {
        TileLoop& loop = tiling.loops[at];
        if (doubled(loop) == loop.step) continue;
        const int64_t step = std::exchange(loop.step, doubled(loop));
        has_grown |= offer(best, tiling);
        loop.step = step;
      }
    }
  }

  std::span<const int64_t> sizes_near(const TileLoop& loop, ptrdiff_t reach) const {
    const std::vector<int64_t>& sizes = sizes_[loop.axis];
    const ptrdiff_t at = std::ranges::lower_bound(sizes, loop.step) - sizes.begin();
    return {sizes.begin() + std::max<ptrdiff_t>(at - reach, 0),
            sizes.begin() + std::min(at + reach + 1, std::ssize(sizes))};
  }

  bool move_sizes(Candidate& best, size_t a, size_t b, ptrdiff_t reach) {
    Tiling tiling = best.tiling;
    const std::span<const int64_t> seconds = sizes_near(tiling.loops[b], a == b ? 0 : reach);
    bool has_moved = false;
    for (const int64_t first : sizes_near(tiling.loops[a], reach)) {
      for (const int64_t second : seconds) {
        tiling.loops[b].step = second;
        tiling.loops[a].step = first;
        has_moved |= offer(best, tiling);
      }
    }
    return has_moved;
  }

  bool change_habits(Candidate& best) {
    bool has_changed = false;
    for (size_t at = 0; at < best.tiling.habits.size(); ++at) {
      if (group_.members()[at].stage == nullptr) continue;
      Tiling tiling = best.tiling;
      for (const Habit habit : {Habit::slide, Habit::plain, Habit::lean, Habit::kept}) {
        tiling.habits[at] = habit;
        if (habit == best.tiling.habits[at]) continue;
        if (offer(best, tiling)) {
          has_changed = true;
        } else if (effort_ == Effort::thorough && std::isfinite(builder_.build(tiling).cost)) {
          // It may have made room for larger tiles.
          Candidate other = {tiling, builder_.build(tiling).cost};
          for (const size_t loop : sized_loops(tiling)) move_sizes(other, loop, loop, 2);
          has_changed |= offer(best, other.tiling);
        }
      }
    }
    return has_changed;
  }

  void refine(Candidate& best, ptrdiff_t reach) {
    const std::vector<size_t> sized = sized_loops(best.tiling);
    for (double before = INFINITY; best.cost < before * (1 - 1e-4);) {
      before = best.cost;
      if (sized.size() == 1) move_sizes(best, sized[0], sized[0], 4 * reach);
      for (size_t a = 0; a < sized.size(); ++a) {
        for (size_t b = a + 1; b < sized.size(); ++b) move_sizes(best, sized[a], sized[b], reach);
      }
      change_habits(best);
    }
  }

  const Group& group_;
  const Room& room_;
  Effort effort_;
  LayoutBuilder builder_;
  std::vector<std::vector<int64_t>> sizes_;
};

}  // namespace

Layout best_layout(const Group& group, const Room& room, Effort effort) {
  return TilingSearch(group, room, effort).run();
}

double least_room(const Group& group, Room room) {
  room.bytes = 0;
  LayoutBuilder builder(group, room);
  double least = INFINITY;
  for_each_start(group, room, Effort::estimate, [&](const Tiling& tiling) {
    least = std::min(least, builder.build(tiling).peak);
    return true;
  });
  return least;
}

}  // namespace loopwright::automatic::scratchpad
